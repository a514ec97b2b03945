"""Compare losses and norms on a table of numbers: by test error, by certificate, by theory.

It needs pandas.
"""

import argparse
import math

import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import manyclass
from manyclass import bounds

MACHINES = {
    "logistic": {},
    "Crammer-Singer": {"loss": "crammer_singer"},
    "Weston-Watkins": {"loss": "weston_watkins"},
    "top-3": {"loss": "top_k", "k": 3},
    "logistic, block p = 1.33": {"p": 1.33},
    "logistic, block p = 4": {"p": 4},
    "logistic, trace norm": {"norm": "schatten", "p": 1},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a CSV file of numbers, with the label in the last column")
    table = pd.read_csv(parser.parse_args().data)
    X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()

    # The papers' bounds need features that are fixed in advance, so other rows set the scale.
    X, X_scale, y, _ = train_test_split(X, y, test_size=0.05, random_state=0)
    X = MinMaxScaler((-1, 1), clip=True).fit(X_scale).transform(X)
    X_fit, X_unseen, y_fit, y_unseen = train_test_split(X, y, test_size=0.25, random_state=0)

    # Each bound pays for the comparison, so the best in a column is as valid as any other.
    candidates, results, tables = len(MACHINES), {}, {}
    for name, settings in MACHINES.items():
        model = manyclass.LinearClassifier(**settings).fit(X_fit, y_fit)
        certificate = manyclass.certify(model, X_unseen, y_unseen, candidates=candidates)
        tables[name] = bounds.bound_table(model, X_fit, y_fit, candidates=candidates)
        results[name] = {
            "C": model.C_,
            "test error": 1 - model.score(X_unseen, y_unseen),
            "certificate": math.ceil(1000 * certificate.upper) / 1000,  # Bounds round up.
            "papers' bound": math.ceil(10 * tables[name].tightest.value) / 10,
        }
    ranking = pd.DataFrame.from_dict(results, orient="index").sort_values("certificate")
    print(ranking.to_string(float_format="{:.4g}".format))
    print(f"\nAll bounds on the best, {ranking.index[0]}:\n\n{tables[ranking.index[0]]}")


if __name__ == "__main__":
    main()
