"""Table 4 of Lei et al.: test accuracy over the grid of p and radius, with no intercept.

python -m experiments.table4 FOLDER [NAME ...]
"""

import math
import warnings

from matplotlib import pyplot
from sklearn.exceptions import ConvergenceWarning

from experiments import datasets, selections
from experiments.results import parser_for
from manyclass import LinearClassifier, NormSearch

# p = 2, the oracle and eq. 33, each with its p, and then Weston-Watkins.
PUBLISHED = {
    "letter": ((72.22, 2), (74.36, math.inf), (74.04, 8), 69.28),
    "mnist": ((91.05, 2), (91.44, 2.5), (91.40, math.inf), 91.00),
    "news20": ((84.07, 2), (84.45, 4), (84.27, 4), 84.10),
    "rcv1": ((88.67, 2), (88.74, 1.67), (88.08, 3), 88.67),
    "sector": ((93.08, 2), (93.26, 3), (92.14, 3), 92.83),
    "aloi": ((84.12, 2), (87.70, math.inf), (87.18, 4), 78.56),
}


def search(data, *, loss: str, tol: float, max_iter: int) -> dict[str, list]:
    """The test rows only add a column to the table; they choose nothing."""
    train, test = data
    model = LinearClassifier(
        loss=loss, base="logistic", fit_intercept=False, tol=tol, max_iter=max_iter
    )
    grid = NormSearch(model) if loss == "logistic" else NormSearch(model, p=[2])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The table has every gap.
        return grid.fit(*train, X_val=test.X, y_val=test.y).results_


def main(argv: list[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("names", nargs="*", help="by default, all of the paper's that are there")
    parser.add_argument("--tol", type=float, default=1e-3)
    parser.add_argument("--max-iter", type=int, help="by default 300, and 100 on aloi")
    given = parser.parse_intermixed_args(argv)
    results = given.output
    names = given.names or [name for name in PUBLISHED if datasets.is_present(given.folder, name)]
    if not names:
        raise SystemExit(f"{given.folder} holds none of {', '.join(PUBLISHED)}.")
    rows, tables = [], {}
    for name in names:
        data = datasets.load(given.folder, name)
        # ALOI's largest balls all but separate its rows, and their fits would take hours.
        limits = {"tol": given.tol, "max_iter": given.max_iter or (100 if name == "aloi" else 300)}
        tables[name] = table = results.step(search, data, loss="logistic", **limits)
        other = results.step(search, data, loss="weston_watkins", **limits)
        results.csv(f"table4-{name}", table)
        results.csv(f"table4-{name}-weston-watkins", other)
        found = selections.columns(table)
        gaps = table["gap"] + other["gap"]
        ours = {
            "data": name,
            **{column: selections.written(*found[column], column) for column in found},
            "Weston-Watkins": f"{100 * max(other['accuracy']):.2f}",
            "cells within tol": f"{sum(gap <= given.tol for gap in gaps)} of {len(gaps)}",
        }
        rows.append(ours)
        if paper := PUBLISHED.get(name):
            cells = [selections.written(*pair, c) for pair, c in zip(paper, found, strict=False)]
            rows.append(dict(zip(ours, ["published", *cells, f"{paper[3]:.2f}", ""], strict=True)))
    results.table("table4", rows)
    results.figure("table4", _figure(tables))


def _figure(tables: dict[str, dict[str, list]]):
    """Against the Euclidean norm, all p would share one curve if p added nothing of its own."""
    size = (3.1 * len(tables) + 0.6, 3.2)
    figure, axes = pyplot.subplots(
        1, len(tables), figsize=size, layout="constrained", squeeze=False
    )
    for ax, (name, table) in zip(axes[0], tables.items(), strict=True):
        accuracies = [100 * accuracy for accuracy in table["accuracy"]]
        inverse_p = [1 / p for p in table["p"]]
        dots = ax.scatter(table["frobenius_norm"], accuracies, c=inverse_p, s=14)
        chosen = table["chosen"].index(True)
        ax.plot(table["frobenius_norm"][chosen], accuracies[chosen], "ro", ms=10, mfc="none")
        ax.set(xscale="log", title=name, xlabel="Euclidean norm of the weights")
        ax.set_ylim(min(accuracies[chosen] - 2, max(accuracies) - 12), max(accuracies) + 0.7)
    axes[0, 0].set_ylabel("test accuracy, %")
    figure.colorbar(dots, label="1 / p")
    return figure


if __name__ == "__main__":
    main()
