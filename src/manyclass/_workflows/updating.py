"""Teaching a trained model new rows, classes and words, without its old data."""

import logging
import os
import warnings
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._certificates.fingerprints import TrainingRowsWarning, are_reused
from manyclass._certificates.request import Request
from manyclass._certify.certifying import Extras
from manyclass._certify.independence import UPDATES, History
from manyclass._core.arrays import Array, Matrix
from manyclass._core.atomic import check_output
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._estimators.adapters import parts_of
from manyclass._estimators.building import classifier_from
from manyclass._exchange.scikit_learn import as_ours
from manyclass._features.base import Encoder
from manyclass._features.categories import CategoryColumn
from manyclass._features.column import Fitting
from manyclass._features.growth import extended
from manyclass._features.indexed import IndexedEncoder, Renumbered
from manyclass._features.sentences.column import SentenceColumn
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._prediction import ranking
from manyclass._prediction.hierarchy import Hierarchy
from manyclass._prediction.labels import LabelCodes, distinct_labels, is_missing
from manyclass._prediction.targets import Targets
from manyclass._readers import limits
from manyclass._readers.batch import Batch, join
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import paths_of
from manyclass._readers.labels import column_of
from manyclass._runtime.head import Head
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts, warn_of_dropped
from manyclass._training.parameters import generator
from manyclass._training.updating.stand_ins import FeatureKinds
from manyclass._training.updating.update import Arrival, updated
from manyclass._workflows.certify.certification import carrying, certified, uncertified
from manyclass._workflows.certify.reading import Reading, group_fingerprints, read_groups
from manyclass._workflows.labelled import beside_labels, check_one_source, labelled_batches
from manyclass._workflows.model_files import load, model_path, save
from manyclass._workflows.train.classes import classes_among, warn_of_twins
from manyclass._workflows.train.hierarchies import check_fit, hierarchy_file, read_hierarchy
from manyclass._workflows.train.loading import source_facts

_log = logging.getLogger("manyclass.update")

_FEW_ROWS, _SMALL_SHARE = 5, 0.25  # A class is too small below both: the share is of the median.


def update(
    model: Any,
    X: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    y: Any = None,
    label: str | None = None,
    hierarchy: Any = None,
    certify: Any = None,
    delta: float = 0.05,
    index_base: int | None = None,
    random_state: Any = 0,
) -> Any:
    """A new model that has also learnt these rows, with their new classes, words and categories.

    It needs none of the old rows, and the original is unchanged. The new model has none of the
    original's certificates, label sets, objective or gap. It remembers the rows of both, and
    refuses to be certified on them.

    Parameters
    ----------
    model : Model, fitted classifier, or the path of a model file
        A :class:`Model` gives a :class:`Model`, and any other a classifier.
    X : path, data frame or array
        The new rows alone. Give some of the old classes too, if you have any.
    output : path, optional
        Where to save the new model. It must not be the original's file.
    y : array, optional
        The labels, if ``X`` does not hold them.
    hierarchy : str, path, data frame or dict, optional
        As in :func:`train`, in the place of the model's own, which is otherwise kept.
    certify : path or data frame, optional
        Other labelled rows, like those to come, for the new model's certificate and label sets.
    delta : float
        The chance that this certificate is wrong.
    label, index_base
        As in :func:`evaluate`.
    random_state : int
        It seeds the rows that are made up to stand in for the old ones.
    """
    check_one_source(y, label)
    if not isinstance(output, str | os.PathLike | None):
        raise InputError(f"output takes a path, not a {type(output).__name__}. Give labels as y=.")
    request, path, rng = Request.of(delta=delta), model_path(model), generator(random_state)
    if certify is None and request != Request():
        raise InputError("delta needs rows to certify on. Give --certify FILE (certify=).")
    X, certify = as_data_file(X) or X, as_data_file(certify) or certify
    if output is not None:
        files = as_data_file(X), as_data_file(certify), hierarchy_file(hierarchy)
        check_output(Path(output), path, *chain.from_iterable(map(paths_of, files)))
    model = load(path) if path else as_ours(model)
    parts = _updated(
        parts_of(model), X, y, Reading(label, index_base), read_hierarchy(hierarchy), rng
    )
    result: Any = Model(parts)
    if not isinstance(model, Model):
        result = classifier_from(parts.fitted, parts.feature_names)
    if certify is not None:
        _log.info("certifying the updated model")
        reading = Reading(label, index_base)
        found = certified(result, certify, None, request, Extras(), reading, for_sets=True)
        result = carrying(result, found)
    if output is not None:
        save(result, output)
    return result


