"""`minimize`, and the optimizers, schedules and results that go with it."""

from . import rules, schedules
from .checks import ConvergenceWarning, DivergenceError
from .history import History
from .minimize import minimize
from .newton import Newton
from .result import Fit
from .rules import *  # noqa: F403  (so that a new rule touches only its own file)
from .run import Progress
from .schedules import *  # noqa: F403
from .searches import LBFGS, LineSearch
from .streams import StreamError

__all__ = ["minimize", "Fit", "History", "Progress", "LBFGS", "LineSearch", "Newton"]
__all__ += ["ConvergenceWarning", "DivergenceError", "StreamError"]
__all__ += rules.__all__
__all__ += schedules.__all__


def __dir__() -> list[str]:
    return __all__
