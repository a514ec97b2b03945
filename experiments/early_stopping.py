"""Table 4's grid by Frank-Wolfe under a cap on iterations, beside the grid at the optimum.

python -m experiments.early_stopping FOLDER [NAME]
"""

import warnings

import numpy as np
from matplotlib import pyplot
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import row_norms

from experiments import datasets, selections
from experiments.results import parser_for
from experiments.table4 import PUBLISHED, search
from manyclass import LinearClassifier, NormSearch, bounds


def frank_wolfe(data, *, p: float, radius: float, caps: list[int]) -> list[dict]:
    """One run from zero, looked at after each cap."""
    train, test = data
    model = LinearClassifier(
        p=p, radius=radius, solver="frank_wolfe", fit_intercept=False, warm_start=True
    )
    sample = bounds.Sample(
        len(train.y), int(train.y.max()) + 1, longest_row=row_norms(train.X).max()
    )
    found = []
    for more in np.diff(caps, prepend=0):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.set_params(max_iter=int(more)).fit(*train)
        risk = bounds.structural_risk(sample, model.objective_, np.linalg.norm(model.coef_))
        found.append({"p": p, "accuracy": model.score(*test), "structural_risk": risk})
    return found


def main(argv: list[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("name", nargs="?", default="letter")
    parser.add_argument("--caps", type=int, nargs="+", default=[10, 30, 100, 300])
    given = parser.parse_intermixed_args(argv)
    results, caps, grid = given.output, sorted(set(given.caps)), NormSearch()
    data = datasets.load(given.folder, given.name)
    cells = [
        results.step(frank_wolfe, data, p=p, radius=radius, caps=caps)
        for p in grid.p
        for radius in grid.radius
    ]
    found = {
        f"{cap} iterations": selections.columns(
            {key: [row[key] for row in rows] for key in rows[0]}
        )
        for cap, rows in zip(caps, zip(*cells, strict=True), strict=True)
    }
    optimum = results.step(search, data, loss="logistic", tol=1e-4, max_iter=1000)
    found["optimum"] = selections.columns(optimum)
    if paper := PUBLISHED.get(given.name):
        found["published"] = dict(zip(found["optimum"], paper, strict=False))
    rows = [
        {
            "stopped at": name,
            **{column: selections.written(*pair, column) for column, pair in columns.items()},
            "gain from p": f"{columns['oracle'][0] - columns['p = 2'][0]:.2f}",
        }
        for name, columns in found.items()
    ]
    results.table(f"early-stopping-{given.name}", rows)
    results.figure(f"early-stopping-{given.name}", _figure(found, caps, given.name))


def _figure(found: dict[str, dict], caps: list[int], name: str):
    figure, ax = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")
    for column in ("oracle", "p = 2"):
        values = [found[f"{cap} iterations"][column][0] for cap in caps]
        colour = ax.plot(caps, values, "o-", label=column)[0].get_color()
        for level, style in (("optimum", "--"), ("published", ":")):
            if level in found:
                ax.axhline(found[level][column][0], c=colour, ls=style, label=f"{column}, {level}")
    ax.set(xscale="log", xlabel="Frank-Wolfe iterations", ylabel="test accuracy, %", title=name)
    ax.set_xticks(caps, map(str, caps))
    ax.legend(frameon=False, ncols=2, loc="lower right")
    return figure


if __name__ == "__main__":
    main()
