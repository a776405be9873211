"""Random NumPy programs, to compare values with NumPy, gradients with differences, and `jit` with `grad`.

    python tests/random_programs.py 0 50000      # check these seeds, and print each program that fails

A program is Python source. Each line is tried in plain NumPy as it is drawn, and kept if it runs and its
numbers stay moderate, so the generator needs to know nothing about shapes.
"""

import argparse
import linecache
import random
import re
import sys
import traceback
import warnings
from typing import NamedTuple

import numpy as np

import tinygrad_gd as gd
from tinygrad_gd.core.op import SMALL

LENGTHS = [1, 2, 3, 5, 8, 17, 33, SMALL // 3, SMALL - 1, SMALL + 1, 1031, 4099]

# {a}, {b}, {c}: arrays so far. {k}: a number. The other holes are filled to fit {a}.
EXPRESSIONS = """
    {a} + {b} ; {a} - {b} ; {a} * {b} ; {a} * {b} ; {a} / (1.5 + {b} ** 2) ; {k} * {a} ; {k} - {a} ; -{a}
    np.sin({a}) ; np.cos({a}) ; np.tanh({a}) ; np.exp(-{a} ** 2) ; np.sqrt(1 + {a} ** 2) ; np.arctan({a})
    np.log(2 + np.sin({a})) ; {a} ** 2 ; {a} ** 3 ; (1.2 + np.cos({a})) ** {k} ; 1.3 ** {a}
    np.logaddexp({a}, {b}) ; 1 / (1 + np.exp(-{a})) ; np.log(1 - 1 / (1 + np.exp(np.tanh({a}))))
    np.log1p(np.exp({a})) ; np.log(np.exp({a}) @ (1 + {b} ** 2)) ; np.sign({a}) * np.abs({a}) ** 2
    {a} * (0.3 - ({a} < 0)) ; np.exp({a}) / (0.5 + np.exp({a})) ; {a} / (1 + len({b}[{b} > {k}]))
    np.sort({a}, {axis}) ; np.diff({a}, axis={axis}) ; np.roll({a}, 2) ; np.tile({a}, 2) ; np.outer({a}, {b})
    np.log(np.sum(np.exp({a}), {reduce})) ; np.log(0.3 * np.exp({a}) + np.exp({b}) / (1 + {c} ** 2))
    np.log((np.exp({a}) / np.exp({a}).sum({axis}, keepdims=True))[{index}]) ; np.hypot({a}, 1 + {b} ** 2)
    np.abs({a}) ; np.maximum({a}, {b}) ; np.minimum({a}, {k}) ; np.clip({a}, -0.4, 0.6) ; np.maximum({a}, 0)
    np.where({a} > {k}, {b}, {c}) ; np.where({a} > 0, {a}, {k} * {a}) ; {a} * ({b} < {k})
    np.where({a} > 0.2, np.sqrt({a}), {b}) ; np.log({a})[{a} > 0.2] ; {a}[{a} < {k}] ; {a}[{mask}]
    np.where(({a} > -0.3) & ({b} <= 0.7), {a}, {b}) ; {a} if np.sum({b}) > {k} else {c}
    np.sum({a}, {reduce}) ; np.mean({a}, {reduce}) ; np.max({a}, {reduce}) ; np.min({a}, {reduce})
    np.var({a}, {reduce}) ; np.linalg.norm(2 + np.sin({a}), axis={axis})
    np.prod(1 + np.sin({a}) / 99, {axis}) ; np.cumsum({a}, {axis}) / 9
    {a} - np.mean({a}, {axis}, keepdims=True)
    {a} @ {b} ; {a} @ {b} ; {a}.T @ {b} / 9 ; {a} @ {b}.T ; np.dot({a}, {b}) ; {a}[..., None] * {b}
    {a}[{slices}] ; {a}[{slices}] ; {a}[{index}] ; {a}[{index}] ; {a}.T ; {a}[..., None] ; {a}[None]
    {a}.reshape({shape}) ; {a}.ravel() ; {a}.copy() ; {a} ; np.swapaxes({a}, 0, -1) ; np.squeeze({a})
    np.broadcast_to({a}, np.shape({b})) * 1 ; np.concatenate([{a}, {b}], {axis})
    np.stack([{a}, {b}], {axis}) ; np.log(np.prod(np.exp(-{a} ** 2 / 99) * (1 + {a} ** 2 / 99), {axis}))
    np.concatenate([{a}[::2], {a}[1::2] * {k}]) ; np.zeros_like({a}) + {b} ; sum({a}[:3])
"""
UPDATES = """
    {a} += {b} ; {a} -= {k} * {b} ; {a} *= np.cos({b}) ; {a} /= 1.5 + {b} ** 2 ; {a} *= {k}
    {a}[{slices}] = {b} ; {a}[{slices}] = {k} ; {a}[{slices}] += np.mean({b}) ; {a}[{slices}] *= {b}
    {a}[{entry}] = np.mean({b}) ; {a}[{entry}] *= {a}[{entry}] ; {a}[{index}] += np.mean({b})
    {a}[{index}] = {k} ; {a}[{a} > {k}] = 0.1 ; {a}[{b} < 0] *= {k} ; {a}[{mask}] = np.mean({b})
    {a}[1:] = {a}[:-1] * {k} ; {a}[...] = {a}[::-1]
    for i in range(1, min(4, len({a}))): {a}[i] += np.sin({a}[i - 1])
    if np.mean({b}) > {k}: {a} *= 0.7
"""  # fmt: skip


def _listed(text):
    return [item.strip() for line in text.strip().splitlines() for item in line.split(";")]


class Program(NamedTuple):
    source: str
    cost: object
    inputs: list  # two of (theta, x, y), alike in shape and layout


def _laid_out(array, layout):
    if layout == "strided":
        return np.repeat(array, 2, axis=0)[::2]
    return array[::-1].copy()[::-1] if layout == "reversed" else np.asarray(array, order=layout)


def _inputs(draw, rng):
    m, n = draw.choice(LENGTHS), draw.choice([1, 2, 3, 4, 7, 20])
    dtype = np.float32 if draw.random() < 0.15 else np.float64
    shapes = draw.choice([(n,), (n,), (n, 3), (m,), (m, n), ()]), (m, n), draw.choice([(m,), (m, 1)])
    layouts = [draw.choice(["C", "C", "F", "strided", "reversed"]) if shape else "C" for shape in shapes]
    return [
        [_laid_out(rng.uniform(-1, 1, shape).astype(dtype), layout) for shape, layout in zip(shapes, layouts)]
        for _ in range(2)
    ]


def _holes(draw, shape):
    def part(n):
        ends = [draw.choice(["", draw.randrange(-n - 1, n + 2)]) for _ in range(2)]
        return draw.choice(
            [":", draw.randrange(-n, n), "{}:{}:{}".format(*ends, draw.choice([1, 1, 2, -1, -3]))]
        )

    def fancy(n):
        return draw.choice(
            [[draw.randrange(-n, n) for _ in range(3)], f"np.arange({2 * n}) * 7 % {n}", part(n)]
        )

    shape = [max(n, 1) for n in shape] or [1]
    axis = draw.randrange(-len(shape), len(shape))
    return {
        "k": round(draw.uniform(-1, 1), 3),
        "axis": axis,
        "reduce": f"axis={draw.choice([None, axis, axis, (0, -1)])}, keepdims={draw.random() < 0.4}",
        "slices": ", ".join(str(part(n)) for n in shape[: draw.randint(1, len(shape))]),
        "index": ", ".join(str(fancy(n)) for n in shape[: draw.randint(1, len(shape))]),
        "entry": ", ".join(str(draw.randrange(-n, n)) for n in shape),
        "mask": f"np.arange({shape[0]}) % 3 != {draw.randrange(3)}",
        "shape": draw.choice(["-1", "-1, 1", f"{shape[-1]}, -1", f"-1, {shape[0]}", f"1, -1, {shape[-1]}"]),
    }


def _run(lines, arguments):
    """The variables that these lines leave, in plain NumPy."""
    space = dict(zip(("theta", "x", "y"), arguments), np=np)
    exec("\n".join(lines), space)
    return {name: value for name, value in space.items() if name[0] == "v" or name in ("x", "y")}


def _is_tame(value):
    return 0 < np.size(value) <= 100_000 and np.ndim(value) <= 4 and np.all(np.abs(value) < 30)


def generate(seed):
    draw = random.Random(seed)
    inputs = _inputs(draw, np.random.default_rng(seed))
    # The arguments are never written to, so the lines start from copies. A write to those must succeed.
    for array in (array for arguments in inputs for array in arguments):
        array.flags.writeable = False
    lines, length = ["v0 = theta.copy() * 1", "v1 = x.copy() * np.mean(theta)"], draw.randint(4, 14)
    values = _run(lines, inputs[0])
    for _ in range(150):
        names = [name for name in values if name[0] == "v"]
        a = draw.choice(names[-3:] if draw.random() < 0.6 else names)
        b, c = (draw.choice(list(values)) for _ in range(2))
        if large := np.size(values[a]) * max(np.size(values[b]), np.size(values[c])) > 10**6:
            b = c = a
        template = draw.choice(_listed(UPDATES if (update := draw.random() < 0.25) else EXPRESSIONS))
        if ("else" in template and c in ("x", "y")) or (
            large and re.search(r"outer|None] \*|\.T$", template)
        ):
            continue
        line = template.format(a=a, b=b, c=c, **_holes(draw, np.shape(values[a])))
        line = line if update else f"v{len(names)} = {line}"
        try:
            runs = [_run([*lines, line], arguments) for arguments in inputs]
        except (ValueError, IndexError, TypeError):
            continue
        if all(_is_tame(value) for run in runs for value in run.values()):
            lines.append(line)
            values = runs[0]
        if len(lines) == length:
            break
    names = [name for name in values if name[0] == "v"]
    read = [names[-1], *draw.sample(names, draw.randint(0, min(3, len(names))))]
    lines.append("return " + " + ".join(f"weighed({name})" for name in read))
    source = "def cost(theta, x, y):\n" + "".join(f"    {line}\n" for line in lines)
    return Program(source, define(source, f"<program {seed}>"), inputs)


def weighed(value):
    """A sum in which no two entries count alike, so a misplaced entry shows."""
    weights = np.cos(np.arange(np.size(value), dtype=value.dtype)).reshape(np.shape(value))
    return np.sum(value * weights) / np.size(value) ** 0.5


def define(source, file):
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    space = {"np": np, "weighed": weighed}
    exec(compile(source, file, "exec"), space)
    return space["cost"]


def _assert_slope(slope, function, arguments, direction, tolerance, what):
    """Compare with central differences. A step may cross a jump or a kink, so several are tried."""
    theta, x, y = (np.asarray(array, float) for array in arguments)
    for h in 1e-6, 1e-7, 1e-8, 1e-9:
        ahead, behind = (function(theta + step * direction, x, y) for step in (h, -h))
        difference = (ahead - behind) / (2 * h)
        scale = 1 + np.linalg.norm(slope) + np.linalg.norm(ahead)
        if np.all(np.abs(slope - difference) < max(tolerance, 1e-7, 1e-14 / h) * scale):
            return
    raise AssertionError(f"{what}: {slope} along a direction, but differences give {difference}")


def _assert_compiled(compiled, arguments, expected, tolerance):
    got = compiled(*arguments)
    assert compiled.compiled, "jit fell back to NumPy"
    for ours, theirs in zip(*([x] if type(x) is not tuple else x for x in (got, expected))):
        scale = 1 + np.linalg.norm(theirs)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale, err_msg="jit", strict=True)


