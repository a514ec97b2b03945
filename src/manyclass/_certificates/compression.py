"""The Pick-to-Learn certificate.

A model starts from some rows. Of the others, it takes in those that it gets wrong, and is fitted
again, until it is right on all that are left. Those had no effect on it, and a new row that it
gets wrong would have been taken in too; so the number taken in bounds the error.
"""

from manyclass._certificates.certificate import INDEPENDENT_ROWS, NOT_PICKED, Certificate
from manyclass._certificates.tails import compression_upper


def compression_certificate(
    picked: int, offered: int, starting_rows: int, rounds: int, delta: float
) -> Certificate:
    return Certificate(
        upper=compression_upper(picked, offered, delta),
        delta=delta,
        method="pick_to_learn",
        rows=offered,
        errors=picked,
        basis=(
            f"from a model of {starting_rows:,} rows that had to take in {picked:,} of the other "
            f"{offered:,}, and is right on the rest"
        ),
        terms={"starting_rows": starting_rows, "rounds": rounds},
        delta_spent={"the compression bound": delta},
        assumptions=(INDEPENDENT_ROWS, NOT_PICKED),
    )
