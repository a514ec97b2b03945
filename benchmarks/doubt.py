"""Calibration, abstention, and the scores that rejection could use, on real data.

python benchmarks/doubt.py {calibration,abstention,rejection} FOLDER NAME ...

FOLDER holds NAME.train.csv and NAME.test.csv, which may be gzipped. The label is the last column.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import roc_auc_score

import manyclass


def calibration_error(probabilities, is_right):
    """Of the first answer, in points, over ten bins of equal width."""
    stated = probabilities.max(axis=1)
    bins = np.minimum(10 * stated, 9).astype(int)
    return 100 * np.abs(np.bincount(bins, stated - is_right)).sum() / len(stated)


def calibration(train, test):
    model = manyclass.train(train)
    is_right = model.predict(test) == test.iloc[:, -1].to_numpy()
    plain = special.softmax(model.decision_function(test) / model.classifier_.temperature_, axis=1)
    errors = [calibration_error(each, is_right) for each in (plain, model.predict_proba(test))]
    yield "calibration error: {:.1f} with one temperature, {:.1f} as calibrated".format(*errors)


def abstention(train, test):
    model, labels = manyclass.train(train), test.iloc[:, -1].to_numpy()
    is_wrong = (model.predict(test) != labels)[np.argsort(-model.predict_proba(test).max(axis=1))]
    errors = is_wrong.cumsum() / np.arange(1, len(test) + 1)
    for limit in (0.01, 0.02, 0.05):
        answers = model.predict_or_abstain(test, limit)
        is_answered = np.not_equal(answers, None)
        error = (answers != labels)[is_answered].sum() / max(is_answered.sum(), 1)
        best = (np.flatnonzero(errors <= limit).max(initial=-1) + 1) / len(test)
        yield f"{limit}: answers {is_answered.mean():.1%}, error {error:.1%}; hindsight {best:.1%}"


def rejection(train, test, n_draws=3):
    """A fifth of the classes is left out of training."""
    rng, found, rates = np.random.default_rng(0), [], []
    for _ in range(n_draws):
        classes = np.unique(train.iloc[:, -1].to_numpy())
        kept = rng.permutation(classes)[len(classes) // 5 :]
        model = manyclass.train(train[train.iloc[:, -1].isin(kept)], tol=0.01)
        is_known, scores = test.iloc[:, -1].isin(kept).to_numpy(), model.decision_function(test)
        best = -np.sort(-scores, axis=1)[:, :10]
        candidates = {
            "top probability": model.predict_proba(test).max(axis=1),
            "top score": best[:, 0],
            "energy": special.logsumexp(scores / model.classifier_.temperature_, axis=1),
            "lead over the second": best[:, 0] - best[:, 1],
            "lead over the next nine": best[:, 0] - best[:, 1:].mean(axis=1),
        }
        found.append({name: roc_auc_score(is_known, each) for name, each in candidates.items()})
        is_rejected = np.equal(model.predict_or_reject(test), None)
        rates.append((is_rejected[is_known].mean(), is_rejected[~is_known].mean()))
    yield from (f"AUROC {mean:.3f}, {name}" for name, mean in pd.DataFrame(found).mean().items())
    yield "rejects {:.1%} of known classes, {:.1%} of the others".format(*np.mean(rates, axis=0))


def main() -> None:
    jobs = {job.__name__: job for job in (calibration, abstention, rejection)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.names:
        paths = (next(arguments.folder.glob(f"{name}.{part}.csv*")) for part in ("train", "test"))
        tables = (pd.read_csv(path, keep_default_na=False) for path in paths)
        for line in jobs[arguments.job](*tables):
            print(f"{name:12}{line}", flush=True)


if __name__ == "__main__":
    main()
