"""From a request to a certificate: for a fitted model, or while fitting one."""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from manyclass._certificates.certificate import RAW_ROWS, Certificate
from manyclass._certificates.copies import warn_of_copies
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import (
    row_prints,
    some_prints,
    with_labels,
)
from manyclass._certificates.request import Request
from manyclass._certificates.splits import Split, one_of_each, split_rows
from manyclass._certificates.tails import binomial_upper
from manyclass._certify.data_free import data_free_certificate
from manyclass._certify.margin import linear_margin_certificate
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.certification.independence import (
    History,
    picking_record,
    repeats,
    require_apart,
    require_unseen,
    validation_sets,
)
from manyclass._estimators.certification.kernel_form import kernel_margin_certificate
from manyclass._estimators.certification.linear_form import (
    linear_assumptions,
    linear_rows,
    require_foldable,
)
from manyclass._estimators.certification.picking import pick_to_learn
from manyclass._estimators.certification.row_weights import UNWEIGHTED, is_weighted, warn_of_weights
from manyclass._estimators.certification.saved_search import search_settings
from manyclass._estimators.certification.shadows import by_anchor, by_transfer, fitted_on
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.steps import (
    Encoding,
    count_rows,
    frozen_assumptions,
    model_digest,
    steps_of,
)
from manyclass._features.plain import PlainEncoder
from manyclass._prediction.labels import as_labels
from manyclass._prediction.ranking import UNKNOWN
from manyclass._readers.batch import Batch

_log = logging.getLogger("manyclass.certify")

INSIDE_METHODS = ("pac_bayes", "pac_bayes_data_free", "margin")  # They look inside a model.
_NO_HISTORY = History()
_ROWS_TO_DOUBT_LABELS = 10


class Certified(NamedTuple):
    model: Any
    certificate: Certificate
    evidence: Evidence | None  # This and the next come with the hold-out method.
    split: Split | None = None
    input_prints: Array | None = None  # Of some training rows, before any preprocessing.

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
    case: Case, request: Request, extras: Extras, *, for_sets: bool, history: History = _NO_HISTORY
) -> Certified:
    extras.check(request)
    if "pick_to_learn" in request.methods:
        raise InputError(
            "Pick-to-Learn certifies a way of fitting, not a fitted model. Use "
            "CertifiedClassifier(method='pick_to_learn'), or train --certificate pick_to_learn."
        )
    unseen = require_unseen(case, history) if "holdout" in request.methods else ()
    if (case.codes == UNKNOWN).all():
        warnings.warn(
            f"No label, such as {listed(case.labels[:1].tolist())}, is one of the model's classes "
            f"({listed(case.classes.tolist(), 3)}), so every row is an error. Check the labels.",
            stacklevel=4,
        )
    request = replace(request, candidates=max(request.candidates, history.candidates_on(case)))
    is_warned = extras.groups is None and warn_of_copies(with_labels(case.input_prints, case.codes))
    model_hash, evidence, found = model_digest(case.model), None, []
    for method in request.methods:
        if method == "holdout":
            groups = group_codes(extras.groups, len(case))
            evidence = _held_out(
                case, groups, request, history.input_prints, is_warned, with_chances=for_sets
            )
            assumptions = (*unseen, *evidence.assumptions)
            evidence = replace(evidence, assumptions=assumptions, model_hash=model_hash)
            found.append(request.from_evidence(evidence, case.classes))
        else:
            certificate = _by_method(method, case, request, extras, is_warned)
            data_hash = certificate.data_hash or case.data_hash
            found.append(replace(certificate, model_hash=model_hash, data_hash=data_hash))
    certificate, picking = request.least(found), picking_record(case, request)
    certificate = replace(certificate, settings={**certificate.settings, **picking})
    if evidence is None:
        warn_of_weights(case, certificate.upper, lambda: case.evidence().misses)
    elif picking:
        evidence = replace(evidence, settings={**evidence.settings, **picking})
    certified = Certified(case.model, certificate, evidence, input_prints=history.input_prints)
    # A model that was fitted on arrays does not say whether its rows had weights.
    encoders = (step.encoder_ for step in steps_of(case.model)[0] if isinstance(step, Encoding))
    is_of_arrays = all(isinstance(encoder, PlainEncoder) for encoder in encoders)
    return certified.assuming(*[UNWEIGHTED] * (is_of_arrays or is_weighted(case)))


