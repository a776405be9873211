"""Costs from many fields, in the style that people write for scipy.optimize. Each gives (cost, start)."""

import copy
import itertools
from collections import deque
from dataclasses import dataclass, replace
from math import exp, factorial, log, pi, sqrt

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial
from scipy import integrate, linalg, ndimage, sparse, special, stats
from scipy.interpolate import interp1d
from scipy.sparse.linalg import spsolve
from scipy.spatial import distance
from scipy.spatial.transform import Rotation


def truss_compliance(rng):
    nodes = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]])
    bars, free = [(0, 2), (1, 3), (2, 3), (0, 3), (1, 2)], [4, 5, 6, 7]

    def compliance(areas):
        K = np.zeros((8, 8))
        for (i, j), area in zip(bars, areas):
            d = nodes[j] - nodes[i]
            v = np.r_[-d, d] / np.hypot(*d)
            dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
            K[np.ix_(dofs, dofs)] += area / np.hypot(*d) * np.outer(v, v)
        u, force = np.zeros(8), np.eye(8)[5]
        u[free] = np.linalg.solve(K[free][:, free], force[free])
        return force.dot(u)

    return compliance, [1, 2, 1.5, 1, 0.7]


def groundwater_conductivity(rng):
    def misfit(log_k):
        k = np.exp(log_k)
        A = sparse.diags([k[:-1] + k[1:], -k[1:-1], -k[1:-1]], [0, 1, -1], format="csc")
        head = spsolve(A, np.ones(len(k) - 1))
        return np.sum((head - 2) ** 2) + 0.1 * np.sum(np.diff(log_k) ** 2)

    return misfit, [0.1, -0.2, 0.3, 0.2, 0.5]


def camera_pose(rng):
    points, pixels = rng.normal(size=(8, 3)), rng.normal(size=(8, 2))

    def reprojection(p):
        seen = Rotation.from_rotvec(p[:3]).apply(points) + p[3:6]
        return np.sum((seen[:, :2] / seen[:, 2, np.newaxis] - pixels) ** 2)

    return reprojection, [0.1, -0.2, 0.3, 0.1, 0.2, 6]


def image_deblurring(rng):
    blurred = rng.random((5, 5))

    def cost(x):
        image = x.reshape(blurred.shape)
        gx, gy = np.gradient(image)
        fit = ndimage.gaussian_filter(image, 1.0) - blurred
        return 0.5 * np.sum(fit**2) + 0.1 * np.sqrt(gx**2 + gy**2 + 1e-3).sum()

    return cost, rng.random(25)


def q_learning_choices(rng):
    trials = pd.DataFrame({"choice": rng.integers(2, size=25), "reward": rng.integers(2, size=25)})

    def nll(p):
        alpha, beta = p
        if not (0 < alpha < 1):
            return float("inf")
        Q, probs = np.array([0.5, 0.5]), np.array([])
        for row in trials.itertuples():
            weights = np.exp(beta * Q)
            probs = np.append(probs, weights[row.choice] / sum(weights))
            Q[row.choice] += alpha * (row.reward - Q[row.choice])
        return -sum(np.log(probs))

    return nll, [0.3, 2.0]


def holt_winters(rng):
    series = list(10 + rng.normal(size=20))

    def rmse(p):
        alpha, beta, gamma = p.tolist()
        level, trend, seasons, errors = series[0], 0, deque([0.0] * 4, maxlen=4), []
        for y in series:
            errors += [y - level - trend - seasons[0]]
            last, level = level, alpha * (y - seasons[0]) + (1 - alpha) * (level + trend)
            trend = beta * (level - last) + (1 - beta) * trend
            seasons.append(gamma * (y - level) + (1 - gamma) * seasons[0])
        return sqrt(sum(e**2 for e in errors) / len(errors))

    return rmse, [0.4, 0.1, 0.2]