def _updated(
    parts: Parts,
    X: Any,
    y: Any,
    reading: Reading,
    hierarchy: Hierarchy | None,
    rng: np.random.Generator,
) -> Parts:
    _log.info("reading the data")
    head, reader = parts.head, parts.numbered_for(X, reading.index_base)
    rows = labelled_batches(reader, X, reading.label) if y is None else beside_labels(X, y, reader)
    found = list(rows)
    if not sum(len(batch) for batch, _ in found):
        raise InputError(f"{as_data_file(X) or 'The data'} has no labelled rows to learn from.")
    whole = join(batch for batch, _ in found)
    targets = _among_all_classes(np.concatenate([labels for _, labels in found]), head, whole)
    if parts.info.compression and parts.info.compression.keep < 1:
        warnings.warn(
            "Pruned weights say less of the old rows, so the old classes may lose much. If you "
            "can, update the original, and compress the result.",
            stacklevel=3,
        )
    if hierarchy:
        check_fit(hierarchy, targets.classes)
    elif hierarchy := head.hierarchy:
        is_unknown = LabelCodes(head.classes).of(targets.classes) == ranking.UNKNOWN
        check_fit(hierarchy, targets.classes, targets.classes[is_unknown])
    n_old_rows = History.of(parts).n_training_rows
    encoder, is_added = reader.encoder, np.zeros(head.n_features, bool)
    if not (head.kernel_map or head.weights.has_column_map):  # Those have no room for more.
        fitting = Fitting(whole, len(targets.classes), sparse_weights=head.weights.is_indexed)
        encoder, is_added = extended(encoder, fitting, n_old_rows + len(whole))
    features, n_dropped = encoder.encode(whole)
    features = features if features.dtype.kind == "f" else features.astype(np.float64)
    warn_of_dropped(whole, n_dropped)
    _warn_of_old_rows(parts, features[:, ~is_added] if is_added.any() else features, whole)
    places, kinds = LabelCodes(targets.classes).of(head.classes), _kinds(encoder, features)
    fitted = updated(
        parts.fitted, Arrival(features, targets, places, is_added, kinds, n_old_rows), rng
    )
    is_new = ~np.isin(np.arange(len(targets.classes)), places)
    assert fitted.info.updates
    _warn_of_small_classes(fitted.head, features, targets, is_new, fitted.info.updates.class_rows)

    facts = source_facts(X, whole.kind) | {"rows": len(whole), "new_features": int(is_added.sum())}
    facts["new_classes"] = list(map(str, targets.classes[is_new].tolist()))
    result = uncertified(parts)
    provenance = dict(result.provenance)
    if provenance:
        provenance[UPDATES] = [*provenance.get(UPDATES, ()), facts]
    return replace(
        result,
        encoder=_as_kept(encoder, parts.encoder),
        head=replace(fitted.head, hierarchy=hierarchy),
        info=fitted.info,
        provenance=provenance,
        training_groups=_groups(parts, whole),
    )


def _among_all_classes(labels: Array, head: Head, whole: Batch) -> Targets:
    sizes = np.ones(len(labels), np.int64)
    if head.is_multi_label:
        sizes = np.fromiter(map(len, labels), np.int64, len(labels))
        labels = np.fromiter(chain.from_iterable(labels), object)
    if any(map(is_missing, set(labels.tolist()))):
        raise InputError("y has a missing label. Leave its row out.")
    names = distinct_labels(labels)[0]
    new = classes_among(names[LabelCodes(head.classes).of(names) == ranking.UNKNOWN]).tolist()
    old = head.classes.tolist()
    classes = distinct_labels(np.fromiter([*old, *(_like(old[0], name) for name in new)], object))[
        0
    ]
    if len(classes) > limits.MOST_CLASSES:
        raise InputError(
            f"{whole.origin.name}: its labels would make {len(classes):,} classes, and the limit "
            f"is {limits.MOST_CLASSES:,}. Check the label column, or merge some."
        )
    if new:
        warn_of_twins(classes, whole.origin.name)
    if head.classes.dtype != object and len(set(map(type, classes))) == 1:
        classes = np.array(classes.tolist()) if new else head.classes
    return Targets.of_labels(labels, sizes, classes)


