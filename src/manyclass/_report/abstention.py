"""Error against share answered: what the report's rows show, beside what is guaranteed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manyclass._certificates.abstention import TradeOff, error_by_share
from manyclass._certificates.certificate import exact_percent, percent_at_least
from manyclass._core.arrays import Array, Floats
from manyclass._report.charts import Chart, share_axis
from manyclass._report.markup import Content, percent, table, tag

_MOST_POINTS = 200
_LEAST_ROWS = 20  # The error among fewer answers is mostly noise.
_HEADINGS = ("Error at most", "Answers at least", "Answered here", "Error here")


@dataclass(frozen=True)
class Abstention:
    guarantees: Sequence[TradeOff]  # From the rows that the model remembers.
    delta: float
    confidences: Floats  # Of the report's rows. Empty if the model gives no probabilities.
    is_wrong: Array


def abstention(found: Abstention) -> Content:
    certified = [row for row in found.guarantees if row.threshold is not None]
    words: Content = [
        "A model that leaves its least sure rows unanswered makes fewer errors. The first two "
        "columns, and the dots, are guarantees from the model's held-out rows. They have "
        f"{exact_percent(found.delta, of_rest=True)} confidence, if you chose your limit before "
        "reading them. To apply a limit, use ",
        tag("code", "predict --abstain"),
        ".",
    ]
    if not certified:
        words = "No limit on the error is guaranteed: that needs more held-out rows, or surer ones."
    rows = [_row(found, row) for row in certified]
    listing = [table(_HEADINGS, rows, "nnnn") if rows else None, tag("p", words, class_="note")]
    if passed := [row.abstain for row in certified if (_seen(found, row)[1] or 0) > row.abstain]:
        excess = (
            f"The error here is above its limit at {', '.join(map(exact_percent, passed))}. A "
            "small excess can be chance; a large one suggests that these rows differ from the "
            "held-out ones."
        )
        listing.append(tag("p", excess, class_="note"))
    if not len(found.confidences):
        return listing
    estimate = (
        "The curve is an estimate from this report's rows: the error that is left when only the "
        "surest of them are answered. It promises nothing."
    )
    listing.append(tag("p", estimate, class_="note"))
    return tag("div", tag("div", listing), _chart(found, certified), class_="pair")


def _seen(found: Abstention, row: TradeOff) -> tuple[float | None, float | None]:
    """The share of the report's rows that is answered under this limit, and their error."""
    assert row.threshold is not None
    is_answered = found.confidences > row.threshold
    share = float(is_answered.mean()) if len(is_answered) else None
    return share, float(found.is_wrong[is_answered].mean()) if share else None


def _row(found: Abstention, row: TradeOff) -> list[str]:
    least = percent_at_least(row.answered)
    return [exact_percent(row.abstain), least, *map(percent, _seen(found, row))]


def _chart(found: Abstention, certified: Sequence[TradeOff]) -> Content:
    shares, errors = error_by_share(found.confidences, found.is_wrong)
    first = min(_LEAST_ROWS / len(found.confidences), 1)
    shown = np.unique(np.searchsorted(shares, np.linspace(first, 1, _MOST_POINTS)))
    highest = max([float(errors[shown].max()), 0.01, *(row.abstain for row in certified)])
    chart = Chart(share_axis("Share answered"), share_axis("Error among the answers", 0, highest))
    marks = [chart.line(list(zip(shares[shown].tolist(), errors[shown].tolist(), strict=True)))]
    for row in certified:
        limit, least = exact_percent(row.abstain), percent_at_least(row.answered)
        hint = f"Guaranteed: at least {least} answered, with error at most {limit}"
        marks.append(chart.dot(row.answered, row.abstain, hint))
    return chart.drawn("Error against the share of the rows that is answered", marks)
