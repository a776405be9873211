"""Native code against NumPy, on seeded random graphs, shapes and strides."""

import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd.compiler.machine import machine

UNARY = [
    np.sin,
    np.tanh,
    np.negative,
    np.abs,
    np.square,
    lambda x: np.exp(-x * x),
    lambda x: np.log(1 + x * x),
]
BINARY = [np.add, np.subtract, np.multiply, np.maximum, lambda a, b: np.where(a > 0.1, a, b), np.logaddexp]
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 13, 33, 70, 130]


def strided(rng, shape, dtype):
    """Random entries, laid out in C order, in Fortran order, with gaps or backwards."""
    layout = rng.integers(4)
    array = rng.normal(size=[n * (2 if layout == 2 else 1) for n in shape]).astype(dtype)
    steps = tuple(slice(None, None, [1, 1, 2, -1][layout]) for _ in shape)
    return np.asfortranarray(array) if layout == 1 else array[steps]


def step(rng, a, b):
    axis = int(rng.integers(a.ndim)) if a.ndim else None
    kind = rng.integers(12) if a.ndim else rng.integers(2)
    if kind == 0:
        return UNARY[rng.integers(len(UNARY))](a)
    if kind in (1, 2, 3):
        fits = all(1 in pair or pair[0] == pair[1] for pair in zip(a.shape[::-1], b.shape[::-1]))
        return BINARY[rng.integers(len(BINARY))](a, b if fits else np.mean(b))
    if kind == 4:
        return [np.sum, np.mean, np.max, np.min][rng.integers(4)](
            a, axis=axis, keepdims=bool(rng.integers(2))
        )
    if kind == 5:
        return np.transpose(a, rng.permutation(a.ndim).tolist())
    before, n = (slice(None),) * axis, a.shape[axis]
    if kind == 6:
        return a[
            *before,
            [slice(rng.integers(n), None), slice(None, None, -2), int(rng.integers(n))][rng.integers(3)],
        ]
    if kind == 7:
        return a[*before, rng.integers(-n, n, rng.choice(LENGTHS))]
    if kind == 8:
        return a.reshape(a.shape[0], -1) if a.ndim > 2 else a.reshape(-1)
    if kind == 9:
        join = np.stack if a.ndim < 3 and rng.integers(2) else np.concatenate
        return join([a, np.sin(a)], axis)
    if kind == 10 and b.ndim and a.shape[-1] == b.shape[0] and b.ndim <= 2:
        return a @ b / b.shape[0]
    return a @ rng.normal(size=(a.shape[-1], rng.choice(LENGTHS[:9]))).astype(a.dtype) / a.shape[-1]


def check(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([*LENGTHS, 1001, 20_011]))
    k = int(rng.choice(LENGTHS[:8] if n > 1001 else LENGTHS))
    dtype = np.float32 if seed % 5 == 0 else np.float64
    shapes = [(n, k), (k,), (n, 1), (n,), (k, int(rng.choice(LENGTHS[:9])))]

    def cost(*arrays):
        rng, pool = np.random.default_rng(seed), list(arrays)
        for _ in range(10):
            a = pool[-1] if rng.integers(2) else pool[rng.integers(len(pool))]
            pool.append(step(rng, a if a.size < 300_000 else pool[0], pool[rng.integers(len(pool))]))
        return sum(np.mean(np.sin(x)) for x in pool[-4:]), pool[-1]

    arrays = [strided(rng, shape, dtype) for shape in shapes]
    derivative = gd.value_and_grad(cost, (0, 1, 2, 3, 4), has_aux=True)
    fast = gd.jit(derivative)
    (value, extra), gradients = fast(*arrays)
    assert fast.compiled
    expected = [*cost(*arrays), *derivative(*arrays)[1]]
    tolerance = 5e-3 if dtype == np.float32 else 1e-9
    for got, wanted in zip([value, extra, *gradients], expected):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * (1e-3 + np.max(np.abs(wanted))))


@pytest.mark.usefixtures("numpy_only")
@pytest.mark.parametrize("seed", range(80))
def test_native_code_equals_numpy(seed):
    check(seed)


@pytest.mark.usefixtures("numpy_only")
@pytest.mark.parametrize("seed", range(100, 110))
@pytest.mark.parametrize(("name", "value"), [("CPU", "x86-64"), ("CPU", "haswell"), ("LIBMVEC", "0")])
def test_other_machines(monkeypatch, name, value, seed):
    if name == "CPU" and "+avx2" not in machine().features:
        pytest.skip("this CPU can't stand in for that one")
    monkeypatch.setenv(f"TINYGRAD_GD_{name}", value)
    check(seed)


@pytest.mark.usefixtures("numpy_only")
@pytest.mark.parametrize("seed", range(110, 125))
def test_the_widest_vectors(monkeypatch, seed):
    """LLVM splits them where the CPU's are narrower, so this runs the code for AVX-512 anywhere."""
    monkeypatch.setenv("TINYGRAD_GD_LIBMVEC", "0")
    monkeypatch.setattr(machine(), "vector_bytes", 64)
    check(seed)
