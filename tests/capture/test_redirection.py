"""Idioms that NumPy's protocols don't reach, in every kind of function."""

import cmath
import collections
import contextlib
import dataclasses
import doctest
import functools
import importlib.util
import itertools
import linecache
import logging
import math
import operator
import statistics
import traceback
from collections.abc import Iterable

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.capture import twins
from tinygrad_gd.capture.calls import run
from tinygrad_gd.core.op import placeholder
from tinygrad_gd.core.tensor import wrap
from tinygrad_gd.core.trace import Trace
from tinygrad_gd.errors import line_of

X = np.array([[1.0, 2.0, 0.5], [1.0, -1.0, 3.0]])
THETA = np.array([0.7, 1.3, 0.4])
tiers = pytest.mark.parametrize("tier", [lambda f: f, gd.jit], ids=["grad", "jit"])


def check(f, tier=lambda f: f):
    def cost(t):
        result = np.ravel(f(t))
        return np.sum(np.arange(1, len(result) + 1) * result)

    function = tier(gd.value_and_grad(cost))
    for theta in (THETA, THETA + 0.02):
        value, gradient = function(theta)
        assert getattr(function, "compiled", True)
        assert value == pytest.approx(cost(theta.copy()), rel=1e-12)
        np.testing.assert_allclose(gradient, central_difference(cost, theta), rtol=1e-6, atol=1e-7)


IDIOMS = [
    lambda t: X.dot(t),
    lambda t: X[0].clip(t[0], t[1]),
    lambda t: np.array([[t[0], 1], [t[1] * t[2], 0]], dtype=float, ndmin=3),
    lambda t: np.asarray(t) * np.asanyarray(t) * np.ascontiguousarray(t) * np.float64(t[0]),
    lambda t: np.full((2, 3), t) * np.full(3, t[0]) * np.full_like(X, t[1]),
    lambda t: np.fromiter((x**2 for x in t), float),
    lambda t: np.r_[1, t, -t[0], [t[1], 2], 0:3, 0 : t[0] : 3j],
    lambda t: np.c_[t, np.ones(3), X.T * t[0]],
    lambda t: np.r_["1,2,0", t, t**2],
    lambda t: np.arange(0, 2, t[0]),
    lambda t: np.exp([t[0], t[1]]) + np.sum([t[0], 1.0]) + np.mean([x * x for x in t]),
    lambda t: X @ [t[0], t[1], 1.0] + X[:, 0] * [t[0], t[2]],
    lambda t: X[0][np.argsort(t)] * t + X[1, np.argmax(t)] + X[np.argmin(t) - 1],
    lambda t: math.exp(t[0]) * math.log(t[1], 3) + math.atan2(t[2], 2) + math.pow(t[0], t[1]),
    lambda t: math.erf(t[0]) + math.lgamma(t[1]) + math.gamma(t[2]) + math.hypot(*t) + math.dist(t, X[0]),
    lambda t: math.fsum(x * x for x in t) + math.prod(t) + math.floor(t[1]) * t[0] + math.isnan(t[0]),
    lambda t: abs(cmath.exp(complex(t[0], t[1])) + cmath.sqrt(-t[2])) + cmath.phase(cmath.rect(t[0], t[1])),
    lambda t: float(t[0]) * t[1:2].item() * t.item(2) + sum(t.tolist()),
    lambda t: round(t[1]) * t[0] + round(t[2], 0) + divmod(t[1], t[0])[1] + int(t[1]),
    lambda t: max(t) * min(t[0], 1) + max(abs(x) for x in t) + sorted(t)[1] + min(t, key=lambda x: -x),
    lambda t: max(t[0], t[1] * np.nan) + max(t[0], math.nan),
    lambda t: sum(map(math.exp, t)) + sum(map(float, t)) + sum(itertools.starmap(math.pow, [t[:2]])),
    lambda t: functools.reduce(operator.mul, t) + sum(operator.matmul(X, t)),
    lambda t: statistics.mean(t) + statistics.fmean(x * x for x in t) + statistics.stdev(t),
    lambda t: t[0] * (type(t) is np.ndarray) + t[1] * isinstance(t[0], float) + t[2] * np.isscalar(t[0]),
    lambda t: t[0] * hasattr(t[0], "__len__") + t[1] * isinstance(t[0], Iterable) + t[2] * np.iterable(t[0]),
    lambda t: {name: math.exp(x) for name, x in zip("abc", t)}["b"],
    lambda t: np.vectorize(lambda x: math.exp(x * t[0]))(X),
]


