"""The keywords of `minimize`: their types, and the checks that need neither the data nor the cost."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from ..capture.calls import Argnums
from ..derivatives.reading import is_dask
from ..errors import InputError, KindError
from .checks import count, positive
from .rules import Rule
from .searches import Search

if TYPE_CHECKING:
    from .run import Progress

Callback = Callable[["Progress"], object]
Sampling = Literal["shuffle", "replace", "ordered"]
Seed = int | np.integer[Any] | np.random.Generator


class Options(TypedDict, total=False):
    data: Any
    args: Any
    argnums: Argnums
    optimizer: Rule | Search | None
    grad: Callable[..., Any] | None
    steps: int | None
    epochs: int | None
    max_steps: int | None
    tol: float | None
    batch_size: int | None
    sampling: Sampling
    seed: Seed | None
    bounds: Any
    l1: Any
    starts: Any
    callback: Callback | Sequence[Callback] | None
    callback_every: int
    validation: Any
    patience: int
    history: Literal["batch", "full"]
    progress: bool | None
    compile: bool | None


# What people bring from other libraries, and what to write here.
_MENDS = {
    "method": "Leave it out, or give optimizer=gd.optim.LBFGS() or another from gd.optim.",
    "options": "Give max_steps= and tol= directly.",
    "constraints": "Use bounds=, or minimise over free numbers that the cost maps into the set.",
    **dict.fromkeys(("jac", "hess"), "Leave it out: derivatives are derived. A gradient of yours is grad=."),
    **dict.fromkeys(("maxiter", "max_iter"), "Write max_steps=."),
    **dict.fromkeys(("lr", "learning_rate"), "A rate belongs to a rule: optimizer=gd.optim.Adam(lr=0.01)."),
}


def checked(given: Mapping[str, Any]) -> Options:
    """The options, with `args` as a tuple, `callback` as a list and each count as an int."""
    options: Any = dict(given)
    if name := next((name for name in options if name not in Options.__annotations__), None):
        mend = _MENDS.get(name, f"It takes {', '.join(Options.__annotations__)}.")
        raise KindError(f"minimize takes no {name}=. {mend}")

    lengths = [name for name in ("steps", "epochs", "max_steps") if options[name] is not None]
    if len(lengths) > 1:
        raise InputError("steps=, epochs= and max_steps= each set the length of the run. Give only one.")
    options.update({name: count(name, options[name], 0) for name in lengths})
    options.update({name: count(name, options[name]) for name in ("callback_every", "patience")})
    if options["tol"] is not None:
        positive("tol", options["tol"])
    if options["history"] not in ("batch", "full"):
        raise InputError(f"history={options['history']!r} is unknown. Use 'batch' or 'full'.")
    for name in "progress", "compile":
        if options[name] not in (True, False, None):
            raise KindError(f"{name}={options[name]!r} can't be used. Give True or False, or leave it out.")
        options[name] = None if options[name] is None else bool(options[name])

    args, callback, optimizer = options["args"], options["callback"], options["optimizer"]
    options["args"] = args if isinstance(args, tuple) else (args,)
    if any(map(is_dask, options["args"])):
        raise KindError("args= can't take Dask arrays. Pass them through data=, which reads them in chunks.")
    if not isinstance(callback, list | tuple):
        options["callback"] = [] if callback is None else [callback]
    if not all(map(callable, options["callback"])):
        raise KindError("callback= takes a function, or a list of them. Pass the function, not its result.")
    if not isinstance(optimizer, Rule | Search | None):
        raise KindError(
            f"optimizer={optimizer!r} is not an optimizer. "
            "Give one such as gd.optim.Adam(lr=0.01), or leave it out."
        )
    if options["grad"] is not None and not callable(options["grad"]):
        raise KindError(
            "grad= must be a function that takes the arguments of the cost. Leave it out to derive one."
        )
    return options  # type: ignore[no-any-return]
