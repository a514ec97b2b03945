"""The main job: from labelled data to a tuned, certified, saved model."""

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
from manyclass._core.wording import counted, listed
from manyclass._estimators.model import Model, Parts, UnknownFeatureWarning
from manyclass._estimators.parameters import generator
from manyclass._prediction.ranking import worst_places
from manyclass._readers.batch import Batch
from manyclass._readers.sources import as_path
from manyclass._store.atomic import check_output
from manyclass._store.model_file import save
from manyclass._workflows.labelled import LabelledScores
from manyclass._workflows.loading import LabelledRows, Roles, fit_encoder, load_labelled
from manyclass._workflows.options import classifier_for

_log = logging.getLogger("manyclass.train")

_CERTIFIED_TOP_K = (1, 5)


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
    all_rows : bool
        Train on every row, and give no certificate. So it goes with fewer than 20 rows, too.
    **options
        Parameters of :class:`LinearClassifier` or, with ``kernel``, of :class:`KernelClassifier`.
        ``random_state`` also seeds the hold-out.
    """
    classifier = classifier_for(options)
    if output is not None:
        check_output(Path(output), as_path(data))

    _log.info("reading the data")
    rows = load_labelled(data, label)
    whole, labels, codes = rows.batch, rows.labels, rows.codes
    kept: Integers = np.arange(len(whole))
    held_out = kept[:0]
    if not all_rows and len(whole) >= LEAST_ROWS:
        # A stream of its own: the fit must not be able to see the draws that made the split.
        rng = generator(classifier.random_state).spawn(1)[0]
        kept, held_out = split_rows(len(whole), lambda some: len(np.unique(codes[some])), rng)
    n_classes = _count_kept_classes(whole, labels, codes, kept)

    _log.info("preparing the features")
    training = whole.take(kept)
    roles = Roles(text, category, number, identifier, ignore)
    encoder = fit_encoder(training, whole, roles, n_classes)
    classifier.fit(encoder.encode(training)[0], labels[kept])

    provenance = _provenance(rows, len(held_out))
    parts = Parts(classifier, encoder, rows.label_column, provenance=provenance)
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


def _provenance(rows: LabelledRows, n_held_out: int) -> dict[str, Any]:
    libraries = {name: version(name) for name in ("numba", "numpy", "scikit-learn", "scipy")}
    return {
        **rows.source,
        "rows": len(rows.labels),
        "training_rows": len(rows.labels) - n_held_out,
        "held_out_rows": n_held_out,
        "versions": {"manyclass": __version__, "python": platform.python_version(), **libraries},
    }
