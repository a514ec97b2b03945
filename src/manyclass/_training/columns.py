"""Learning a weight for each of a table's columns, and whether its texts do better joined."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.csr import as_scipy, hstack
from manyclass._core.first_release import fits_as_first_release
from manyclass._data.dataset import Dataset
from manyclass._features.base import Encoder
from manyclass._features.column import Fitting
from manyclass._features.table import TableEncoder, as_one
from manyclass._features.text import TextColumn
from manyclass._readers.batch import Batch
from manyclass._selection.base import FitContext
from manyclass._selection.blocks import BlockWeights, affordable_size, choose_weights
from manyclass._selection.neighbours import neighbour_votes
from manyclass._selection.splits import HeldOut
from manyclass._selection.trials import Size
from manyclass._training.data import TrainingData
from manyclass._training.loss_choice import is_for_sparse_weights
from manyclass._training.options import FitOptions
from manyclass._training.parameters import generator

IMPORTANCES = "importances"  # In a model's provenance: one for each block.

_TIME_SHARE = 0.3
_PROBES = 1000
_LEAST_TO_JOIN = 0.02  # A text's importance, over the log loss.
_APART = 2**-1.5  # The first weight of a text, beside the joined texts that hold it too.


@dataclass(frozen=True)
class Encoded:
    encoder: Encoder
    features: list[Matrix]  # Of each batch.
    data: TrainingData
    facts: dict[str, Any] = field(default_factory=dict)  # For the provenance.


def with_tuned_columns(
    encoder: Encoder,
    batches: Sequence[Batch],
    data_of: Callable[..., TrainingData],
    options: FitOptions,
) -> Encoded:
    """``batches`` are the training rows and any validation rows, whose features ``data_of`` takes.

    The weights are part of the tuning: a given C or radius poses the problem as it stands.
    """
    features = [encoder.encode(batch)[0] for batch in batches]
    plain = Encoded(encoder, features, data := data_of(*features))
    is_tuned = options.is_tuning and options.search is None and not fits_as_first_release()
    if not (is_tuned and isinstance(encoder, TableEncoder) and len(encoder.columns) > 1):
        return plain
    if encoder.weights or not isinstance(data.rows, Dataset):
        return plain
    size = affordable_size(data.rows)
    if not (found := _chosen(encoder, data, options, size)):
        return plain
    if options.kernel is not None and not _suit_kernel(encoder, data, found, size):
        return plain
    if len(places := _texts_to_join(encoder, found)) > 1:
        wider, more = _with_joined(encoder, places, batches, data.rows.n_classes, options)
        more = [as_scipy(hstack(pair)) for pair in zip(features, more, strict=True)]
        first = np.append(found.weights, found.weights[places].max())
        first[places] *= _APART
        more_data = replace(data_of(*more), began=data.began)
        other = _chosen(wider, more_data, options, size, first)
        if other and other.beats(found, 1):
            encoder, features, found = wider, more, other
    facts = {IMPORTANCES: [round(each, 4) for each in found.importances.tolist()]}
    if encoder is plain.encoder and found.weights.min() == 1:
        return replace(plain, facts=facts)
    encoder = replace(encoder, weights=tuple(found.weights.tolist()))
    features = list(map(encoder.weighted, features))
    data = replace(data_of(*features), began=data.began, has_units=False)
    return Encoded(encoder, features, data, facts)


def _chosen(
    encoder: TableEncoder,
    data: TrainingData,
    options: FitOptions,
    size: Size,
    first: Floats | None = None,
) -> BlockWeights | None:
    if not isinstance(data.rows, Dataset):
        return None
    # A checkpoint knows its rows by their features, which must not depend on the clock.
    budget = math.inf if options.checkpoint else options.time_budget or math.inf
    context = FitContext(
        generator(copy.deepcopy(options.random_state)),
        options.tol,
        options.max_iter,
        validation=data.validation,
        deadline=data.began + _TIME_SHARE * budget,
    )
    with options.applied():
        return choose_weights(data.rows, encoder.spans, context, size, first)


def _suit_kernel(
    encoder: TableEncoder, data: TrainingData, found: BlockWeights, size: Size
) -> bool:
    """A kernel may need a column that no linear model can use. Nearest neighbours would, too."""
    if found.weights.min() == 1:
        return all(column.takes_text for column in encoder.columns)
    assert isinstance(data.rows, Dataset)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.rows.row_weights))
    matrix, labels, _ = HeldOut.all_of(data.rows).take(rows := rows[: size.most_rows])
    groups, probes = data.validation.for_rows(rows).groups, np.arange(min(len(rows), _PROBES))
    weighted = replace(encoder, weights=tuple(found.weights.tolist())).weighted(matrix)
    before, after = (neighbour_votes(each, labels, groups, probes) for each in (matrix, weighted))
    return after.accuracy > before.accuracy + 1 / math.sqrt(len(probes))


def _texts_to_join(encoder: TableEncoder, found: BlockWeights) -> list[int]:
    """Those that matter. Apart, what a word means in one says nothing of it in another."""
    matters = found.importances > _LEAST_TO_JOIN * found.log_loss
    texts = [at for at, column in enumerate(encoder.columns) if isinstance(column, TextColumn)]
    return [place for place in texts if matters[place]]


def _with_joined(
    encoder: TableEncoder,
    places: list[int],
    batches: Sequence[Batch],
    n_classes: int,
    options: FitOptions,
) -> tuple[TableEncoder, list[Matrix]]:
    """With one more block, and that block's features of each batch."""
    name, *others = [encoder.columns[place].name for place in places]
    cells = [as_one([every[at] for at in places]) for every in map(encoder.cells_of, batches)]
    is_sparse = is_for_sparse_weights(options, n_classes, encoder.n_features)
    fitting = Fitting(batches[0], n_classes, sparse_weights=is_sparse)
    column = replace(TextColumn.fit(name, cells[0], fitting), joined=tuple(others))
    features: list[Matrix] = list(map(column.encode, cells, batches))
    return replace(encoder, columns=[*encoder.columns, column]), features
