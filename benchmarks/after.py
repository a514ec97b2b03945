"""`audit` beside cleanlab, and `update` beside a full retraining.

    python benchmarks/after.py audit FOLDER banking77
    python benchmarks/after.py update FOLDER banking77 clinc150 wnhyper

FOLDER holds NAME.train.csv and NAME.test.csv, which may be gzipped, with the labels last.
`audit` needs cleanlab. Times are CPU seconds, after a run that loads the compiled code.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import manyclass

FLIPPED = 0.05
LATE_CLASSES, LATE_SHARE, LEAST_ROWS = 10, 0.2, 20


def read(folder, name, part):
    rows = pd.read_csv(next(folder.glob(f"{name}.{part}.csv*")), keep_default_na=False)
    return rows.set_axis([*rows.columns[:-1], "label"], axis=1).astype({"label": str})


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def trained(rows):
    return manyclass.train(rows, all_rows=True, n_jobs=1)


def cleanlab_rankings(model, rows, codes):
    """Its recipe: probabilities from five folds, here of the tuned model on the same features."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    parts, learner = model._parts, manyclass.LinearClassifier(n_jobs=1)
    features = parts.encoder.encode(next(parts.read(rows)))[0]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(learner, features, codes, cv=folds, method="predict_proba")
    methods = ("self_confidence", "normalized_margin")
    return [get_label_quality_scores(codes, chances, method=each).argsort() for each in methods]


def audit(folder, name, seed):
    rows, rng = read(folder, name, "train"), np.random.default_rng(seed)
    classes, truth = np.unique(rows.label, return_inverse=True)
    model, fit_seconds = timed(trained, rows)
    second = classes.searchsorted(model.predict_top_k(rows, 2)[:, 1])
    nearest = pd.Series(second).groupby(truth).agg(lambda found: found.mode()[0]).to_numpy()
    count = int(FLIPPED * len(rows))
    places = rng.permutation(len(rows))[:count]
    anywhere = (truth + rng.integers(1, len(classes), len(rows))) % len(classes)
    for kind, wrong in (("any class", anywhere), ("the nearest class", nearest[truth])):
        codes = truth.copy()
        codes[places] = wrong[places]
        found, seconds = timed(manyclass.audit, rows.assign(label=classes[codes]))
        theirs, their_seconds = timed(cleanlab_rankings, model, rows, codes)
        shares = [f"{np.mean((codes != truth)[each[:count]]):.1%}" for each in (found.row, *theirs)]
        print(
            f"{name}, to {kind}: audit {shares[0]} in {seconds:.1f} s; cleanlab {shares[1]} "
            f"by self-confidence and {shares[2]} by margin, in {their_seconds:.1f} s; "
            f"one training {fit_seconds:.1f} s",
            flush=True,
        )


def update(folder, name, seed):
    rows, test = read(folder, name, "train"), read(folder, name, "test")
    rng, counts = np.random.default_rng(seed), rows.label.value_counts()
    late = rng.choice(np.sort(counts.index[counts >= LEAST_ROWS]), LATE_CLASSES, replace=False)
    is_late = rows.label.isin(late) | (rng.random(len(rows)) < LATE_SHARE)
    old = trained(rows[~is_late])
    manyclass.update(old, rows[is_late][:20])
    is_old = test.label.isin(old.classes_).to_numpy()
    for what, (model, seconds) in {
        "retraining": timed(trained, rows),
        "update": timed(manyclass.update, old, rows[is_late]),
    }.items():
        is_right = model.predict_top_k(test, 1)[:, 0] == test.label.to_numpy()
        print(
            f"{name}, {what}: {is_right[is_old].mean():.1%} on old classes, "
            f"{is_right[~is_old].mean():.1%} on new ({np.sum(~is_old):,} rows), {seconds:.1f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("job", choices=["audit", "update"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.names:
        trained(read(given.folder, name, "train")[::20])
        {"audit": audit, "update": update}[given.job](given.folder, name, given.seed)


if __name__ == "__main__":
    main()
