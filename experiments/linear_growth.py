"""Theorem 3 of Maximov and Reshetova: the margins' complexity is the sum of the classes'.

python -m experiments.linear_growth
"""

import numpy as np
from matplotlib import pyplot

from experiments.results import parser_for
from manyclass.bounds import IntervalConstruction

CLASS_COUNTS = [1, 2, 4, 8, 16, 32, 64]


def complexities(_data, *, n_classes: int, rows: int, changes: int, draws: int) -> list[float]:
    """The margin class's, and the mean of one class's. They come from independent signs."""
    built = IntervalConstruction.draw(rows, n_classes, changes)
    one_class = np.mean([e.value for e in built.class_complexities(draws=draws, random_state=1)])
    return [built.margin_complexity(draws=draws, random_state=2).value, float(one_class)]


def main(argv: list[str] | None = None) -> None:
    parser = parser_for(__doc__, with_data=False)
    parser.add_argument("--rows", type=int, default=4096)
    parser.add_argument("--changes", type=int, default=3, help="of sign, in one scorer")
    parser.add_argument("--draws", type=int, default=200)
    given = parser.parse_args(argv)
    settings = {"rows": given.rows, "changes": given.changes, "draws": given.draws}
    found = [given.output.step(complexities, n_classes=c, **settings) for c in CLASS_COUNTS]
    margins, one_class = np.transpose(found)
    given.output.table(
        "linear-growth",
        [
            {"classes": c, "margins": f"{m:.4f}", "one class": f"{o:.4f}", "ratio": f"{m / o:.1f}"}
            for c, m, o in zip(CLASS_COUNTS, margins, one_class, strict=True)
        ],
    )
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(7.6, 3.2), layout="constrained")
    left.plot(CLASS_COUNTS, margins / one_class, "o", label="measured")
    left.plot(CLASS_COUNTS, CLASS_COUNTS, label="the number of classes")
    left.set(xlabel="classes", ylabel="margins' complexity / one class's")
    right.loglog(CLASS_COUNTS, margins, "o-", label="margins")
    right.loglog(CLASS_COUNTS, one_class, "o-", label="one class")
    right.set(xlabel="classes", ylabel=f"Rademacher complexity, {given.rows:,} rows")
    for ax in (left, right):
        ax.legend(frameon=False)
    given.output.figure("linear-growth", figure)


if __name__ == "__main__":
    main()
