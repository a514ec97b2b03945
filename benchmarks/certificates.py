"""Test error and certificate of each method, as means over reshuffles of the pooled rows.

python benchmarks/certificates.py FOLDER [NAME ...] [--methods holdout transfer] [--seeds 3]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from pooling import Remembering, reshuffled

from manyclass import CertifiedClassifier, certify

NAMES = ["letter", "mnist", "news20", "clinc150", "aloi"]
METHODS = ["holdout", "pick_to_learn", "transfer", "pac_bayes", "pac_bayes_data_free", "margin"]


def measure(folder: Path, name: str, methods: list[str], seed: int) -> dict[str, list[float]]:
    """The test error and the bound, by method. The test inputs serve as the unlabelled ones."""
    train, test = reshuffled(folder, name, seed)
    ordinary = Remembering().fit(*train)
    found = {"ordinary fit": [1 - ordinary.score(*test), np.nan]}
    for method in methods:
        if method in ("holdout", "pick_to_learn"):
            model = CertifiedClassifier(Remembering(), method, random_state=seed).fit(*train)
            found[method] = [1 - model.score(*test), model.certificate_.upper]
        else:
            unlabelled = test.X if method == "transfer" else None
            bound = certify(
                ordinary, *train, method=method, unlabelled=unlabelled, random_state=seed
            )
            found[method] = [found["ordinary fit"][0], bound.upper]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".* fell among the held-out rows only")
    for name in arguments.names:
        job = (arguments.folder, name, arguments.methods)
        runs = [measure(*job, seed) for seed in range(arguments.seeds)]
        for method in runs[0]:
            error, bound = 100 * np.mean([run[method] for run in runs], axis=0)
            line = f"{name:9} {method:20} test error {error:5.2f}%"
            if not np.isnan(bound):
                below = sum(run[method][1] < run[method][0] for run in runs)
                line += f"  bound {bound:6.2f}%  gap {bound - error:5.2f}  below it in {below} runs"
            print(line, flush=True)


if __name__ == "__main__":
    main()
