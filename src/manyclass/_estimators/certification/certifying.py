"""From a request to a certificate: for a fitted model, or while fitting one."""

import logging
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from manyclass._certificates.certificate import RAW_ROWS, Certificate
from manyclass._certificates.data_free import data_free_certificate
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import row_prints, warn_of_copies, with_labels
from manyclass._certificates.margin import linear_margin_certificate
from manyclass._certificates.request import Request
from manyclass._certificates.splits import Split, one_of_each, split_rows
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.certification.kernel_form import kernel_margin_certificate
from manyclass._estimators.certification.linear_form import (
    linear_assumptions,
    linear_rows,
    require_foldable,
)
from manyclass._estimators.certification.picking import pick_to_learn
from manyclass._estimators.certification.saved_search import search_settings
from manyclass._estimators.certification.shadows import by_anchor, by_transfer, fitted_on
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.steps import count_rows, frozen_assumptions, model_digest, steps_of
from manyclass._prediction.labels import as_labels
from manyclass._prediction.ranking import UNKNOWN
from manyclass._readers.batch import Batch

_log = logging.getLogger("manyclass.certify")

INSIDE_METHODS = ("pac_bayes", "pac_bayes_data_free", "margin")  # They look inside a model.
UNSEEN_ROWS = "These rows played no part in fitting, tuning or preprocessing."


class Certified(NamedTuple):
    model: Any
    certificate: Certificate
    evidence: Evidence | None  # This and the next come with the hold-out method.
    split: Split | None = None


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


def certify_fitted(case: Case, request: Request, extras: Extras, *, for_sets: bool) -> Certified:
    extras.check(request)
    if "pick_to_learn" in request.methods:
        raise InputError(
            "Pick-to-Learn certifies a way of fitting, not a fitted model. Use "
            "CertifiedClassifier(method='pick_to_learn'), or train --certificate pick_to_learn."
        )
    if "holdout" in request.methods and case.was_trained_on():
        raise InputError(
            "These rows include ones that trained the model, so their errors say little about new "
            "rows. Give rows that it has never seen, or use the method 'transfer' or 'pac_bayes'."
        )
    if (case.codes == UNKNOWN).all():
        warnings.warn(
            f"No label, such as {listed(case.labels[:1].tolist())}, is one of the model's classes "
            f"({listed(case.classes.tolist(), 3)}), so every row is an error. Check the labels.",
            stacklevel=4,
        )
    if extras.groups is None:
        warn_of_copies(with_labels(row_prints(case.inputs), case.codes))
    model_hash, evidence, found = model_digest(case.model), None, []
    for method in request.methods:
        if method == "holdout":
            groups = group_codes(extras.groups, len(case))
            evidence = _held_out(case, groups, request, with_chances=for_sets)
            evidence = replace(evidence, assumptions=(UNSEEN_ROWS,), model_hash=model_hash)
            found.append(request.from_evidence(evidence, case.classes))
        else:
            certificate = _by_method(method, case, request, extras)
            data_hash = certificate.data_hash or case.data_hash
            found.append(replace(certificate, model_hash=model_hash, data_hash=data_hash))
    return Certified(case.model, request.least(found), evidence)


def fit_certified(case: Case, codes: Integers, request: Request, extras: Extras) -> Certified:
    """``case`` holds a model that is yet to be fitted, and ``codes`` number its labels."""
    extras.check(request)
    if not {"holdout", "pick_to_learn"} & set(request.methods):
        if set(request.methods) & set(INSIDE_METHODS):
            require_foldable(case.model)
        return certify_fitted(case.under(fitted_on(case)), request, extras, for_sets=False)
    if len(request.methods) > 1:
        raise InputError(
            f"{listed(request.methods)} deploy different models, so there is no least bound of "
            "one model. Give 'holdout' or 'pick_to_learn' alone."
        )
    groups = group_codes(extras.groups, len(case))
    split = split_for(request, case.labels, codes, groups)
    if request.methods == ("holdout",):
        model = fitted_on(with_groups(case, groups).take(split.kept))
        held_out = case.take(split.held_out).under(model)
        certified = recount(held_out, split, groups, request)
    else:
        model, certificate = pick_to_learn(case, split, request.each_delta)
        held_out = case.take(split.held_out).under(model)
        certificate = replace(
            certificate,
            settings=request.split_settings | search_settings(case.model),
            model_hash=model_digest(model),
            data_hash=case.under(model).data_hash,
        )
        certified = Certified(model, request.least([certificate]), None)
    if groups is None:
        if isinstance(case.X, Batch):
            prints = np.concatenate([steps_of(model)[0][0].prints_, row_prints(held_out.features)])
            codes = codes[np.concatenate(split)]
        else:
            prints = row_prints(case.X)
        warn_of_copies(with_labels(prints, codes))
    return certified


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
        warn_of_lost_labels(list(dict.fromkeys(lost)), "use the method 'pick_to_learn', ")
    return split


