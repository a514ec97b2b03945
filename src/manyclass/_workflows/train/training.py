"""The main job: from labelled data to a tuned, certified, saved model."""

import logging
import math
import os
import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from manyclass._certificates.holdout import holdout_certificate
from manyclass._certificates.request import Request
from manyclass._certify.certifying import Extras
from manyclass._certify.predictor import own_evidence
from manyclass._core.atomic import check_output
from manyclass._core.descriptors import is_stream
from manyclass._core.errors import InputError
from manyclass._core.memory import (
    allowing,
    available_bytes,
    fits_in_memory,
    format_bytes,
    short_of_memory,
)
from manyclass._core.version import __version__
from manyclass._disk.checkpoint import check_checkpoint
from manyclass._disk.scratch import scratch_in
from manyclass._estimators.adapters import parts_of
from manyclass._estimators.certified import seed_from
from manyclass._losses import AUTO
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import paths_of
from manyclass._readers.several_labels import LabelForm, Labelling
from manyclass._readers.sources import read_batches
from manyclass._runtime.model import Model
from manyclass._workflows.labelled import assuming_labelled
from manyclass._workflows.model_files import save
from manyclass._workflows.train.baseline import (
    warn_unless_better,
    warn_unless_tags_are_better,
)
from manyclass._workflows.train.hierarchies import hierarchy_file, read_hierarchy
from manyclass._workflows.train.in_memory import train_in_memory
from manyclass._workflows.train.label_checks import question_last_column
from manyclass._workflows.train.loading import (
    LabelledRows,
    Roles,
    TooLargeError,
    load_labelled,
)
from manyclass._workflows.train.options import fit_options, for_several_labels
from manyclass._workflows.train.side_information import SideInformation, side_information
from manyclass._workflows.train.streaming import (
    Trained,
    train_streaming,
    why_not_streamed,
)
from manyclass._workflows.train.validation import check_use_of_validation

_log = logging.getLogger("manyclass.train")

_COPIES = 6  # Training in memory holds the rows as read, split, encoded and rotated, and the duals.
_SMALL_DATA = 2**24
_LEAST_MEMORY = 10**6
_SHARDS_FOR_A_CLUSTER = 64  # Of unknown size: a multiple of this many shards suits most.