def _like(old: Any, label: Any) -> Any:
    """A file spells as text what a frame held as a number, and the reverse."""
    if isinstance(old, str) or type(label) is type(old):
        return str(label) if isinstance(old, str) else label
    try:
        typed = type(old)(label)
    except (TypeError, ValueError, OverflowError):
        return label
    return typed if type(old) in (int, float) and typed == float(label) else label


def _kinds(encoder: Encoder, features: Matrix) -> FeatureKinds:
    is_dense, is_centred = [isinstance(features, np.ndarray)], [isinstance(encoder, IndexedEncoder)]
    sizes = [encoder.n_features]
    if isinstance(encoder, TableEncoder):
        is_dense = list(map(_is_dense, encoder.columns))
        is_centred = [each.means_and_scales is not None for each in encoder.columns]
        sizes = [each.n_features for each in encoder.columns]
    return FeatureKinds(np.repeat(is_dense, sizes), np.repeat(is_centred, sizes))


def _is_dense(column: Any) -> bool:
    if isinstance(column, SentenceColumn):
        return column.landmarks is None
    return not isinstance(column, TextColumn | CategoryColumn)


def _as_kept(encoder: Encoder, original: Encoder) -> Encoder:
    """It reads files as the original does, however this one was numbered."""
    if isinstance(encoder, Renumbered) and isinstance(original, IndexedEncoder):
        indices = encoder.renumbered(original.index_base).indices
        grown = {"means": encoder.means, "scales": encoder.scales, "width": encoder.width}
        return replace(original, indices=indices, **grown)  # type: ignore[arg-type]
    return encoder if isinstance(encoder, TableEncoder | IndexedEncoder) else original


def _groups(parts: Parts, whole: Batch) -> Array | None:
    column, known = parts.provenance.get("groups"), parts.training_groups
    if column is None or known is None:
        return known
    if whole.kind != "table" or column_of(whole, column) is None:
        warnings.warn(
            f"{whole.origin.name} lacks the group column {listed([column])}, so the model cannot "
            "tell later whether a group of these rows is among those that certify it.",
            stacklevel=4,
        )
        return known
    return np.union1d(known, group_fingerprints(read_groups(whole, column)[1]))


def _warn_of_old_rows(parts: Parts, features: Matrix, whole: Batch) -> None:
    known = parts.info.fingerprints
    if known is not None and are_reused(known, parts.info.fingerprints_of(features)):
        warnings.warn(
            f"{whole.origin.name} includes rows that the model has learnt already, and they now "
            "count twice. Give only the new rows or, if you have all the old ones, train again.",
            TrainingRowsWarning,
            stacklevel=4,
        )


def _warn_of_small_classes(
    head: Head, features: Matrix, targets: Targets, is_new: Array, class_rows: Array
) -> None:
    """Of new classes that are far smaller than the others, or that lose even their own rows."""
    rows, is_given = np.unique(targets.rows[is_new[targets.codes]]), np.zeros(len(is_new), bool)
    if not len(rows):
        return
    if head.is_multi_label:
        is_given[Targets.joined(head.tag_blocks(features[rows])).codes] = True
    else:
        for block in head.top_blocks(features[rows], 1):
            is_given[ranking.top_k(block, 1)] = True
    is_small = class_rows < min(_FEW_ROWS, _SMALL_SHARE * np.median(class_rows[~is_new]))
    if len(weak := head.classes[is_new & (is_small | ~is_given)].tolist()):
        warnings.warn(
            f"{counted(len(weak), 'new class has', 'new classes have')} too few rows to be "
            f"predicted often, if ever: {listed(weak)}. Add rows.",
            stacklevel=4,
        )