@pytest.mark.parametrize("f", IDIOMS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
@tiers
def test_idiom(f, tier):
    check(f, tier)


def helper(x, scale=2.0, *, shift=1.0):
    return scale * math.exp(x) + shift


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return float(function(*args, **kwargs))

    return wrapper


@decorated
@np.errstate(all="ignore")
def twice_decorated(t):
    return helper(t[0])


@functools.lru_cache
def cached(x):
    return math.sin(x)


def recursive(x, n=3):
    return math.sin(x) if n == 0 else recursive(math.cos(x), n - 1)


def generator(t):
    for x in t:
        yield math.sqrt(x)


class Base:
    def __init__(self, t):
        self.__scale = float(t[0])

    def value(self, t):
        return math.exp(self.__scale * t[1])

    @staticmethod
    def static(t):
        return math.cos(t[0])

    @classmethod
    def build(cls, t):
        return cls(np.asarray(t))


class Model(Base):
    def value(self, t):
        self.__last = math.sin(t[2])
        self.__last += 1
        return super().value(t) * self.__last

    def __call__(self, t):
        return X.dot(t)

    @property
    def rate(self):
        return math.exp(self.log_rate)

    @rate.setter
    def rate(self, rate):
        self.log_rate = math.log(rate)

    @functools.cached_property
    def doubled(self):
        return 2 * float(self.rate)

    def __mul__(self, x):
        return math.exp(x)

    __rmul__ = __getitem__ = __mul__


@dataclasses.dataclass
class Record:
    x: float

    def __post_init__(self):
        self.y = math.exp(self.x)


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: float

    def __post_init__(self):
        object.__setattr__(self, "x", float(self.x))


def properties(t):
    model = Model(THETA)
    model.rate = t[0]
    model.rate *= t[1]
    return model.rate + model.doubled + model * t[2] + model[t[0]]


def all_the_syntax(t):
    total: float = 0.0

    def add(x: float, *, by=math.exp) -> None:
        nonlocal total
        total += by(x)

    class Local:
        __hidden = t[0]

        def get(self):
            return float(self.__hidden)

    first, *rest = t
    match len(rest):
        case math.inf | 2 if (y := math.sin(first)) > 0:
            add(y)
    with contextlib.suppress(ZeroDivisionError):
        add(Local().get())
    seen = [0, 1]
    del seen[0]
    assert "total" in locals(), f"{total:.3f}"
    logging.getLogger(__name__).warning("%f", total)
    return total * len("%.2f" % first)  # noqa: UP031


PAIR = (lambda t: math.exp(t[0]), lambda t: math.sin(t[0]))
KINDS = [
    twice_decorated,
    properties,
    all_the_syntax,
    *PAIR,
    Model(THETA),
    Model(THETA).value,
    functools.partial(lambda a, t, b: helper(t[0], a, shift=b), 3.0, b=0.5),
    lambda t: cached(t[0]) + recursive(t[1]) + sum(generator(t)),
    lambda t: Model.build(t).value(t) + Model.static(t),
    lambda t: Record(t[0]).y + Frozen(t[1]).x,
    lambda t: gd.grad(helper)(t[0]) * math.exp(t[1]),
    lambda t: gd.jit(helper)(t[0]) + gd.grad(lambda x: math.exp(x * t[1]))(t[2]),
]


@pytest.mark.parametrize("k", range(len(KINDS)))
@tiers
def test_kind_of_function(k, tier):
    check(KINDS[k], tier)


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(text, str(path), "exec"), vars(module))
    return module


