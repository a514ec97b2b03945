"""What abstaining promises, in sentences, and error against share answered, as a table."""

import math
from collections.abc import Sequence

from manyclass._certificates.abstention import TradeOff
from manyclass._certificates.certificate import exact_percent, percent_at_least
from manyclass._cli.layout import Facts, Lines, under
from manyclass._core.wording import counted, percent_at_most

_ROW = "{:<9}{:<10}{:<11}{:<10}{:<7}{}"
_MOST_DECIMALS = 7


def guarantee_lines(facts: Facts) -> Lines:
    """Of a certificate that has a threshold on the top probability."""
    threshold, k = facts["threshold"], facts["top_k"]
    if threshold == 1:
        return [
            ("Certificate", "none: the model cannot promise so few errors, so it answers no row"),
            ("", facts["basis"]),
            ("Next", "allow more error, or certify on more rows"),
            ("", "wrong labels count as errors too: find them with manyclass audit DATA"),
        ]
    rule, share = "answer every row: this limit needs no abstention", "every new row"
    if threshold:
        short = short_threshold(threshold)
        rule = f"answer only if the top probability is above {short}"
        rule += " (rounded; --json has it exactly)" * (short != repr(threshold))
        share = f"at least {percent_at_least(facts['answered'])} of new rows"
    wrong = "are wrong" if k == 1 else f"lack the right label among the best {k}"
    promise = [
        f"with {exact_percent(facts['delta'], of_rest=True)} confidence, the model answers {share},"
        f" and at most {percent_at_most(facts['upper'])} of its answers {wrong}"
    ]
    promise += ["a new row is a random row of a new group"] * (facts["unit"] == "group")
    seen = (
        f"it answered {facts['rows']:,} of {counted(int(facts['terms']['held_out_rows']), 'row')},"
        f" and made {counted(facts['errors'], 'error')}"
    )
    return [("Rule", rule), *under("Certificate", promise), ("Held out", seen)]


def short_threshold(threshold: float) -> str:
    """Three digits of its distance from 0 or from 1, so that it never reads as either."""
    if not (distance := min(threshold, 1 - threshold)):
        return f"{threshold:g}"
    decimals = 2 - math.floor(math.log10(distance))
    if distance < 10 ** (1 - _MOST_DECIMALS):
        return f"1-{distance:.1e}" if threshold > 0.5 else f"{distance:.1e}"
    return f"{threshold:.{min(decimals, _MOST_DECIMALS)}f}".rstrip("0")


def trade_off_lines(rows: Sequence[TradeOff], delta: float, asked: float | None = None) -> Lines:
    if not rows:
        return []
    texts = [
        f"{'guaranteed':<30}seen on the held-out rows",
        _ROW.format("error", "answers", "", "", "", "best share"),
        _ROW.format("at most", "at least", "threshold", "answered", "error", "in hindsight"),
        *map(_line, rows),
        "A model that leaves its least sure rows unanswered makes fewer errors.",
        f"The guarantees have {exact_percent(delta, of_rest=True)} confidence, if you chose your "
        "limit before reading them.",
    ]
    if usable := [row.abstain for row in rows if row.threshold is not None]:
        limit = asked if asked is not None and asked in usable else usable[0]
        texts.append(f"For a limit of {exact_percent(limit)}, use predict --abstain {limit}.")
    return under("Abstention", texts)


def _line(row: TradeOff) -> str:
    seen = ["none", "-", "-", "-"]
    if row.threshold is not None:
        seen = [percent_at_least(row.answered), short_threshold(row.threshold)]
        seen += [f"{row.observed_answered:.1%}", f"{row.observed_error:.1%}"]
    return _ROW.format(exact_percent(row.abstain), *seen, f"{row.answered_in_hindsight:.1%}")
