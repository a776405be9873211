"""Each element-wise rule of NumPy's, over its whole domain, against mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd.core.op import OPS, Elementwise

POSITIVE = np.array(
    [1e-300, 1e-160, 1e-40, 1e-17, 3e-9, 1e-4, 0.03, 0.49, 0.51, 0.9, 1.3, 2.7, 9.1, 19.3, 37.7]
)
POSITIVE = np.append(POSITIVE, [111.1, 345.6, 699.9, 12345.6, 1e9 + 0.3, 1e40, 1e160, 1e300])
REAL = np.concatenate([-POSITIVE, [0], POSITIVE])
NEAR = np.array([2.0**-52, 1e-12, 1e-6, 1e-2])
UNIT = np.concatenate([REAL[abs(REAL) < 1], 1 - NEAR, NEAR - 1])
MODERATE, NONZERO = REAL[abs(REAL) < 700], REAL[REAL != 0]
FEW = np.array([1e-200, 1e-9, 0.3, 1.7, 45.0, 650.0, 1e200])
SIGNED = np.concatenate([FEW, -1.1 * FEW])

# name -> the function in mpmath, and the points of each argument
SWEEPS = {
    "negative": (lambda x: -x, REAL),
    "positive": (lambda x: x, REAL),
    "absolute": (abs, NONZERO),
    "square": (lambda x: x * x, REAL),
    "reciprocal": (lambda x: 1 / x, NONZERO),
    "sqrt": (mp.sqrt, POSITIVE),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), NONZERO),
    "exp": (mp.exp, MODERATE),
    "exp2": (lambda x: 2**x, MODERATE),
    "expm1": (mp.expm1, MODERATE),
    "log": (mp.log, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "log1p": (mp.log1p, np.append(POSITIVE, UNIT)),
    "sin": (mp.sin, REAL),
    "cos": (mp.cos, REAL),
    "tan": (mp.tan, np.append(REAL, np.pi / 2)),
    "arcsin": (mp.asin, UNIT),
    "arccos": (mp.acos, UNIT),
    "arctan": (mp.atan, REAL),
    "sinh": (mp.sinh, MODERATE),
    "cosh": (mp.cosh, MODERATE),
    "tanh": (mp.tanh, REAL[abs(REAL) < 1e10]),
    "arcsinh": (mp.asinh, REAL),
    "arccosh": (mp.acosh, np.append(POSITIVE[POSITIVE > 1], 1 + NEAR)),
    "arctanh": (mp.atanh, UNIT),
    "deg2rad": (mp.radians, REAL),
    "rad2deg": (mp.degrees, REAL),
    "sinc": (mp.sincpi, np.append(REAL, [1, 2, 1001, 1000.5, 1e9 + 0.5])),
    "i0": (lambda x: mp.besseli(0, x), MODERATE),
    "add": (lambda a, b: a + b, SIGNED, SIGNED),
    "subtract": (lambda a, b: a - b, SIGNED, SIGNED),
    "multiply": (lambda a, b: a * b, SIGNED, SIGNED),
    "divide": (lambda a, b: a / b, SIGNED, SIGNED),
    "power": (lambda x, p: x**p, np.append(FEW, 1 + NEAR), [-30, -1, -0.4, 0, 1e-17, 0.3, 1, 1.7, 2, 40]),
    "arctan2": (mp.atan2, SIGNED, SIGNED),
    "hypot": (mp.hypot, SIGNED, SIGNED),
    "logaddexp": (lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), MODERATE[::3], MODERATE[::3]),
    "logaddexp2": (lambda a, b: mp.log(2**a + 2**b, 2), MODERATE[::3], MODERATE[::3]),
    "maximum": (max, SIGNED, SIGNED / 2),
    "minimum": (min, SIGNED, SIGNED / 2),
    "copysign": (lambda a, b: abs(a) * mp.sign(b), SIGNED, SIGNED),
    "remainder": (lambda a, b: a - b * mp.floor(a / b), SIGNED[abs(SIGNED) < 1e9], [0.37, -7.1]),
    "fmod": (lambda a, b: a - b * int(a / b), SIGNED[abs(SIGNED) < 1e9], [0.37, -7.1]),
}


def slope(function, point, i):
    """A central difference, in so many digits that it is exact to double precision."""
    with mp.workdps(720):
        h = mp.mpf(min(abs(point[i]) or 1, 1) if abs(point[i]) < 1e9 else 1) * mp.mpf(10) ** -35
        ahead, behind = ([mp.mpf(x) + step * (k == i) for k, x in enumerate(point)] for step in (h, -h))
        return float((function(*ahead) - function(*behind)) / (2 * h))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", SWEEPS)
def test_rule_is_right_wherever_the_value_and_the_slope_are_normal_numbers(name, compiled):
    function, *domains = SWEEPS[name]
    points = np.array(list(itertools.product(*domains)))
    for i in range(len(domains)):
        gradient = gd.vjp(lambda x, i=i: getattr(np, name)(*points.T[:i], x, *points.T[i + 1 :]))
        got = (gd.jit(gradient) if compiled else gradient)(points[:, i], np.ones(len(points)))
        expected = np.array([slope(function, point, i) for point in points.tolist()])
        usable = np.isfinite(expected) & np.isfinite(getattr(np, name)(*points.T))
        wrong = usable & ~np.isclose(got, expected, rtol=1e-9, atol=1e-305)
        assert usable.mean() > 0.7
        assert not wrong.any(), list(zip(points[wrong].tolist(), got[wrong], expected[wrong]))


def test_every_elementwise_rule_is_swept():
    ufuncs = [
        op for op in OPS.values() if isinstance(op, Elementwise) and getattr(np, op.name, 0) is op.compute
    ]
    names = {op.name for op in ufuncs if isinstance(op.compute, np.ufunc) and not op.flat}
    assert names - set(SWEEPS) == {"heaviside", "ldexp", "nextafter"}  # their slopes are exact constants


@pytest.mark.parametrize("x", [0, 1e-9, 0.3, 0.499, 0.501, 1, 7.3])
@pytest.mark.parametrize("name", ["sinc", "i0", "tanh", "arcsinh", "expm1", "arctan"])
def test_higher_derivatives(name, x):
    derivative = getattr(np, name)
    for order in range(1, 5):
        derivative = gd.grad(derivative)
        with mp.workdps(40):
            expected = float(mp.diff(SWEEPS[name][0], x, order))
        assert derivative(x) == pytest.approx(expected, rel=1e-9, abs=1e-30)
