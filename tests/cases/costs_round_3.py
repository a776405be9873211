"""Costs from many fields, in the style that people write for scipy.optimize. Each gives (cost, start)."""

import functools
import math
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import scipy.linalg as sla
import scipy.stats as st
from numpy.linalg import det, inv, norm
from scipy.integrate import odeint, quad
from scipy.optimize import curve_fit, fsolve
from scipy.special import betaln, comb, erf, logsumexp


def hawkes_process(rng):
    events = np.sort(rng.uniform(0, 20, 20))

    def nll(params, T=20):
        mu, alpha, beta = params[0], params[1], params[2]
        if any(p <= 0 for p in params):
            return np.inf
        R = [0] * len(events)
        for i in range(1, len(events)):
            R[i] = math.exp(-beta * (events[i] - events[i - 1])) * (1 + R[i - 1])
        compensator = mu * T + alpha / beta * np.sum(1 - np.exp(-beta * (T - events)))
        return compensator - np.sum(np.log(mu + alpha * np.array(R)))

    return nll, [0.5, 0.4, 1.2]


def beta_binomial(rng):
    data = pd.DataFrame({"n": rng.integers(5, 15, 12), "k": rng.integers(0, 5, 12)})

    def nll(x):
        a, b = np.exp(x)
        return -(np.log(comb(data.n, data.k)) + betaln(data.k + a, data.n - data.k + b) - betaln(a, b)).sum()

    return nll, [0.3, 1.0]


def mixed_model_reml(rng):
    df = pd.DataFrame({"g": np.repeat(list("abcd"), 5), "x": rng.normal(size=20), "y": rng.normal(size=20)})
    Z, X = pd.get_dummies(df.g).to_numpy(), np.column_stack([np.ones(20), df.x])

    def deviance(s):
        V = s[0] ** 2 * Z @ Z.T + s[1] ** 2 * np.eye(len(df))
        Vi = inv(V)
        beta = inv(X.T @ Vi @ X) @ X.T @ Vi @ df.y
        r = df.y - X @ beta
        return np.linalg.slogdet(V)[1] + np.log(det(X.T @ Vi @ X)) + r.T @ Vi @ r

    return deviance, [0.5, 1.0]


def factor_analysis(rng):
    S = np.cov(rng.normal(size=(30, 4)), rowvar=False)

    def discrepancy(p):
        L = np.zeros((4, 2))
        L[np.tril_indices(4, 0, 2)] = p[:7]
        Sigma = L.dot(L.transpose()) + np.diagflat(p[7:] ** 2)
        return np.log(sla.det(Sigma)) + (S @ sla.inv(Sigma)).trace()

    return discrepancy, rng.uniform(0.3, 0.9, 11)


def extreme_values(rng):
    maxima = rng.gumbel(10, 2, 25)

    def nll(p):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ll = st.genextreme.logpdf(maxima, c=-p[2], loc=p[0] + p[3] * np.arange(25), scale=p[1])
        ll[~np.isfinite(ll)] = -1e6
        return -np.nansum(ll)

    return nll, [10, 2, 0.1, 0.01]


def nelson_siegel(rng):
    curve = pd.Series([1.0, 1.4, 2.0, 2.4, 2.6], index=[0.5, 1, 3, 7, 10])

    def sse(p):
        df = curve.to_frame("actual")
        x = df.index / p[3]
        df["model"] = p[0] + p[1] * (1 - np.exp(-x)) / x + p[2] * ((1 - np.exp(-x)) / x - np.exp(-x))
        df["error"] = (df["actual"] - df["model"]).pow(2)
        return df["error"].sum()

    return sse, [3, -2, 0.5, 1.5]


def binomial_american_put(rng):
    def cost(p, N=8):
        u = math.e ** (p[0] * (1 / N) ** 0.5)
        q = (np.exp(p[1] / N) - 1 / u) / (u - 1 / u)
        values = np.maximum(105 - 100 * u ** np.arange(N, -N - 1, -2), 0)
        for i in reversed(range(N)):
            values = np.exp(-p[1] / N) * (q * values[:-1] + (1 - q) * values[1:])
            np.maximum(values, 105 - 100 * u ** np.arange(i, -i - 1, -2), out=values)
        return (values[0] - 11) ** 2

    return cost, [0.25, 0.03]


