"""Dask arrays on a cluster of two worker processes, which these tests start on this machine."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import special

import tinygrad_gd as gd

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 3))
Y = 1.0 * (rng.random(20_000) < special.expit(X @ [1, -2, 0.5]))
THETA = np.array([0.1, 0.2, 0.3])


def logistic(theta, X, y):
    return np.mean(np.logaddexp(0, X @ theta) - y * (X @ theta)) + 0.01 * theta @ theta


@pytest.fixture(scope="module")
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield client


def chunked():
    return da.from_array(X, ((9000, 1000, 5000, 5000), 2)), da.from_array(Y, 7000)


def test_ops_that_a_worker_has_not_yet_loaded(client):
    softsign = gd.custom_op(derivative=lambda out, x: (1 + np.abs(x)) ** -2)(lambda x: x / (1 + np.abs(x)))

    def cost(theta, X, y):
        return np.sqrt(np.mean(special.gammaln(2 + softsign(X @ theta)) + y))

    value, gradient = gd.value_and_grad(cost)(THETA, *chunked())
    np.testing.assert_allclose(value, cost(THETA, X, Y), rtol=1e-10)
    np.testing.assert_allclose(gradient, gd.grad(cost)(THETA, X, Y), rtol=1e-10)


def test_the_default_method(client):
    fit = gd.minimize(logistic, THETA, data=chunked())
    assert fit.converged
    np.testing.assert_allclose(fit.theta, gd.minimize(logistic, THETA, data=(X, Y)).theta, rtol=1e-10)


def test_only_partial_sums_travel(client):
    received = []

    def count(now):
        logs = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        received.append(sum(logs.values()))

    gd.minimize(logistic, THETA, data=chunked(), optimizer=gd.optim.Adam(), steps=8, callback=count)
    assert np.median(np.diff(received)) < Y.nbytes / 20  # now and then, Dask hands an idle worker a chunk


def test_a_worker_that_ends_in_mid_fit_changes_nothing(client):
    def end_a_worker(now):
        if now.step == 3:
            client.sync(client.cluster.workers[0].kill)

    options = {"optimizer": gd.optim.Adam(lr=0.1), "steps": 6}
    fit = gd.minimize(logistic, THETA, data=chunked(), callback=end_a_worker, **options)
    np.testing.assert_allclose(
        fit.theta, gd.minimize(logistic, THETA, data=(X, Y), **options).theta, rtol=1e-10
    )


def test_a_call_without_a_gradient_keeps_its_arrays_on_the_way(client):
    def cost(theta, X, y):
        return np.mean((np.median(X * theta, 1) - y) ** 2)

    np.testing.assert_allclose(gd.grad(cost)(THETA, *chunked()), gd.grad(cost)(THETA, X, Y), rtol=1e-10)
