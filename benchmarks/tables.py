"""The accuracy of train on ordinary tables, beside a standard-scaled LogisticRegressionCV.

    python benchmarks/tables.py [--folder FOLDER] [--cache FILE] [--seeds N] [TABLE ...]

The tables are scikit-learn's, generated ones, and each FOLDER/NAME.csv, whose last column is the
label. A real table is split at random, 70 to 30, and at most 4,000 rows train. Three figures are
given for each, in points over the peer: train with all_rows, the default train, which holds rows
out for its certificate, and the peer itself on only as many rows as that leaves.
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import manyclass

MOST_ROWS, TEST_ROWS = 4000, 6000


def labelled(rng, X, n_classes, sharpness, signal=None):
    """Labels drawn from a multinomial model of ``signal``, by default the standardised columns."""
    signal = (X - X.mean(axis=0)) / X.std(axis=0) if signal is None else signal
    scores = signal @ rng.normal(size=(signal.shape[1], n_classes))
    scores -= scores.mean(axis=0)
    scores *= sharpness / np.median(scores.std(axis=1))
    return pd.DataFrame(X), (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def tails(rng, n, draw, width=20, n_classes=5):
    """The scores are linear in the columns."""
    return labelled(rng, draw(rng, (n, width)), n_classes, 3)


def skewed(rng, n, spread, width=15, n_classes=6):
    """The classes are normal in the columns' logarithms, as with amounts and counts."""
    y, mixing = rng.integers(n_classes, size=n), rng.normal(size=(3, width))
    logs = 0.6 * rng.normal(size=(n_classes, width))[y] + rng.normal(size=(n, width))
    logs += 0.5 * rng.normal(size=(n, 3)) @ mixing
    return pd.DataFrame(np.exp(spread * logs / logs.std(axis=0))), y


def noisy_readings(rng, n, width=12, n_classes=8):
    """Each class has a centre, and the noise round it has heavy tails."""
    y = rng.integers(n_classes, size=n)
    X = 1.5 * rng.normal(size=(n_classes, width))[y] + rng.standard_t(1.5, (n, width))
    return pd.DataFrame(X), y


def imbalanced(rng, n):
    """Like Shuttle: one class has most rows, and the rarest lie far out."""
    y = rng.choice(6, n, p=[0.78, 0.15, 0.055, 0.008, 0.004, 0.003])
    X = 1.2 * rng.normal(size=(6, 9))[y] + rng.standard_t(3, (n, 9))
    for rare in (3, 4, 5):
        X[y == rare, rare] += rng.lognormal(rare + 1.5, 0.4, (y == rare).sum())
    return pd.DataFrame(X.round(1)), y


def splice(rng, n):
    """Like DNA: 60 letters, as three 0/1 columns each, of which the middle ones tell the class."""
    y = rng.choice(3, n, p=[0.24, 0.24, 0.52])
    pull = 0.1 + 1.3 * np.exp(-(((np.arange(60) - 30) / 4) ** 2))
    odds = rng.normal(size=(3, 60, 4)) * pull[:, None]
    letters = (odds[y] + rng.gumbel(size=(n, 60, 4))).argmax(axis=2)
    return pd.DataFrame((letters[:, :, None] == np.arange(3)).reshape(n, 180).astype(int)), y


def flags(rng, n, width=100, n_classes=6):
    """0/1 columns, from rare to common."""
    X = (rng.random((n, width)) < np.geomspace(0.004, 0.5, width)).astype(int)
    return labelled(rng, X, n_classes, 3, X)


def symptoms(rng, n, width=120, n_classes=12):
    """0/1 columns, each far commoner in some classes than in the rest."""
    y = rng.integers(n_classes, size=n)
    odds = np.linspace(-6, -1, width) + 1.1 * rng.normal(size=(n_classes, width))
    return pd.DataFrame((rng.logistic(size=(n, width)) < odds[y]).astype(int)), y


