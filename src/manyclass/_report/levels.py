"""The section on a hierarchy: each of its levels, and what backing off gives."""

from collections.abc import Sequence
from typing import NamedTuple

from manyclass._certificates.back_off import BackOff
from manyclass._certificates.certificate import exact_percent
from manyclass._prediction.levels import Level
from manyclass._report.markup import Content, percent, table, tag


class BackedOff(NamedTuple):
    """A guarantee from the held-out rows, and the shares of the report's rows under it."""

    guarantee: BackOff
    error: float
    class_share: float
    root_share: float


class Levels(NamedTuple):
    levels: Sequence[Level]
    backed_off: Sequence[BackedOff]


def levels(found: Levels, *, is_multi_label: bool) -> Content:
    measures = ("Precision", "Recall") if is_multi_label else ("Accuracy",)
    rows = [
        (
            str(each.level),
            f"{each.n_nodes:,}",
            f"{each.rows:,}",
            *(percent(getattr(each, measure.lower())) for measure in measures),
        )
        for each in found.levels
    ]
    left = [
        table(("Level", "Nodes", "Rows", *measures), rows, "tnn" + "n" * len(measures)),
        _note(
            "Labels and answers are replaced by their ancestors at each level. The rows are those "
            "with a label at that level or below it."
        ),
    ]
    if not found.backed_off:
        return left
    right = [
        table(
            ("Error at most", "Error here", "Best class", "Root"),
            [(exact_percent(g.back_off), *map(percent, shares)) for g, *shares in found.backed_off],
            "nnnn",
        ),
        _note(
            tag("code", "predict --back-off"),
            " answers with a node above the best class where it is unsure. Each "
            "limit rests on the model's held-out rows, and holds with "
            f"{exact_percent(found.backed_off[0].guarantee.delta, of_rest=True)} confidence if it "
            "was fixed beforehand. The other columns are shares of this report's rows. The root "
            "is never wrong, so the error among the other answers is higher.",
        ),
    ]
    return tag("div", tag("div", left), tag("div", right), class_="pair")


def _note(*text: Content) -> Content:
    return tag("p", text, class_="note")
