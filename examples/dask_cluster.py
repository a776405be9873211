"""Logistic regression on a Dask cluster. It needs the extra: pip install ".[dask]" in a clone.

The rows are made on the workers and stay there. For a real cluster, replace the `with` line by
`with Client("tcp://your-scheduler:8786"):`, and the made-up arrays by your own, such as `da.from_zarr(...)`.
"""

import sys

import numpy as np

import tinygrad_gd as gd

try:
    import dask.array as da
    from dask.distributed import Client, LocalCluster
except ImportError:
    print('This example needs Dask. In a clone of tinygrad_gd, run: pip install ".[dask]"')
    sys.exit()


def J(theta, X, y):
    z = X @ theta
    return np.mean(np.logaddexp(0, z) - y * z) + 1e-6 * theta @ theta


if __name__ == "__main__":  # each worker process imports this file
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        rng, true = da.random.default_rng(0), np.array([1.0, -2.0, 0.5])
        X = rng.normal(size=(400_000, 3), chunks=(100_000, 3))
        y = rng.logistic(size=400_000, chunks=100_000) < X @ true
        print(gd.minimize(J, np.zeros(3), data=(X, y)))
        print("The data was made with", true)
