"""Test accuracy with and without a sentence encoder and label texts, tuned and on all rows.

FOLDER holds banking77.{train,test}.csv and hpo.{train,test}.csv.gz: texts and their labels.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

import manyclass

JOBS = ("few", "all", "rowless", "hpo")


def rows_of(job, folder, seed):
    """The training rows, the test rows, and the classes whose training rows were removed."""
    name = "hpo.{}.csv.gz" if job == "hpo" else "banking77.{}.csv"
    train, test = (
        pd.read_csv(folder / name.format(part), keep_default_na=False) for part in ("train", "test")
    )
    if job == "few":
        return train.groupby("label").sample(5, random_state=seed), test, []
    n_rowless = 10 * (job == "rowless")
    rowless = np.random.default_rng(seed).choice(np.unique(train.label), n_rowless, replace=False)
    return train[~train.label.isin(rowless)], test, rowless


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS[:3])
    parser.add_argument("--encoder", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for job in given.jobs:
        train, test, rowless = rows_of(job, given.folder, given.seed)
        entrants = {"n-grams": {}, "encoder": {"encoder": given.encoder}}
        if job in ("few", "rowless"):
            names = dict.fromkeys(test.label)  # Each class's text is its name.
            entrants["encoder and names"] = {"encoder": given.encoder, "label_texts": names}
        for name, options in entrants.items():
            began = time.perf_counter()
            model = manyclass.train(train, all_rows=True, **options)
            seconds = time.perf_counter() - began
            is_right, is_rowless = model.predict(test) == test.label, test.label.isin(rowless)
            recall = f", {is_right[is_rowless].mean():.1%} without rows" if len(rowless) else ""
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(
                f"{job}, {name}: {is_right[~is_rowless].mean():.1%}{recall}; {seconds:.0f} s, "
                f"at most {peak:.1f} GB so far",
                flush=True,
            )


if __name__ == "__main__":
    main()
