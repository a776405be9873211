"""The loop for searches: step until no step helps, judge the point, and go on if that shows a way down."""

from __future__ import annotations

import numpy as np

from .course import Position, is_check
from .default import Default
from .objective import Point
from .reasons import Status
from .run import Run
from .runaway import at_edge, runs_away

CREEPING = 300  # steps, after which a search that hugs the edge of J's domain is given up


def seek(run: Run) -> None:
    objective, course = run.objective, run.course
    step, theta, state = course.at
    point = objective.point(np.asarray(theta, float))
    if not point.finite:
        raise run.refuse_start(point)
    course.at = Position(step, point.theta, state or course.optimizer.init(objective, point))
    run.point, found = point, None
    while run.going:
        step = course.at.step
        course.recorder.add(step, point.cost, point.theta)
        if found is None:
            point, found = _advance(run, point)
        if found is not None and not run.exact:
            break
        course.at, run.point = Position(step + 1, point.theta, course.at.state), point
        course.peak = np.maximum(course.peak, np.abs(point.theta))
        if found is None and (is_check(step + 1) or abs(point.cost) > 1e150):
            if np.all(np.abs(point.theta) <= 1e-12 * course.peak):  # θ⁴ would be followed until it underflows
                found = "minimum" if run.examine(point).status == "minimum" else None
            elif runs_away(objective, point, course.earlier):
                found = "unbounded"
            elif step > CREEPING and all(
                at_edge(objective, where, course.start) for where in (point, objective.trial(course.earlier))
            ):
                found = None if run.exact else "edge"
            course.earlier = point.theta
        if run.watch():  # a callback may have changed the cost
            run.point = fresh = objective.point(point.theta)
            found = found if abs(fresh.cost - point.cost) <= objective.noise(point.cost) else None
            point = fresh
        run.tick(objective.survey.effort * 4)
    run.status = run.status or found


def _advance(run: Run, point: Point) -> tuple[Point, Status | None]:
    """The next point, or this one and the reason why there is no next."""
    objective, course, method = run.objective, run.course, run.course.optimizer
    while True:
        if new := method.advance(objective, point, course.at.state):
            return new, None
        status, lower = run.examine(point, stuck=True)
        relay = status == "unfinished" and isinstance(method, Default)
        if relay and method.hand_over(objective, point, course.at.state):
            continue
        if lower is not None and course.rescues < 20 and (new := objective.trial(lower)).cost < point.cost:
            course.rescues += 1
            if status != "unfinished":
                course.note = f" On the way it left a {status}, at step {course.at.step}."
            course.at = course.at._replace(state=method.init(objective, new))
            return new, None
        if status == "unfinished":
            steep = not point.cost > -1e100 or runs_away(objective, point, course.start, ended=True)
            status = "unbounded" if steep else "stalled"
        collapsed = (point.theta != 0) & (np.abs(point.theta) < 1e-20 * course.peak)
        if status != "minimum" and collapsed.any() and point.cost < min(0, objective.cost(course.start)):
            status = "unbounded"  # as when a variance shrinks onto one data point
        return point, status
