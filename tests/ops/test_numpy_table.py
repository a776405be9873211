"""Every NumPy function in the table, against the real one and against finite differences.

The cases are in numpy_cases.txt. A registered function or an op that no case reaches is a failure.
"""

import ast
import functools
import inspect
import linecache
import re
from pathlib import Path

import numpy as np
import pytest
from numpy import polynomial
from support import shared

import tinygrad_gd as gd
from tinygrad_gd.capture.nests import flatten
from tinygrad_gd.core.graph import Node
from tinygrad_gd.core.op import OPS, SMALL, Op
from tinygrad_gd.core.table import TABLE
from tinygrad_gd.ops.routing import lookup

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TEXT = Path(__file__).with_name("numpy_cases.txt").read_text()
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]
NEWER = r"cumulative_|unstack|matvec|vecmat|cov\(m\[:1\]|norm\(m\[:0\]"  # added or mended up to NumPy 2.3
OLDER = r"row_stack|cross\(u\[:2\]"  # what it has removed since
CASES = [line.removeprefix("+ ") for line in LINES]
RUNS = [(case, 3) for case in CASES] + [(line[2:], 23) for line in LINES if line.startswith("+")]
assert SMALL < 23 * 23

FAMILIES = {
    "poly": polynomial.polynomial,
    "cheb": polynomial.chebyshev,
    "leg": polynomial.legendre,
    "lag": polynomial.laguerre,
    "herm": polynomial.hermite,
    "herme": polynomial.hermite_e,
}
SERIES = [getattr(polynomial, name) for name in polynomial.__all__ if name[0].isupper()]


def series(*names):
    return [[getattr(module, prefix + name) for name in names] for prefix, module in FAMILIES.items()]


def inputs(case, n, seed=0):
    """Those of the named inputs that the case uses."""
    rng = np.random.default_rng(seed)
    everything = {
        "s": rng.uniform(0.5, 1.5, ()),
        "u": rng.normal(size=n + 1),
        "m": rng.normal(size=(n, n + 1)),
        "p": rng.uniform(0.1, 0.9, (n, n + 1)),
        "a": rng.normal(size=(n, n)) / n**0.5
        + 4 * np.eye(n),  # each triangle makes a positive definite matrix
        "b": rng.normal(size=(n, n)),
        "t": rng.normal(size=(2, n, n)) / n**0.5,
    }
    return {name: x for name, x in everything.items() if re.search(rf"\b{name}\b", case)}


@functools.cache
def function(case, n):
    """The case as a function with a source, as if it had been typed into a notebook."""
    if re.search(NEWER, case):
        pytest.importorskip("numpy", "2.3")
    if re.search(OLDER, case) and not hasattr(np, "row_stack"):
        pytest.skip("uses what this NumPy has removed")
    *steps, last = case.split("; ")
    body = "".join(f"    {line}\n" for line in [*steps, f"return {last}"])
    source, file = f"def f({', '.join(inputs(case, n))}):\n{body}", f"<case {CASES.index(case)}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    gaps = np.where(np.eye(n, n + 1), np.nan, np.float32(0))
    scope = {"np": np, "la": np.linalg, "fft": np.fft, "GAPS": gaps, "KNOTS": np.array([-1, -0.3, 0.4, 1.5])}
    scope |= {"series": series, "SERIES": SERIES, "__name__": "__main__"}
    exec(compile(source, file, "exec"), scope)
    return scope["f"]


def cost_of(f):
    """A curved function of every result, with a different weight for each entry."""

    def cost(theta):
        results = flatten(f(**theta))[0]
        total = 0.0
        for k, result in enumerate(results):
            if getattr(result, "dtype", np.dtype(int)).kind in "fc":
                x = result.real + result.imag / 2 if result.dtype.kind == "c" else result
                weights = np.cos(k + np.arange(x.size)).reshape(x.shape)
                total = total + np.sum(weights * np.sqrt(1 + (x + 0.3) ** 2))
        return total, results

    return cost


def joined(nest):
    return np.concatenate([np.ravel(x) for x in nest.values()])


def along(f, theta, direction, h=1e-6):
    ahead, behind = (f({k: x + step * direction[k] for k, x in theta.items()}) for step in (h, -h))
    return (ahead - behind) / (2 * h)


def assert_same(got, expected, tolerance=1e-9):
    assert len(got) == len(expected)
    for k, (x, y) in enumerate(zip(got, expected)):
        x, y = np.asarray(x), np.asarray(y)
        assert (x.shape, x.dtype) == (y.shape, y.dtype), f"result {k}"
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance, err_msg=f"result {k}")


