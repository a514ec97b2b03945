"""The main job: from labelled data to a tuned, certified, saved model."""

import hashlib
import logging
import os
import platform
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._certificates.holdout import LEAST_ROWS, holdout_certificate, split_rows
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.version import __version__
from manyclass._core.wording import counted, listed, quoted
from manyclass._estimators.inputs import encode_labels
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, Parts, UnknownFeatureWarning
from manyclass._estimators.parameters import check_parameters, generator
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.table import TableEncoder
from manyclass._prediction.ranking import worst_places
from manyclass._readers.batch import Batch, join
from manyclass._readers.labels import choose_label_column, split_labels
from manyclass._readers.sources import as_path, read_batches
from manyclass._store.atomic import check_output
from manyclass._store.model_file import save
from manyclass._workflows.labelled import LabelledScores

_log = logging.getLogger("manyclass.train")

_CERTIFIED_TOP_K = (1, 5)


def train(
    data: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | None = None,
    text: str | Sequence[str] = (),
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
    text : str or list of str
        Columns to read as text even though they look like numbers.
    all_rows : bool
        Train on every row, and give no certificate. So it goes with fewer than 20 rows, too.
    **options
        Parameters of :class:`LinearClassifier`. ``random_state`` also seeds the hold-out.
    """
    classifier = LinearClassifier(**options)
    check_parameters(classifier.get_params())
    if output is not None:
        check_output(Path(output), as_path(data))

    _log.info("reading the data")
    whole = join(list(read_batches(data)))
    label_column = choose_label_column(whole, label)
    whole, labels = split_labels(whole, label_column)
    codes = _label_codes(whole, labels, label_column)
    kept: Integers = np.arange(len(whole))
    held_out = kept[:0]
    if not all_rows and len(whole) >= LEAST_ROWS:
        # A stream of its own: the fit must not be able to see the draws that made the split.
        rng = generator(classifier.random_state).spawn(1)[0]
        kept, held_out = split_rows(len(whole), lambda rows: len(np.unique(codes[rows])), rng)
    n_classes = _count_kept_classes(whole, labels, codes, kept)

    _log.info("preparing the features")
    training = whole.take(kept)
    encoder = _fit_encoder(training, whole, [text] if isinstance(text, str) else text, n_classes)
    classifier.fit(encoder.encode(training)[0], labels[kept])

    provenance = _provenance(as_path(data), whole, len(held_out))
    parts = Parts(classifier, encoder, label_column, provenance=provenance)
    if len(held_out):
        _log.info("certifying on %s", counted(len(held_out), "held-out row"))
        blocks = LabelledScores(parts, [(whole.take(held_out), labels[held_out])])
        with warnings.catch_warnings():
            # Held-out rows often have features of their own, and the user can do nothing about it.
            warnings.simplefilter("ignore", UnknownFeatureWarning)
            places = np.concatenate([worst_places(*block) for block in blocks])
        certificates = {k: holdout_certificate(places, k) for k in _CERTIFIED_TOP_K}
        parts = replace(parts, certificates=certificates)
    model = Model(parts)
    if output is not None:
        save(model, output)
    return model


def _label_codes(whole: Batch, labels: Array, column: str | None) -> Integers:
    if not len(whole):
        raise InputError(f"{whole.origin.name} has no rows.")
    try:
        return encode_labels(labels, len(labels))[1]
    except InputError as error:
        where = whole.origin.name + ("" if column is None else f", column {quoted(column)}")
        raise InputError(f"{where}: {error}") from None


def _count_kept_classes(whole: Batch, labels: Array, codes: Integers, kept: Integers) -> int:
    kept_codes = np.unique(codes[kept])
    remedy = "Train with --all-rows (all_rows=True in Python), or add rows of the rare labels."
    if len(kept_codes) < 2:
        raise InputError(f"{whole.origin.name}: only one class is left to train on. {remedy}")
    if lost := list(dict.fromkeys(labels[~np.isin(codes, kept_codes)])):
        warnings.warn(
            f"{counted(len(lost), 'label')} fell among the held-out rows only: {listed(lost)}. "
            f"The model cannot predict them, and they count as errors. {remedy}",
            stacklevel=3,
        )
    return len(kept_codes)


def _fit_encoder(training: Batch, whole: Batch, text: Sequence[str], n_classes: int) -> Encoder:
    if training.kind == "libsvm":
        if text:
            raise InputError(f"{whole.origin.name} is a LIBSVM file, and has no text columns.")
        # The whole file's span numbers an array's columns; it has no effect on the fit.
        base = int(whole.cells.indices.min(initial=1) > 0)
        return IndexedEncoder.fit(training, range(base, whole.cells.shape[1]))
    encoder = TableEncoder.fit(training, text, n_classes)
    if not encoder.n_features:
        raise InputError(
            f"{whole.origin.name} has no features beside the label. Give a table whose columns "
            "are separated by commas, tabs or semicolons, or a LIBSVM file."
        )
    return encoder


def _provenance(path: Path | None, whole: Batch, n_held_out: int) -> dict[str, Any]:
    digest = None
    if path:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    libraries = {name: version(name) for name in ("numba", "numpy", "scikit-learn", "scipy")}
    return {
        "file": path.name if path else None,
        "sha256": digest,
        "format": whole.kind,
        "rows": len(whole),
        "training_rows": len(whole) - n_held_out,
        "held_out_rows": n_held_out,
        "versions": {"manyclass": __version__, "python": platform.python_version(), **libraries},
    }
