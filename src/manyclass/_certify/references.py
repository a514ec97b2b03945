"""Certificates for a model that has seen every row, by way of a reference model that has not."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._certificates.certificate import RAW_ROWS, Certificate, widened
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import are_reused, repeat_more
from manyclass._certificates.hashes import RowsDigest, digest
from manyclass._certificates.request import Request
from manyclass._certificates.splits import Split, split_rows
from manyclass._certify.anchored import Anchor, anchored_certificate
from manyclass._certify.examples import Examples
from manyclass._certify.independence import repeats
from manyclass._certify.linear import LinearRows
from manyclass._certify.predictor import Predictor
from manyclass._certify.sources import InMemory, was_trained_on
from manyclass._certify.transfer import transfer_certificate
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN

_log = logging.getLogger("manyclass.certify")

_SAME_C_SHARE = 0.6
_TRANSFER_SHARE = 0.1  # Of the rows. A reference that lacks more differs more often.


def by_transfer(
    source: InMemory, unlabelled: Any, request: Request, is_warned: bool
) -> Certificate:
    model, known = source.model, source.input_fingerprints
    fresh = InMemory(model, Examples(unlabelled))
    if are_reused(known, fresh.input_fingerprints) or was_trained_on(fresh):
        raise InputError(
            "The unlabelled inputs include rows that trained the model, on which it agrees with "
            "its reference model too often. Give inputs that it has never seen."
        )
    if repeat_more(known, fresh.input_fingerprints):
        raise InputError(
            "The unlabelled inputs repeat one another far more than the labelled rows do, so they "
            "are no independent draws like those. Give each input once, or use 'pick_to_learn'."
        )
    split = split_rows(source.codes, request.seed, size=request.holdout or _TRANSFER_SHARE)
    reference = model.learn(source.rows.take(split.kept))
    own, others = (
        LabelCodes(source.classes).of(each.predictions())
        for each in (fresh, InMemory(reference, fresh.rows))
    )
    differs = (own != others) | (own == UNKNOWN)
    evidence, delta = _evidence(source, reference, split, is_warned), request.each_delta
    more = repeats(fresh, differs, known, is_warned=is_warned, rows="unlabelled inputs")
    evidence = replace(evidence, assumptions=(*evidence.assumptions, *more))
    certificate = transfer_certificate(evidence, differs, delta / model.n_copied_choices)
    data_hash = digest([source.data_hash, str(RowsDigest().add(fresh.inputs))])
    return widened(replace(certificate, data_hash=data_hash), delta, "the tuning that it copies")


def by_anchor(source: InMemory, request: Request, is_warned: bool) -> Certificate:
    model, delta = source.model, request.each_delta
    rows = model.linear_rows(source)
    if (source.codes == UNKNOWN).any():
        raise InputError("These rows have labels that the model lacks. Give the rows that fit it.")
    split = split_rows(source.codes, request.seed, size=request.holdout)
    kept = source.rows.take(split.kept)
    reference, share = _following_tuning(model.learn(kept), kept, model)
    evidence = _evidence(source, reference, split, is_warned)

    # Both models are put on the reference's scaled features, and its classes come first.
    form = reference.linear_form().on(model.linear_form().names)
    assert reference.classes is not None
    known = LabelCodes(source.classes).of(reference.classes)
    order = np.concatenate([known, np.setdiff1d(np.arange(len(source.classes)), known)])
    scored = LinearRows(
        form.scaled(rows.matrix[split.held_out]),
        np.argsort(order)[source.codes[split.held_out]],
        form.unfolded(rows.weights)[:, order],
    )
    temperature = (reference.fitted and reference.fitted.head.temperature) or 1.0
    ridge = _ridge(reference.C, form.weights)
    anchor = Anchor(form.scaled(rows.matrix[split.kept]), form.weights, ridge, temperature)
    evidence = replace(evidence, assumptions=evidence.assumptions + reference.linear_assumptions)
    _log.info("bounding the change from the reference model")
    share /= model.n_copied_choices
    certificate = anchored_certificate(scored, anchor, evidence, share * delta)
    return widened(certificate, delta, "the tuning that the shadow copies")


def _evidence(source: InMemory, reference: Predictor, split: Split, is_warned: bool) -> Evidence:
    held_out, frozen = source.take(split.held_out), reference.frozen_assumptions
    scored = InMemory(reference, held_out.rows)
    if frozen and was_trained_on(scored):
        raise InputError("A frozen step was trained on these rows, so no new fit can forget them.")
    evidence, known = scored.evidence(), source.input_fingerprints[split.kept]
    more = repeats(held_out, evidence.misses, known, is_warned=is_warned)
    return replace(evidence, assumptions=(RAW_ROWS, *frozen, *more))


def _following_tuning(
    reference: Predictor, kept: Examples, model: Predictor
) -> tuple[Predictor, float]:
    """With its C moved by whole half-decades to the model's; and that move's share of delta.

    Each move gives a model of the ``kept`` rows alone, and the shares of all moves sum to 1.
    """
    if not (model.fitted and model.fitted.info.is_self_tuning and model.C):
        return reference, 1.0
    if not (steps := round(2 * math.log10(model.C / reference.C))) or kept.fit_arguments:
        return reference, _SAME_C_SHARE
    transformed = replace(kept, X=reference.transformed(kept.X))
    moved = reference.refitted(transformed, reference.C * 10 ** (steps / 2))
    return moved, (1 - _SAME_C_SHARE) / 3 ** abs(steps)


def _ridge(C: Any, weights: Floats) -> float:
    """Any positive number is valid, and the one that the fit used is apt."""
    if isinstance(C, int | float) and 0 < C < math.inf:
        return 1 / C
    return 0.1 / (float(np.sum(weights**2)) / max(int(np.count_nonzero(weights)), 1) or 1.0)
