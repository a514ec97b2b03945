"""Three ways to find how soon a contestant is within the target, and when to give up on it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from racing.lane import Crashed, Lane, Overtime

_CLOSE_TIMES = 1.07  # A search ends when a run that fails takes this near to one that arrives.
_REPEAT_WITHIN = 3.0  # Seconds. Short runs are noisy, so the best of up to five counts.
_SPARE = 0.5  # Seconds before a process is killed, for its answer to come.


class Run(NamedTuple):
    seconds: float
    excess: float


def closest(curve: Sequence[Run], seconds: float = math.inf) -> float:
    return min((excess for at, excess in curve if at <= seconds), default=math.inf)


def is_flat(curve: Sequence[Run], seconds: float) -> bool:
    """Near the optimum, and the second half of the time gained little: rounding may be why."""
    return closest(curve, seconds / 2) < min(2 * closest(curve), 0.03)


@dataclass
class Heat:
    lane: Lane
    judge: Callable[[np.ndarray], float]
    target: float
    limit: float
    grace: float  # After this long, a contestant that is flat or far behind a rival is stopped.
    rivals: Sequence[Sequence[Run]] = ()
    curve: list[Run] = field(default_factory=list)
    spent: float = 0.0  # The longest that it is known to have run without arriving.
    arrival: Run | None = None
    setting: dict | None = None
    failure: str | None = None
    gave_up: bool = False  # It ended by itself, short of the target.

    def run(self, method: Callable, *arguments) -> dict:
        """What ``method`` found, as the results file holds it."""
        try:
            method(self, *arguments)
        except Overtime:
            self.spent = max(self.spent, self.limit)
        except Crashed as crash:
            is_memory = any(sign in str(crash) for sign in ("Memory", "bad_alloc", "allocate"))
            self.failure = "out of memory" if is_memory else str(crash)
        self.lane.stop()
        seconds, excess = self.arrival or (self.spent, closest(self.curve))
        return {
            "arrived": self.arrival is not None,
            "seconds": seconds,
            "excess": excess if math.isfinite(excess) else None,
            "setting": self.setting,
            "megabytes": self.lane.megabytes,
            "failure": self.failure,
            "gave_up": self.gave_up,
            "curve": sorted(run for run in self.curve if math.isfinite(run.excess)),
        }

    def fit(self, **setting) -> Run:
        self.lane.start()
        seconds = self.lane.fit(1.1 * self.limit + _SPARE, **setting)["ended"]
        return Run(seconds, self.judge(self.lane.weights()))

    def arrive(self, run: Run, setting: dict) -> None:
        if run.excess <= self.target and not (self.arrival and self.arrival <= run):
            self.arrival, self.setting = run, setting

    def repeat(self) -> None:
        for _ in range(min(4, math.floor(_REPEAT_WITHIN / self.arrival.seconds))):
            self.arrive(self.fit(**self.setting), self.setting)

    def most_iterations(self, n_iter: int, seconds: float) -> int:
        """How many fit within the limit, if ``n_iter`` took ``seconds``."""
        return math.floor(n_iter * self.limit / seconds)

    def patience(self) -> float:
        """When the contestant will be hopeless, if it shows nothing better until then."""
        own = closest(self.curve)
        passed = [at for curve in self.rivals for at, excess in curve if 2 * excess < own]
        # One long Newton step may gain much, so it always gets as long again as it has had.
        return min(self.limit, max(self.grace, 2 * self.spent, min(passed, default=math.inf)))

    def is_hopeless(self) -> bool:
        best_rival = min((closest(curve, self.spent) for curve in self.rivals), default=math.inf)
        is_behind = closest(self.curve) > 2 * best_rival or is_flat(self.curve, self.spent)
        return self.spent >= self.limit or (self.spent >= self.grace and is_behind)


def by_settings(heat: Heat, name: str, values: Sequence[float], stride: int) -> None:
    """Whole fits, with ``values`` from the earliest stop to the latest: stride, then close in."""
    runs: dict[int, Run] = {}

    def is_late_enough(place: int) -> bool:
        """It arrives, or it is killed. An earlier stop might then have arrived in time."""
        setting, kept = {name: values[place]}, heat.lane.megabytes
        heat.lane.measure_memory()
        try:
            runs[place] = run = heat.fit(**setting)
        except Overtime:
            return True
        heat.curve.append(run)
        heat.arrive(run, setting)
        if heat.arrival and heat.arrival is not run:
            heat.lane.megabytes = kept
        heat.spent = max(heat.spent, run.seconds)
        return run.excess <= heat.target

    early, late = None, 0
    while not is_late_enough(late):
        if late == len(values) - 1 or heat.is_hopeless():
            return
        early, late = late, min(late + stride, len(values) - 1)
    while early is not None and late - early > 1:
        enough = runs[late].seconds / _CLOSE_TIMES if late in runs else 0.75 * heat.limit
        if runs[early].seconds >= enough:
            break
        share = _crossing(runs[early], runs[late], heat.target) if late in runs else 0.5
        place = min(max(early + math.ceil(share * (late - early)), early + 1), late - 1)
        early, late = (early, place) if is_late_enough(place) else (place, late)
    if heat.arrival:
        heat.repeat()
    elif not runs:
        raise Overtime


def by_iterates(heat: Heat) -> None:
    """One fit, whose clock stops while the referee judges an iterate.

    Not every iterate is judged, so the contestant is given the time of the first that might have
    arrived.
    """
    heat.lane.measure_memory()
    heat.lane.tell(do="watch")
    while "ended" not in (shown := _next_iterate(heat)):
        heat.spent, excess = shown["seconds"], heat.judge(heat.lane.weights())
        heat.curve.append(Run(heat.spent, excess))
        heat.arrive(Run(shown["unseen_since"], excess), {"max_iter": shown["n_iter"]})
        if heat.arrival or heat.is_hopeless():
            break
        heat.lane.tell(due=heat.spent * (1.03 if excess < 5 * heat.target else 1.25))
    heat.spent, heat.gave_up = shown.get("ended", heat.spent), "ended" in shown
    heat.lane.stop()
    if heat.arrival and heat.arrival.seconds < 1:  # The referee has chilled the caches.
        heat.repeat()


def _next_iterate(heat: Heat) -> dict:
    patience = heat.patience()
    try:
        return heat.lane.hear(patience - heat.spent + _SPARE)
    except Overtime:
        heat.limit = patience
        raise


def by_log(heat: Heat, excess_of_mean: Callable[[float], float], every: int) -> None:
    """Cyanure's log says how many iterations it needs. A clean run of so many is then judged."""
    heat.lane.measure_memory()
    heat.lane.tell(do="fit", settings={"max_iter": 10**5, "log_every": every})
    began, n_iter = time.monotonic(), every
    while not closest(heat.curve) <= heat.target:
        logged = heat.lane.hear(began + heat.limit + _SPARE - time.monotonic())
        heat.spent = logged.get("ended") or logged["seconds"]
        if "ended" in logged:
            _past_its_own_stop(heat, n_iter)
            return
        n_iter = int(logged["n_iter"])
        heat.curve.append(Run(heat.spent, excess_of_mean(logged["mean"])))
        if heat.is_hopeless() and not closest(heat.curve) <= heat.target:
            return
    heat.lane.stop()
    share = _crossing(*heat.curve[-2:], heat.target) if len(heat.curve) > 1 else 1
    n_iter += max(math.ceil(share * every), 1) - every
    for _ in range(3):  # The log is rounded to the data's precision, and may be hopeful.
        heat.lane.measure_memory()
        run = heat.fit(max_iter=n_iter)
        # The curve loses the cost of the log, and ends on what the referee saw.
        pace = run.seconds / n_iter / (heat.spent / logged["n_iter"])
        earlier = [Run(at * pace, excess) for at, excess in heat.curve if excess > run.excess]
        if run.excess <= heat.target:
            heat.curve = [*(point for point in earlier if point < run), run]
            heat.arrive(run, {"max_iter": n_iter})
            heat.repeat()
            return
        most = heat.most_iterations(n_iter, run.seconds)
        if most <= n_iter:
            break
        n_iter = min(math.ceil(1.1 * n_iter), most)
    heat.curve, heat.spent = [*(point for point in earlier if point < run), run], run.seconds


def _past_its_own_stop(heat: Heat, n_iter: int) -> None:
    """Cyanure's checks end a fit whose gap stands still, even if its objective is falling."""
    heat.lane.stop()
    most = heat.most_iterations(n_iter, heat.spent)
    if heat.is_hopeless() or is_flat(heat.curve, heat.spent) or most <= n_iter:
        heat.gave_up = True
        return
    heat.curve.append(run := heat.fit(max_iter=most))
    heat.arrive(run, {"max_iter": most})
    if heat.arrival:
        by_settings(heat, "max_iter", range(n_iter, most + 1), most)
    else:
        heat.spent = run.seconds


def _crossing(before: Run, after: Run, target: float) -> float:
    """How far from one to the other the target lies, if the excess falls geometrically."""
    if not 0 < after.excess < before.excess < math.inf:
        return 0.5
    return math.log(before.excess / target) / math.log(before.excess / after.excess)
