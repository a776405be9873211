"""Costs from many fields, in the style that people write for scipy.optimize. Each gives (cost, start)."""

import math
from collections import defaultdict, namedtuple

import numpy as np
import pandas as pd
from scipy import integrate, interpolate, linalg, optimize, signal, special, stats


def kalman_local_trend(rng):
    y = np.cumsum(rng.normal(size=20))

    def nll(p):
        F, H = np.array([[1, 1], [0, p[3]]]), np.array([[1.0, 0.0]])
        Q, R = np.diag(np.exp(p[:2])), np.exp(p[2])
        x, P, ll = np.zeros((2, 1)), np.eye(2) * 10, 0
        for obs in y:
            x, P = F.dot(x), F.dot(P).dot(F.T) + Q
            v, S = obs - H.dot(x), H.dot(P).dot(H.T) + R
            K = P.dot(H.T).dot(np.linalg.inv(S))
            x += K.dot(v)
            P -= K.dot(H).dot(P)
            ll += -0.5 * (np.log(2 * np.pi * S) + v**2 / S).item()
        return -ll

    return nll, [-1, -2, 0, 0.8]


def hidden_markov(rng):
    obs = rng.normal(size=20) + rng.integers(2, size=20) * 2

    def nll(p):
        stay = 1 / (1 + np.exp(-p[:2]))
        A = np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
        alpha, scale = np.zeros((len(obs), 2)), np.zeros(len(obs))
        for t in range(len(obs)):
            b = stats.norm(p[2:4], np.exp(p[4])).pdf(obs[t])
            alpha[t] = (alpha[t - 1] @ A if t else 0.5) * b
            scale[t] = alpha[t].sum()
            alpha[t] /= scale[t]
        return -np.log(scale).sum()

    return nll, [1, 0.5, 0, 2, 0.1]


def black_scholes_smile(rng):
    quotes = pd.DataFrame({"K": [90, 95, 100, 105, 110], "T": [0.5, 1, 1, 0.5, 2], "mid": [13, 11, 9, 4, 10]})

    def call(S, K, T, r, vol):
        d1 = (math.log(S / K) + (r + vol**2 / 2) * T) / (vol * math.sqrt(T))
        return S * stats.norm.cdf(d1) - K * math.exp(-r * T) * stats.norm.cdf(d1 - vol * math.sqrt(T))

    def cost(p):
        errors = []
        for _, q in quotes.iterrows():
            errors.append(call(100, q["K"], q["T"], 0.02, p[0] + p[1] * (q["K"] / 100 - 1) ** 2) - q["mid"])
        return np.linalg.norm(errors)

    return cost, [0.2, 0.5]


def cox_partial_likelihood(rng):
    df = pd.DataFrame({"age": rng.normal(size=30), "dose": rng.random(30), "time": rng.exponential(size=30)})
    df["event"] = rng.random(30) < 0.7

    def nll(beta):
        d = df.sort_values("time", ascending=False).copy()
        d["risk"] = np.exp(d[["age", "dose"]].values @ beta)
        d["at_risk"] = d["risk"].cumsum()
        return -np.log(d.loc[d.event, "risk"] / d.loc[d.event, "at_risk"]).sum()

    return nll, [0.2, -0.3]


def two_compartment_dose(rng):
    times, seen = np.array([0.5, 1, 2, 4, 8]), np.array([6, 4.5, 3, 1.8, 0.8])

    def cost(log_p):
        k10, k12, k21, volume = 10**log_p
        A = np.array([[-(k10 + k12), k21], [k12, -k21]])
        level = [linalg.expm(A * t).dot([100, 0])[0] / volume for t in times]
        return np.sum((np.log(level) - np.log(seen)) ** 2)

    return cost, [-0.5, -0.4, -0.3, 1.1]


def impedance_circuit(rng):
    w = np.logspace(-1, 4, 15)
    Z = 10 + 100 / (1 + 1j * w * 0.01) + rng.normal(size=15)

    def cost(p):
        Rs, Rp, logQ, n = p
        model = Rs + 1 / (1 / Rp + 10**logQ * (1j * w) ** n)
        diff = (model - Z) / abs(Z)
        return np.sum(np.hstack([diff.real, diff.imag]) ** 2)

    return cost, [8, 90, -3.8, 0.9]


