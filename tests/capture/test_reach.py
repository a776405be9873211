"""What a function can reach: noticing changes, random draws, and arrays that need no copy."""

import collections
import contextvars
import functools
import gc
import os
import random
import types

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse, stats

import tinygrad_gd as gd
from tinygrad_gd.capture.fingerprints import checksum
from tinygrad_gd.capture.reach import Snapshot
from tinygrad_gd.core.graph import walk

WEIGHT = 2.0
RNG = np.random.default_rng(0)


def weighted(x):
    return WEIGHT * x


class Model:
    rate = 1.0

    def __init__(self):
        self.scale, self.unrelated = 2.0, 0

    @property
    def factor(self):
        return self.scale * self.rate

    def __call__(self, x):
        return self.factor * x


class Slotted:
    __slots__ = ("scale",)


def test_a_global_of_a_helper(monkeypatch):
    snapshot = Snapshot(gd.grad(lambda x: np.sin(weighted(x))))
    monkeypatch.setitem(globals(), "WEIGHT", float("2"))
    assert snapshot.changed() is None
    monkeypatch.setitem(globals(), "WEIGHT", 3.0)
    assert snapshot.changed() == "WEIGHT"


def test_a_closure_variable():
    scale = 1
    snapshot = Snapshot(lambda x: scale * x)
    assert snapshot.changed() is None
    scale = 2
    assert snapshot.changed() == "scale"


@pytest.mark.parametrize("name", ["scale", "rate"])
def test_attributes_that_are_read_and_no_others(name):
    model = Model()
    snapshot = Snapshot(lambda x: model(x))
    model.unrelated = 1
    assert snapshot.changed() is None
    setattr(model, name, 5.0)
    assert snapshot.changed() == f"model.{name}"


def test_class_module_and_slot_attributes(monkeypatch):
    module, slotted, model = types.ModuleType("settings"), Slotted(), Model()
    module.scale = slotted.scale = 1
    for holder, name in ((module, "scale"), (slotted, "scale"), (Model, "rate")):
        snapshot = Snapshot(lambda: module.scale * slotted.scale * model.rate)
        assert snapshot.changed() is None
        monkeypatch.setattr(holder, name, 7)
        assert snapshot.changed().endswith(name)


def frame():
    columns = {"x": [1.0, 2.0], "s": ["a", "b"], "n": pd.array([1, None]), "c": pd.Categorical(["u", "v"])}
    return pd.DataFrame(columns)


EDITS = [
    (lambda: np.arange(5.0), RNG.shuffle),
    (lambda: np.arange(1e5), RNG.shuffle),
    (lambda: np.arange(1e5).reshape(100, -1)[::-1, ::2], lambda a: np.negative(a, out=a)),
    (lambda: np.ma.array([1.0, 2.0]), lambda a: a.__setitem__(0, np.ma.masked)),
    (lambda: [1.0, 2.0], lambda a: a.append(3.0)),
    (lambda: [1.0, 2.0], lambda a: a.__setitem__(0, np.ones(2))),
    (lambda: {"a": ([np.zeros(2)],)}, lambda a: a["a"][0][0].fill(1)),
    (lambda: {"a": 1}, lambda a: a.update(a=2)),
    (lambda: {1}, lambda a: a.add(2)),
    (frame, lambda a: a.__setitem__("z", 1)),
    (frame, lambda a: a.loc.__setitem__((0, "x"), 5)),
    (frame, lambda a: a.loc.__setitem__((0, "s"), "z")),
    (frame, lambda a: a.loc.__setitem__((1, "n"), 1)),
    (frame, lambda a: a.loc.__setitem__((0, "c"), "v")),
    (lambda: pd.Series([1.0, 2.0]), lambda a: setattr(a, "index", [1, 0])),
    (lambda: sparse.csr_array(np.eye(2)), lambda a: a.__setitem__((0, 0), 3)),
    (lambda: stats.norm(loc=np.zeros(2)), lambda a: a.kwds["loc"].fill(1)),
    (lambda: gd.Tensor(1.0), lambda a: setattr(a, "value", 2.0)),
]


