"""The costs that are timed. Each is written once, for any NumPy-like module `xp`.

A maker takes `xp` and a size in elements, and gives (J, arguments). The first argument is θ.
"""

import numpy as np


def rng():
    return np.random.default_rng(0)


def table(size, columns, dtype=float):
    rows = max(size // columns, 5)
    X = rng().normal(size=(rows, columns)).astype(dtype)
    return X, (X @ rng().normal(size=columns) / columns**0.5 + rng().normal(size=rows)).astype(dtype)


def line(xp, size):
    def J(t, x, y):
        return xp.mean((t[0] + t[1] * x - y) ** 2) / 2

    x = rng().uniform(25, 70, size)
    return J, (np.array([0.0, -1.0]), x, 8 + 1.3 * x + 10 * np.sin(x))


def damped_cosine(xp, size):
    def J(t, x, y):
        return xp.mean((t[0] * xp.exp(-t[1] * x) * xp.cos(t[2] * x + t[3]) + t[4] - y) ** 2)

    x = rng().uniform(0, 10, size)
    return J, (np.array([1.5, 0.3, 2.1, 0.4, 0.1]), x, 2 * np.exp(-0.4 * x) * np.cos(2 * x))


def weibull(xp, size):
    def J(t, x, seen):
        z = x / t[1]
        return -xp.sum(seen * (xp.log(t[0] / t[1]) + (t[0] - 1) * xp.log(z)) - z ** t[0])

    return J, (np.array([1.3, 2.5]), 3 * rng().weibull(1.6, size), 1.0 * (rng().random(size) < 0.7))


def negative_binomial(xp, size):
    def J(t, x, y):
        mu, r = xp.exp(t[0] + t[1] * x), xp.exp(t[2])
        terms = xp.gammaln(y + r) - xp.gammaln(r) + r * xp.log(r / (r + mu)) + y * xp.log(mu / (r + mu))
        return -xp.sum(terms)

    return J, (np.array([0.5, 0.2, 0.3]), rng().normal(size=size), 1.0 * rng().poisson(3, size))


def logistic(xp, size, dtype=float):
    def J(w, X, y):
        z = X @ w
        return xp.mean(xp.logaddexp(xp.zero, z) - y * z)

    X, y = table(size, 20, dtype)
    return J, (np.full(20, 0.1, dtype), X, (y > 0).astype(dtype))


def huber(xp, size):
    def J(w, X, y):
        r = X @ w - y
        return xp.mean(xp.where(xp.abs(r) < 1, 0.5 * r**2, xp.abs(r) - 0.5))

    return J, (np.full(7, 0.1), *table(size, 7))


def wide_lasso(xp, size):
    def J(w, X, y):
        return xp.sum((X @ w - y) ** 2) + 0.1 * xp.sum(xp.abs(w))

    columns = int(4.3 * size**0.5)
    return J, (rng().normal(size=columns) / columns, *table(size, columns))


def sparse_design(xp, size):
    from scipy import sparse

    def J(w, X, y):
        return xp.mean((xp.sparse_dot(X, w) - y) ** 2)

    rows, columns = size // 5, max(size // 100, 10)
    places = np.repeat(np.arange(rows), 5), rng().integers(columns, size=5 * rows)
    X = sparse.csr_array((rng().normal(size=5 * rows), places), (rows, columns))
    return J, (rng().normal(size=columns), X, rng().normal(size=rows))


def softmax_regression(xp, size):
    def J(W, X, labels):
        z = X @ W
        z = z - xp.amax(z, axis=1, keepdims=True)
        return xp.mean(xp.log(xp.sum(xp.exp(z), axis=1)) - z[xp.arange(len(labels)), labels])

    X, _ = table(size, 20)
    return J, (0.1 * rng().normal(size=(20, 5)), X, rng().integers(5, size=len(X)))


def network(xp, size):
    def J(t, X, y):
        hidden = xp.tanh(X @ t[:160].reshape(10, 16) + t[160:176])
        return xp.mean((hidden @ t[176:192] + t[192] - y) ** 2)

    return J, (0.3 * rng().normal(size=193), *table(size, 10))


def rmse(xp, size):
    def J(w, X, y):
        return xp.sqrt(xp.mean((X @ w - y) ** 2))

    return J, (np.full(10, 0.1), *table(size, 10))


def log_sum_exp(xp, size):
    def J(t, x, y):
        z = t[0] * x + t[1] * y
        top = xp.max(z)
        return top + xp.log(xp.sum(xp.exp(z - top))) + xp.mean((z - xp.mean(z)) ** 2)

    return J, (np.array([0.5, -0.3]), *rng().normal(size=(2, size)))


def total_variation(xp, size):
    def J(u, image):
        down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        return xp.sum((u - image) ** 2) + 0.3 * xp.sum(xp.sqrt(down**2 + across**2 + 1e-4))

    side = int(size**0.5)
    return J, tuple(rng().normal(size=(2, side, side + 1)))


def all_pairs(xp, size):
    def J(points):
        squares = xp.sum((points[:, None, :] - points[None, :, :]) ** 2, axis=-1)
        return xp.sum(1 / xp.sqrt(squares + 0.1))

    return J, (rng().normal(size=(int(size**0.5), 3)),)


def ratings(xp, size):
    def J(F, users, items, scores):
        return xp.sum((xp.sum(F[users] * F[items], axis=1) - scores) ** 2)

    count, rows = size // 8, max(int(size**0.5), 4)
    return J, (rng().normal(size=(rows, 8)), *rng().integers(rows, size=(2, count)), rng().normal(size=count))


def gaussian_process(xp, size):
    def J(t, x, y, eye):
        K = xp.exp(t[0] - 0.5 * ((x[:, None] - x[None, :]) / xp.exp(t[1])) ** 2) + xp.exp(t[2]) * eye
        L = xp.linalg.cholesky(K)
        return 0.5 * xp.sum(xp.solve_lower(L, y) ** 2) + xp.sum(xp.log(xp.diag(L)))

    x = rng().uniform(-3, 3, int(size**0.5))
    return J, (np.array([0.0, 0.1, -2.0]), x, np.sin(x), np.eye(len(x)))


COSTS = [
    *[damped_cosine, weibull, negative_binomial, logistic, huber, wide_lasso, sparse_design],
    *[softmax_regression, network, rmse, log_sum_exp, total_variation, all_pairs, ratings, gaussian_process],
]
SIZES = [100, 10_007, 1_000_000]


# Long scalar loops. They use operators and `xp.log` alone, so that CasADi and micrograd can run them too.


def garch(xp, steps):
    returns = rng().normal(size=steps).tolist()

    def J(t):
        mu, omega, alpha, beta = t[0], t[1], t[2], t[3]
        variance, total = omega + 1, 0
        for r in returns:
            square = (r - mu) ** 2
            total = total + xp.log(variance) + square / variance
            variance = omega + alpha * square + beta * variance
        return total

    return J, (np.array([0.05, 0.1, 0.1, 0.8]),)


def runge_kutta(xp, steps):
    def J(t):
        a, b, c, d = t[0], t[1], t[2], t[3]

        def slope(x, y):
            return a * x - b * x * y, d * x * y - c * y

        x, y, h, total = 2.0, 1.0, 0.02, 0
        for _ in range(steps):
            p1, q1 = slope(x, y)
            p2, q2 = slope(x + h / 2 * p1, y + h / 2 * q1)
            p3, q3 = slope(x + h / 2 * p2, y + h / 2 * q2)
            p4, q4 = slope(x + h * p3, y + h * q3)
            x, y = x + h / 6 * (p1 + 2 * p2 + 2 * p3 + p4), y + h / 6 * (q1 + 2 * q2 + 2 * q3 + q4)
            total = total + (x - 1.5) ** 2 + (y - 1.5) ** 2
        return total

    return J, (np.array([0.9, 0.5, 1.0, 0.6]),)
