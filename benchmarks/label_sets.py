"""Coverage and size of label sets, as means over deals of unseen rows into two parts.

python benchmarks/label_sets.py FOLDER [NAME ...] [--coverage 0.9] [--deals 20]
"""

import argparse
from pathlib import Path

import numpy as np
from pooling import reshuffled
from problems import Split

from manyclass import LinearClassifier, calibrate

KINDS = {
    "lac": {},
    "aps": {"score": "aps"},
    "raps": {"score": "raps"},
    "top_k": {"score": "top_k"},
    "lac, delta 0.05": {"delta": 0.05},
    "lac, per class": {"per_class": True},
}
CALIBRATION_ROWS, TEST_ROWS = 7000, 9000


def measure(fitted: LinearClassifier, unseen: Split, coverage: float, seed: int) -> list:
    order = np.random.default_rng(seed).permutation(len(unseen.y))
    first, second = order[:CALIBRATION_ROWS], order[CALIBRATION_ROWS:][:TEST_ROWS]
    model = calibrate(fitted, unseen.X[first], unseen.y[first])
    test = Split(unseen.X[second], unseen.y[second])
    found = []
    for options in KINDS.values():
        sets = model.predict_set(test.X, coverage, **options)
        found.append([sets.covers(test.y).mean(), sets.sizes.mean(), len(set(sets.clusters))])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=["aloi", "wordnet"])
    parser.add_argument("--coverage", type=float, default=0.95)
    parser.add_argument("--deals", type=int, default=20)
    arguments = parser.parse_args()
    for name in arguments.names:
        train, unseen = reshuffled(arguments.folder, name, 0)
        job = (LinearClassifier().fit(*train), unseen, arguments.coverage)
        runs = np.array([measure(*job, seed) for seed in range(arguments.deals)])
        errors = runs[:, :, 0].std(axis=0) / np.sqrt(arguments.deals)
        for kind, (covered, size, clusters), error in zip(
            KINDS, runs.mean(axis=0), errors, strict=True
        ):
            figures = (
                f"coverage {covered:.2%} +- {error:.2%}  size {size:7.2f}  clusters {clusters:.0f}"
            )
            print(f"{name:9} {kind:16} {figures}", flush=True)


if __name__ == "__main__":
    main()
