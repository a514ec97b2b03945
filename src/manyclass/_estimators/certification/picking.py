"""Pick-to-Learn: fit on most rows, then take in each other row that the model gets wrong."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.fingerprints import fingerprint_rows
from manyclass._certificates.splits import Split
from manyclass._certify.pick_to_learn import pick_to_learn_certificate
from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.interrupts import never_deferring
from manyclass._estimators.base import Classifier, adopt, fitted_of
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.certification.shadows import fitted_on, pinned
from manyclass._estimators.steps import (
    as_rows,
    frozen_assumptions,
    refuse_own_predict,
    steps_of,
    transformed,
    wrappers_of,
)
from manyclass._runtime.fit_info import Fitted

_log = logging.getLogger("manyclass.certify")

_MOST_REFITS = 30


@never_deferring()
def pick_to_learn(case: Case, split: Split, delta: float) -> tuple[Any, Certificate, Array]:
    """Preprocessing and tuning see the starting rows alone; the last step sees every pick.

    A row that is never picked must have no effect at all: the bound rests on that. The last
    result says which held-out rows the starting model got wrong.
    """
    if frozen_assumptions(case.model):
        raise InputError("Pick-to-Learn cannot tell what a frozen step has seen. Use 'holdout'.")
    model = fitted_on(case.take(split.kept))
    remedy = "Use the method 'holdout' or 'transfer', which count its own answers."
    refuse_own_predict(wrappers_of(model)[:-1], "Pick-to-Learn", remedy)
    front, last = steps_of(model)
    features = as_rows(transformed(front, case.X))
    rows = Case(last, features, case.labels, _arguments_of_last(model, case.fit_arguments))
    (trained, waiting), errors = split, list[Array]()
    with pinned(last):
        while len(waiting):
            is_wrong = rows.take(waiting).evidence().misses
            trained, waiting = np.concatenate([trained, waiting[is_wrong]]), waiting[~is_wrong]
            errors.append(is_wrong)
            # Past the limit, wrong rows still count as picked. Learning from them is optional.
            if not is_wrong.any() or len(errors) > _MOST_REFITS:
                break
            _log.info("taking in %d rows that the model gets wrong", is_wrong.sum())
            taken = rows.take(trained)
            last.fit(taken.X, taken.labels, **taken.fit_arguments)
    if isinstance(last, Classifier):  # It is right on the unpicked rows by construction.
        head, info = fitted_of(last)
        fingerprints = fingerprint_rows(rows.features, rows.classes, rows.codes)
        adopt(last, Fitted(head, replace(info, fingerprints=fingerprints)))
    picks = [int(is_wrong.sum()) for is_wrong in errors]
    certificate = pick_to_learn_certificate(picks, len(split.held_out), len(split.kept), delta)
    return model, certificate, errors[0]


def _arguments_of_last(model: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Weights are all that a refit without tuning can use."""
    prefix = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    weights = arguments.get(f"{prefix}sample_weight", arguments.get("sample_weight"))
    return {} if weights is None else {"sample_weight": weights}
