"""Roots, by the implicit function theorem: if f(x, p) = 0, then dx/dp = -(df/dx)⁻¹ df/dp.

Brackets and starting points get no gradient, since the root doesn't move with them.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from typing import Any

import numpy as np
from scipy import optimize

from ....core.graph import Value
from ....core.op import holds_tensor
from ....core.table import Function
from ...arithmetic import STOP_GRADIENT
from ..calls import as_arguments, double, on_tensors, stands_for, unsupported
from .callbacks import Callback
from .problems import Outcome, Problem, Wanted, frozen
from .recording import solved


@dataclasses.dataclass(frozen=True)
class Root(Problem):
    starts: tuple[str, ...]  # the keywords of its arrays
    given: tuple[str, ...]  # those of the derivatives that the user passed, which we supply ourselves
    integrates = False

    def solve(self, function: Any, *arrays: Value) -> Outcome:
        options = dict(
            self.options, **{key: x if np.ndim(x) else float(x) for key, x in zip(self.starts, arrays)}
        )
        if "bracket" in self.starts:
            options["bracket"] = list(options["bracket"])  # SciPy 1.14 can't take an array
        if "options" in options:
            options["options"] = dict(options["options"])
        if isinstance(function, Callback):
            options |= dict.fromkeys(self.given, functools.partial(self._derivative, function))
        if self.name == "fixed_point":
            return Outcome(optimize.fixed_point(function, **options), 1, None)
        if self.name not in ("root", "root_scalar"):
            options["full_output"] = True
        report = getattr(optimize, self.name)(function, **options)
        if self.name == "root":
            return Outcome(report.x, 2 * int(report.get("status", 0)) + int(report.success), report)
        if self.name == "root_scalar":
            return Outcome(report.root, int(report.converged), report)
        status = report[2] if self.name == "fsolve" else np.all(getattr(report[1], "converged", report[1]))
        return Outcome(report[0], int(status), report)

    def _derivative(self, callback: Callback, x: Value) -> Value:
        jacobian = callback.jacobian([x], (0,))
        return jacobian if self.name in ("fsolve", "root") else np.diagonal(jacobian).reshape(np.shape(x))[()]

    def slopes(self, callback: Callback, wanted: Wanted, result: Value, *arrays: Value) -> list[Value]:
        n = result.size
        residual, jacobian = np.ravel(callback(result)), callback.jacobian([result], (0, *wanted.parameters))
        if residual.size != n:
            raise unsupported(
                f"{self.name} with {residual.size} equations in {n} unknowns", "Make them equal."
            )
        if self.name == "fixed_point":  # a root of f(x) - x
            residual, jacobian = residual - np.ravel(result), jacobian - np.eye(*jacobian.shape)
        try:
            steps = np.linalg.solve(jacobian[:, :n], -np.column_stack([residual, jacobian[:, n:]]))
        except np.linalg.LinAlgError:
            steps = np.full((n, 1 + wanted.size), np.nan)
        # If Newton's method would still move it, this is not a root and the theorem says nothing.
        loose = max([1e-4, *(v for k, v in self.options if k.endswith("tol"))])
        is_root = np.all(np.abs(steps[:, 0]) <= 10 * loose * (1 + np.abs(np.ravel(result))))
        return [steps[:, 1:] if is_root else steps[:, 1:] * np.nan]


def _find_root(solver: Any, /, *args: Any, **kwargs: Any) -> Any:
    options = inspect.signature(solver).bind(*args, **kwargs).arguments
    function, extra = on_tensors(options.pop(next(iter(options)))), options.pop("args", ())
    extra = tuple(extra) if solver is optimize.fixed_point else as_arguments(extra)
    full, helpers = options.pop("full_output", False), {}
    for key in ("fprime", "fprime2", "jac", "callback", "col_deriv"):
        if value := options.pop(key, None):
            helpers[key] = value
    paired = helpers.get("jac") is True or helpers.get("fprime") is True
    starts = {
        key: options.pop(key) for key in ("a", "b", "x0", "x1", "bracket") if options.get(key) is not None
    }
    given = tuple(key for key in ("fprime", "jac") if key in helpers)
    problem = Root(solver.__name__, frozen(options), tuple(starts), given)

    def residual(x: Value) -> Value:
        return function(x, *extra)[0] if paired else function(x, *extra)

    root, _, report = solved(problem, residual, *[STOP_GRADIENT(double(x)) for x in starts.values()])
    if not holds_tensor(root):
        if helpers:  # with these, SciPy takes other steps
            return solver(*args, **kwargs)
        return report if full or solver in (optimize.root, optimize.root_scalar) else root
    if "callback" in helpers:
        raise unsupported(f"{solver.__name__} with callback=", "Leave that out.")
    if solver is optimize.root:
        report.x, report.fun = root, double(residual(root))
    elif solver is optimize.root_scalar:
        report.root = root
    elif not full:
        return root
    else:
        if hasattr(report[1], "root"):
            report[1].root = root
        return root, *report[1:]
    return report


_BRACKETING = "brentq", "brenth", "bisect", "ridder", "toms748"
for _name in (*_BRACKETING, "newton", "fsolve", "root", "root_scalar", "fixed_point"):
    _solver: Function = getattr(optimize, _name)
    stands_for(_solver, always=True)(functools.partial(_find_root, _solver))
