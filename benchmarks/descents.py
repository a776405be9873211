"""Whole runs of descent, compiling included, and problems with 100 parameters or more to minimise."""

from typing import NamedTuple

import costs
import numpy as np


class Job(NamedTuple):
    """Least squares on `rows` × 20. A `batch` of None is all the rows."""

    rule: str
    rows: int
    batch: int | None
    epochs: int
    lr: float

    def __str__(self):
        return f"{self.rule}, {self.rows:,} × 20, batches of {self.batch or 'all'}, {self.epochs:,} epochs"

    def build(self, name, engine):
        X, y = costs.table(20 * self.rows, 20)
        fit = {"gd": self.ours, "jax.jit": self.jax, "scikit-learn": self.sklearn}[name](engine, X, y)
        return lambda: np.mean((X[:2000] @ np.asarray(fit()) - y[:2000]) ** 2)

    def ours(self, engine, X, y):
        gd = engine.gd
        rule = {
            "sgd": gd.optim.GradientDescent(self.lr),
            "momentum": gd.optim.GradientDescent(self.lr, momentum=0.9),
            "adagrad": gd.optim.AdaGrad(self.lr),
            "rmsprop": gd.optim.RMSProp(self.lr),
            "adam": gd.optim.Adam(self.lr),
        }[self.rule]

        def J(w, X, y):
            return np.mean((X @ w - y) ** 2) / 2

        how = {"optimizer": rule, "batch_size": self.batch, "epochs": self.epochs, "seed": 0}
        return lambda: gd.minimize(J, np.zeros(20), data=(X, y), **how).theta

    def sklearn(self, _, X, y):
        from sklearn.linear_model import SGDRegressor

        how = {"learning_rate": "constant", "eta0": self.lr, "max_iter": self.epochs, "tol": None}
        return lambda: SGDRegressor(penalty=None, fit_intercept=False, random_state=0, **how).fit(X, y).coef_

    def jax(self, engine, X, y):
        jax, jnp, lr = engine.jax, engine.jax.numpy, self.lr
        X, y = jnp.asarray(X), jnp.asarray(y)
        gradient = jax.grad(lambda w, X, y: jnp.mean((X @ w - y) ** 2) / 2)

        def update(state, X, y):
            w, m, v, t = state
            g, t = gradient(w, X, y), t + 1
            if self.rule == "momentum":
                g = m = 0.9 * m + g
            elif self.rule in ("adagrad", "rmsprop"):
                v = v + g**2 if self.rule == "adagrad" else 0.9 * v + 0.1 * g**2
                g = g / (jnp.sqrt(v) + 1e-8)
            elif self.rule == "adam":
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
                g = m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8)
            return w - lr * g, m, v, t

        @jax.jit
        def run(X, y, batches):
            state = (*[jnp.zeros(20)] * 3, 0.0)
            if batches is None:
                return jax.lax.fori_loop(0, self.epochs, lambda _, s: update(s, X, y), state)[0]
            return jax.lax.scan(lambda s, rows: (update(s, X[rows], y[rows]), None), state, batches)[0][0]

        def fit():
            if self.batch is None:
                return run(X, y, None)
            rng = np.random.default_rng(0)  # NumPy shuffles faster than JAX does
            order = np.concatenate([rng.permutation(self.rows) for _ in range(self.epochs)])
            return run(X, y, order.reshape(-1, self.batch))

        return fit


JOBS = [
    Job("sgd", 100_000, 1, 30, 1e-4),
    Job("adam", 100_000, 1, 10, 1e-4),
    Job("sgd", 100_000, 32, 30, 3e-3),
    Job("momentum", 100_000, 50, 30, 3e-4),
    Job("adagrad", 100_000, 100, 30, 0.05),
    Job("rmsprop", 100_000, 250, 30, 1e-3),
    Job("adam", 100_000, 500, 30, 1e-3),
    Job("sgd", 100, None, 100_000, 0.05),
    Job("momentum", 10_000, None, 2000, 0.01),
    Job("adam", 100_000, None, 300, 0.02),
]


def linear_regression():
    X, y = costs.table(100 * 2000, 100)
    return lambda w: np.sum(np.square(X.dot(w) - y)) / (2 * len(y)), np.zeros(100)


def poisson_regression():
    X, z = costs.table(120 * 3000, 120)
    y = costs.rng().poisson(np.exp(0.3 * z))
    return lambda w: np.sum(np.exp(X @ w) - y * (X @ w)), np.zeros(120)


def matrix_factorisation():
    rng = costs.rng()
    R = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 30))
    users, items = np.nonzero(rng.random(R.shape) < 0.5)

    def cost(params):
        P, Q = params[:120].reshape(40, 3), params[120:].reshape(30, 3)
        error = R[users, items] - (P[users] * Q[items]).sum(axis=1)
        return error @ error + 0.3 * params @ params

    return cost, 0.3 * rng.normal(size=210)


def mds_stress():
    points = costs.rng().normal(size=(60, 3)) * [2.0, 1.5, 0.4]
    target, upper = np.sqrt(((points[:, None] - points) ** 2).sum(-1)), np.triu_indices(60, k=1)

    def stress(flat):
        Y = flat.reshape(60, 2)
        return np.sum((np.sqrt(((Y[:, None] - Y) ** 2).sum(-1))[upper] - target[upper]) ** 2)

    return stress, (points[:, :2] + 0.5 * costs.rng().normal(size=(60, 2))).ravel()


LARGER = [linear_regression, poisson_regression, matrix_factorisation, mds_stress]
