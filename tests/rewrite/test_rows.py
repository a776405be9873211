"""A cost over unread data equals the same cost in memory, or is refused."""

import contextlib
import inspect
import itertools

import numpy as np
import pytest
from scipy import special, stats
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.derivatives import reading
from tinygrad_gd.derivatives.blocks import call_in_blocks
from tinygrad_gd.rewrite.row_labels import CoupledRowsError

SEEDS = 100


class Sliced:
    """All that we may ask of a file: its shape, its dtype and runs of rows."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.rows_read = array, array.shape, array.dtype, 0

    def __getitem__(self, rows):
        assert type(rows) is slice and rows.step is None
        self.rows_read += len(self.array[rows])
        return self.array[rows].copy()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "MIN_BLOCK_BYTES", 1)
    monkeypatch.setattr(reading, "REPEATABLE_ROWS", 37)


def make(n):
    rng = np.random.default_rng(n)
    return rng.normal(size=(n, 3)), rng.normal(size=n), np.arange(n)[::-1] % 3


THETA = np.array([0.3, -0.7, 0.45])
WEIGHTS = np.random.default_rng(0).uniform(size=1000)


def softmax_loss(t, X, y, g):
    scores = X @ np.outer(t, t + 1)
    scores -= scores.max(axis=1, keepdims=True)
    p = np.exp(scores)
    p /= p.sum(axis=1, keepdims=True)
    return -np.log(p[np.arange(len(g)), g]).mean()


def branching(t, X, y, g):
    loss = np.mean((X @ t - y) ** 2)
    if loss > 0.01 and not np.any(np.isnan(y)) and int(g.max()) == 2:
        return np.log(loss)
    return loss


def written(t, X, y, g):
    r = X * t
    r[:, 0] = np.sin(r[:, 1])
    r[r > 1] = 1
    r[np.arange(len(g)), g] *= 2
    return np.sum(r**2)


def written_by_mask(t, X, y, g):
    r = X @ t - y
    loss, big = r**2, np.abs(y) > 0.5
    loss[big] = np.exp(r[big])
    return loss.mean()


def missing_labels(t, X, y, g):
    labels = np.where(g == 1, -999, g)
    seen = labels >= 0
    return np.sum((t[labels[seen]] - y[seen]) ** 2)


def nested_masks(t, X, y, g):
    r = (X @ t - y)[g > 0]
    return np.mean(r[y[g > 0] > -9] ** 2)


def profiled(t, X, y, g):
    Z = np.tanh(X * t)
    return np.mean((Z @ np.linalg.solve(Z.T @ Z + np.eye(3), Z.T @ y) - y) ** 2)


def converted(t, X, y, g):
    return float(np.sum((np.asarray(X).dot(t) - np.asarray(y)) ** 2))


EXACT = {
    "penalty": lambda t, X, y, g: np.sum((X @ t - y) ** 2) / (2 * len(y)) + 0.1 * t @ t,
    "logistic": lambda t, X, y, g: np.mean(np.logaddexp(0, X @ t) - (y > 0) * (X @ t)),
    "rmse": lambda t, X, y, g: np.sqrt(np.mean((X @ t - y) ** 2)),
    "std": lambda t, X, y, g: np.std(X @ t - y),
    "var": lambda t, X, y, g: np.var(X * t, axis=0, ddof=1) @ t,
    "norm": lambda t, X, y, g: np.linalg.norm(X * t - 1),
    "logsumexp": lambda t, X, y, g: special.logsumexp(X @ t),
    "max": lambda t, X, y, g: np.max((X @ t - y) ** 2) - np.min(X @ t) ** 3,
    "log_prod": lambda t, X, y, g: np.log(np.prod(1 + np.tanh(X @ t) / len(y))),
    "dot": lambda t, X, y, g: (X @ t - y) @ (X @ t - y),
    "columns": lambda t, X, y, g: np.mean((t[0] + t[1] * X[:, 0] + X[:, 1:] @ t[1:] - y) ** 2),
    "transposed": lambda t, X, y, g: np.sum((t @ X.T - y.reshape(1, -1)) ** 2),
    "ravel": lambda t, X, y, g: np.sum(np.sin((X * t).ravel()) * X.reshape(-1)),
    "ones": lambda t, X, y, g: np.mean((np.column_stack([np.ones(len(y)), X[:, :2]]) @ t - y) ** 2),
    "stack": lambda t, X, y, g: np.sum(np.log(np.sum(np.stack([np.exp(-((y - m) ** 2)) for m in t]), 0))),
    "trend": lambda t, X, y, g: np.mean((t[0] + t[1] * np.arange(len(y)) / len(y) - y) ** 2),
    "weights": lambda t, X, y, g: WEIGHTS[: len(y)] @ (X @ t - y) ** 2,
    "groups": lambda t, X, y, g: np.mean((t[0] * X[:, 0] + t[g] - y) ** 2),
    "one_hot": lambda t, X, y, g: np.mean((np.eye(3)[g] - X * t) ** 2),
    "scaled": lambda t, X, y, g: np.mean((((X - X.mean(0)) / X.std(0)) @ t - y) ** 2),
    "likelihood": lambda t, X, y, g: np.mean(np.log(t[2]) + ((y - t[0]) / t[2]) ** 2 / 2),
    "stats": lambda t, X, y, g: -np.sum(stats.norm.logpdf(y, X @ t, t[2])),
    "einsum": lambda t, X, y, g: np.einsum("ni,nj,i,j->", X, X, t, t),
    "batched": lambda t, X, y, g: np.sum(np.sin((X * t)[:, None, :] @ X[:, :, None])),
    "within_rows": lambda t, X, y, g: np.sum(np.cumsum(X * t, axis=1) ** 2 * np.argsort(X, axis=1)),
    "argmax": lambda t, X, y, g: np.sum((t[np.argmax(X, axis=1)] - np.round(y)) ** 2),
    "bins": lambda t, X, y, g: np.sum((t[np.searchsorted(np.array([-1.0, 1.0]), y)] - y) ** 2),
    "count": lambda t, X, y, g: np.sum((X @ t) ** 2) / np.count_nonzero(g),
    "where": lambda t, X, y, g: np.sum(np.where(y > 0, np.sqrt(y * t[0]), 0)),
    "mask": lambda t, X, y, g: np.mean((X[g == 0] @ t - y[g == 0]) ** 2),
    "mask_of_result": lambda t, X, y, g: np.mean(np.log((y * t[0])[y > 0])) + np.max((X @ t)[g == 1] - 9),
    "mask_by_theta": lambda t, X, y, g: np.sum((X[y > t[1]] @ t - y[y > t[1]]) ** 2),
    "empty_mask": lambda t, X, y, g: np.sum((X @ t)[y > 99] ** 2) + t @ t,
    "one_row_mask": lambda t, X, y, g: np.mean((X[y == y.max()] @ t) ** 2),
    **{
        f.__name__: f
        for f in (softmax_loss, branching, written, written_by_mask, missing_labels, nested_masks)
        + (profiled, converted)
    },
}


def close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("n", [3, 600])  # with 3, the rows are as many as the columns and the parameters
def test_value_and_gradient(name, n):
    cost, data = EXACT[name], make(n)
    with np.errstate(invalid="ignore"):
        value, gradient = gd.value_and_grad(cost)(THETA, *map(Sliced, data))
        close(value, cost(THETA, *data))
        close(gradient, gd.grad(cost)(THETA, *data))
        close(gradient, central_difference(lambda t: cost(t, *data), THETA), 1e-5)


@pytest.mark.parametrize("name", EXACT)
def test_curvature(name):
    cost, data, v = EXACT[name], make(600), np.array([1.0, -2.0, 0.5])
    expected = gd.hessian(cost)(THETA, *data)
    close(gd.hessian(cost)(THETA, *map(Sliced, data)), expected)
    close(gd.hvp(cost)(THETA, v, *map(Sliced, data)), expected @ v)


class Endless:
    """So long that no machine could hold a byte for each row."""

    def __init__(self, array):
        self.shape, self.dtype = (10**12, *array.shape[1:]), array.dtype

    def __getitem__(self, rows):
        raise AssertionError("never read")


@pytest.mark.parametrize("name", sorted(set(EXACT) - {"ones", "trend", "weights", "softmax_loss", "written"}))
@pytest.mark.filterwarnings("ignore::tinygrad_gd.NonFiniteWarning")
def test_nothing_as_long_as_the_data_is_made(name):
    def run(task, operands):
        return [np.full(task.block.steps[k].shape, 10**11) for k in task.block.outputs]

    data = list(map(Endless, make(3)))
    assert call_in_blocks(gd.hessian(EXACT[name]), (THETA, *data), {}, [0], run).shape == (3, 3)


COUPLED = [
    ("cumsum", lambda t, X, y, g: np.sum(np.cumsum(X @ t) ** 2)),
    ("sort", lambda t, X, y, g: np.sum(np.sort(X @ t) * y)),
    ("sort", lambda t, X, y, g: np.median(X @ t)),
    ("unique", lambda t, X, y, g: np.sum(X @ t) / len(np.unique(g))),
    ("argmax", lambda t, X, y, g: np.sum(X @ t) * np.argmax(y)),
    ("index", lambda t, X, y, g: np.sum(np.diff(X @ t) ** 2)),
    ("index", lambda t, X, y, g: np.sum((X @ t)[::-1] * y)),
    ("index", lambda t, X, y, g: np.sum((X @ t)[g])),
    ("index", lambda t, X, y, g: np.sum(X @ t - y[0])),
    ("index", lambda t, X, y, g: (X @ t)[g == 0] @ WEIGHTS[:200]),
    ("nonzero", lambda t, X, y, g: np.sum(t[0] * np.flatnonzero(g))),
    ("subtract", lambda t, X, y, g: np.sum((X @ t - y[:, None]) ** 2)),
    ("subtract", lambda t, X, y, g: np.sum(((X @ t)[g == 0] - y[g == 1]) ** 2)),
    ("matmul", lambda t, X, y, g: np.sum((X * t) @ X.T)),
    ("reshape", lambda t, X, y, g: np.sum((X @ t).reshape(-1, 2).max(axis=1))),
    ("concatenate", lambda t, X, y, g: np.sum(np.concatenate([X @ t, t]) ** 2)),
]


@pytest.mark.parametrize(("op", "cost"), COUPLED)
def test_coupled_rows_are_refused_with_the_op_and_the_line(op, cost):
    with pytest.raises(gd.Error) as caught:
        gd.grad(cost)(THETA, *map(Sliced, make(600)))
    cause, line = str(caught.value).split("\n", 1)
    assert op in cause
    assert inspect.getsource(cost).strip() in line


def test_a_refusal_cannot_be_swallowed():
    def cost(t, y):
        try:
            scale = len(np.unique(y))
        except Exception:
            scale = 1
        return np.sum(t * y) / scale

    with pytest.raises(gd.Error, match="unique"):
        gd.grad(cost)(1.0, Sliced(np.arange(9.0)))


def test_each_call_takes_its_own_branch():
    def cost(t, y):
        return t**2 if np.mean(y) > t else t**3

    y = Sliced(np.arange(9.0))
    assert [gd.grad(cost)(t, y) for t in (3.0, 5.0, 3.0)] == [6, 75, 6]


@pytest.mark.parametrize(("name", "passes"), [("penalty", 1), ("logistic", 1), ("rmse", 1), ("std", 3)])
def test_passes(name, passes):
    X, y, g = map(Sliced, make(600))
    gd.value_and_grad(EXACT[name])(THETA, X, y, g)
    assert (X.rows_read, g.rows_read) == (600 * passes, 0)


def test_the_row_of_a_maximum_is_found_again():
    def cost(t, X, y):
        return np.max(np.abs(t[0] * np.exp(t[1] * X[:, 0]) + t[2] * y - y))

    X, y, _ = make(75)
    for theta in np.random.default_rng(0).normal(size=(40, 3)):
        close(gd.grad(cost)(theta, Sliced(X), Sliced(y)), gd.grad(cost)(theta, X, y))


def test_results_with_rows_are_put_together():
    X, y, _ = make(600)
    close(gd.jacobian(lambda t, X, y: X @ t - y)(THETA, Sliced(X), Sliced(y)), X)
    _, extra = gd.grad(lambda t, X: (np.sum(X @ t), {"fit": X @ t, "n": len(X)}), has_aux=True)(
        THETA, Sliced(X)
    )
    close(extra["fit"], X @ THETA)
    assert extra["n"] == 600


def random_step(rng, a, b):
    """One step that may or may not keep the rows apart."""
    axis = int(rng.integers(max(a.ndim, 1)))
    at = (slice(None),) * axis
    steps = [
        lambda: np.sin(a) * b,
        lambda: a + b,
        lambda: a @ b,
        lambda: a.T,
        lambda: a.reshape(-1),
        lambda: a.reshape(-1, 2),
        lambda: a.reshape(a.shape[::-1]),
        lambda: a[(*at, None)],
        lambda: a[(*at, 1)],
        lambda: a[(*at, slice(1, None))],
        lambda: a[(*at, [1, 0, 1])],
        lambda: a[(*at, np.arange(a.shape[axis]))],
        lambda: a[np.arange(len(a)), (b > 0).astype(int)],
        lambda: a[(*at, b > 0)],
        lambda: a[(*at, b > 0)].sum(axis),
        lambda: np.take_along_axis(a, np.argsort(b, axis), axis),
        lambda: a.mean(axis),
        lambda: a - a.max(axis, keepdims=True),
        lambda: np.cumsum(a, axis),
        lambda: np.stack([a, b], axis),
        lambda: np.concatenate([a, b], axis),
        lambda: np.broadcast_to(a, (4, *a.shape)),
        lambda: a * np.arange(a.size).reshape(a.shape) / 9,
    ]
    return steps[rng.integers(len(steps))]() if a.ndim and b.ndim else a * b


def random_cost(seed, *arrays):
    """A cost of five random steps, among those that NumPy accepts on these arrays."""

    def steps(seeds, *arrays):
        made = [*arrays, arrays[0] * arrays[1]]
        for rng in map(np.random.default_rng, seeds):
            a, b = (made[k] for k in rng.integers(len(made), size=2))
            made.append(random_step(rng, made[-1] if rng.random() < 0.7 else a, b))
        return np.sum(np.cos(made[-1]))

    seeds, trials = [], itertools.count(1000 * seed)
    while len(seeds) < 5:
        with contextlib.suppress(ValueError, IndexError, TypeError):
            steps([*seeds, trial := next(trials)], *arrays)
            seeds.append(trial)
    return lambda *arrays: steps(seeds, *arrays)


@pytest.mark.filterwarnings("ignore:.*table of")
def test_random_programs_are_exact_or_refused():
    """Every axis has 4 entries, so only following the rows can tell which axis they are."""
    rng, exact = np.random.default_rng(0), 0
    theta, X, y = rng.normal(size=4), rng.normal(size=(4, 4)), np.array([0.5, -1, 2, 0.7])
    for seed in range(SEEDS):
        cost = random_cost(seed, theta, X, y)
        expected = gd.value_and_grad(cost)(theta, X, y)
        with contextlib.suppress(CoupledRowsError):
            found = gd.value_and_grad(cost)(theta, Sliced(X), Sliced(y))
            np.testing.assert_allclose(np.hstack(found), np.hstack(expected), 1e-9, 1e-9, err_msg=str(seed))
            exact += 1
    assert exact > SEEDS / 5
