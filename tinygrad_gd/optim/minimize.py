"""`minimize`, as users see it. `driver` does the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, Unpack, overload

from ..capture.calls import Argnums
from .driver import inherited, solve
from .layout import Vector
from .options import Callback, Options, Sampling, Seed
from .result import Fit
from .rules import Rule
from .searches import Search

T = TypeVar("T")
Cost = Callable[..., Any]


@overload
def minimize(cost: Cost, theta: Fit[T], **options: Unpack[Options]) -> Fit[T]: ...
@overload
def minimize(cost: Cost, theta: float, **options: Unpack[Options]) -> Fit[float]: ...
@overload
def minimize(cost: Cost, theta: Vector | list[float], **options: Unpack[Options]) -> Fit[Vector]: ...
@overload
def minimize(cost: Cost, theta: dict[T, Any], **options: Unpack[Options]) -> Fit[dict[T, Any]]: ...
@overload
def minimize(cost: Cost, theta: Any, **options: Unpack[Options]) -> Fit[Any]: ...
def minimize(
    cost: Cost,
    theta: Any,
    *,
    data: Any = None,
    args: Any = (),
    argnums: Argnums = 0,
    optimizer: Rule | Search | None = None,
    grad: Callable[..., Any] | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
    batch_size: int | None = None,
    sampling: Sampling = "shuffle",
    seed: Seed | None = None,
    bounds: Any = None,
    l1: Any = None,
    starts: Any = None,
    callback: Callback | Sequence[Callback] | None = None,
    callback_every: int = 1,
    validation: Any = None,
    patience: int = 10,
    history: Literal["batch", "full"] = "batch",
    progress: bool | None = None,
    compile: bool | None = None,
    **unknown: Any,
) -> Fit[Any]:
    """Find the θ that minimises `cost(theta, *data, *args)`.

    Parameters
    ----------
    cost : callable
        Written in plain NumPy. It returns one real number.
    theta : number, array or nest of those, or Fit
        Where to start. From a `Fit`, it goes on with that run's optimizer, state and batches.
    data : tuple of arrays, or a stream of such tuples, optional
        They share their first axis, and batches come from them. A lone array or DataFrame is one argument.
        They may be memory maps, or HDF5, Zarr or Dask arrays. A stream is an iterable of batches, or a
        function that makes one for each epoch; `fit.cost` is then the cost of its most recent rows.
    args : tuple, optional
        More arguments, passed as they are.
    argnums : int or sequence of int
        Where θ stands among the arguments. With a sequence, `theta` is a tuple.
    optimizer : optional
        A rule or a search from `gd.optim`. The default needs no rate and no scaling.
    grad : callable, optional
        A hand-written gradient, with the arguments of `cost`, to use in place of the derived one.
    steps, epochs : int, optional
        Run exactly this many. Otherwise it runs until it converges, and warns if it can't.
    max_steps : int, optional
        The limit on such a run: 10,000 for a search, and 100,000 or 100 epochs for a rule.
    tol : float, optional
        How near a minimum counts as converged, relative to θ: 1e-6, or 1e-3 on batches.
    batch_size : int, optional
        Rows for each step. An epoch keeps its short last batch. A cost that would have another minimum on
        batches is refused.
    sampling : {"shuffle", "replace", "ordered"}
    seed : int or numpy.random.Generator, optional
        Fixes the batches and the random starts.
    bounds : optional
        (low, high), or a pair for each parameter, or a nest of those like θ. None is no bound, and equal
        bounds hold a parameter fixed. `cost` is never called outside them; a start outside is moved in.
    l1 : number, or nest like θ, optional
        Add Σ l1·|θ| to the cost. Parameters that it removes are exactly zero.
    starts : int or list, optional
        How many starting points to try in all, or a list of others besides `theta`. The best fit is returned.
    callback : callable or list of them, optional
        Called with a `Progress` after every `callback_every` steps. It returns True to stop the run.
    validation : tuple of arrays, optional
        Held-out data. The run stops after `patience` epochs that don't lower its cost, and gives the best θ.
    history : {"batch", "full"}
        With batches, whether the history's costs are of a batch or of all the data.
    progress : bool, optional
        Show a progress bar. By default long runs do, in terminals and notebooks.
    compile : bool, optional
        Use native code. By default it does when that pays.

    Returns
    -------
    Fit
        If the run ends in an error or in Ctrl-C, the exception's `fit` holds the run so far.

    Examples
    --------
    >>> def J(theta, x, y):
    ...     return np.mean((theta[0] + theta[1] * x - y) ** 2) / 2
    >>> x, y = np.array([0.0, 1.0, 2.0]), np.array([1.0, 3.0, 5.0])
    >>> gd.minimize(J, [0, 0], data=(x, y)).theta.round(9)
    array([1., 2.])
    >>> rule = gd.optim.GradientDescent(lr=0.1)
    >>> gd.minimize(J, [0, 0], data=(x, y), optimizer=rule, batch_size=1, epochs=200, seed=0).theta.round(4)
    array([1., 2.])
    """
    options = {name: value for name, value in locals().items() if name in Options.__annotations__} | unknown
    return solve(cost, theta, **(inherited(options, theta) if isinstance(theta, Fit) else options))
