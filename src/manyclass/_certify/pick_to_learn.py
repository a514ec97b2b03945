"""The Pick-to-Learn certificate.

A model starts from some rows. Of the others, it takes in those that it gets wrong, and is fitted
again, until it is right on all that are left. The first picks are the starting model's errors,
which are binomial. The rows that were never picked had no effect at all, and a new row that only
the final model gets wrong would have been picked later; so the later picks bound those.
"""

from collections.abc import Sequence

from manyclass._certificates.certificate import INDEPENDENT_ROWS, NOT_PICKED, RAW_ROWS, Certificate
from manyclass._certificates.tails import binomial_upper, compression_upper, past_rounding

_FIRST_SHARE = 0.75  # Of delta.


def pick_to_learn_certificate(
    picks: Sequence[int], offered: int, starting_rows: int, delta: float
) -> Certificate:
    """``picks`` counts the rows that each round took in, of the ``offered`` ones."""
    first, later = picks[0], sum(picks[1:])
    on_first, on_later = _FIRST_SHARE * delta, (1 - _FIRST_SHARE) * delta
    start_upper = binomial_upper(first, offered, on_first)
    change_upper = compression_upper(later, offered - first, on_later)
    return Certificate(
        upper=past_rounding(start_upper + (1 - start_upper) * change_upper),
        delta=delta,
        method="pick_to_learn",
        rows=offered,
        errors=first + later,
        basis=(
            f"from a model of {starting_rows:,} rows that had to take in {first + later:,} of the "
            f"other {offered:,}, and is right on the rest"
        ),
        terms={
            "starting_rows": starting_rows,
            "first_picks": first,
            "later_picks": later,
            "start_upper": start_upper,
            "change_upper": change_upper,
        },
        delta_spent={"the first picks": on_first, "the later picks": on_later},
        assumptions=(INDEPENDENT_ROWS, RAW_ROWS, NOT_PICKED),
    )