def fit_certified(case: Case, codes: Integers, request: Request, extras: Extras) -> Certified:
    """``case`` holds a model that is yet to be fitted, and ``codes`` number its labels."""
    extras.check(request)
    for rows in validation_sets(case.fit_arguments):
        require_apart(case.input_prints, rows)
    if not {"holdout", "pick_to_learn"} & set(request.methods):
        if set(request.methods) & set(INSIDE_METHODS):
            require_foldable(case.model)
        case = case.under(fitted_on(case))
        certified = certify_fitted(case, request, extras, for_sets=False)
        return certified._replace(input_prints=_input_prints(case, np.arange(len(case))))
    if len(request.methods) > 1:
        raise InputError(
            f"{listed(request.methods)} deploy different models, so there is no least bound of "
            "one model. Give 'holdout' or 'pick_to_learn' alone."
        )
    groups = group_codes(extras.groups, len(case))
    split = split_for(request, case.labels, codes, groups)
    if request.methods == ("holdout",):
        kept = with_groups(case.take(split.kept), None if groups is None else groups[split.kept])
        case = case.under(fitted_on(kept))
        certified = recount(case, codes, split, groups, request)
        return certified._replace(input_prints=_input_prints(case, split.kept))
    model, certificate, first_errors = pick_to_learn(case, split, request.each_delta)
    settings, case = request.split_settings | search_settings(case.model), case.under(model)
    certificate = replace(
        certificate,
        settings=settings,
        model_hash=model_digest(model),
        data_hash=case.data_hash,
    )
    offered, prints = case.take(split.held_out), case.input_prints
    is_warned = warn_of_copies(with_labels(prints, codes))
    more = repeats(offered, first_errors, prints[split.kept], is_warned=is_warned)
    warn_of_weights(offered, certificate.upper, lambda: first_errors)
    known = _input_prints(case, np.arange(len(case)))
    certified = Certified(model, request.least([certificate]), None, input_prints=known)
    return certified.assuming(*more, *[UNWEIGHTED] * is_weighted(case))


def split_for(request: Request, labels: Array, codes: Integers, groups: Integers | None) -> Split:
    """The split of a certified fit, once it is known to leave something to learn."""
    split = split_rows(codes, request.seed, groups, request.holdout)
    if len(np.unique(codes[split.kept])) < 2:
        raise InputError(
            "Only one class is left to train on once rows are held out. Add rows of the rare "
            "labels, or train on all rows without a certificate."
        )
    if request.methods == ("holdout",):
        lost = labels[~np.isin(codes, codes[split.kept])].tolist()
        other_remedy = "use the method 'pick_to_learn', "
        warn_of_lost_labels(list(dict.fromkeys(lost)), other_remedy, len(split.held_out))
    return split


def recount(
    case: Case, codes: Integers, split: Split, groups: Integers | None, request: Request
) -> Certified:
    """The hold-out certificate of a model that was fitted on the rows ``split.kept`` of these."""
    held_out, front = case.take(split.held_out), steps_of(case.model)[0]
    known = getattr(front[0], "prints_", None) if isinstance(case.X, Batch) else None
    if known is None:
        known = case.input_prints[split.kept]
    prints = np.concatenate([known, held_out.input_prints])
    is_warned = groups is None and warn_of_copies(with_labels(prints, codes[np.concatenate(split)]))
    if not isinstance(case.X, Batch):
        known = np.concatenate([known, *map(row_prints, validation_sets(case.fit_arguments))])
    groups = None if groups is None else groups[split.held_out]
    return count_held_out(held_out, groups, request, known, is_warned)._replace(split=split)


def count_held_out(
    held_out: Case, groups: Integers | None, request: Request, known: Array | None, is_warned: bool
) -> Certified:
    """``known`` are the prints of the training rows' inputs."""
    _log.info("certifying on %s", counted(len(held_out), "held-out row"))
    model, frozen = held_out.model, frozen_assumptions(held_out.model)
    if frozen and held_out.was_trained_on():
        raise InputError("A frozen step was trained on these rows. Give rows that it has not seen.")
    evidence = _held_out(held_out, groups, request, known, is_warned, with_chances=True)
    weighted = [UNWEIGHTED] * is_weighted(held_out)
    evidence = replace(
        evidence,
        settings={**request.split_settings, "is_split": True},
        assumptions=(RAW_ROWS, *frozen, *evidence.assumptions, *weighted),
        model_hash=model_digest(model),
    )
    certificate = request.least([request.from_evidence(evidence, held_out.classes)])
    return Certified(model, certificate, evidence)


