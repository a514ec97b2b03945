"""The main job: from labelled data to a tuned, certified, saved model."""

import logging
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from manyclass._certificates.holdout import holdout_certificate
from manyclass._certificates.request import Request
from manyclass._certificates.splits import LEAST_ROWS
from manyclass._core.errors import InputError
from manyclass._core.version import __version__
from manyclass._estimators.cases import Case
from manyclass._estimators.certified import seed_from
from manyclass._estimators.certifying import (
    INSIDE_METHODS,
    Certified,
    Extras,
    fit_certified,
    group_codes,
    with_groups,
)
from manyclass._estimators.linear_form import require_scaling
from manyclass._estimators.model import Model, Parts
from manyclass._estimators.shadows import fitted_on
from manyclass._estimators.steps import steps_of
from manyclass._readers.labels import column_of
from manyclass._readers.sources import as_path
from manyclass._store.atomic import check_output
from manyclass._store.model_file import save
from manyclass._workflows import cases
from manyclass._workflows.loading import LabelledRows, Roles, load_labelled
from manyclass._workflows.options import classifier_for

_log = logging.getLogger("manyclass.train")


def train(
    data: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | None = None,
    text: str | Sequence[str] = (),
    category: str | Sequence[str] = (),
    number: str | Sequence[str] = (),
    identifier: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    group: str | None = None,
    certificate: str | Sequence[str] = "holdout",
    delta: float = 0.05,
    holdout: float | None = None,
    unlabelled: Any = None,
    all_rows: bool = False,
    **options: Any,
) -> Model:
    """Preprocess, tune and fit, and certify the error on rows that took no part in any of that.

    Parameters
    ----------
    data : path or data frame
        A CSV or LIBSVM file, a data frame, or a dictionary of columns.
    output : path, optional
        Where to save the model.
    label : str, optional
        The label column. By default it is the one named "label", or else the last.
    text, category, number : str or list of str
        Columns to read as that type, whatever they look like.
    identifier, ignore : str or list of str
        Columns to keep out of the model. Identifiers can be carried into the predictions.
    group : str, optional
        A column whose equal values mark rows that are not independent, such as one patient's.
        Each group stays on one side of the split, and the bound is on a row of a new group.
    certificate : str or list of str
        The method, as in :class:`CertifiedClassifier`. Only "holdout" also gives a top-5 bound,
        label sets and abstention.
    delta : float
        The chance that a certificate is wrong.
    holdout : float or int, optional
        The share or the number of rows to hold out; of groups, if there are any.
    unlabelled : path or data frame, optional
        For "transfer": inputs that are not among ``data``.
    all_rows : bool
        Train on every row, and give no certificate. So it goes with fewer than 20 rows, too.
    **options
        Parameters of :class:`LinearClassifier` or, with ``kernel``, of :class:`KernelClassifier`.
        ``random_state`` also seeds the hold-out.
    """
    classifier = classifier_for(options)
    seed = seed_from(options.get("random_state", 0))
    request = Request.of(certificate, delta, seed=seed, holdout=holdout)
    is_holdout = request.methods == ("holdout",)
    if all_rows and (holdout or not is_holdout):
        raise InputError("Training on all rows gives no certificate. Ask for one or the other.")
    if output is not None:
        check_output(Path(output), as_path(data), as_path(unlabelled))

    _log.info("reading the data")
    rows = load_labelled(data, label)
    whole, groups, ignore = rows.batch, None, _names(ignore)
    if group is not None:
        group, groups = cases.read_groups(whole, group)
        named = [*ignore, *_names(identifier)]
        ignore += [] if any(column_of(whole, name) == group for name in named) else [group]
    extras = Extras(groups, cases.read_whole(unlabelled))
    extras.check(request)
    roles = Roles(*map(_names, (text, category, number, identifier, ignore)))
    encoding = cases.encoding_for(whole, roles)
    if set(request.methods) & set(INSIDE_METHODS):  # A refusal should not wait for the fit.
        require_scaling(encoding.learn(whole, rows.labels))

    case = Case(cases.pipeline_of(encoding, classifier), whole, rows.labels)
    certified = None
    if not all_rows and not (is_holdout and len(whole) < LEAST_ROWS):
        certified = fit_certified(case, rows.codes, request, extras)
    grouped = with_groups(case, group_codes(groups, len(case)))
    (encoding,), classifier = steps_of(certified.model if certified else fitted_on(grouped))
    provenance = _provenance(rows, certified) | {"group": group, "roles": asdict(roles)}
    parts = Parts(classifier, encoding.encoder_, rows.label_column, provenance=provenance)
    if certified:
        certificates = {1: certified.certificate}
        if certified.evidence:
            certificates[5] = holdout_certificate(certified.evidence, 5, request.delta)
        parts = replace(parts, certificates=certificates, evidence=certified.evidence)
    if groups is not None:
        trained = groups[certified.split.kept] if certified and certified.split else groups
        parts = replace(parts, training_groups=cases.group_prints(trained))
    model = Model(parts)
    if output is not None:
        save(model, output)
    return model


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _provenance(rows: LabelledRows, certified: Certified | None) -> dict[str, Any]:
    libraries = {name: version(name) for name in ("numba", "numpy", "scikit-learn", "scipy")}
    n_held_out = len(certified.split.held_out) if certified and certified.split else 0
    n_trained = len(rows.labels) - n_held_out
    if certified and certified.certificate.method == "pick_to_learn":
        n_trained -= certified.certificate.rows - certified.certificate.errors  # Never picked.
    return {
        **rows.source,
        "rows": len(rows.labels),
        "training_rows": n_trained,
        "held_out_rows": n_held_out,
        "versions": {"manyclass": __version__, "python": platform.python_version(), **libraries},
    }
