"""Certificates for a model that has seen every row, by way of a shadow model that has not."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from manyclass._certificates.certificate import RAW_ROWS, Certificate, widened
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import are_reused, repeat_more
from manyclass._certificates.hashes import RowsDigest, digest
from manyclass._certificates.request import Request
from manyclass._certificates.splits import Split, split_rows
from manyclass._certify.anchored import Anchor, anchored_certificate
from manyclass._certify.linear import LinearRows
from manyclass._certify.transfer import transfer_certificate
from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier, fitted_of
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.certification.independence import repeats
from manyclass._estimators.certification.linear_form import (
    LinearForm,
    linear_assumptions,
    linear_rows,
)
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.steps import frozen_assumptions, steps_of
from manyclass._losses import LOSSES
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN

_log = logging.getLogger("manyclass.certify")

_SAME_C_SHARE = 0.6
_TRANSFER_SHARE = 0.1  # Of the rows. A shadow that lacks more differs more often.


def by_transfer(case: Case, unlabelled: Any, request: Request, is_warned: bool) -> Certificate:
    fresh = Case(case.model, unlabelled)
    if are_reused(case.input_prints, fresh.input_prints) or fresh.was_trained_on():
        raise InputError(
            "The unlabelled inputs include rows that trained the model, on which it agrees with "
            "its shadow too often. Give inputs that it has never seen."
        )
    if repeat_more(case.input_prints, fresh.input_prints):
        raise InputError(
            "The unlabelled inputs repeat one another far more than the labelled rows do, so they "
            "are no independent draws like those. Give each input once, or use 'pick_to_learn'."
        )
    split = split_rows(case.codes, request.seed, size=request.holdout or _TRANSFER_SHARE)
    shadow = _shadow_of(case.take(split.kept))
    own, shadows = (
        LabelCodes(case.classes).of(fresh.under(m).predictions()) for m in (case.model, shadow)
    )
    differs = (own != shadows) | (own == UNKNOWN)
    evidence, delta = _evidence(case, shadow, split, is_warned), request.each_delta
    more = repeats(fresh, differs, case.input_prints, is_warned=is_warned, rows="unlabelled inputs")
    evidence = replace(evidence, assumptions=(*evidence.assumptions, *more))
    certificate = transfer_certificate(evidence, differs, delta / _count_copied(case))
    data_hash = digest([case.data_hash, str(RowsDigest().add(fresh.inputs))])
    return widened(replace(certificate, data_hash=data_hash), delta, "the tuning that it copies")


def by_anchor(case: Case, request: Request, is_warned: bool) -> Certificate:
    rows, delta = linear_rows(case), request.each_delta
    if (case.codes == UNKNOWN).any():
        raise InputError("These rows have labels that the model lacks. Give the rows that fit it.")
    split = split_rows(case.codes, request.seed, size=request.holdout)
    shadow = _shadow_of(kept := case.take(split.kept))
    share = _follow_tuning(case.last, kept.under(shadow)) / _count_copied(case)
    evidence = _evidence(case, shadow, split, is_warned)

    # Both models are put on the shadow's scaled features, and its classes come first.
    form = LinearForm.of(shadow).on(LinearForm.of(case.model).names)
    known = LabelCodes(case.classes).of(shadow.classes_)
    order = np.concatenate([known, np.setdiff1d(np.arange(len(case.classes)), known)])
    model = LinearRows(
        form.scaled(rows.matrix[split.held_out]),
        np.argsort(order)[case.codes[split.held_out]],
        form.unfolded(rows.weights)[:, order],
    )
    last = steps_of(shadow)[1]
    temperature = getattr(last, "temperature_", None) or 1.0
    anchor = Anchor(
        form.scaled(rows.matrix[split.kept]), form.weights, _ridge(last, form), temperature
    )
    evidence = replace(evidence, assumptions=(*evidence.assumptions, *linear_assumptions(shadow)))
    _log.info("bounding the change from the shadow model")
    certificate = anchored_certificate(model, anchor, evidence, share * delta)
    return widened(certificate, delta, "the tuning that the shadow copies")


def fitted_on(case: Case) -> Any:
    """A new model of the same kind, from a cold start and these rows alone."""
    if not hasattr(case.model, "get_params"):
        raise InputError(
            f"This method fits the model again, and a {type(case.model).__name__} cannot be "
            "cloned. Give a scikit-learn estimator, or use the method 'holdout'."
        )
    _log.info("fitting on %d rows", len(case))
    model = clone(case.model)
    model.fit(case.X, case.labels, **case.fit_arguments)
    return model


@contextmanager
def pinned(last: Any, C: float | None = None) -> Iterator[None]:
    """Within this, a classifier of ours is refitted from where it is, and keeps what it tuned."""
    if not isinstance(last, Classifier):
        yield
        return
    parameters, tuned = last.get_params(deep=False), (last.temperature_, last.path_)
    last.set_params(C=C or last.C_, warm_start=True)
    if hasattr(last, "gamma_"):
        last.set_params(gamma=last.gamma_)
    yield
    last.set_params(**parameters)
    last.temperature_, last.path_ = tuned


def _shadow_of(case: Case) -> Any:
    """Any learner is valid. Ours at its defaults stands in for one that cannot be run again."""
    front, last = steps_of(case.model, is_fitted=False)
    if isinstance(last, Classifier) and (last.loss not in LOSSES or last.norm == "custom"):
        limits = {"max_features": last.max_features} if isinstance(last, LinearClassifier) else {}
        case = case.under(make_pipeline(*front, type(last)(**limits)))
    return fitted_on(case)


def _evidence(case: Case, shadow: Any, split: Split, is_warned: bool) -> Evidence:
    held_out, frozen = case.take(split.held_out).under(shadow), frozen_assumptions(shadow)
    if frozen and held_out.was_trained_on():
        raise InputError("A frozen step was trained on these rows, so no shadow can forget them.")
    evidence, known = held_out.evidence(), case.input_prints[split.kept]
    more = repeats(case.take(split.held_out), evidence.misses, known, is_warned=is_warned)
    return replace(evidence, assumptions=(RAW_ROWS, *frozen, *more))


def _count_copied(case: Case) -> int:
    """The winner of a search of ours carries its choice as parameters, which a clone copies."""
    last = steps_of(case.model, is_fitted=False)[1]
    is_winner = isinstance(last, Classifier) and not fitted_of(last).info.is_self_tuning
    return max(len(last.path_), 1) if is_winner else 1


def _follow_tuning(model: Any, shadow: Case) -> float:
    """Move the shadow's C by whole half-decades to the model's. Returns that move's share of delta.

    Each move gives a model of the shadow's rows alone, and the shares of all moves sum to 1.
    """
    if not (isinstance(model, Classifier) and fitted_of(model).info.is_self_tuning and model.C_):
        return 1.0
    if not (steps := round(2 * math.log10(model.C_ / shadow.last.C_))) or shadow.fit_arguments:
        return _SAME_C_SHARE
    with pinned(shadow.last, shadow.last.C_ * 10 ** (steps / 2)):
        shadow.last.fit(shadow.features, shadow.labels)
    return (1 - _SAME_C_SHARE) / 3 ** abs(steps)


def _ridge(last: Any, form: LinearForm) -> float:
    """Any positive number is valid, and the one that the fit used is apt."""
    C = getattr(last, "C_", None) if hasattr(last, "C_") else getattr(last, "C", None)
    if isinstance(C, int | float) and 0 < C < math.inf:
        return 1 / C
    return 0.1 / (
        float(np.sum(form.weights**2)) / max(int(np.count_nonzero(form.weights)), 1) or 1.0
    )