@pytest.mark.parametrize(("case", "n"), RUNS)
def test_values_and_two_derivatives(case, n):
    cost, theta, direction = cost_of(function(case, n)), inputs(case, n), inputs(case, n, seed=1)
    gradient, results = gd.grad(cost, has_aux=True)(theta)
    assert_same(results, cost(theta)[1])

    def value(theta):
        return cost(theta)[0]

    slope = along(value, theta, direction)
    assert joined(gradient) @ joined(direction) == pytest.approx(slope, rel=1e-6, abs=1e-6)
    curvature = along(lambda theta: joined(gd.grad(value)(theta)), theta, direction)
    product = joined(gd.hvp(value)(theta, direction))
    np.testing.assert_allclose(product, curvature, atol=1e-6 * (1 + np.abs(curvature).max()))


@pytest.mark.parametrize(("case", "n"), RUNS)
def test_jit_agrees_at_a_point_that_it_was_not_traced_at(case, n):
    plain = gd.grad(cost_of(function(case, n)), has_aux=True)
    compiled = gd.jit(plain)
    compiled(inputs(case, n))
    theta = inputs(case, n, seed=2)
    assert_same(flatten(compiled(theta))[0], flatten(plain(theta))[0], 1e-8)


@pytest.mark.parametrize("case", CASES)
def test_float32_gives_the_dtypes_that_numpy_gives(case):
    cost = cost_of(function(case, 3))
    theta = {name: x.astype(np.float32) for name, x in inputs(case, 3).items()}
    gradient, results = gd.grad(cost, has_aux=True)(theta)
    assert_same(results, cost(theta)[1], 2e-3)
    assert all(x.dtype == np.float32 for x in gradient.values())


@pytest.mark.parametrize("case", CASES)
def test_a_result_is_a_view_exactly_where_it_is_in_numpy(case):
    def overwritten(theta):
        copies = {name: x * 1 for name, x in theta.items()}
        results = flatten(function(case, 3)(**copies))[0]
        for x in copies.values():
            x += 1
        return 0.0, results

    theta = inputs(case, 3)
    assert_same(gd.grad(overwritten, has_aux=True)(theta)[1], overwritten(theta)[1])


def test_every_function_of_numpy_in_the_table_has_a_case():
    for case in CASES:
        function(case, 3)  # skips if this NumPy lacks one
    scope = {"np": np, "la": np.linalg, "fft": np.fft}
    names = {ast.unparse(node) for case in CASES for node in ast.walk(ast.parse(case))}
    covered = {eval(name, scope) for name in names if re.fullmatch(r"(np|la|fft)(\.\w+)+", name)}
    covered |= {getattr(np.ufunc, f.__name__) for f in covered if type(getattr(f, "__self__", 0)) is np.ufunc}
    used = re.findall(r'"(\w+)"', " ".join(re.findall(r"series\(.*?\)", TEXT)))
    covered |= {f for row in series(*used) for f in row} | {*SERIES, SERIES[0].fit.__func__, np.ufunc}
    lookup(SERIES[0])
    ours = [f for f in TABLE if str(getattr(f, "__module__", "")).startswith("numpy")]
    assert len(ours) > 350
    assert [f for f in ours if f not in covered and f.__name__ != "__call__"] == []


def test_every_op_is_reached_by_a_case(monkeypatch):
    reached, make = set(), Node.__init__
    monkeypatch.setattr(Node, "__init__", lambda node, op, *rest: reached.add(op) or make(node, op, *rest))
    for case in CASES:
        cost, theta = cost_of(function(case, 3)), inputs(case, 3)
        gd.grad(cost, has_aux=True)(theta)
        gd.hvp(lambda theta, cost=cost: cost(theta)[0])(theta, theta)
    homes = [module for module in vars(gd.ops).values() if inspect.ismodule(module)]
    ops = {op for module in homes for op in vars(module).values() if isinstance(op, Op)}
    ops |= {op for op in OPS.values() if getattr(np, op.name.removesuffix("_derivative"), None)}
    unrecorded = {"constant", "leaf", "input", "call"}  # nodes of these are made directly
    ops.discard(OPS["triangles"])  # it needs a large matrix: see test_a_large_cholesky_factor
    ops.discard(OPS.get("i0"))  # SciPy's op of that name, if an earlier test loaded it
    assert {op.name for op in ops - reached} - unrecorded == set()


def test_every_numpy_name_that_a_peer_differentiates_is_known():
    names = re.findall(r"^numpy\.(\S+)", shared("cases/peer_functions.txt").read_text(), re.MULTILINE)
    names = [name for name in names if hasattr(np, name.split(".")[0])]
    missing = {name for name in names if not lookup(functools.reduce(getattr, name.split("."), np))}
    assert missing <= {"array", "full", "r_", "c_"}  # `capture/` redirects these