def train(
    data: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | Sequence[str] | None = None,
    multi_label: bool | None = None,
    label_separator: str | None = None,
    text: str | Sequence[str] = (),
    category: str | Sequence[str] = (),
    number: str | Sequence[str] = (),
    identifier: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    encoder: str | os.PathLike[str] | None = None,
    label_texts: Any = None,
    hierarchy: Any = None,
    groups: str | None = None,
    certificate: str | Sequence[str] = "holdout",
    delta: float = 0.05,
    holdout: float | None = None,
    unlabelled: Any = None,
    all_rows: bool = False,
    validation: Any = None,
    scratch: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Model:
    """Preprocess, tune and fit, and certify the error on rows that took no part in any of that.

    Parameters
    ----------
    data : path or data frame
        A data file, a folder or a pattern of them, a data frame, or a dictionary of columns.
        Files that are too large for ``memory`` are worked on from disk.
    output : path, optional
        Where to save the model. Ctrl-C ends the fit early, and the model is still certified and
        saved; if there is an older file, then beside it, with ".interrupted" added to its name.
    label : str or list of str, optional
        The label column. By default it is the one named "label", or else the last. Rows without
        a label are left out, and labels that are the same number or truth value are one class.
        Several columns of 0 and 1 are named by a list, or as "a,b,c", "tag_*" or "5-9".
    multi_label : bool, optional
        Whether a row has any number of labels, or none. By default it has one, unless the format
        shows several; if the cells only look like lists, ``train`` asks.
    label_separator : str, optional
        The character between the labels in a cell. By default it is found from the content.
    text, category, number : str or list of str
        Columns to read as that type, whatever they look like.
    identifier, ignore : str or list of str
        Columns to keep out of the model. Identifiers can be carried into the predictions.
    encoder : str or path, optional
        A sentence encoder, whose vectors join each text column's n-grams: a folder, or a name to
        download from the Hugging Face hub. The model holds a copy. It needs the extra "encoder".
    label_texts : path, data frame or dict, optional
        Descriptions of the classes: a table with the columns label and text, or a dictionary from
        labels to texts. They help rare classes, and a class with one needs no rows.
    hierarchy : str, path, data frame or dict, optional
        A separator, such as " > ", if the labels are paths. Or else a table with the columns child
        and parent, or a dictionary from children to parents. See ``Model.predict_or_back_off``.
    groups : str, optional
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
    validation : path or data frame, optional
        Labelled rows to tune on, in place of a part of ``data``. They are never trained on, and
        cannot certify the model.
    scratch : path, optional
        The folder for the temporary files of a fit from disk. By default it is the system's.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then hold the rows. They must see
        ``scratch`` under the same path.
    workers : int, optional
        Start a Dask cluster of so many processes on this machine, for this call.
    **options
        Parameters of :class:`LinearClassifier` or, with ``kernel``, of :class:`KernelClassifier`.
        ``random_state`` also seeds the hold-out. ``select`` runs a :class:`NormSearch` with that
        rule, and ``grid_p``, ``grid_radius`` and ``risk_weight`` are its other parameters.
        Without ``loss``, ``norm``, ``C`` and ``radius``, the loss is "auto".
    """
    if not (output is None or isinstance(output, str | os.PathLike)):
        raise InputError(
            "The second argument of train is the model's path, and the labels are a column of the "
            'data. Call train({"x": X, "label": y}), or LinearClassifier().fit(X, y).'
        )
    checked = fit_options(options)
    seed = seed_from(options.get("random_state", 0))
    request = Request.of(certificate, delta, seed=seed, holdout=holdout)
    is_holdout = request.methods == ("holdout",)
    if checked.loss == AUTO and not is_holdout:  # The other methods work on dense weights.
        checked = replace(checked, loss="logistic")
    if all_rows and (holdout or not is_holdout):
        raise InputError("Training on all rows gives no certificate. Ask for one or the other.")
    # One DataFile keeps standard input for a second reading.
    data, unlabelled = as_data_file(data) or data, as_data_file(unlabelled) or unlabelled
    if validation is not None:
        check_use_of_validation(checked, request)
        validation = as_data_file(validation) or validation
    inputs = data, unlabelled, validation, label_texts, hierarchy_file(hierarchy)
    _check_paths(output, options.get("checkpoint"), request, *inputs)
    hierarchy = read_hierarchy(hierarchy)
    roles = Roles.of(text, category, number, identifier, ignore)
    labelling = Labelling.checked(data, label, multi_label, label_separator)
    labelling = replace(labelling, path_separator=hierarchy and hierarchy.separator)
    if labelling.multi_label:
        checked = for_several_labels(checked, options)
    memory = None if "kernel" in options else options.get("memory")

    @cache
    def form() -> LabelForm | None:
        """Of rows that are not read whole: their first block shows it."""
        first = next(read_batches(data), None)
        return None if first is None else labelling.form_of(first)

    def obstacle(*, may_read: bool) -> str | None:
        own = for_several_labels(checked, options) if may_read and form() else checked
        return why_not_streamed(own, request, groups, label_texts, hierarchy)

    with ExitStack() as stack:
        stack.enter_context(allowing(memory))
        stack.enter_context(scratch_in(scratch))
        side = stack.enter_context(side_information(encoder, label_texts, checked.n_jobs))
        rows: LabelledRows | None = None
        cluster: dict[str, Any] = {}
        if scheduler is None and workers is None:
            rows = _rows_if_they_fit(data, labelling, obstacle, is_limited=memory is not None)
        elif reason := obstacle(may_read=False) or obstacle(may_read=True):
            raise InputError(f"{reason} needs all rows in one process, and so no cluster.")
        else:
            from manyclass._cluster.clients import cluster_sources

            found = stack.enter_context(cluster_sources(scheduler, workers))
            cluster = {"cluster": found, "least_shards": workers or _SHARDS_FOR_A_CLUSTER}
        if rows is not None:
            if labelling == Labelling() and not rows.form:
                question_last_column(rows.batch, rows.label_column, rows.classes)
            checked = for_several_labels(checked, options) if rows.form else checked
            trained = train_in_memory(
                rows,
                checked,
                request,
                roles,
                groups,
                unlabelled,
                validation,
                side,
                hierarchy,
                all_rows,
            )
        else:
            Extras(None, unlabelled).check(request)
            trained = train_streaming(
                data,
                for_several_labels(checked, options) if form() else checked,
                request,
                labelling,
                roles,
                validation,
                side,
                all_rows=all_rows,
                hierarchy=hierarchy,
                form=form(),
                **cluster,
            )
    model = _finished(trained, request)
    if output is not None:
        save(model, path_if_interrupted(Path(output)) if was_interrupted(model) else output)
    parts, sample = trained.parts, trained.sample
    if parts.head.is_multi_label:
        assert sample
        warn_unless_tags_are_better(parts.head, trained.class_rows, *sample)
        return model
    seen = own_evidence(parts.head, *sample, lambda _: "A training row") if sample else None
    evidence = seen or parts_of(model).evidence
    assert evidence
    warn_unless_better(parts.fitted, trained.class_rows, evidence, is_held_out=sample is None)
    return model


def was_interrupted(model: Model) -> bool:
    return bool(parts_of(model).provenance.get("interrupted"))


def path_if_interrupted(output: Path) -> Path:
    """A model whose fit was cut short never takes the place of an older one."""
    is_taken = output.is_file() and not is_stream(output)
    return output.with_name(f"{output.name}.interrupted") if is_taken else output


def _check_paths(output: Any, checkpoint: Any, request: Request, *inputs: Any) -> None:
    read = [path for each in inputs for path in paths_of(as_data_file(each))]
    if output is not None:
        check_output(Path(output), *read)
    if checkpoint is not None:
        request.require_holdout("A checkpoint follows one fit, and needs")
        if output is not None and Path(output).resolve() == Path(checkpoint).resolve():
            raise InputError("The checkpoint and the model need a file each. Give two paths.")
        check_checkpoint(Path(checkpoint))


def _rows_if_they_fit(
    data: Any, labelling: Labelling, why_not: Callable[..., str | None], *, is_limited: bool
) -> LabelledRows | None:
    """None if they are to be streamed. If they cannot be, only the user's limit refuses them."""
    if not fits_in_memory(_LEAST_MEMORY):
        raise short_of_memory("Training needs a megabyte at the very least", "Leave it out")
    obstacle = why_not(may_read=False)
    most_bytes = available_bytes() / (_COPIES / 2 if obstacle else _COPIES)
    if not is_limited:
        most_bytes = math.inf if obstacle else max(most_bytes, _SMALL_DATA)
    _log.info("reading the data")
    try:
        return load_labelled(data, labelling, most_bytes)
    except TooLargeError:
        if (reason := obstacle or why_not(may_read=True)) is None:
            return None
    if obstacle is None:
        return _rows_if_they_fit(data, labelling, lambda **_: reason, is_limited=is_limited)
    raise short_of_memory(
        f"{obstacle} needs all rows in memory. Those of {data} take more than "
        f"{format_bytes(most_bytes)} before they are copied and encoded",
        "Do without that, so that the rows can stay on disk",
    )


def _finished(trained: Trained, request: Request) -> Model:
    parts, certified, missing, *_ = trained
    libraries = {name: version(name) for name in ("numba", "numpy", "scikit-learn", "scipy")}
    versions = {"manyclass": __version__, "python": platform.python_version(), **libraries}
    provenance = {**parts.provenance, "versions": versions}
    if missing.count:
        provenance["rows_without_label"] = missing.count
    if parts.info.was_interrupted:
        provenance["interrupted"] = True
    if certified:
        certified = assuming_labelled(certified, missing)
        certified = certified.assuming(*SideInformation.of(parts.encoder).assumptions)
        certificates = {1: certified.certificate}
        if certified.evidence:
            certificates[5] = holdout_certificate(certified.evidence, 5, request.delta)
        parts = replace(parts, certificates=certificates, evidence=certified.evidence)
    return Model(replace(parts, provenance=provenance))