SOURCE = "import math\n\ndef f(x):\n    return math.exp(x) - 2 * x\n"


def test_helper_in_another_module_whose_globals_gain_nothing(tmp_path):
    module = load(tmp_path / "physics.py", SOURCE)
    before = dict(vars(module))
    check(lambda t: module.f(t[0]))
    assert vars(module) == before


def test_source_edited_since_it_was_loaded_is_not_used(tmp_path):
    module = load(tmp_path / "physics.py", SOURCE)
    (tmp_path / "physics.py").write_text(SOURCE.replace("math.exp(x) - 2 * x", "2 * x - math.exp(x)"))
    with pytest.raises(gd.Error, match="source of `f`"):
        gd.grad(module.f)(0.0)


def test_reloaded_module_uses_its_new_source(tmp_path):
    assert gd.grad(load(tmp_path / "physics.py", SOURCE).f)(0.0) == -1
    assert gd.grad(load(tmp_path / "physics.py", SOURCE.replace("2", "20")).f)(0.0) == -19


def test_function_that_was_sent_to_a_worker_without_its_file_name(tmp_path):
    f = load(tmp_path / "physics.py", SOURCE).f
    f.__code__ = f.__code__.replace(co_filename="<dynamic-code>")  # as joblib's pickler does
    assert gd.grad(f)(0.0) == -1


def test_notebook_cell(monkeypatch):
    cell, names = SOURCE.partition("\n")[2], {"math": math}
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(cell), None, cell.splitlines(True), "<cell 1>"))
    exec(compile(cell, "<cell 1>", "exec"), names)
    assert gd.grad(names["f"])(0.0) == -1


def test_doctest():
    text = ">>> import math\n>>> print(gd.grad(lambda x: math.exp(x))(0.0))\n1.0\n"
    test = doctest.DocTestParser().get_doctest(text, {"gd": gd, "__name__": "tinygrad_gd"}, "page", None, 0)
    assert doctest.DocTestRunner().run(test) == (0, 2)


def test_without_source_the_error_says_what_to_write():
    with pytest.raises(gd.Error, match=r"np\.exp\(t\) for math\.exp\(t\)"):
        gd.grad(eval("lambda x: math.exp(x)"))(0.0)
    assert gd.grad(eval("lambda x: np.exp(x)"))(0.0) == 1


def test_traceback_and_graph_show_the_users_line():
    def cost(x):
        y = math.exp(x)
        nodes.append(y.node)
        return {}["missing"]

    nodes = []
    with pytest.raises(KeyError) as caught:
        gd.grad(cost)(0.0)
    (frame,) = (frame for frame in traceback.extract_tb(caught.tb) if frame.name == "cost")
    assert (frame.line, frame.colno) == ('return {}["missing"]', 15)
    assert line_of(nodes[0].place).text == "y = math.exp(x)"


def test_source_is_compiled_once_and_only_when_needed(monkeypatch):
    compiled, rewritten = [], twins.rewritten
    monkeypatch.setattr(twins, "rewritten", lambda *args: compiled.append(1) or rewritten(*args))
    gd.grad(lambda x: np.exp(x))(0.0)
    assert not compiled
    for scale in (1.0, 2.0, 3.0):
        assert gd.grad(lambda x, scale=scale: scale * math.exp(x))(0.0) == scale
    assert len(compiled) == 1


def test_builtin_max_shares_a_tie():
    assert gd.grad(lambda x: max(x, 0) + min(0, x))(0.0) == 1


def test_side_effects_happen_once():
    def cost(x, data):
        data += 1
        calls.append(1)
        return math.exp(x) * data[0] * rng.integers(1, 100)

    data, calls, rng = np.zeros(1), [], np.random.default_rng(0)
    assert gd.grad(cost)(0.0, data) == np.random.default_rng(0).integers(1, 100)
    assert (data[0], calls) == (1, [1])