def check(seed):
    """Raise AssertionError if any two ways to run this program disagree."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", gd.NonFiniteWarning)
        _, cost, inputs = generate(seed)
        compiled, compiled_hvp = gd.jit(gd.value_and_grad(cost)), gd.jit(gd.hvp(cost))
        for theta, x, y in inputs:
            tolerance = 1e-10 if theta.dtype == float else 2e-3
            v = np.random.default_rng(seed).uniform(-1, 1, theta.shape)
            (value, gradient), expected = gd.value_and_grad(cost)(theta, x, y), cost(theta, x, y)
            np.testing.assert_allclose(value, expected, tolerance, tolerance, err_msg="value", strict=True)
            assert (gradient.dtype, gradient.shape) == (theta.dtype, theta.shape)
            _assert_slope(np.sum(gradient * v), cost, (theta, x, y), v, tolerance, "gradient")
            _assert_compiled(compiled, (theta, x, y), (value, gradient), tolerance)
            if seed % 4 == 0:
                product = gd.hvp(cost)(theta, v, x, y)
                _assert_slope(product, gd.grad(cost), (theta, x, y), v, tolerance, "hvp")
                _assert_compiled(compiled_hvp, (theta, v, x, y), product, tolerance)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="one past the last seed")
    seeds, failed = range(*vars(parser.parse_args()).values()), []
    for seed in seeds:
        try:
            check(seed)
        except Exception:
            failed.append(seed)
            with np.errstate(all="ignore"):
                source, _, inputs = generate(seed)
            print(f"# seed {seed}:", *[f"{array.dtype}{array.shape}" for array in inputs[0]])
            print(source + traceback.format_exc(-2), flush=True)
    print(f"{len(seeds) - len(failed)} of {len(seeds)} programs agree. Failed: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