def mixed(rng, n):
    numbers = np.hstack([rng.normal(50, 9, (n, 4)), rng.lognormal(8, 1.2, (n, 4))])
    bits, kinds = rng.random((n, 12)) < np.geomspace(0.01, 0.5, 12), rng.integers(8, size=(n, 2))
    logs = np.log(numbers)
    signal = [(logs - logs.mean(axis=0)) / logs.std(axis=0), 2 * bits, *2 * np.eye(8)[kinds.T]]
    X, y = labelled(rng, np.hstack([numbers, bits]), 5, 3, np.hstack(signal))
    return X.assign(first=[f"k{k}" for k in kinds[:, 0]], second=[f"k{k}" for k in kinds[:, 1]]), y


GENERATED = {  # With the number of training rows.
    "lognormal": (partial(tails, draw=lambda rng, shape: rng.lognormal(0, 1.5, shape)), 2000),
    "pareto": (partial(tails, draw=lambda rng, shape: rng.pareto(1.5, shape)), 2000),
    "student": (partial(tails, draw=lambda rng, shape: rng.standard_t(2, shape)), 1000),
    "amounts": (partial(skewed, spread=1.2), 1500),
    "wild-amounts": (partial(skewed, spread=2.2), 3000),
    "readings": (noisy_readings, 3000),
    "imbalanced": (imbalanced, 4000),
    "splice-like": (splice, 2100),
    "flags": (flags, 1500),
    "symptoms": (symptoms, 1000),
    "mixed": (mixed, 1500),
}
BUNDLED = ["iris", "wine", "digits", "breast_cancer"]


def load(name, seed, folder):
    """The training rows and the test rows, each with the column "label"."""
    rng = np.random.default_rng(seed)
    if name in GENERATED:
        generate, n_rows = GENERATED[name]
        X, y = generate(rng, n_rows + TEST_ROWS)
    else:
        if name in BUNDLED:
            X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        else:
            X = pd.read_csv(folder / f"{name}.csv")
            y = X.pop(X.columns[-1])
        n_rows = min(int(0.7 * len(X)), MOST_ROWS)
    table = X.rename(columns="x{}".format).assign(label=np.asarray(y).astype(str))
    table = table.iloc[rng.permutation(len(table))].reset_index(drop=True)
    return table[:n_rows], table[n_rows : n_rows + TEST_ROWS]


def accuracy(model, test):
    return 100 * float(np.mean(model.predict(test.drop(columns="label")) == test["label"]))


def peer(training, test):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    training = training[training.groupby("label")["label"].transform("size") > 1]  # Or it fails.
    model = make_pipeline(columns, LogisticRegressionCV(scoring="accuracy"))
    return accuracy(model.fit(training.drop(columns="label"), training["label"]), test)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help=", ".join([*BUNDLED, *GENERATED]))
    parser.add_argument("--folder", type=Path, help="where more tables are")
    parser.add_argument("--cache", type=Path, help="a file that keeps the peer's results")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    folder, cache = arguments.folder, arguments.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    own = sorted(path.stem for path in folder.glob("*.csv")) if folder else []

    def measure(name, seed):
        training, test = load(name, seed, folder)
        whole = manyclass.train(training, all_rows=True, random_state=seed, n_jobs=1)
        default = manyclass.train(training, random_state=seed, n_jobs=1)
        theirs = []
        for n_rows in (len(training), default.provenance_["training_rows"]):
            if (key := f"{name} {seed} {n_rows}") not in known:
                known[key] = peer(training[:n_rows], test)
            theirs.append(known[key])
        others = np.array([accuracy(whole, test), accuracy(default, test), theirs[1]])
        return [theirs[0], *(others - theirs[0])]

    line, figures = "{:18} {:6.2f}% {:+9.2f} {:+8.2f} {:+17.2f}".format, []
    print(f"{'':18} {'peer':>7} {'all_rows':>9} {'default':>8} {'peer, fewer rows':>17}")
    for name in arguments.tables or [*BUNDLED, *GENERATED, *own]:
        figures.append(np.mean([measure(name, seed) for seed in range(arguments.seeds)], axis=0))
        print(line(name, *figures[-1]), flush=True)
        if cache:
            cache.write_text(json.dumps(known))
    print(line("mean", *np.mean(figures, axis=0)))
    print(line("least", *np.min(figures, axis=0)))


if __name__ == "__main__":
    main()
