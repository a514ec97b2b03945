"""A fitted model and a Dask array or data frame, in the form that certificates need."""

from typing import Any

from manyclass._certificates.request import Request
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._estimators.adapters import parts_of
from manyclass._estimators.building import classifier_from
from manyclass._estimators.certification.certifying import Extras
from manyclass._estimators.certification.cluster_cases import (
    ClusterCase,
    cluster_case,
    require_classes,
)
from manyclass._estimators.steps import Encoding, deployed
from manyclass._runtime.model import Model
from manyclass._workflows.certify.cases import pipeline_of, read_whole, warn_of_lost_groups


def case_on_cluster(
    model: Any, X: Any, y: Any, extras: Extras, label: str | None, request: Request
) -> tuple[ClusterCase, Extras]:
    """The label and the groups may be named columns of a data frame."""
    parts = parts_of(model) if isinstance(model, Model) else None
    groups, usual = extras.groups, parts.provenance.get("groups") if parts else None
    if groups is None and usual in getattr(X, "columns", ()):
        groups = usual
    elif groups is None and usual is not None:
        warn_of_lost_groups(usual)
    if y is None and (label := label or (parts and parts.label_column) or None):
        X, y = _without(X, label, "label")
    if isinstance(groups, str):
        X, groups = _without(X, groups, "group")
    extras = extras._replace(groups=groups)
    if parts is None:
        require_classes(model := deployed(model))
        return cluster_case(model, X, y, extras, request)
    pipeline = pipeline_of(Encoding.fixed(parts.encoder), classifier_from(parts.fitted))
    return cluster_case(pipeline, X, y, extras, request, read=read_whole)


def _without(X: Any, column: str, role: str) -> tuple[Any, Any]:
    if column not in (columns := list(getattr(X, "columns", ()))):
        has = f"It has {listed(columns, 20)}." if columns else "Only a data frame can have one."
        raise InputError(f"X has no {role} column {quoted(column)}. {has}")
    return X.drop(columns=column), X[column]
