"""The rows of the benchmark. Each can build, for any of its engines, the call that is timed."""

import functools
import importlib.util
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import costs
import descents
import numpy as np

EVERYDAY = Path(__file__).resolve().parents[2] / "shared/cases/everyday_costs.py"


class Row(NamedTuple):
    table: str
    name: str
    engines: tuple  # ours, then the peers
    build: Callable  # (engine's name, engine) -> a call with no arguments, which gives the answer
    cold: bool = False  # time the first call, with its tracing and compiling, in place of later ones
    tolerance: float | None = 1e-8  # between our answer and each peer's


def derivative(kind, maker, size, _, engine):
    J, args = maker(engine.xp, size)
    if kind == "hvp":
        args = args[0], np.cos(np.arange(args[0].size)).reshape(args[0].shape), *args[1:]
    return engine.bind(kind, J, args)


def residuals(xp, size):
    def model(t, x, y):
        return t[0] * xp.exp(-t[1] * x) * xp.cos(t[2] * x + t[3]) + t[4] - y

    return model, costs.damped_cosine(xp, size)[1]


def logistic32(xp, size):
    return costs.logistic(xp, size, np.float32)


def scalar_graph(steps, name, _):
    if name == "micrograd":
        from micrograd.engine import Value as Scalar

        sys.setrecursionlimit(100_000)
    else:
        from tinygrad_gd import Tensor as Scalar
    J, (theta,) = costs.runge_kutta(np, steps)

    def backward():
        leaves = [Scalar(float(x)) for x in theta]
        J(leaves).backward()
        return [leaf.grad for leaf in leaves]

    return backward


def default_minimum(cost, start, lowest, name, _):
    if name == "SciPy":
        from scipy.optimize import minimize
    else:
        from tinygrad_gd import minimize

    def run():
        with warnings.catch_warnings(action="ignore"):
            fit = minimize(cost, start)
        if name != "SciPy" and lowest and not (fit.converged and fit.cost <= lowest + 1e-6 * abs(lowest)):
            raise AssertionError(f"it ended at {fit.cost}, where the minimum is {lowest}: {fit.reason}")
        return fit.fun if name == "SciPy" else fit.cost

    return run


def everyday_costs():
    if not EVERYDAY.exists():
        return []
    spec = importlib.util.spec_from_file_location("everyday_costs", EVERYDAY)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.COSTS


def all_rows():
    def row(table, engines, kind, maker, size, **options):
        name = f"{maker.__name__.replace('_', ' ')}, {size:,}"
        name = name if kind == "value_and_grad" else f"{kind} of {name}"
        return Row(table, name, engines, functools.partial(derivative, kind, maker, size), **options)

    compiled, plain = ("gd.jit", "jax.jit", "torch.compile"), ("gd", "PyTorch", "autograd")
    # These come first, while no engine has anything in its caches.
    for maker in costs.COSTS:
        yield row("first call", compiled[:2], "value_and_grad", maker, 10_007, cold=True)
    for maker, size in [(m, s) for m in costs.COSTS for s in costs.SIZES] + [(costs.logistic, 20_000_000)]:
        yield row("jit", compiled, "value_and_grad", maker, size)
        yield row("plain", plain, "value_and_grad", maker, size)
    yield row("plain", plain, "value_and_grad", costs.line, 100)
    yield row("float32", compiled[:2], "value_and_grad", logistic32, 1_000_000, tolerance=1e-3)
    second = [("hessian", costs.damped_cosine), ("hessian", costs.logistic), ("jacobian", residuals)]
    second += [("hvp", costs.logistic), ("hvp", costs.network), ("hvp", costs.total_variation)]
    for (kind, maker), size in [(pair, size) for pair in second for size in costs.SIZES]:
        yield row("second derivatives", compiled[:2], kind, maker, size)
    for maker, steps in (costs.garch, 1000), (costs.garch, 10_000), (costs.runge_kutta, 1000):
        yield row("loops, first call", ("gd.jit", "CasADi"), "value_and_grad", maker, steps, cold=True)
        yield row("loops, later calls", ("gd.jit", "CasADi"), "value_and_grad", maker, steps)
    for steps in 2, 20:
        build = functools.partial(scalar_graph, steps)
        yield Row("scalar tensors", f"runge kutta, {steps} steps", ("gd", "micrograd"), build)
    for job in descents.JOBS:
        peers = ("jax.jit", "scikit-learn") if job.rule == "sgd" and job.batch == 1 else ("jax.jit",)
        yield Row("descent", str(job), ("gd", *peers), job.build, cold=True, tolerance=0.05)
    problems = [
        ("everyday minima", case.name, case.cost, case.theta0, case.minimum) for case in everyday_costs()
    ]
    problems += [("larger minima", make.__name__, *make(), np.inf) for make in descents.LARGER]
    for table, name, cost, start, lowest in problems:
        build = functools.partial(default_minimum, cost, start, lowest)
        # SciPy misses some of these minima, so ours is checked against the known one, or else must converge.
        yield Row(table, name.replace("_", " "), ("gd", "SciPy"), build, cold=True, tolerance=None)
