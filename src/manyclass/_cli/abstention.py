"""Error against share answered, as a table for the terminal."""

from collections.abc import Sequence

from manyclass._certificates.abstention import TradeOff
from manyclass._certificates.certificate import exact_percent, percent_at_least
from manyclass._cli.summaries import Lines

_ROW = "{:<9}{:<10}{:<11}{:<10}{:<7}{}"


def trade_off_lines(rows: Sequence[TradeOff], delta: float) -> Lines:
    if not rows:
        return []
    texts = [
        f"{'guaranteed':<30}seen on the held-out rows",
        _ROW.format("error", "answers", "", "", "", "best share"),
        _ROW.format("at most", "at least", "threshold", "answered", "error", "in hindsight"),
        *map(_line, rows),
        f"Each line holds with {exact_percent(delta, of_rest=True)} confidence, if you fix its "
        "limit beforehand. Give that limit to predict --abstain.",
    ]
    return [("" if place else "Abstention", text) for place, text in enumerate(texts)]


def _line(row: TradeOff) -> str:
    seen = ["none", "-", "-", "-"]
    if row.threshold is not None:
        threshold = f"{row.threshold:.6g}" if row.threshold < 0.999999 else ">0.999999"
        least = percent_at_least(row.answered)
        seen = [least, threshold, f"{row.observed_answered:.1%}", f"{row.observed_error:.1%}"]
    return _ROW.format(exact_percent(row.abstain), *seen, f"{row.answered_in_hindsight:.1%}")