def rainfall_runoff(rng):
    rain, flow = rng.exponential(3, 25), pd.Series(rng.exponential(2, 25))

    @dataclass
    class Bucket:
        capacity: float = 10.0
        drain: float = 0.1

    def one_minus_kge(p):
        bucket = replace(Bucket(), **dict(zip(["capacity", "drain"], p)))
        store, sim = 0, pd.Series(index=flow.index, dtype=float)
        for day in flow.index:
            spill = max(0, store + rain[day] - bucket.capacity)
            store = min(store + rain[day], bucket.capacity) * (1 - bucket.drain)
            sim[day] = spill + bucket.drain * store
        r = stats.pearsonr(sim, flow)[0]
        return np.sqrt((r - 1) ** 2 + (sim.std() / flow.std() - 1) ** 2 + (sim.mean() / flow.mean() - 1) ** 2)

    return one_minus_kge, [8.0, 0.2]


def conditional_logit(rng):
    df = pd.DataFrame({"id": np.repeat(range(8), 3), "price": rng.random(24), "time": rng.random(24)})
    df["chosen"] = np.tile([1, 0, 0], 8)

    def nll(b):
        df["v"] = df[["price", "time"]].mul(b).sum(axis=1)
        df["p"] = df.groupby("id")["v"].transform(lambda v: np.exp(v) / np.exp(v).sum())
        return -np.log(df.query("chosen == 1")["p"]).sum()

    return nll, [-0.5, 0.3]


def merton_jumps(rng):
    returns = 0.02 * rng.standard_t(4, 15)

    def nll(p):
        mu, sigma, lam, jump = p

        def density(x):
            total = 0
            for k in range(4):
                var = sigma**2 + k * jump**2
                total += (
                    exp(-lam)
                    * pow(lam, k)
                    / factorial(k)
                    * exp(-((x - mu) ** 2) / 2 / var)
                    / sqrt(2 * pi * var)
                )
            return total

        return -sum(map(log, map(density, returns)))

    return nll, [0.001, 0.02, 0.3, 0.04]


def gaussian_copula(rng):
    data = rng.gamma(2, size=(15, 2))

    def nll(p):
        margins = [stats.gamma(a=p[0], scale=p[1]), stats.lognorm(s=p[2])]
        z = stats.norm.ppf(np.column_stack([m.cdf(x) for m, x in zip(margins, data.T)]))
        joint = stats.multivariate_normal(mean=[0, 0], cov=[[1, p[3]], [p[3], 1]]).logpdf(z)
        return -(
            joint - stats.norm.logpdf(z).sum(1) + sum(m.logpdf(x) for m, x in zip(margins, data.T))
        ).sum()

    return nll, [2.0, 1.1, 0.9, 0.3]


def lqr_weights(rng):
    A, B = np.array([[1, 0.1], [0, 1]]), np.array([[0], [0.1]])

    def cost(k):
        K = np.atleast_2d(k)
        closed = A - B @ K
        if max(abs(np.linalg.eigvals(closed))) >= 1:
            return 1e9
        return np.trace(linalg.solve_discrete_lyapunov(closed.T, np.eye(2) + K.T @ K))

    return cost, [1.0, 1.5]


def filter_design(rng):
    from scipy.signal import freqz

    def ripple(h):
        w, response = freqz(np.concatenate([h, h[-2::-1]]), worN=32)
        gain = 20 * np.log10(np.abs(response))
        return np.mean(gain[w < 1] ** 2) + np.mean(np.abs(response[w > 2]) ** 2)

    return ripple, [0.05, 0.22, 0.4]


def thin_film(rng):
    wavelengths = np.linspace(400, 700, 5)

    def reflectance(thickness):
        out = np.empty(len(wavelengths))
        for i, wl in enumerate(wavelengths):
            M = np.eye(2, dtype=np.complex128)
            for n, d in zip(itertools.cycle([1.38, 2.1]), thickness):
                phi = 2 * pi * n * d / wl
                M = M @ [[np.cos(phi), 1j * np.sin(phi) / n], [1j * n * np.sin(phi), np.cos(phi)]]
            b, c = M.dot([1, 1.5])
            r = (b - c) / (b + c)
            out[i] = (r * r.conjugate()).real
        return out.mean()

    return reflectance, [90, 30, 40]