def pid_tuning(rng):
    class PID:
        def __init__(self, kp, ki, kd):
            self.gains, self.integral, self.previous = (kp, ki, kd), 0.0, None

        def step(self, error, dt):
            self.integral += error * dt
            slope = 0 if self.previous is None else (error - self.previous) / dt
            self.previous = error
            return float(np.clip(np.dot(self.gains, [error, self.integral, slope]), -3, 3))

    def itae(gains):
        pid, state, cost = PID(*gains), np.zeros(2), 0
        for t in np.arange(0, 2, 0.1):
            state += 0.1 * np.array([state[1], pid.step(1 - state[0], 0.1) - state[1]])
            cost += t * abs(1 - state[0])
        return cost

    return itae, [2.5, 0.5, 0.3]


def enzyme_inhibition(rng):
    runs = {0.0: rng.random(4), 1.0: rng.random(4)}

    def cost(p):
        k = SimpleNamespace(vmax=p[0], km=p[1], ki=p[2])
        residuals = []
        for inhibitor, seen in runs.items():
            rate = lambda s, t, i=inhibitor: -k.vmax * s / (k.km * (1 + i / k.ki) + s)  # noqa: E731
            path = odeint(rate, 1.0, np.linspace(0, 2, 4), rtol=1e-12, atol=1e-12).flatten()
            residuals.extend(path - seen)
        return 0.5 * norm(residuals) ** 2

    return cost, [0.8, 0.5, 1.5]


def vapour_liquid_equilibrium(rng):
    x1, pressure = [0.1, 0.4, 0.7], [1.3, 1.8, 1.9]

    def objective(tau):
        t = np.array([[0, tau[0]], [tau[1], 0]])
        G = np.exp(-0.3 * t)
        errors = np.empty_like(pressure)
        for n, x in enumerate(np.array([x1, np.subtract(1, x1)]).T):
            mean = np.einsum("j,ji,ji->i", x, t, G) / (x @ G)
            gamma = np.exp(mean + (G * (t - mean)) @ (x / (x @ G)))
            errors[n] = np.inner(x * gamma, [2, 1]) / pressure[n] - 1
        return np.abs(errors).mean()

    return objective, [0.5, 0.8]


def solar_cell(rng):
    volts, amps = np.array([0, 0.3, 0.5]), np.array([3, 2.9, 2.2])

    def rmse(p):
        def current(v):
            equation = lambda i: p[0] - 10 ** p[1] * np.expm1((v + i * p[2]) / 0.04) - i  # noqa: E731
            return fsolve(equation, 2.5, xtol=1e-12)[0]

        return np.sqrt(np.mean((np.array(list(map(current, volts))) - amps) ** 2))

    return rmse, [3.1, -6, 0.01]


def tight_binding_bands(rng):
    ks = np.linspace(0.1, 3, 5)

    def cost(p):
        H = np.zeros((len(ks), 2, 2), complex)
        H[:, 0, 0], H[:, 1, 1] = p[0], -p[0]
        H[:, 0, 1] = p[1] + p[2] * np.exp(-1j * ks)
        H += np.triu(H, 1).conj().transpose(0, 2, 1)
        return np.sum((np.linalg.eigvalsh(H)[:, 1] - 1 - np.cos(ks)) ** 2)

    return cost, [0.3, 1.0, 0.6]


def phase_retrieval(rng):
    yy, xx = np.mgrid[-1:1:6j, -1:1:6j]
    pupil, image = xx**2 + yy**2 < 1, rng.random((8, 8))

    def cost(c):
        phase = np.tensordot(c, [xx, yy, xx**2 + yy**2], axes=1)
        psf = abs(np.fft.fftshift(np.fft.fft2(pupil * np.exp(1j * phase), s=(8, 8)))) ** 2
        return np.sum((psf / psf.max() - image) ** 2)

    return cost, [0.3, -0.2, 0.5]


def earthquake_location(rng):
    stations = [
        {"lat": 35 + rng.random(), "lon": 139 + rng.random(), "t": 9 * rng.random()} for _ in range(5)
    ]

    def haversine(*degrees):
        lat1, lon1, lat2, lon2 = map(math.radians, degrees)
        h = (
            math.sin((lat2 - lat1) / 2) ** 2
            + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
        )
        return 2 * 6371 * math.asin(math.sqrt(h))

    def misfit(m):
        delays = [s["t"] - math.hypot(haversine(m[0], m[1], s["lat"], s["lon"]), m[2]) / 6 for s in stations]
        return np.std(delays)

    return misfit, [35.4, 139.5, 10]


