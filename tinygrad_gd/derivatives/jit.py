"""`jit`: run a function's Python once for each shape and branch, then native code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..capture.calls import positions, run
from ..capture.nests import flatten, parameters, unflatten
from ..capture.reach import Snapshot
from ..core.graph import Value
from ..core.tensor import Tensor
from ..core.trace import GUARD, current
from ..errors import InputError, LimitError
from .blocks import call_in_blocks, holds_unread
from .gradients import ValueAndGrad
from .jacobians import Jacobian
from .matching import Matcher, matcher, never
from .recording import Recording, as_input, is_input, record
from .tape import P, R, Transformed

MOST_SIGNATURES = 64
MOST_BRANCHES = 8
CALLS_PER_TRACE = 50  # once the first few traces are spent, it takes this many calls to earn another


class Branch:
    """One traced path through the function, as native code."""

    def __init__(self, recording: Recording, values: list[Value], careful: bool, native: bool) -> None:
        from ..compiler import Program, Replay

        program = Program(
            recording.inputs, recording.outputs, recording.guards, recording.alarms, careful, native
        )
        self.run = program.direct(values)
        self.compiled = not isinstance(self.run, Replay)
        self.structure, self.leaves = recording.structure, recording.leaves
        self.result: Callable[[list[Value]], Any] = self.nested_result
        if all(leaf is Tensor for leaf in self.leaves):
            if self.structure is None:
                self.result = list.pop
            elif self.structure == (tuple, None, (None,) * len(self.leaves)):
                self.result = tuple

    def nested_result(self, outputs: list[Value]) -> Any:
        rest = iter(outputs)
        return unflatten(self.structure, [next(rest) if leaf is Tensor else leaf for leaf in self.leaves])


class Signature:
    """What is known for arguments of one structure, shape, dtype and layout."""

    def __init__(self, statics: list[Any]) -> None:
        self.statics = statics  # kept alive, since the key may hold their ids
        self.branches: list[Branch] = []  # the one that last held comes first
        self.changed: Callable[[], Any] = bool
        self.fits: Matcher = never
        self.credit, self.careful = MOST_BRANCHES * CALLS_PER_TRACE, False


class Jit(Transformed[P]):
    native = True  # if not, the graph is replayed by NumPy, which suits a few calls

    def __init__(self, function: Callable[P, Any]) -> None:
        super().__init__(function)
        self.signatures: dict[Any, Signature] = {}
        self.last: Signature | None = None
        self.writes = False  # does the function change what it can reach?
        self.compiled = False  # did the last call run native code?

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (trace := current.get()) is not None:
            return run(self.function, lambda: args, kwargs, trace)
        signature = self.last  # the common call: arguments like the last, on the branch that held last time
        if (
            signature is not None
            and (values := signature.fits(args, kwargs)) is not None
            and not signature.changed()
        ):
            for branch in signature.branches[:1]:
                status, outputs = branch.run(*values)
                if not status:
                    signature.credit += 1
                    self.compiled = branch.compiled
                    return branch.result(outputs)
        return self.search(args, kwargs)

    def search(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self.compiled, given = False, (args, kwargs)
        if isinstance(self.function, ValueAndGrad | Jacobian):  # whole numbers in θ are inputs too
            chosen = positions(self.function.options[0], len(args))
            args = [_as_floats(x) if k in chosen else x for k, x in enumerate(args)]
        leaves, structure = flatten((args, kwargs))
        if holds_unread(leaves) and not isinstance(self.function, Transformed):
            return call_in_blocks(self, args, kwargs)
        if holds_unread(leaves) or any(isinstance(leaf, Tensor) for leaf in leaves):
            return self.function(*args, **kwargs)
        values = [as_input(leaf) for leaf in leaves if is_input(leaf)]
        key = structure, tuple(_describe(as_input(leaf) if is_input(leaf) else leaf) for leaf in leaves)
        signature = self.signatures.get(key)
        if signature is None:
            for old in list(self.signatures)[:-MOST_SIGNATURES]:
                self.signatures.pop(old, None)
            signature = self.signatures[key] = Signature([leaf for leaf in leaves if not is_input(leaf)])
            signature.fits = matcher(given, values)
        self.last = signature
        signature.credit += 1
        if signature.changed():
            signature.branches = []
        waiting, traced = list(signature.branches), False
        while waiting or (not traced and signature.credit >= CALLS_PER_TRACE):
            traced = traced or not waiting
            branch = waiting.pop(0) if waiting else self.trace(signature, args, kwargs, values)
            if branch is None:
                break
            status, outputs = branch.run(*values)
            if not status & GUARD or traced:
                others = [other for other in signature.branches if other is not branch]
                signature.branches = [branch, *others][:MOST_BRANCHES]
            if not status:
                self.compiled = branch.compiled
                return branch.result(outputs)
            if not status & GUARD:  # something is not finite: put every mask back, or let NumPy say why
                if signature.careful:
                    break
                signature.branches, signature.careful, waiting, traced = [], True, [], False
        return self.function(*args, **kwargs)

    def trace(
        self, signature: Signature, args: Sequence[Any], kwargs: Any, values: list[Value]
    ) -> Branch | None:
        signature.credit = min(signature.credit, MOST_BRANCHES * CALLS_PER_TRACE) - CALLS_PER_TRACE
        before = Snapshot(self.function, *signature.statics)
        if before.has_iterators:
            return None  # we could not tell when one has moved on
        sound = [other for other in list(self.signatures.values()) if self.writes and not other.changed()]
        try:
            recording = record(self.function, args, kwargs, alarms=True, hasty=not signature.careful)
        except LimitError:
            raise
        except Exception:
            return None  # with plain arguments it either works, or fails at the user's own line
        if generator := before.drew_random():
            raise InputError(
                f"jit can't compile a function that draws random numbers (from {generator}), as each call "
                "would repeat the first draw. Draw them outside, and pass them in as an argument."
            )
        signature.changed, self.writes = before.changed, bool(before.changed())
        if (self.writes or before.has_caches) and before.only_logged():  # its own notes outdate nothing
            for other in {signature, *sound}:
                other.changed = Snapshot(self.function, *other.statics).changed
        return Branch(recording, values, signature.careful, self.native)


def _as_floats(theta: Any) -> Any:
    if type(theta) not in (int, list, tuple, dict):
        return theta
    leaves, structure = parameters(theta)
    return unflatten(structure, leaves)


def _describe(leaf: Any) -> Any:
    if type(leaf) is np.ndarray and is_input(leaf):
        return leaf.shape, leaf.strides, leaf.dtype
    if is_input(leaf):
        return type(leaf)
    return type(leaf), leaf if isinstance(leaf, int | str | bytes | complex | range | None) else id(leaf)


def jit(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a pure function, usually a derivative, to fused native code.

    Its Python runs once for each shape of its arguments and each branch that it takes. Arrays and floats may
    change freely between calls; a new value of any other argument traces again. So does a change to a global,
    a closure variable or an attribute that it reads. To notice that, each call checks the arrays that it
    reaches that way, so pass large data as arguments. It can't see a file or the clock change. A function
    that draws random numbers is refused.

    Examples
    --------
    >>> fast = gd.jit(gd.value_and_grad(lambda theta, x: np.sum((theta * x) ** 2)))
    >>> print(*fast(0.5, np.array([1.0, 2.0])))
    1.25 5.0
    """
    return Jit(function)