def recount(held_out: Case, split: Split, groups: Integers | None, request: Request) -> Certified:
    """The hold-out certificate of a model that was fitted on ``split.kept``."""
    _log.info("certifying on %s", counted(len(held_out), "held-out row"))
    model, frozen = held_out.model, frozen_assumptions(held_out.model)
    if frozen and held_out.was_trained_on():
        raise InputError("A frozen step was trained on these rows. Give rows that it has not seen.")
    groups = None if groups is None else groups[split.held_out]
    evidence = replace(
        _held_out(held_out, groups, request, with_chances=True),
        settings={**request.split_settings, "is_split": True},
        assumptions=(RAW_ROWS, *frozen),
        model_hash=model_digest(model),
    )
    certificate = request.least([request.from_evidence(evidence, held_out.classes)])
    return Certified(model, certificate, evidence, split)


def with_groups(case: Case, groups: Integers | None) -> Case:
    """With the groups as an argument of ``fit``, if the model's own tuning can use them."""
    model, prefix = case.model, ""
    while hasattr(model, "steps"):
        prefix, model = f"{prefix}{model.steps[-1][0]}__", model.steps[-1][1]
    splits_groups = "Group" in type(getattr(model, "cv", None)).__name__
    if groups is None or not (splits_groups or has_fit_parameter(model, "groups")):
        return case
    if prefix and get_config()["enable_metadata_routing"]:  # Then a step must ask for them.
        prefix = ""
        if not get_routing_for_object(case.model).consumes("fit", ["groups"]):
            return case
    return replace(case, fit_arguments={**case.fit_arguments, f"{prefix}groups": groups})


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


def _held_out(
    case: Case, groups: Integers | None, request: Request, *, with_chances: bool
) -> Evidence:
    if groups is not None:
        case = replace(case.take(one_of_each(groups, request.seed)), known_classes=case.classes)
    evidence = case.evidence(request.top_k, with_chances=with_chances or bool(request.abstain))
    if groups is not None:
        evidence = replace(evidence, unit="group", settings={"random_state": request.seed})
    return replace(evidence, data_hash=case.data_hash)


def _by_method(method: str, case: Case, request: Request, extras: Extras) -> Certificate:
    delta, settings = request.each_delta, request.split_settings | search_settings(case.model)
    if method == "transfer":
        return replace(by_transfer(case, extras.unlabelled, request), settings=settings)
    if method == "pac_bayes":
        return replace(by_anchor(case, request), settings=settings)
    if method == "pac_bayes_data_free":
        certificate = data_free_certificate(linear_rows(case), delta)
    elif isinstance(case.last, KernelClassifier):
        certificate = kernel_margin_certificate(case, request.top_k, delta)
    else:
        certificate = linear_margin_certificate(linear_rows(case), request.top_k, delta)
    more = (*linear_assumptions(case.model), *frozen_assumptions(case.model))
    return replace(certificate, assumptions=(*certificate.assumptions, *more))


def warn_of_lost_labels(lost: list[Any], other_remedy: str = "") -> None:
    if lost:
        warnings.warn(
            f"{counted(len(lost), 'label')} fell among the held-out rows only: {listed(lost)}. "
            "The model cannot predict them, and they count as errors. Add rows of the rare labels, "
            f"{other_remedy}or train with --all-rows (all_rows=True in Python).",
            stacklevel=5,
        )
