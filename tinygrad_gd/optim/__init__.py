"""`minimize`, and the optimizers, schedules and results that go with it."""

from .checks import ConvergenceWarning, DivergenceError
from .history import History
from .minimize import minimize
from .newton import Newton
from .result import Fit
from .rules import AdaGrad, Adam, Averaged, Clipped, GradientDescent, RMSProp, Rule
from .run import Progress
from .schedules import CosineDecay, ExponentialDecay, InverseTimeDecay, StepDecay, WarmUp
from .searches import LBFGS, LineSearch
from .streams import StreamError

__all__ = [
    "LBFGS",
    "AdaGrad",
    "Adam",
    "Averaged",
    "Clipped",
    "ConvergenceWarning",
    "CosineDecay",
    "DivergenceError",
    "ExponentialDecay",
    "Fit",
    "GradientDescent",
    "History",
    "InverseTimeDecay",
    "LineSearch",
    "Newton",
    "Progress",
    "RMSProp",
    "Rule",
    "StepDecay",
    "StreamError",
    "WarmUp",
    "minimize",
]
