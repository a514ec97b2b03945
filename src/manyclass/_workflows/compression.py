"""Making a trained model smaller, and certifying the smaller one."""

import logging
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from manyclass._certificates.request import Request
from manyclass._certify.certifying import Certified, Extras
from manyclass._core.atomic import check_output
from manyclass._core.errors import InputError
from manyclass._estimators.adapters import parts_of
from manyclass._estimators.building import classifier_from
from manyclass._exchange.scikit_learn import as_ours
from manyclass._readers.data_file import as_data_file
from manyclass._readers.sources import as_path
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts
from manyclass._training.compacting import checked_compression, compressed
from manyclass._workflows.certify.certification import carrying, certified, uncertified
from manyclass._workflows.certify.reading import Reading
from manyclass._workflows.model_files import load, model_path, save

_log = logging.getLogger("manyclass.compress")


def compress(
    model: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    keep: float | None = None,
    bits: int | None = None,
    certify: Any = None,
    y: Any = None,
    delta: float = 0.05,
    candidates: int = 1,
    groups: Any = None,
    label: str | None = None,
    index_base: int | None = None,
) -> Any:
    """A new, smaller model, with the weights pruned, quantised or both. The original is unchanged.

    The new model predicts differently, so it has none of the original's certificates, label sets,
    objective or gap. It remembers the training rows, and refuses to be certified on them.

    Parameters
    ----------
    model : Model, fitted linear classifier, or the path of a model file
        A :class:`Model` gives a :class:`Model`. Any other gives a :class:`LinearClassifier`,
        inside a :class:`CertifiedClassifier` if ``certify`` is given.
    output : path, optional
        Where to save the new model.
    keep : float, optional
        The share of the weights to keep: the largest ones. Under the sparse hinge loss, it is a
        share of those that are not zero.
    bits : {8, 16}, optional
        Round the weights to whole numbers of this size, with a scale for each feature. If neither
        this nor ``keep`` is given, it is 8.
    certify, y : rows and their labels, optional
        Rows that the model has never seen. The new model scores them, for its own certificate and
        label sets. ``y`` is left out if the rows hold their labels.
    candidates : int
        How many models or settings, this one included, are compared on those rows.
    delta, groups, label, index_base
        As in :func:`manyclass.certify`.
    """
    compression = checked_compression(keep, bits)
    request = Request.of(delta=delta, candidates=candidates)
    is_asked = request != Request() or any(v is not None for v in (y, groups, label, index_base))
    if certify is None and is_asked:
        raise InputError(
            "Options for a certificate need rows to certify on. Give them with --certify DATA "
            "(certify= in Python)."
        )
    path = model_path(model)
    if output is not None:
        labels = getattr(as_data_file(certify), "label_file", None)
        check_output(Path(output), path, as_path(certify), Path(labels) if labels else None)
    model = load(path) if path else as_ours(model)
    original = parts_of(model)

    _log.info("compressing the weights")
    head, info = fitted = compressed(_compressible(original), compression)
    result: Any
    if isinstance(model, Model):
        result = Model(replace(uncertified(original), head=head, info=info))
    else:
        result = classifier_from(fitted, original.feature_names)
    if certify is not None:
        _log.info("certifying the compressed model")
        reading = Reading(label, index_base)
        extras = Extras(groups)
        found = certified(
            result, certify, y, request, extras, reading, for_sets=True, original=model
        )
        if request.candidates == 1:
            _warn_of_reuse(found, original)
        result = carrying(result, found)
    if output is not None:
        save(result, output)
    return result


def _compressible(parts: Parts) -> Fitted:
    if parts.head.kernel_map:
        raise InputError(
            "A kernel model's coefficients are large and cancel, so none can be cut or rounded. "
            "For a smaller one, train with fewer landmarks: --n-components (n_components=)."
        )
    if parts.info.compression:
        raise InputError(
            "This model is compressed already, and a second rounding would add to the first. "
            "Compress the original, with keep and bits together."
        )
    return parts.fitted


def _warn_of_reuse(found: Certified, original: Parts) -> None:
    """Rows that judged the original can judge this model too, if every choice is paid for."""
    if any(
        each.data_hash == found.certificate.data_hash for each in original.certificates.values()
    ):
        warnings.warn(
            "These rows also certified the original model. If you choose between the two, or "
            "among settings, by their bounds, count them with --candidates (candidates=).",
            stacklevel=3,
        )
