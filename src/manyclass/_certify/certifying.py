"""From a request to a certificate: for a fitted model, or while fitting one."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manyclass._certificates.certificate import RAW_ROWS, Certificate
from manyclass._certificates.copies import warn_of_copies
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import (
    row_fingerprints,
    some_fingerprints,
    with_labels,
)
from manyclass._certificates.multi_label_predictions import are_tuples
from manyclass._certificates.request import Request
from manyclass._certificates.splits import ONE_CLASS_LEFT, Split, one_of_each, split_rows
from manyclass._certificates.tails import binomial_upper
from manyclass._certify.data_free import data_free_certificate
from manyclass._certify.examples import Examples, count_rows, group_codes
from manyclass._certify.independence import (
    History,
    picking_record,
    repeats,
    require_unseen,
    validation_sets,
)
from manyclass._certify.kernel_form import kernel_margin_certificate
from manyclass._certify.margin import linear_margin_certificate
from manyclass._certify.pick_to_learn import pick_to_learn
from manyclass._certify.predictor import Learn, Predictor
from manyclass._certify.references import by_anchor, by_transfer
from manyclass._certify.row_weights import UNWEIGHTED, is_weighted, warn_of_weights
from manyclass._certify.sources import (
    EvidenceSource,
    InMemory,
    Stored,
    Streamed,
    source_of,
    was_trained_on,
)
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._prediction.ranking import UNKNOWN
from manyclass._readers.batch import Batch

_log = logging.getLogger("manyclass.certify")

DRAWN_BY_ROW = "is_drawn_by_row"  # Among a certificate's settings.
_ROWS_TO_DOUBT_LABELS = 10


class Certified(NamedTuple):
    model: Predictor
    certificate: Certificate
    evidence: Evidence | None  # This and the next come with the hold-out method.
    split: Split | None = None
    input_fingerprints: Array | None = None  # Of some training rows, before any preprocessing.

    @property
    def reusable_evidence(self) -> Evidence | None:
        """Rows that picked the model cannot calibrate it, or be restated as if they had not."""
        return None if "candidates" in self.certificate.settings else self.evidence

    def assuming(self, *lines: str) -> "Certified":
        """The evidence takes them too, so that every restatement has them."""

        def added(record: Any) -> Any:
            return record and replace(record, assumptions=(*record.assumptions, *lines))

        return self._replace(certificate=added(self.certificate), evidence=added(self.evidence))


class Extras(NamedTuple):
    """What some requests need beside the labelled rows."""

    groups: Any = None
    unlabelled: Any = None
    described: Sequence[Any] = ()  # Labels that the model learns without any row.

    def check(self, request: Request) -> None:
        if self.groups is not None:
            request.require_holdout("Rows in groups are not independent, and need")
        if "transfer" not in request.methods:
            if self.unlabelled is not None:
                raise InputError("Unlabelled inputs serve the method 'transfer' only. Name it.")
        elif self.unlabelled is None or not count_rows(self.unlabelled):
            raise InputError(
                "The method 'transfer' needs inputs that the model has never seen, without labels. "
                "Give them as unlabelled= (--unlabelled FILE), or use 'pick_to_learn'."
            )


def certify_fitted(
    source: EvidenceSource, request: Request, extras: Extras, history: History, *, for_sets: bool
) -> Certified:
    extras.check(request)
    if are_tuples(source.first_labels):
        request.require_holdout("Several labels a row need")
    if "pick_to_learn" in request.methods:
        raise InputError(
            "Pick-to-Learn certifies a way of fitting, not a fitted model. Use "
            "CertifiedClassifier(method='pick_to_learn'), or train --certificate pick_to_learn."
        )
    unseen = require_unseen(source, history) if "holdout" in request.methods else ()
    if (source.codes == UNKNOWN).all():
        warnings.warn(
            f"No label, such as {listed(source.first_labels.tolist())}, is one of the model's "
            f"classes ({listed(source.classes.tolist(), 3)}), so every row is an error. Check the "
            "labels.",
            stacklevel=4,
        )
    request = replace(request, candidates=max(request.candidates, history.candidates_on(source)))
    is_warned = extras.groups is None and warn_of_copies(
        with_labels(source.input_fingerprints, source.codes)
    )
    model_hash, evidence, found = source.model.digest, None, []
    for method in request.methods:
        if method == "holdout":
            groups = group_codes(extras.groups, len(source.codes))
            evidence = _held_out(
                source,
                groups,
                request,
                history.input_fingerprints,
                is_warned,
                with_probabilities=for_sets,
            )
            assumptions = (*unseen, *evidence.assumptions)
            evidence = replace(evidence, assumptions=assumptions, model_hash=model_hash)
            found.append(request.from_evidence(evidence, source.classes))
        else:
            assert isinstance(source, InMemory)
            certificate = _by_method(method, source, request, extras, is_warned)
            data_hash = certificate.data_hash or source.data_hash
            found.append(replace(certificate, model_hash=model_hash, data_hash=data_hash))
    certificate, picking = request.least(found), picking_record(source, request)
    certificate = replace(certificate, settings={**certificate.settings, **picking})
    if evidence is None:
        warn_of_weights(source, certificate.upper, lambda: source.evidence().misses)
    elif picking:
        evidence = replace(evidence, settings={**evidence.settings, **picking})
    certified = Certified(
        source.model, certificate, evidence, input_fingerprints=history.input_fingerprints
    )
    return certified.assuming(
        *[UNWEIGHTED] * (source.model.may_hide_weights or is_weighted(source))
    )


def fit_certified(
    learn: Learn, rows: Examples, codes: Integers, request: Request, extras: Extras
) -> Certified:
    """Only ``learn`` fits, and it is given no row that is held out. ``codes`` number the labels."""
    extras.check(request)
    if rows.has_several_labels:
        request.require_holdout("Several labels a row need")
    if not is_splitting(request):
        source = source_of(learn(rows), rows)
        certified = certify_fitted(source, request, extras, History(), for_sets=False)
        return certified._replace(input_fingerprints=_to_remember(source, slice(None)))
    if len(request.methods) > 1:
        raise InputError(
            f"{listed(request.methods)} deploy different models, so there is no least bound of "
            "one model. Give 'holdout' or 'pick_to_learn' alone."
        )
    rows = replace(rows, groups=group_codes(extras.groups, len(rows)))
    split = _split_for(request, rows, codes, extras)
    if request.methods == ("holdout",):
        source = source_of(learn(rows.take(split.kept)), rows)
        certified = recount(source, codes, split, rows.groups, request)
        return certified._replace(input_fingerprints=_to_remember(source, split.kept))
    model, certificate, first_errors = pick_to_learn(learn, rows, split, request.each_delta)
    source, settings = source_of(model, rows), {**request.split_settings, **model.search_settings}
    certificate = replace(
        certificate, settings=settings, model_hash=model.digest, data_hash=source.data_hash
    )
    offered, fingerprints = source.take(split.held_out), source.input_fingerprints
    is_warned = warn_of_copies(with_labels(fingerprints, codes))
    more = repeats(offered, first_errors, fingerprints[split.kept], is_warned=is_warned)
    warn_of_weights(offered, certificate.upper, lambda: first_errors)
    known = _to_remember(source, slice(None))
    certified = Certified(model, request.least([certificate]), None, input_fingerprints=known)
    return certified.assuming(*more, *[UNWEIGHTED] * is_weighted(source))


def is_splitting(request: Request) -> bool:
    """Whether the model that is deployed is first fitted without some rows."""
    return bool({"holdout", "pick_to_learn"} & set(request.methods))


def looks_inside(request: Request) -> bool:
    return bool({"pac_bayes", "pac_bayes_data_free", "margin"} & set(request.methods))


def _to_remember(source: Stored, rows: Integers | slice) -> Array | None:
    """For a wrapper. Only a model of arrays can have steps that hide its rows."""
    return (
        None if isinstance(source.X, Batch) else some_fingerprints(source.input_fingerprints[rows])
    )


def _split_for(request: Request, rows: Examples, codes: Integers, extras: Extras) -> Split:
    """The split of a certified fit, once it is known to leave something to learn."""
    if are_tuples(labels := rows.labels):  # Some rare labels are nearly always lost, and missed.
        return split_rows(labels, request.seed, rows.groups, request.holdout)
    split = split_rows(codes, request.seed, rows.groups, request.holdout)
    if len(np.unique(codes[split.kept])) < 2:
        raise InputError(ONE_CLASS_LEFT)
    if request.methods == ("holdout",):
        lost = labels[~np.isin(codes, codes[split.kept])].tolist()
        described = set(extras.described)
        lost = [label for label in lost if label not in described]
        other_remedy = "use the method 'pick_to_learn', "
        warn_of_lost_labels(list(dict.fromkeys(lost)), other_remedy, len(split.held_out))
    return split


def recount(
    source: Stored, codes: Integers, split: Split, groups: Integers | None, request: Request
) -> Certified:
    """The hold-out certificate of a model that was fitted on the rows ``split.kept`` of these."""
    held_out = source.take(split.held_out)
    if (known := source.model.input_fingerprints) is None:
        known = source.input_fingerprints[split.kept]
    fingerprints = np.concatenate([known, held_out.input_fingerprints])
    is_warned = groups is None and warn_of_copies(
        with_labels(fingerprints, codes[np.concatenate(split)])
    )
    known = np.concatenate(
        [known, *map(row_fingerprints, validation_sets(source.rows.fit_arguments))]
    )
    groups = None if groups is None else groups[split.held_out]
    return count_held_out(held_out, request, groups, known, is_warned)._replace(split=split)


def count_held_out(
    held_out: EvidenceSource,
    request: Request,
    groups: Integers | None = None,
    known: Array | None = None,
    is_warned: bool = False,
) -> Certified:
    """``known`` are the fingerprints of the training rows' inputs."""
    _log.info("certifying on %s", counted(len(held_out.codes), "held-out row"))
    model, frozen = held_out.model, held_out.model.frozen_assumptions
    if frozen and was_trained_on(held_out):
        raise InputError("A frozen step was trained on these rows. Give rows that it has not seen.")
    evidence = _held_out(held_out, groups, request, known, is_warned, with_probabilities=True)
    weighted = [UNWEIGHTED] * is_weighted(held_out)
    drawn = {DRAWN_BY_ROW: True} if isinstance(held_out, Streamed) else {}
    evidence = replace(
        evidence,
        settings={**request.split_settings, "is_split": True, **drawn},
        assumptions=(RAW_ROWS, *frozen, *evidence.assumptions, *weighted),
        model_hash=model.digest,
    )
    certificate = request.least([request.from_evidence(evidence, held_out.classes)])
    return Certified(model, certificate, evidence)


