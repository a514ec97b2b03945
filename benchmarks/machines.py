"""Test accuracy and time of every loss and norm, to a gap of 1e-3 on one thread.

    python benchmarks/machines.py FOLDER [NAME ...] [--bases]

Each machine first tunes itself. The time that is compared is that of a cold fit at its own C.
"""

import argparse
import math
from pathlib import Path

import problems
from timing import timed_fit, warm_up

from manyclass import LinearClassifier

WITH_BASE = ("crammer_singer", "weston_watkins", "lee_lin_wahba", "scatter")
LOSSES = [{"loss": loss} for loss in ("logistic", *WITH_BASE, "top_k")]
OTHER_BASES = [
    {"loss": loss, "base": b} for loss in WITH_BASE for b in ("logistic", "squared_hinge")
]
EUCLIDEAN = [{"p": 2}]
NORMS = {
    "letter": [*EUCLIDEAN, {"p": 1.33}, {"p": 4}, {"p": math.inf}, {"norm": "schatten", "p": 1}],
    "clinc150": EUCLIDEAN,
    "aloi_quarter": EUCLIDEAN,
}


def report(folder: Path, name: str, losses: list[dict]) -> None:
    train, test = (problems.load(folder, name, part) for part in ("train", "test"))
    print(f"\n{name}")
    logistic = None
    for norm in NORMS.get(name, EUCLIDEAN):
        for loss in losses:
            model = LinearClassifier(**loss, **norm, tol=1e-3, n_jobs=1)
            warm_up(model, train)
            tuned = timed_fit(model, train, 1)
            cold = timed_fit(model.set_params(C=model.C_), train)
            logistic = logistic or cold
            top_5 = (model.predict_top_k(test.X) == test.y[:, None]).any(axis=1).mean()
            machine = " ".join(map(str, [*loss.values(), *norm.values()]))
            print(
                f"  {machine:32} accuracy {model.score(*test):6.2%}  top-5 {top_5:6.2%}  "
                f"C {model.C_:<8.3g} gap {model.gap_:.0e} {model.n_iter_:5} iterations  "
                f"{cold:6.2f} s {cold / logistic:5.1f}x  with tuning {tuned:6.2f} s",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=list(NORMS))
    parser.add_argument("--bases", action="store_true", help="the smooth bases, not the hinges")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        report(arguments.folder, name, LOSSES[:1] + OTHER_BASES if arguments.bases else LOSSES)


if __name__ == "__main__":
    main()
