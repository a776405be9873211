"""Why a run stopped, in words that say what to try."""

from __future__ import annotations

from typing import Literal

import numpy as np

from .course import Course
from .curvature import spectrum
from .hull import MOST_AT_KINK
from .objective import Objective, Point
from .rules import GradientDescent
from .runaway import at_edge

Status = Literal[
    "minimum", "plateau", "saddle", "maximum", "unbounded", "edge", "stalled", "jitter", "growing",
    "diverged", "steps", "max_steps", "callback", "validation", "exhausted", "settled", "interrupted",
    "checkpoint",
]  # fmt: skip

REASONS: dict[Status, str] = {
    "minimum": "Converged to a minimum: no step nearby lowers the cost.",
    "plateau": "Stopped on a plateau: the cost is flat here, in at least one direction, so the gradient "
    "can't show the way. Try a start nearer the answer, or several with starts=.",
    "saddle": "Stopped at a saddle point: the gradient is zero, but the cost falls in some direction. Try a "
    "start that is a little off it, such as small random numbers in place of zeros.",
    "maximum": "Stopped at a maximum: the gradient is zero, but the cost falls in every direction. Try "
    "another start, and check the sign of the cost.",
    "unbounded": "The cost has no minimum this way: it keeps falling as the parameters run off, as it does "
    "when it has no lower bound, a classifier's data is separable or a variance shrinks to zero. Check its "
    "sign, or add a penalty or bounds=.",
    "edge": "The search is creeping along the edge of the region where the cost is defined, as when a "
    "variance nears zero, and is not at a minimum. Keep the parameters meaningful with bounds=, or try "
    "another start.",
    "stalled": "The search stalled: no step lowers the cost, yet this is not a minimum. The cost may jump, "
    "be noisy or random, or end at a wall here. Try bounds= in place of a wall, or another start.",
    "jitter": "The cost has stopped falling, but the steps are too large or too noisy to settle at a "
    "minimum. Try a rate that decays, gd.optim.Averaged, or larger batches.",
    "growing": "The cost grew, so the descent is diverging. Lower the rate.",
    "diverged": "The descent diverged at step {steps:,}: the cost or its gradient is no longer finite. "
    "Lower the rate.",
    "steps": "Took the {steps:,} steps that were asked for, and is not at a minimum yet. Take more, or "
    "leave out steps= and epochs= to run until it converges.",
    "max_steps": "Reached max_steps, at step {steps:,}, before it converged. Raise max_steps=, or go on "
    "with fit.resume().",
    "callback": "A callback stopped the run at step {steps:,}, before it converged. Go on with fit.resume().",
    "validation": "θ is from step {best:,} of {steps:,}, where the validation cost was lowest: "
    "{held_out:.6g}. To look further, go on with fit.resume(patience=...).",
    "exhausted": "The stream ended after {steps:,} steps. The cost is that of its most recent rows. Go on "
    "with fit.resume(data=...) when there is more.",
    "settled": "Stopped at step {steps:,}, since a whole epoch of the stream hardly moved θ. The cost is "
    "that of its most recent rows. Give epochs= to go further.",
    "checkpoint": "This is the run as it was at step {steps:,}. Go on with fit.resume().",
    "interrupted": "The run was interrupted at step {steps:,}. Go on with fit.resume().",
}
CRAWLS = 100  # a condition number above this is worth mending


def reason(status: Status, objective: Objective, course: Course, point: Point) -> str:
    """`point` is where the run ended."""
    held_out = course.validation.get(course.best_step)
    text = REASONS[status].format(steps=course.at.step, best=course.best_step, held_out=held_out)
    if status in ("diverged", "growing"):
        text += _advice_on_rate(objective, objective.point(course.start), course, diverging=True)
    if status in ("steps", "max_steps"):
        text += _advice_on_rate(objective, point, course, diverging=False)
    if status == "stalled" and objective.by_hand:
        text += " Check grad= with gd.check_gradient, too."
    if status in ("stalled", "max_steps"):
        if at_edge(objective, point, course.start):
            text += " The cost is not defined just beside θ: keep it away from there with bounds=."
        elif objective.survey.kinked:
            text += " The cost may have kinks, which slow every method; for a penalty on |θ|, use l1=."
            if len(point.theta) > MOST_AT_KINK:
                text += " With so many parameters, a minimum at a kink can't be told from a point near one."
    return text + course.note


def _advice_on_rate(objective: Objective, point: Point, course: Course, diverging: bool) -> str:
    """For plain descent: what the Hessian at `point` says of the rate."""
    rule = course.optimizer
    if type(rule) is not GradientDescent or not point.finite or not objective.face(point).free.any():
        return ""
    values = np.abs(spectrum(objective, point, scaled=False).values)
    largest, least = np.max(values), np.min(values)
    if not largest > 0:
        return ""
    mend = " Standardising the data {}; or leave out optimizer=, which needs no rate."
    if diverging and rule.rate(0) * largest < 1:  # the trouble is curvature elsewhere, or that of a batch
        return mend.format("may help")
    condition = f"{largest / least:,.0f}" if least > 4 * objective.survey.eps * largest else "infinite"
    text = f" The largest stable rate {'at the start' if diverging else 'here'} is 2/L = {2 / largest:.4g}"
    text += " without momentum" if rule.momentum else ""
    text += f", where L is the Hessian's largest eigenvalue, and its condition number is {condition}."
    if largest > CRAWLS * least:
        text += " At any stable rate descent crawls, taking about that many steps for each digit."
    text += mend.format("lowers that number")
    return text if course.sampler.full else text + " A batch may need a lower rate still."
