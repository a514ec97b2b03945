"""The Pick-to-Learn certificate.

A model starts from some rows. Of the others, it takes in those that it gets wrong, and is fitted
again, until it is right on all that are left. The first picks are the starting model's errors,
which are binomial. The rows that were never picked had no effect at all, and a new row that only
the final model gets wrong would have been picked later; so the later picks bound those.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manyclass._certificates.certificate import INDEPENDENT_ROWS, NOT_PICKED, RAW_ROWS, Certificate
from manyclass._certificates.fingerprints import fingerprint_rows
from manyclass._certificates.splits import Split
from manyclass._certificates.tails import binomial_upper, compression_upper, past_rounding
from manyclass._certify.examples import Examples
from manyclass._certify.predictor import Learn, Predictor
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.interrupts import never_deferring

_log = logging.getLogger("manyclass.certify")

_FIRST_SHARE = 0.75  # Of delta.
_MOST_REFITS = 30


@never_deferring()
def pick_to_learn(
    learn: Learn, rows: Examples, split: Split, delta: float
) -> tuple[Predictor, Certificate, Array]:
    """Preprocessing and tuning see the starting rows alone; the last step sees every pick.

    A row that is never picked must have no effect at all: the bound rests on that. The last
    result says which held-out rows the starting model got wrong.
    """
    model = learn(rows.take(split.kept))
    if model.frozen_assumptions:
        raise InputError("Pick-to-Learn cannot tell what a frozen step has seen. Use 'holdout'.")
    model.require_last_step()
    transformed = replace(rows, X=model.transformed(rows.X))
    (trained, waiting), errors = split, list[Array]()
    while len(waiting):
        is_wrong = model.last_step_misses(transformed.take(waiting))
        trained, waiting = np.concatenate([trained, waiting[is_wrong]]), waiting[~is_wrong]
        errors.append(is_wrong)
        # Past the limit, wrong rows still count as picked. Learning from them is optional.
        if not is_wrong.any() or len(errors) > _MOST_REFITS:
            break
        _log.info("taking in %d rows that the model gets wrong", is_wrong.sum())
        model = model.refitted(transformed.take(trained))
    if fitted := model.fitted:  # It is right on the unpicked rows by construction.
        every = InMemory(model, rows)
        seen = fingerprint_rows(every.features, every.classes, every.codes)
        model = model.with_fit(fitted._replace(info=replace(fitted.info, fingerprints=seen)))
    picks = [int(is_wrong.sum()) for is_wrong in errors]
    certificate = pick_to_learn_certificate(picks, len(split.held_out), len(split.kept), delta)
    return model, certificate, errors[0]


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