def _held_out(
    source: EvidenceSource,
    groups: Integers | None,
    request: Request,
    known: Array | None,
    is_warned: bool,
    *,
    with_probabilities: bool,
) -> Evidence:
    if groups is not None:
        assert isinstance(source, Stored)
        source = source.take(one_of_each(groups, request.seed))
    evidence = source.evidence(
        request.top_k, with_probabilities=with_probabilities or bool(request.abstain)
    )
    if groups is not None:
        evidence = replace(evidence, unit="group", settings={"random_state": request.seed})
    if not (request.per_class or request.abstain or evidence.tags):
        errors = evidence.errors(request.top_k)
        upper = binomial_upper(int(errors.sum()), len(errors), request.each_delta)
        warn_of_weights(source, upper, lambda: errors)
    assumptions = repeats(source, evidence.misses, known, is_warned=is_warned, is_unseen=True)
    return replace(evidence, assumptions=assumptions, data_hash=source.data_hash)


def _by_method(
    method: str, source: InMemory, request: Request, extras: Extras, is_warned: bool
) -> Certificate:
    model, delta = source.model, request.each_delta
    settings = {**request.split_settings, **model.search_settings}
    if method == "transfer":
        return replace(
            by_transfer(source, extras.unlabelled, request, is_warned), settings=settings
        )
    if method == "pac_bayes":
        return replace(by_anchor(source, request, is_warned), settings=settings)
    if method == "pac_bayes_data_free":
        certificate = data_free_certificate(model.linear_rows(source), delta)
    elif model.fitted and model.fitted.head.kernel_map:
        certificate = kernel_margin_certificate(source, request.top_k, delta)
    else:
        certificate = linear_margin_certificate(model.linear_rows(source), request.top_k, delta)
    more = model.linear_assumptions + model.frozen_assumptions
    more += repeats(source, None, None, is_warned=is_warned)
    return replace(certificate, assumptions=(*certificate.assumptions, *more))


def warn_of_lost_labels(lost: list[Any], other_remedy: str = "", n_held_out: int = 0) -> None:
    remedy = (
        f"Add rows of the rare labels, {other_remedy}or train with --all-rows (all_rows=True in "
        "Python)."
    )
    if 2 * len(lost) > n_held_out >= _ROWS_TO_DOUBT_LABELS:
        remedy = (
            "Most labels have a single row, as ids and prices do. Check the label column (--label; "
            "label= in Python)."
        )
    if lost:
        warnings.warn(
            f"{counted(len(lost), 'label')} fell among the held-out rows only: {listed(lost)}. "
            f"The model cannot predict them, and they count as errors. {remedy}",
            stacklevel=5,
        )
