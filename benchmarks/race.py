"""Time manyclass and its peers to the same objective, on one thread.

    python benchmarks/race.py FOLDER [PROBLEM ...] [--loss crammer_singer]

Each contestant gets the earliest stopping setting at which the referee finds its weights within
the target of the optimum. The time is that of the whole call to fit, after a warm-up.
"""

import argparse
import math
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

for _pool in ("OMP", "OPENBLAS", "MKL"):  # Before any of them loads.
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

import problems  # noqa: E402
import referee  # noqa: E402
from contestants import CONTESTANTS, Contestant, fitted  # noqa: E402

# C, and the relative suboptimality to reach.
PROBLEMS = {
    "logistic": {
        "letter": (100, 1e-4),
        "mnist": (0.1, 1e-4),
        "news20": (100, 1e-4),
        "clinc150": (100, 1e-4),
        "aloi_quarter": (100, 1e-3),
    },
    "crammer_singer": {"mnist": (0.01, 1e-4), "news20": (1, 1e-4), "aloi_quarter": (1, 1e-3)},
}
_STRIDE = 9  # Settings skipped per try until one arrives: about twice the iterations.


class Run(NamedTuple):
    value: float
    seconds: float
    excess: float


def race(
    contestant: Contestant, data, C: float, excess: Callable, target: float, limit: float
) -> Run:
    """The earliest run that arrives or, failing that, the last one tried."""

    def run(place: int) -> Run:
        began = time.perf_counter()
        weights = contestant.fit(data, C, contestant.values[place])
        seconds = time.perf_counter() - began
        return Run(contestant.values[place], seconds, excess(weights))

    last, low, high = len(contestant.values) - 1, -1, 0
    best = run(high)
    while not best.excess <= target:
        if high == last or best.seconds > limit:
            return best
        low, high = high, min(high + _STRIDE, last)
        best = run(high)
    while high - low > 1:
        middle = (low + high) // 2
        if (tried := run(middle)).excess <= target:
            high, best = middle, tried
        else:
            low = middle
    repeats = [run(high) for _ in range(min(4, math.floor(10 / best.seconds)))]
    return min([best, *repeats], key=lambda repeat: repeat.seconds)


def optimum_of(loss: str, data, C: float, target: float) -> tuple[float, float]:
    """A number just below the optimum, and the relative distance that it may be from it."""
    if loss == "logistic":
        # Any weights give the referee a valid bound on the optimum; good ones make it tight.
        reference = fitted(loss, data, C, 1e-10).coef_.T
        optimum = referee.lower_bound(data, reference, C)
        return optimum, referee.objective(data, reference, C) / optimum - 1
    # Weights alone give no bound for a hinge. A peer that went below this one would show it false.
    model = fitted(loss, data, C, target / 30)
    return referee.objective(data, model.coef_.T, C, loss) / (1 + model.gap_), model.gap_


def report(loss: str, name: str, data, limit: float, only: list[str] | None) -> None:
    C, target = PROBLEMS[loss][name]
    optimum, slack = optimum_of(loss, data, C, target)
    print(f"\n{name}, C = {C}, to {target:g}; the optimum is known within {slack:.0e}", flush=True)

    def excess(weights) -> float:
        return referee.objective(data, weights, C, loss) / optimum - 1

    ours = None
    for entrant in only or CONTESTANTS[loss]:
        contestant = CONTESTANTS[loss][entrant]
        result = race(contestant, data, C, excess, target, limit)
        ours = ours or result.seconds
        verdict = "" if result.excess <= target else "did not arrive"
        print(
            f"  {entrant:18} {result.seconds:8.2f} s {result.seconds / ours:7.1f}x  "
            f"excess {result.excess:.1e}  {contestant.setting}={result.value:<8.3g} {verdict}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("problems", nargs="*", help=", ".join(PROBLEMS["logistic"]))
    parser.add_argument("--loss", choices=PROBLEMS, default="logistic")
    parser.add_argument("--limit", type=float, default=60, help="give up after a run this long")
    parser.add_argument("--only", nargs="+", metavar="CONTESTANT")
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    for name in arguments.problems or PROBLEMS[arguments.loss]:
        data = problems.load(arguments.folder, name)
        report(arguments.loss, name, data, arguments.limit, arguments.only)


if __name__ == "__main__":
    main()
