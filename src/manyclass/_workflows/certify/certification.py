"""Certifying a fitted model, and checking a certificate against its model and data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.holdout import holdout_certificate
from manyclass._certificates.multi_label_predictions import (
    are_several,
    as_tuples,
    multi_label_evidence_from,
)
from manyclass._certificates.predictions import evidence_from
from manyclass._certificates.request import Request
from manyclass._certificates.splits import one_of_each, split_codes, split_rows
from manyclass._certify.certifying import (
    DRAWN_BY_ROW,
    Certified,
    Extras,
    certify_fitted,
    count_held_out,
    fit_certified,
    recount,
)
from manyclass._certify.examples import group_codes
from manyclass._certify.independence import BARE_PREDICTIONS, PICKS, UNSEEN_ROWS, History
from manyclass._certify.sources import EvidenceSource, InMemory, Stored
from manyclass._cluster.joint_graph import computed_together
from manyclass._core.errors import InputError
from manyclass._core.first_release import fitting_as_first_release
from manyclass._estimators.adapters import parts_for_data, parts_of
from manyclass._estimators.certified import (
    CertifiedClassifier,
    carrying_certificate,
    history_of,
    seed_from,
)
from manyclass._estimators.foreign import ForeignModel
from manyclass._estimators.steps import deployed
from manyclass._prediction.labels import as_labels
from manyclass._readers.labels import MissingLabels
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts
from manyclass._training import inputs
from manyclass._workflows.certify.reading import (
    Reading,
    held_out_rows,
    source_for,
    streamed,
    taken_on_trust,
)
from manyclass._workflows.labelled import assuming_labelled, labelled_batches
from manyclass._workflows.model_files import loaded

_REFITTING = ("transfer", "pac_bayes", "pick_to_learn")


def certify(
    model: Any,
    X: Any = None,
    y: Any = None,
    delta: float = 0.05,
    top_k: int = 1,
    *,
    method: str | Sequence[str] = "holdout",
    measure: str | None = None,
    per_class: bool = False,
    abstain: float | None = None,
    groups: Any = None,
    unlabelled: Any = None,
    candidates: int = 1,
    classes: Any = None,
    label: str | None = None,
    index_base: int | None = None,
    random_state: Any = 0,
) -> Certificate:
    """Bound a fitted model's error on new rows. Ties and unseen labels count as errors.

    Parameters
    ----------
    model : fitted classifier, Model, the path of a model file, or an array
        Anything with ``predict``. In its place, ``certify(predictions, y)`` takes for each row a
        label, the best labels in order, or a score for each class.
    X, y : rows and their labels
        For a model of ours, ``X`` may be a file, and ``y`` is left out if ``X`` holds the labels.
    delta : float
        The chance that the certificate is wrong.
    top_k : int
        A row is an error unless its label is among so many best. It is also the k of ``measure``.
    method : str or list of str
        "holdout" needs rows that the model has never seen. "transfer", "pac_bayes",
        "pac_bayes_data_free" and "margin" take the rows that trained it. A list gives the least of
        its bounds, with ``delta`` divided among them.
    measure : str, optional
        For several labels a row, which ``y`` gives as lists or as an indicator: "precision_at_k"
        (the default), "recall_at_k", "precision", "recall" or "f1". See ``Certificate.lower``.
    per_class : bool
        Bound every class's error at once; see ``Certificate.per_class``.
    abstain : float, optional
        Find the confidence above which the error is at most this; see ``Certificate.threshold``.
    groups : array or column name, optional
        For rows that are not independent, such as several of one patient. The bound is then on a
        random row of a new group.
    unlabelled : rows
        For "transfer": inputs that the model has never seen.
    candidates : int
        How many models or settings were compared on these rows. It divides ``delta``.
    classes : array, optional
        The labels of the columns of an array of scores; by default 0, 1, 2 and so on.
    label, index_base
        As in :func:`evaluate`.
    random_state : int
        Seeds a reference model's split, and the choice of a row from each group.

    Examples
    --------
    >>> print(certify(["cat"] * 950 + ["dog"] * 50, ["cat"] * 1000))
    error is at most 6.3%, with 95% confidence
    """
    request = Request.of(
        method,
        delta,
        top_k=top_k,
        measure=measure,
        per_class=per_class,
        abstain=abstain,
        candidates=candidates,
        seed=seed_from(random_state),
    )
    model, extras = loaded(model), Extras(groups, unlabelled)
    if not hasattr(model, "predict"):
        return _certify_predictions(model, X, y, classes, request, extras)
    if classes is not None:
        raise InputError("classes names the columns of an array. A model knows its own.")
    return certified(model, X, y, request, extras, Reading(label, index_base)).certificate


def calibrate(
    model: Any,
    X: Any,
    y: Any = None,
    delta: float = 0.05,
    *,
    groups: Any = None,
    label: str | None = None,
    index_base: int | None = None,
) -> Any:
    """The same model, with a certificate and label sets from rows that it has never seen.

    A :class:`Model` gives a new one, and any other classifier a :class:`CertifiedClassifier`.
    Both have ``certificate_``, ``predict_set``, ``predict_or_abstain`` and ``restate``.
    The parameters are those of :func:`certify`.
    """
    model, request, reading = loaded(model), Request.of(delta=delta), Reading(label, index_base)
    return carrying(model, certified(model, X, y, request, Extras(groups), reading, for_sets=True))


def verify(
    certificate: Certificate,
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    unlabelled: Any = None,
    classes: Any = None,
    label: str | None = None,
    index_base: int | None = None,
) -> Certificate:
    """Compute a certificate again, from the model and the data that it was first given.

    Returns the new one, or raises :class:`InputError` with what differs. The other parameters are
    those of :func:`certify`. A method that fitted a reference model or picked rows does so again.
    """
    if not isinstance(certificate, Certificate):
        raise InputError(f"There is no certificate to verify, but {certificate!r}.")
    model, request, extras = loaded(model), Request.behind(certificate), Extras(groups, unlabelled)
    if not hasattr(model, "predict"):
        recompute = partial(_certify_predictions, model, X, y, classes, request, extras)
    else:
        reading, is_split = Reading(label, index_base), bool(certificate.settings.get("is_split"))
        source: EvidenceSource
        if certificate.settings.get(DRAWN_BY_ROW):
            if y is not None:
                raise InputError("This certificate rests on a labelled file. Give that, and no y.")
            parts = parts_for_data(model, X, index_base)
            batches = labelled_batches(parts, X, label)
            rows = held_out_rows(batches, request.seed, request.holdout or 0)
            source = streamed(parts, rows, with_probabilities=True)
        else:
            source, extras = source_for(
                model, X, y, request, extras, reading, may_stream=not is_split
            )
        if source.model.digest != certificate.model_hash:
            raise InputError("The certificate is of another model: their hashes differ.")
        if isinstance(source, InMemory):
            source = InMemory(source.model.with_search(certificate.settings), source.rows)
        recompute = partial(_recomputed, source, request, extras, is_split, history_of(model))
    again = recompute()
    may_be_older = certificate.method in _REFITTING or request.abstain
    if may_be_older and not _is_same(again, certificate):
        with fitting_as_first_release():
            again = earlier if _is_same(earlier := recompute(), certificate) else again
    for what, is_same in {
        "rests on other rows: their hashes differ": again.data_hash == certificate.data_hash,
        "is of another model: their hashes differ": again.model_hash == certificate.model_hash,
        f"says '{certificate}', but the data gives '{again}' {again.basis}": (
            _agree(again, certificate)
        ),
    }.items():
        if not is_same:
            raise InputError(f"The certificate {what}.")
    if set(again.assumptions) < set(certificate.assumptions):  # The fit knew more, such as weights.
        return replace(again, assumptions=certificate.assumptions)
    return again


def certified(
    model: Any,
    X: Any,
    y: Any,
    request: Request,
    extras: Extras,
    reading: Reading,
    *,
    for_sets: bool = False,
    original: Any = None,
) -> Certified:
    """``original`` is the model that this one was made from. Its candidates are paid for too."""
    missing = MissingLabels()
    source, extras = source_for(model, X, y, request, extras, reading, missing, for_sets=for_sets)
    candidates = request.candidates * history_of(original).candidates_on(source)
    request = replace(request, candidates=candidates)
    found = certify_fitted(source, request, extras, history_of(model), for_sets=for_sets)
    return assuming_labelled(found, missing).assuming(*taken_on_trust(model, extras.groups))


def on_all_rows(found: Certified) -> Certificate:
    """The certificate itself, or the plain one from the rows behind a finer statement."""
    certificate, evidence = found.certificate, found.evidence
    if evidence is None or not (certificate.per_class or certificate.threshold is not None):
        return certificate
    plain = replace(Request.behind(certificate), per_class=False, abstain=None)
    return plain.least([holdout_certificate(evidence, plain.top_k, plain.each_delta)])


def uncertified(parts: Parts) -> Parts:
    """Without certificates. The provenance keeps which rows picked the model, and from how many."""
    picks = History.of(parts).picks if parts.provenance else []
    provenance = {**parts.provenance, PICKS: picks} if picks else parts.provenance
    return replace(parts, certificates={}, evidence=None, provenance=provenance)


def carrying(model: Any, found: Certified) -> Any:
    """The model with this certificate in place of any others. Its rows say the rest again."""
    certificate = on_all_rows(found)
    found = found._replace(certificate=certificate, evidence=found.reusable_evidence)
    if isinstance(model, Model):
        certificates = {certificate.top_k: certificate}
        return Model(
            replace(
                uncertified(parts_of(model)), certificates=certificates, evidence=found.evidence
            )
        )
    inner = deployed(model)
    outer = CertifiedClassifier(FrozenEstimator(inner), certificate.method, certificate.delta)
    return carrying_certificate(
        outer.set_params(top_k=certificate.top_k), found._replace(model=ForeignModel(inner))
    )


def _certify_predictions(
    first: Any, second: Any, third: Any, classes: Any, request: Request, extras: Extras
) -> Certificate:
    given = [part for part in (first, second, third) if part is not None]
    if len(given) != 2:
        raise InputError(
            f"A {type(first).__name__} has no predict method. Call certify(model, X, y) with a "
            "fitted classifier, or certify(predictions, y)."
        )
    request.require_holdout("Plain predictions need")
    extras.check(request)
    *given, names = computed_together(*given, extras.groups)
    is_multi_label = bool(request.measure) or are_several(given[1])
    labels = as_tuples(given[1]) if is_multi_label else as_labels(given[1])
    groups = group_codes(names, len(labels))
    rows = np.arange(len(labels)) if groups is None else one_of_each(groups, request.seed)
    if is_multi_label:
        needs_sets = request.measure in ("precision", "recall", "f1")
        evidence = multi_label_evidence_from(
            given[0], given[1], classes, rows, needs_sets=needs_sets
        )
    else:
        evidence, classes = evidence_from(given[0], labels, classes, rows, request.top_k)
    evidence = replace(evidence, assumptions=(UNSEEN_ROWS, BARE_PREDICTIONS, *evidence.assumptions))
    if groups is not None:
        evidence = replace(evidence, unit="group", settings={"random_state": request.seed})
    return request.least([request.from_evidence(evidence, classes)])


def _recomputed(
    source: EvidenceSource, request: Request, extras: Extras, is_split: bool, history: History
) -> Certificate:
    if not (is_split or "pick_to_learn" in request.methods):
        return certify_fitted(source, request, extras, history, for_sets=False).certificate
    if not isinstance(source, Stored):
        return count_held_out(source, request).certificate
    if source.rows.has_several_labels:
        codes = split_codes(labels := source.rows.labels)
    else:
        codes = labels = inputs.encode_labels(source.rows.labels, len(source.rows))[1]
    if is_split:
        groups = group_codes(extras.groups, len(codes))
        split = split_rows(labels, request.seed, groups, request.holdout)
        return recount(source, codes, split, groups, request).certificate
    # Another machine may round differently, so the refit need only predict the same.
    again = fit_certified(source.model.learn, source.rows, codes, request, extras)
    new, own = (InMemory(model, source.rows).predictions() for model in (again.model, source.model))
    if np.array_equal(new, own):
        return replace(again.certificate, model_hash=source.model.digest)
    return again.certificate


def _is_same(first: Certificate, second: Certificate) -> bool:
    hashes = [(each.model_hash, each.data_hash) for each in (first, second)]
    return hashes[0] == hashes[1] and _agree(first, second)


def _agree(first: Certificate, second: Certificate) -> bool:
    def counts(certificate: Certificate) -> list[Any]:
        by_class = [(bound.rows, bound.errors) for bound in certificate.per_class]
        return [
            certificate.method,
            certificate.measure,
            certificate.unit,
            certificate.rows,
            certificate.errors,
            by_class,
        ]

    def levels(certificate: Certificate) -> list[float]:
        found = [certificate.upper, certificate.threshold or 0, certificate.answered or 0]
        return found + [bound.upper for bound in certificate.per_class]

    pairs = zip(levels(first), levels(second), strict=False)
    return counts(first) == counts(second) and all(math.isclose(*p, rel_tol=1e-6) for p in pairs)