def marketing_mix(rng):
    df = pd.DataFrame(rng.random((20, 3)), pd.date_range("2020-01-01", periods=20), ["tv", "radio", "sales"])

    def cost(p):
        features = pd.DataFrame(index=df.index)
        for name, decay in zip(["tv", "radio"], p):
            features[name] = sum(df[name].shift(lag).fillna(0) * decay**lag for lag in range(3))
        features["const"] = 1
        coef, *_ = np.linalg.lstsq(features, df["sales"], rcond=None)
        return ((features @ coef - df.sales) ** 2).mean()

    return cost, [0.5, 0.3]


def tsne_embedding(rng):
    from scipy.spatial.distance import pdist, squareform

    P = squareform(rng.dirichlet(np.ones(15)) / 2)

    def kl(y):
        num = 1.0 / (1.0 + squareform(pdist(y.reshape(6, 2), "sqeuclidean")))
        num[range(6), range(6)] = 0.0
        Q = np.maximum(num / np.sum(num), 1e-12)
        return np.sum(P[P > 0] * np.log(P[P > 0] / Q[P > 0]))

    return kl, rng.normal(size=12)


def sequence_tagger(rng):
    words, tags = rng.integers(3, size=8), rng.integers(2, size=8)

    def nll(w):
        emit, move = (part.reshape(-1, 2) for part in np.array_split(w, [6]))
        score = emit[words, tags].sum() + sum(move[a, b] for a, b in zip(tags, tags[1:]))
        forward = functools.reduce(
            lambda alpha, word: np.logaddexp.reduce(alpha[:, None] + move) + emit[word],
            words[1:],
            emit[words[0]],
        )
        return logsumexp(forward) - score

    return nll, rng.normal(size=10)


def psychometric_curve(rng):
    levels, correct = np.linspace(-2, 2, 6), np.array([5, 6, 6, 8, 9, 10])
    trace = []

    def nll(p):
        prob = 0.5 + (0.5 - p[2]) * 0.5 * (1 + erf((levels - p[0]) / p[1] / 2**0.5))
        prob[prob > 1 - 1e-9] = 1 - 1e-9
        value = -st.binom.logpmf(correct, 10, prob).sum() - st.beta(2, 20).logpdf(p[2])
        trace[:] = [f"{value:.2f} at {np.round(p, 2)}"]
        return value

    return nll, [0.2, 1.0, 0.03]


def heston_price(rng):
    def price(v0, kappa, theta, sigma, rho):
        def integrand(u):
            z = u - 0.5j
            xi = kappa - sigma * rho * 1j * z
            d = np.sqrt(xi**2 + sigma**2 * (z**2 + 1j * z))
            g = (xi - d) / (xi + d)
            C = kappa * theta / sigma**2 * (xi - d - 2 * np.log((1 - g * np.exp(-d)) / (1 - g)))
            D = (xi - d) / sigma**2 * (1 - np.exp(-d)) / (1 - g * np.exp(-d))
            return np.real(np.exp(C + D * v0)) / (u**2 + 0.25)

        value, _ = quad(integrand, 0, 60, limit=200, epsabs=1e-12)
        return 100 * (1 - value / np.pi)

    return (lambda p: (price(*p) - 8) ** 2), [0.05, 1.5, 0.04, 0.4, -0.6]


def mortality_table(rng):
    ages = np.arange(50, 60)
    exposure, deaths = np.full(10, 1000), rng.poisson(np.exp(0.1 * ages - 3))
    start = curve_fit(lambda x, a, b: a + b * x, ages, np.log(deaths / exposure))[0]

    def deviance(p):
        hazard = np.vectorize(lambda age: p[2] + math.exp(p[0] + p[1] * age))(ages)
        survivors = np.insert(np.cumprod(np.exp(-hazard)), 0, 1)
        q = -np.ediff1d(survivors) / survivors[:-1]
        return -2 * np.sum(deaths * np.log(q) + (exposure - deaths) * np.log1p(-q))

    return deviance, [*start, 0.001]