@tiers
def test_an_except_neither_hides_an_escape_nor_misses_a_domain_error(tier):
    def cost(x):
        try:
            return math.log(x)
        except Exception:
            return 5 * x

    gradient = tier(gd.grad(cost))
    assert [gradient(x) for x in (2.0, -1.0, 4.0, 0.0)] == [0.5, 5, 0.25, 5]


def test_an_except_does_not_hide_what_we_lack():
    def cost(t):
        try:
            return np.sum(np.spacing(t) + np.frexp(t)[0] + t.byteswap())
        except Exception:
            return 1e10

    with pytest.raises(gd.Error):
        gd.grad(cost)(THETA)


@pytest.mark.parametrize(
    "f", [lambda x, i: math.exp(x[0]), lambda x, i: X.dot(x), lambda x, i: X[0][i], lambda x, i: max(x[0], 0)]
)
def test_data_of_a_graph_that_reruns_leaves_no_guard_on_its_numbers(f):
    with Trace() as root:
        root.guards = []
        nodes = [placeholder(THETA, root), placeholder(np.array([2, 0]), root)]
        result = run(f, lambda: list(map(wrap, nodes)), {}, root)
    assert all(node.dtype == bool for node, _ in root.guards)
    np.testing.assert_allclose(result.value, f(THETA, [2, 0]))


@tiers
@pytest.mark.parametrize("size", [3, 1000])
def test_floating_point_errors_that_the_cost_asks_for(tier, size):
    def cost(x):
        try:
            with np.errstate(over="raise"):
                return np.mean(np.exp(x * np.ones(size)))
        except FloatingPointError:
            return 5 * x

    gradient = tier(gd.grad(cost))
    assert [gradient(0.0), gradient(1000.0)] == pytest.approx([1, 5])


@tiers
@pytest.mark.parametrize("f", [lambda t: t[0].as_integer_ratio()[0], lambda t: memoryview(t)[0]])
def test_an_except_does_not_hide_that_a_tensor_is_no_array(f, tier):
    def cost(t):
        try:
            return f(t)
        except (AttributeError, TypeError):
            return t[1]

    with pytest.raises(gd.Error):
        tier(gd.grad(cost))(THETA)


@tiers
def test_python_floats_do_not_widen_float32(tier):
    def cost(t):
        scale = 2 * math.exp(200 * float(t[0])) / math.exp(199 * t[0])  # past float32 on the way
        scale += math.sqrt(t[1])
        return np.sum(-scale * t)

    theta = THETA.astype(np.float32)
    value, gradient = tier(gd.value_and_grad(cost))(theta)
    assert value.dtype == gradient.dtype == cost(theta).dtype == np.float32
    assert value == pytest.approx(cost(theta), rel=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: np.array(a.T),
        lambda a: np.array(a, order="F"),
        lambda a: np.asarray(a, order="C"),
        lambda a: np.ascontiguousarray(a.T),
        lambda a: np.asfortranarray(a.T),
        lambda a: np.full((2, 3), a[0, 0], order="F"),
        lambda a: np.array(a[0, 0]),
        lambda a: np.full_like(a.T, a[0, 0], order="K", subok=False, device="cpu"),
    ],
)
def test_conversions_share_memory_as_in_numpy(convert):
    def f(t):
        source = X * t
        converted = convert(source)
        converted.reshape(-1)[0] *= t[1]
        return np.append(source, converted)

    check(f)


def test_parameters_in_a_subclass_of_dict():
    gradient = gd.grad(lambda p: p["a"] * p["b"])(collections.OrderedDict(a=1.0, b=2.0))
    assert type(gradient) is collections.OrderedDict and gradient == {"a": 2, "b": 1}


def test_a_float_is_no_view_of_its_array():
    def cost(t):
        u = t[:1] * 2
        total = u.item()
        total += 5 * t[1]
        return total + u[0] ** 2

    np.testing.assert_array_equal(gd.grad(cost)([1.0, 1.0]), [10, 5])
