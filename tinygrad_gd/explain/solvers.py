"""Python source for SciPy's solvers in a cost: one function for the result, and one for its slopes.

Both need the solver's callback f and its Jacobian. The gradient of v · f by v is f, and by the rest it is
one row of the Jacobian, so the `.source` of that product gives both.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from string import Template
from typing import Any

import numpy as np

from ..core.graph import Node, evaluate
from ..errors import UnsupportedError
from ..viz.story import Story, tell
from .problem import is_literal

_CALLBACK = '''
def ${callback}_product():
$module
    return gradient


def $callback($arguments, product=${callback}_product()):
    """The solver's callback, and its Jacobian by $by."""
    rows = [product(v, $reordered) for v in np.eye($size)]
    return rows[0][0], np.array([np.concatenate([[], *map(np.ravel, row[1:])]) for row in rows])
'''

# For each kind of solver: its own arguments, its result, and the body of the function for its slopes.
_ODEINT = "scipy.integrate.odeint(lambda t, y: $callback(t, y, *p)[0], y0, times, tfirst=True, **$options)"
_IVP = """scipy.integrate.solve_ivp(
        lambda t, y: $callback(t, y, *p)[0], span, y0, dense_output=True, **$options
    ).sol(times).T"""
_SENSITIVITIES = '''"""S = dy/dp follows S' = (df/dy) S + df/dp. The columns for y0, if any, come first."""
    n, order = len(y0), np.argsort(np.abs(times - span[0]))

    def rate(t, state):
        f, jacobian = $callback(t, state[:n], *p)
        change = jacobian[:, :n] @ state[n:].reshape(n, -1)
        change[:, $own:] += jacobian[:, n:]
        return np.append(f, change)

    start = np.append(y0, np.eye(n, $columns) * (np.arange($columns) < $own))
    atol = 1e-14 * (np.abs(result[:-1]).max() or 1)
    path, report = scipy.integrate.odeint(
        rate, start, [span[0], *times[order]], tfirst=True, full_output=True,
        rtol=1e-10, atol=atol, hmax=$longest, mxstep=10**5,
    )
    if "successful" not in report["message"] and np.any(times != span[0]):
        raise ValueError(report["message"])
    return path[1:, n:][np.argsort(order)].reshape(-1, $columns)'''
_QUAD = "scipy.integrate.quad(lambda x: $callback(x, *p)[0][0], a, b, **$options)[0]"
_LEIBNIZ = '''"""The integrand at each limit that varies, then the integral of each of its slopes."""
    limits = zip((-1, 1), (a, b), $varies)
    ends = [sign * $callback(x, *p)[0][0] for sign, x, varies in limits if varies]
    inside = [
        scipy.integrate.quad(lambda x: $callback(x, *p)[1][0, k], a, b, **$options)[0]
        for k in range($columns - $own)
    ]
    return np.array([ends + inside])'''
_BRACKETED = "scipy.optimize.$name(lambda x: $callback(x, *p)[0][0], a, b, **$options)"
_FSOLVE = "scipy.optimize.fsolve(lambda x: $callback(x, *p)[0], x0, **$options)"
_IMPLICIT = '''"""If f(x, p) = 0, then dx/dp = -inv(df/dx) df/dp."""
    x = result[:-1]
    f, jacobian = $callback(x.reshape($shape), *p)
    steps = -np.linalg.solve(jacobian[:, : x.size], np.column_stack([f, jacobian[:, x.size :]]))
    if not np.all(np.abs(steps[:, 0]) <= 1e-3 * (1 + np.abs(x))):
        raise ValueError("$name found no root, so there is no gradient.")
    return steps[:, 1:]'''
_KINDS = {
    "odeint": ("y0, span, times", _ODEINT, _SENSITIVITIES),
    "solve_ivp": ("y0, span, times", _IVP, _SENSITIVITIES),
    "quad": ("a, b", _QUAD, _LEIBNIZ),
    "fsolve": ("x0", _FSOLVE, _IMPLICIT),
    **dict.fromkeys(["brentq", "brenth", "bisect", "ridder", "toms748"], ("a, b", _BRACKETED, _IMPLICIT)),
}
_BOTH = '''
def $function($arrays, *p):
    """The result, flat, and then a spare entry."""
    result = $solve
    return np.append(result, 0)


def ${function}_slopes(result, $arrays, *p):
    $slopes
'''


def solver_definitions(function: str, node: Node, source_of: Callable[[Story], str]) -> Iterator[str]:
    """Define `function` and `function_slopes` for a solver's `node`, which is its slopes if it has any."""
    recipe, wanted = node.settings["recipe"], node.settings.get("wanted", ())
    name, options, n = recipe.problem.name, dict(recipe.problem.options), recipe.arrays
    inputs = [np.asarray(evaluate(source)) for source in node.inputs[bool(wanted) :]]
    _refuse_the_rest(recipe, wanted)
    arrays, solve, slopes = _KINDS[name]
    fields = {
        "function": function,
        "callback": f"{function}_callback",
        "name": name,
        "arrays": arrays,
        "options": options,
        "shape": recipe.shape,
        "longest": min(options.get("hmax", options.get("max_step", 0)), 1e300),
        "varies": tuple(k in wanted for k in range(n)),
        "own": sum(inputs[k].size for k in wanted if k < n),
        "columns": sum(inputs[k].size for k in wanted),
    }
    yield "import scipy"
    yield _callback(f"{function}_callback", recipe, inputs[n:], [k - n for k in wanted if k >= n], source_of)
    both = Template(_BOTH).safe_substitute(solve=solve, slopes=slopes)
    yield Template(both).substitute(fields).strip()


def _refuse_the_rest(recipe: Any, wanted: tuple[int, ...]) -> None:
    name = recipe.problem.name
    if name not in _KINDS:
        what = name
    elif recipe.programs[1:] or any(step.op is None for step in recipe.programs[0].steps):
        what = f"{name} with a callback that branches"
    elif _KINDS[name][2] is _SENSITIVITIES and {1, 2} & set(wanted):
        what = f"{name} at times that depend on the parameters"
    elif not _is_plain(recipe.problem.options):
        what = f"{name} with these options"
    else:
        return
    raise UnsupportedError(f"A cost that calls {what} has no .source. Compute its gradient with gd.grad.")


def _is_plain(value: Any) -> bool:
    """Does its repr run?"""
    return all(map(_is_plain, value)) if type(value) is tuple else is_literal(value)


def _callback(
    name: str, recipe: Any, values: list[Any], wanted: list[int], source_of: Callable[[Story], str]
) -> str:
    from ..ops.scipy.solvers.programs import replayed  # it needs SciPy, which this cost has loaded

    (program,) = recipe.programs
    point = [np.ones(shape) for shape in program.shapes]
    names = [*["t", "y"][-len(point) :], *(f"p{k}" for k in range(len(values)))]
    varying = [len(point) - 1] * recipe.problem.state + [len(point) + k for k in wanted]
    order = varying + [k for k in range(len(names)) if k not in varying]

    def callback(*args: Any) -> Any:
        return np.ravel(replayed(program, args[: len(point)], args[len(point) :]))

    with np.errstate(all="ignore"):
        size = callback(*point, *values).size
    positions = (0, *(k + 1 for k in varying))
    story = tell(lambda v, *x: v @ callback(*x), [np.ones(size), *point, *values], {}, positions)
    text = Template(_CALLBACK).substitute(
        callback=name,
        module=textwrap.indent(source_of(story), "    "),
        arguments=", ".join(names),
        reordered=", ".join(names[k] for k in order),
        by=", ".join(names[k] for k in varying),
        size=size,
    )
    return text.strip()