def supernova_distances(rng):
    z = np.linspace(0.1, 1.2, 5)
    mu = 43 + 5 * np.log10(z * (1 + z / 2))

    def chi2(p):
        h, om = p
        dist = np.array(
            [integrate.quad(lambda x: (om * (1 + x) ** 3 + 1 - om) ** -0.5, 0, zi)[0] for zi in z]
        )
        return np.sum((5 * np.log10((1 + z) * dist * 2998 / h) + 25 - mu) ** 2)

    return chi2, [0.7, 0.3]


def kepler_velocities(rng):
    t, rv = np.sort(rng.uniform(0, 20, 12)), rng.normal(size=12)

    def cost(p):
        K, period, e, w = p
        M = np.mod(2 * np.pi * t / period, 2 * np.pi)
        E = M.copy()
        while True:
            step = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
            E -= step
            if np.max(np.abs(step)) < 1e-12:
                break
        nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
        return np.sum((rv - K * (np.cos(nu + w) + e * np.cos(w))) ** 2)

    return cost, [1, 7.1, 0.3, 0.5]


def robot_arm(rng):
    def link(angle, length, twist):
        T = np.identity(4)
        c, s = math.cos(angle), math.sin(angle)
        T[:3, :3] = [[c, -s * math.cos(twist), s * math.sin(twist)], [s, c * math.cos(twist), 0], [0, 0, 1]]
        T[0:2, 3] = length * c, length * s
        return T

    def cost(q):
        pose = np.eye(4)
        for angle, length, twist in zip(q, [1, 0.8, 0.5], [np.pi / 2, 0, 0]):
            pose = np.matmul(pose, link(angle, length, twist))
        return np.linalg.norm(pose[:3, -1] - (1, 0.5, 0.3))

    return cost, [0.1, 0.4, -0.3]


def dixon_coles(rng):
    teams = ["a", "b", "c"]
    Match = namedtuple("Match", "home away x y")
    matches = [Match(*rng.permutation(teams)[:2], *rng.poisson(1.2, 2)) for _ in range(12)]

    def tau(x, y, lam, mu, rho):
        return {(0, 0): 1 - lam * mu * rho, (0, 1): 1 + lam * rho, (1, 1): 1 - rho}.get((x, y), 1.0)

    def nll(p):
        attack, defence = dict(zip(teams, p[:3])), dict(zip(teams, p[3:6]))
        terms = defaultdict(float)
        for m in matches:
            lam, mu = np.exp(attack[m.home] + defence[m.away]), np.exp(attack[m.away] + defence[m.home])
            terms[m.home] += np.log(tau(m.x, m.y, lam, mu, p[-1])) + stats.poisson.logpmf(m.x, lam)
            terms[m.away] += np.log(stats.poisson.pmf(m.y, mu))
        return -sum(terms.values())

    return nll, [0.1, 0.2, 0, -0.1, 0.1, 0.05, -0.1]


def arma_residuals(rng):
    y = rng.normal(size=60)

    def cost(p):
        e = signal.lfilter(np.r_[1, -p[:2]], np.r_[1, p[2]], y - p[3])
        return len(y) / 2 * np.log(e.var())

    return cost, [0.3, -0.1, 0.2, 0.1]


def ordered_probit(rng):
    X, y = rng.normal(size=(40, 2)), rng.integers(4, size=40)

    def nll(p):
        cuts = np.concatenate(([-np.inf], np.cumsum([p[2], *np.exp(p[3:])]), [np.inf]))
        xb = X.dot(p[:2])
        return -np.sum(np.log(stats.norm.cdf(cuts[y + 1] - xb) - stats.norm.cdf(cuts[y] - xb)))

    return nll, [0.2, -0.1, -0.7, -0.3, -0.2]


def yield_curve_spline(rng):
    knots, maturities = [0, 1, 3, 5, 10], [1, 2, 4, 7, 9]

    def cost(rates):
        curve = interpolate.CubicSpline(knots, rates)
        total = 0
        for T in maturities:
            dates = np.arange(1, T + 1)
            discount = np.exp(-curve(dates) * dates)
            total += (3 * discount.sum() + 100 * discount[-1] - 99) ** 2
        return total

    return cost, [0.01, 0.02, 0.025, 0.03, 0.035]