def with_groups(case: Case, groups: Integers | None) -> Case:
    """With the groups for every step whose own tuning can use them."""
    if groups is None:
        return case
    if get_config()["enable_metadata_routing"]:  # Then an estimator must ask for them.
        is_routed = hasattr(case.model, "get_metadata_routing") and (
            get_routing_for_object(case.model).consumes("fit", ["groups"])
        )
        if not (is_routed or has_fit_parameter(case.model, "groups")):
            return case
        return replace(case, fit_arguments={**case.fit_arguments, "groups": groups})
    arguments, folds = dict(case.fit_arguments), {}
    for prefix, step in _named_steps(case.model):
        splits_groups = "Group" in type(getattr(step, "cv", None)).__name__
        is_search = hasattr(step, "return_train_score")
        if has_fit_parameter(step, "groups") or (splits_groups and is_search):
            arguments[f"{prefix}groups"] = groups
        elif splits_groups:  # It cannot hand groups to its splitter, but it takes ready folds.
            folds[f"{prefix}cv"] = list(step.cv.split(np.zeros(len(case)), case.labels, groups))
    model = clone(case.model).set_params(**folds) if folds else case.model
    return replace(case, model=model, fit_arguments=arguments)


def _named_steps(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not hasattr(model, "steps"):
        yield prefix, model
    for name, step in getattr(model, "steps", ()):
        yield from _named_steps(step, f"{prefix}{name}__")


def group_codes(groups: Any, n_rows: int) -> Integers | None:
    """Numbered in order of appearance, so that their names have no effect."""
    if groups is None:
        return None
    names = as_labels(groups, "groups").tolist()
    if len(names) != n_rows:
        raise InputError(f"There are {counted(n_rows, 'row')}, but groups has {len(names):,}.")
    places: dict[Any, int] = {}
    for row, name in enumerate(names):
        if name is None or str(name).strip() in ("", "nan", "NaT", "<NA>"):
            raise InputError(f"Row {row} (counted from 0) has no group. Give it one of its own.")
        places.setdefault(name, len(places))
    return np.fromiter(map(places.__getitem__, names), np.intp, n_rows)


def _input_prints(case: Case, rows: Integers) -> Array | None:
    """For a wrapper to remember. Only a model of arrays can have steps that hide its rows."""
    return None if isinstance(case.X, Batch) else some_prints(case.input_prints[rows])


def _held_out(
    case: Case,
    groups: Integers | None,
    request: Request,
    known: Array | None,
    is_warned: bool,
    *,
    with_chances: bool,
) -> Evidence:
    if groups is not None:
        case = replace(case.take(one_of_each(groups, request.seed)), known_classes=case.classes)
    evidence = case.evidence(request.top_k, with_chances=with_chances or bool(request.abstain))
    if groups is not None:
        evidence = replace(evidence, unit="group", settings={"random_state": request.seed})
    if not (request.per_class or request.abstain):
        errors = evidence.errors(request.top_k)
        upper = binomial_upper(int(errors.sum()), len(errors), request.each_delta)
        warn_of_weights(case, upper, lambda: errors)
    assumptions = repeats(case, evidence.misses, known, is_warned=is_warned, is_unseen=True)
    return replace(evidence, assumptions=assumptions, data_hash=case.data_hash)


def _by_method(
    method: str, case: Case, request: Request, extras: Extras, is_warned: bool
) -> Certificate:
    delta, settings = request.each_delta, request.split_settings | search_settings(case.model)
    if method == "transfer":
        return replace(by_transfer(case, extras.unlabelled, request, is_warned), settings=settings)
    if method == "pac_bayes":
        return replace(by_anchor(case, request, is_warned), settings=settings)
    if method == "pac_bayes_data_free":
        certificate = data_free_certificate(linear_rows(case), delta)
    elif isinstance(case.last, KernelClassifier):
        certificate = kernel_margin_certificate(case, request.top_k, delta)
    else:
        certificate = linear_margin_certificate(linear_rows(case), request.top_k, delta)
    more = (*linear_assumptions(case.model), *frozen_assumptions(case.model))
    more += repeats(case, None, None, is_warned=is_warned)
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