@pytest.mark.parametrize(("make", "edit"), EDITS)
def test_an_edit_in_place(make, edit):
    data = make()
    snapshots = [Snapshot(lambda: data), Snapshot(lambda x=data: x), Snapshot(np.sum, data)]
    assert [snapshot.changed() for snapshot in snapshots] == [None] * 3
    edit(data)
    assert all(snapshot.changed() for snapshot in snapshots)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, complex])
def test_checksum_sees_each_small_edit(dtype):
    rng = np.random.default_rng(0)
    array = rng.permutation(np.arange(150_001) % 100 + 1).astype(dtype)
    before = checksum(array)
    for i, j in [(0, 1), (-1, -2), (0, 16384), *rng.integers(len(array), size=(10, 2))]:
        for new in (-array[[i, j]], array[[j, i]], array[[i, j]] + np.array([1, 0], dtype)):
            edited = array.copy()
            edited[[i, j]] = new
            assert (checksum(edited) == before) == np.array_equal(edited, array)


@pytest.mark.parametrize(
    ("function", "draws"),
    [
        (lambda: np.random.normal(), True),
        (lambda: random.random(), True),
        (lambda: RNG.normal(), True),
        (lambda draw=RNG.normal: draw(), True),
        (lambda: stats.norm.rvs(), True),
        (lambda: np.random.default_rng().normal(), True),
        (lambda: np.random.default_rng(1).normal(), False),
        (lambda: stats.norm.pdf(0) * bool(RNG), False),
    ],
)
def test_random_draws(function, draws):
    snapshot = Snapshot(function)
    function()
    assert bool(snapshot.drew_random()) == draws
    assert snapshot.changed() is None


def test_draws_after_the_functions_own_seed_may_be_compiled():
    def cost(x, early):
        noise = np.random.normal() if early else 0
        np.random.seed(0)
        return x * (noise + np.random.normal())

    gradient = gd.jit(gd.grad(cost))
    assert gradient(1.0, False) == np.random.RandomState(0).normal()
    with pytest.raises(gd.Error, match="random"):
        gradient(1.0, True)


def test_a_seed_that_turns_out_to_be_none():
    def cost(x, seed):
        return x * np.random.default_rng(seed).normal()

    for seed in (0, None):
        snapshot = Snapshot(cost)
        gd.grad(cost)(1.0, seed)
        assert bool(snapshot.drew_random()) == (seed is None)


BIG = np.ones((40_000, 2))


def accumulates(t, data):
    total = 0.0
    out = np.zeros(2)
    for k in range(2):
        out[k] = k
        total += np.sum(data[k:] @ t)
    return total + np.sum(BIG.dot(t))


@pytest.mark.parametrize("cost", [lambda t, data: np.mean(np.square(data @ t)), accumulates])
def test_large_data_is_not_copied(cost):
    data = BIG.copy()
    _, aux = gd.grad(
        lambda t: (result := cost(t, data), types.SimpleNamespace(node=result.node)), has_aux=True
    )([1, 2])
    large = [node.value for node in walk([aux.node]) if not node.inputs and np.size(node.value) > 1000]
    assert large and all(np.shares_memory(x, data) or np.shares_memory(x, BIG) for x in large)


def double(a):
    a *= 2


def through_a_list(a):
    items = [a] * 2
    items[0] *= 2


def through_a_view(a):
    head = a[:]
    head[...] = 2


@pytest.mark.parametrize("size", [3, 100_000])
@pytest.mark.parametrize(
    "edit",
    [
        *(double, through_a_list, through_a_view),
        lambda a: a.fill(2),
        lambda a: np.add(a, a, a),
        lambda a: np.multiply(a, 2, out=a),
        lambda a: np.copyto(a, 2),
        eval("lambda a: a.__imul__(2)"),
    ],
)
def test_a_buffer_changed_after_use(edit, size):
    def cost(x):
        first = np.sum(x * buffer)
        edit(buffer)
        return first + np.sum(x * buffer)

    buffer = np.ones(size)
    assert gd.grad(cost)(1.0) == 3 * size


def test_an_array_made_kept_and_then_changed():
    def cost(x):
        out = np.ones(100_000)
        state.out = out
        first = np.sum(x * out)
        out += 1
        return first + np.sum(x * out)

    state = types.SimpleNamespace()
    assert gd.grad(cost)(1.0) == 300_000