def phylogeny(rng):
    tree = {"children": [{"children": [{"base": 0}, {"base": 1}]}, {"base": 0}]}

    def nll(lengths):
        remaining = iter(np.abs(lengths))

        def prune(node):
            if "base" in node:
                return np.eye(4)[node["base"]]
            like = np.ones(4)
            for child in node["children"]:
                same = 0.25 + 0.75 * exp(-4 / 3 * next(remaining))
                P = np.full((4, 4), (1 - same) / 3)
                np.fill_diagonal(P, same)
                like *= P @ prune(child)
            return like

        return -log(prune(copy.deepcopy(tree)).mean())

    return nll, [0.1, 0.2, 0.3, 0.15]


def thomson_charges(rng):
    def energy(x):
        points = x.reshape(-1, 3).copy()
        points /= np.linalg.norm(points, axis=1)[:, None]
        pairs = itertools.combinations(points, 2)
        return sum(1 / distance.euclidean(a, b) for a, b in pairs) + distance.cosine(points[0], points[1])

    return energy, rng.normal(size=12)


def synthetic_moments(rng):
    def distance_to_data(p):
        np.random.seed(3)
        wages = np.random.normal(p[0], p[1], size=50) ** 2
        moments = np.array([wages.mean(), np.percentile(wages, 75), stats.skew(wages), stats.kurtosis(wages)])
        return np.sum((moments - [1, 1.4, 1, 1]) ** 2)

    return distance_to_data, [1.0, 0.4]


def value_iteration(rng):
    counts = rng.integers(1, 9, size=(5, 2))

    def nll(p):
        V = np.zeros(5)
        for _ in range(15):
            keep = -p[0] * np.arange(5) + 0.8 * np.append(V[1:], V[-1])
            both = np.vstack((keep, np.repeat(-p[1] + 0.8 * V[0], 5))).T
            V = special.logsumexp(both, axis=1)
        return -(counts * special.log_softmax(both, axis=1)).sum()

    return nll, [0.4, 2.0]


def brachistochrone(rng):
    x = np.linspace(0, 1, 30)

    def time(c):
        shape = Polynomial([0, 1]) + Polynomial([0, 1, -1]) * Polynomial(c)
        speed = np.sqrt(2 * 9.81 * (shape(x) + 0.01))
        return integrate.cumulative_trapezoid(np.sqrt(1 + shape.deriv()(x) ** 2) / speed, x)[-1]

    return time, [0.5, -0.2]


def battery_discharge(rng):
    voltage = interp1d([0, 0.2, 0.8, 1], [3, 3.5, 3.9, 4.2], fill_value="extrapolate")
    t = np.linspace(0, 1, 11)

    def cost(p):
        soc = np.clip(p[0] - t / p[1], 0, None)
        relax = np.piecewise(t, [t < 0.45, t >= 0.45], [lambda s: 1 - np.exp(-s / p[2]), 1.0])
        return float(np.sqrt(np.average((voltage(soc) - 0.1 * relax - 3.7) ** 2, weights=1 + t)))

    return cost, [0.93, 1.3, 0.2]


def autoencoder(rng):
    from sklearn.metrics import mean_squared_error

    X = rng.normal(size=(10, 3))

    class Layer:
        def __init__(self, n, m):
            self.W, self.b = np.zeros((n, m)), np.zeros(m)

        def forward(self, x):
            return np.tanh(x.dot(self.W) + self.b)

    layers = [Layer(3, 2), Layer(2, 3)]

    def loss(flat):
        k = 0
        for layer in layers:
            for array in (layer.W, layer.b):
                array.flat[:] = flat[k : k + array.size]
                k += array.size
        out = X
        for layer in layers:
            out = layer.forward(out)
        return mean_squared_error(X, out)

    return loss, rng.normal(size=17)