def heat_equation(rng):
    x = np.linspace(0, 1, 12)

    def cost(p):
        u = np.sin(np.pi * x)
        for _ in range(10):
            un = u.copy()
            u[1:-1] = un[1:-1] + p[0] * (un[2:] - 2 * un[1:-1] + un[:-2])
            u[0], u[-1] = p[1], u[-2]
        return integrate.simpson((u - 0.5) ** 2, x=x)

    return cost, [0.3, 0.1]


def tank_of_reactants(rng):
    def rates(t, c, k1, k2):
        dc = np.zeros_like(c)
        dc[0] = -k1 * c[0] ** 2
        dc[1] = k1 * c[0] ** 2 - k2 * c[1]
        return dc

    def cost(k):
        sol = integrate.solve_ivp(rates, (0, 2), [1, 0], args=tuple(k), t_eval=[1, 2], rtol=1e-11, atol=1e-12)
        return ((sol.y[1] - [0.3, 0.2]) ** 2).sum() if sol.success else 1e6

    return cost, [1.2, 0.7]


def market_clearing(rng):
    def cost(p):
        price = optimize.brentq(lambda x: p[0] * x ** -p[1] - math.log1p(x), 0.01, 100, xtol=1e-14)
        return (price - 2) ** 2 + 0.1 * p @ p

    return cost, [2.0, 0.8]


def risk_parity(rng):
    returns = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    cov = returns.cov()

    def cost(w):
        w = pd.Series(w, index=cov.columns)
        contribution = w * cov.dot(w) / np.sqrt(w.dot(cov).dot(w))
        wealth = (1 + 0.01 * (returns * w).sum(axis=1)).cumprod()
        return ((contribution - contribution.mean()) ** 2).sum() - (wealth / wealth.cummax() - 1).min()

    return cost, [0.3, 0.5, 0.2]


def variational_qubits(rng):
    Z, X, cnot = np.diag([1, -1]), np.array([[0, 1], [1, 0]]), np.eye(4)[[0, 1, 3, 2]]
    H = np.kron(Z, Z) + 0.5 * np.kron(X, np.eye(2))

    def gate(a, b):
        return np.array([[np.cos(a), -np.exp(1j * b) * np.sin(a)], [np.sin(a), np.exp(1j * b) * np.cos(a)]])

    def energy(p):
        psi = np.zeros(4, dtype=complex)
        psi[0] = 1
        for a, b in p.reshape(-1, 2):
            psi = cnot @ np.kron(gate(a, b), gate(b, a)) @ psi
        return np.real(np.vdot(psi, H @ psi))

    return energy, [0.3, 0.5, 0.9, -0.4]


def item_response(rng):
    answers = rng.integers(2, size=(15, 3))
    nodes, weights = np.polynomial.hermite.hermgauss(7)

    class Model:
        def set(self, p):
            self.a, self.b = np.asarray(p, dtype=float).reshape(2, -1)

        def __call__(self, p):
            self.set(p)
            prob = special.expit(np.subtract.outer(math.sqrt(2) * nodes, self.b) * self.a)
            like = np.prod(np.where(answers[:, None, :] == 1, prob, 1 - prob), axis=2)
            return -np.log(like @ weights / np.sqrt(np.pi)).sum()

    return Model(), [1, 0.8, 1.2, 0.1, -0.2, 0.4]


def voigt_peaks(rng):
    x = np.linspace(-3, 3, 30)
    y = np.exp(-(x**2)) + 0.05 * rng.normal(size=30)

    def cost(p):
        model = np.zeros_like(x)
        for area, centre in zip(p[:4:2], p[1:4:2]):
            z = (x - centre + 1j * p[4]) / (p[5] * np.sqrt(2))
            model += area * special.wofz(z).real / (p[5] * np.sqrt(2 * np.pi))
        return np.square(model + np.poly1d(p[6:])(x) - y).mean()

    return cost, [1, -0.3, 0.6, 0.5, 0.2, 0.5, 0.01, 0.02]
