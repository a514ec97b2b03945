"""Figures 2 and 3 of Lei et al.: the AERC against p, and against the number of classes.

    python -m experiments.aerc FOLDER [NAME ...]

The paper takes all rows and 20 draws: --rows 0 --draws 20.
"""

import math

import numpy as np
from matplotlib import pyplot

from benchmarks.problems import Split
from experiments import datasets
from experiments.results import Results, parser_for
from manyclass.bounds import Ball
from manyclass.complexity import aerc_path

RADIUS = 100
EXPONENTS = [1.33, 1.67, 2, 2.33, 2.67, 3, 4, 5, 8, 10, 25, 50]
CLASS_COUNTS = [10, 20, 30, 50, 75, 100, 150, 200, 250, 375, 500]
FIGURE_3_EXPONENTS = [2, 4, math.inf]


def estimates(data, *, exponents: list[float], n_classes: int, draws: int) -> list[list[float]]:
    """Each ball's AERC and its standard error. Classes are merged by label modulo their number."""
    (X, y), balls = data[0], [Ball(RADIUS, p) for p in exponents]
    found = aerc_path(X, y % n_classes, balls, n_classes=n_classes, draws=draws)
    return [[estimate.value, estimate.standard_error] for estimate in found]


def growth(n_classes, p) -> np.ndarray:
    """The factor c^(1/2 - 1/max(2, p)) of Corollary 17 (b)."""
    return np.power(n_classes, 0.5 - 1 / np.maximum(2, p))


def panel(ax, name: str, x: list[float], found: list[list[float]], shape: np.ndarray) -> dict:
    """Draw the estimates with the least-squares multiple of ``shape``, and say how well it fits."""
    values, errors = np.transpose(found)
    tau = values @ shape / (shape @ shape)
    ax.errorbar(x, values, errors, fmt="o", markersize=4, label="AERC")
    ax.plot(x, tau * shape, label=f"{tau:.3g} · $c^{{1/2 - 1/\\max(2, p)}}$")
    ax.set(title=name, ylim=(0, 1.25 * max(values.max(), tau * shape.max())))
    ax.legend(frameon=False, loc="lower right")
    misses = tau * shape - values
    explained = 1 - misses @ misses / np.sum((values - values.mean()) ** 2)
    return {
        "panel": name,
        "τ": f"{tau:.3g}",
        "R²": f"{explained:.3f}" if np.ptp(shape) else "",  # A constant explains nothing.
        "largest miss": f"{np.abs(misses / values).max():.0%}",
        "AERC": f"{values.min():.3g} to {values.max():.3g}",
    }


def panels(count: int, xlabel: str):
    size = (3.6 * count + 0.4, 3.2)
    figure, axes = pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)
    for ax in axes[0]:
        ax.set_xlabel(xlabel)
    axes[0, 0].set_ylabel("AERC")
    return figure, axes[0]


def against_p(results: Results, samples: dict[str, Split], draws: int) -> None:
    (figure, axes), rows = panels(len(samples), "p"), []
    for ax, (name, sample) in zip(axes, samples.items(), strict=True):
        c = int(sample.y.max()) + 1
        found = results.step(estimates, [sample], exponents=EXPONENTS, n_classes=c, draws=draws)
        rows.append(panel(ax, f"{name}, {c:,} classes", EXPONENTS, found, growth(c, EXPONENTS)))
        ax.set(xscale="log", yscale="log", ylim=(0.6 * found[0][0], None))
        ax.set_xticks([1.33, 2, 4, 10, 50], ["1.33", "2", "4", "10", "50"])
        ax.set_xticks([], minor=True)
    results.table("figure2", rows)
    results.figure("figure2", figure)


def against_classes(results: Results, name: str, sample: Split, draws: int) -> None:
    counts = [count for count in CLASS_COUNTS if count <= sample.y.max() + 1]
    found = [
        results.step(estimates, [sample], exponents=FIGURE_3_EXPONENTS, n_classes=c, draws=draws)
        for c in counts
    ]
    (figure, axes), rows = panels(len(FIGURE_3_EXPONENTS), "classes"), []
    for ax, p, column in zip(axes, FIGURE_3_EXPONENTS, zip(*found, strict=True), strict=True):
        title = f"{name}, p = {p:g}".replace("inf", "∞")
        rows.append(panel(ax, title, counts, column, growth(counts, p)))
    results.table("figure3", rows)
    results.figure("figure3", figure)


def main(argv: list[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("names", nargs="*", default=["aloi", "clinc150"], help="Figure 3's first")
    parser.add_argument("--rows", type=int, default=9000, help="sample this many; 0 takes all")
    parser.add_argument("--draws", type=int, default=5)
    given = parser.parse_intermixed_args(argv)
    samples = {}
    for name in given.names:
        X, y = datasets.load(given.folder, name)[0]
        rows = np.sort(np.random.default_rng(0).permutation(len(y))[: given.rows or None])
        samples[name] = Split(X[rows], y[rows])
    against_p(given.output, samples, given.draws)
    against_classes(given.output, given.names[0], samples[given.names[0]], given.draws)


if __name__ == "__main__":
    main()