def edited(make, read, edit):
    return pytest.param(make, read, edit, id=f"line {read.__code__.co_firstlineno}")


def module_with(**values):
    module = types.ModuleType("settings")
    vars(module).update(values)
    return module


class Tagged(np.ndarray):
    scale = 2.0


def made_by_exec():
    exec("class Settings: scale = 2.0", scope := {})
    return scope["Settings"]()


def triple(x):
    x.scale = 6.0


@pytest.mark.parametrize(
    ("make", "read", "edit"),
    [
        edited(lambda: collections.ChainMap({}, {"a": 2.0}), lambda x: x["a"], lambda x: x.update(a=6.0)),
        edited(lambda: {"a": 2.0}.values(), lambda x: sum(x), lambda x: gc.get_referents(x)[0].update(a=6.0)),
        edited(lambda: {Model(): 0}, lambda x: sum(key.scale for key in x), lambda x: triple(*x)),
        edited(Model, lambda x: sum(vars(x).values()), lambda x: setattr(x, "extra", 4.0)),
        edited(lambda: module_with(scale=2.0), lambda x: getattr(x, "SCALE".lower()), triple),
        edited(lambda: np.ones(1).view(Tagged), lambda x: x.scale, triple),
        edited(made_by_exec, lambda x: x.scale, triple),
        edited(lambda: pd.Series([1.0]), lambda x: x.attrs.get("a", 2.0), lambda x: x.attrs.update(a=6.0)),
        edited(lambda: pd.Series([np.full(2, 2.0), np.ones(3)]), lambda x: x[0][0], lambda x: x[0].fill(6)),
        edited(lambda: interpolate.PPoly([[2.0]], [0, 1]), lambda x: x(0.5), lambda x: x.c.fill(6)),
        edited(lambda: functools.cache(lambda: np.full(1, 2.0)), lambda x: x()[0], lambda x: x().fill(6)),
        edited(lambda: contextvars.ContextVar("a", default=2.0), lambda x: x.get(), lambda x: x.set(6.0)),
    ],
)
def test_jit_sees_an_edit(make, read, edit):
    state = make()
    gradient = gd.jit(gd.grad(lambda t: t * read(state)))
    assert [gradient(1.0), gradient(1.0)] == [2, 2]
    edit(state)
    assert gradient(1.0) == 6


@pytest.mark.parametrize(
    "read",
    [
        lambda: globals()["weight".upper()],
        lambda: eval("WEIGHT"),
        lambda: float(os.getenv("WEIGHT")),
        lambda: len(pd.DataFrame({"x": np.arange(9)}).query("x < @WEIGHT")),
    ],
)
def test_jit_sees_a_name_that_is_given_as_text(read, monkeypatch):
    gradient = gd.jit(gd.grad(lambda t: t * read()))
    for weight in (2, 6):
        monkeypatch.setitem(globals(), "WEIGHT", weight)
        monkeypatch.setenv("WEIGHT", str(weight))
        assert gradient(1.0) == weight


def test_jit_sees_a_mapped_file_change(tmp_path):
    writer = np.memmap(tmp_path / "x", float, "w+", shape=2)
    reader = np.memmap(tmp_path / "x", float, "r", shape=2)
    gradient = gd.jit(gd.grad(lambda t: t * reader.sum()))
    assert gradient(1.0) == 0
    writer[0] = 6
    assert gradient(1.0) == 6


def test_jit_follows_state_that_the_cost_changes_and_reads():
    def annealed(t):
        calls[0] += 1
        return t * (calls[0] // 3)

    calls, gradient = [0], gd.jit(gd.grad(annealed))
    assert [gradient(1.0) for _ in range(12)] == [k // 3 for k in range(1, 13)]


def test_logs_and_scratch_attributes_leave_jit_compiled():
    class Fit:
        def __init__(self):
            self.calls, self.history, self.theta = 0, [], None

        def cost(self, theta):
            self.calls += 1
            self.theta = theta
            self.history.append(theta)
            return self.theta**2

    fit = Fit()
    gradient = gd.jit(gd.grad(fit.cost))
    assert [gradient(float(k)) for k in range(5)] == [0, 2, 4, 6, 8]
    assert fit.calls <= 2 and gradient.compiled
