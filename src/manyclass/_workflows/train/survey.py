"""The first pass over data that is too large to hold: its labels, its hold-out and a sample."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._certificates.draws import (
    USUAL_SHARE,
    RowDraws,
    default_share,
    one_side_empty,
    share_for_count,
)
from manyclass._certificates.splits import LEAST_ROWS, ONE_CLASS_LEFT
from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.memory import available_bytes
from manyclass._features.base import Encoder, places_among
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.outliers import Fences
from manyclass._prediction.labels import LabelCodes, distinct_labels
from manyclass._prediction.ranking import UNKNOWN
from manyclass._readers import limits
from manyclass._readers.batch import Batch, join, row_sizes
from manyclass._readers.labels import MissingLabels, split_labels
from manyclass._readers.several_labels import LabelForm, Labelling, split_several_labels
from manyclass._readers.sources import read_batches
from manyclass._training.options import FitOptions
from manyclass._workflows.labelled import respelled_rows
from manyclass._workflows.train.classes import classes_among, warn_of_synonyms
from manyclass._workflows.train.loading import (
    Roles,
    check_labels,
    check_tags,
    fit_encoder,
    form_column,
    label_column_of,
    sizes_of,
    tags_in,
    where_labels_are,
)
from manyclass._workflows.train.side_information import NO_SIDE_INFORMATION, SideInformation

_SAMPLE_SHARE = 1 / 32  # Of memory: learning a vocabulary takes many times its texts' size.
_LARGEST_SAMPLE = {"table": 2**27, "other": 2**23}  # Numbers need few rows, and words many.
_LEAST_SAMPLED_ROWS = 64


@dataclass(frozen=True)
class Survey:
    """Only rows that train have shaped ``classes``, ``fences`` and ``sample``."""

    n_rows: int
    n_held_out: int
    share: float  # Rows whose draw is below it are held out.
    classes: Array
    lost_labels: list[Any]  # Of held-out rows only.
    label_column: str | None
    fences: Fences
    sample: Batch
    sample_labels: Array
    missing: MissingLabels
    form: LabelForm | None  # With several labels a row. Each row's labels are then a tuple.

    @property
    def encoder(self) -> Encoder:
        return self.fences.encoder


def labelled_stream(
    data: Any, label: str | None, form: LabelForm | None, missing: MissingLabels | None = None
) -> Iterator[tuple[Batch, Array, str | None]]:
    """Each batch without its labels, the labels, and their column."""
    column, missing = None, missing or MissingLabels()
    for number, batch in enumerate(read_batches(data)):
        if form:
            column, (batch, labels) = form_column(form), split_several_labels(batch, form)
        else:
            column = column if number else label_column_of(batch, label)
            batch, labels = split_labels(batch, column, missing)
        if len(batch):
            yield batch, labels, column


def survey(
    data: Any,
    labelling: Labelling,
    roles: Roles,
    seed: int,
    size: float | None,
    side: SideInformation = NO_SIDE_INFORMATION,
    options: FitOptions | None = None,
    form: LabelForm | None = None,
) -> Survey:
    """``size`` is a share, or from 1 a count; 0 holds nothing out, and None the usual share."""
    label = labelling.label
    if size is not None and size >= 1:
        n_rows = sum(len(batch) for batch, _, _ in labelled_stream(data, label, form))
        size = share_for_count(seed, int(size), n_rows)
    sure_from = USUAL_SHARE if size is None else size  # Such a draw trains, whatever the share.
    draws, sample, indices = RowDraws(seed), _Sample(), _Indices()
    top_draws: dict[Any, float] = {}
    counts: Counter[Any] = Counter()
    n_rows, missing, sizes = 0, MissingLabels(), []
    for batch, labels, column in labelled_stream(data, label, form, missing):  # noqa: B007
        drawn, n_rows = draws.take(len(batch)), n_rows + len(batch)
        if form:
            sizes.append(sizes_of(labels))
            _note_labels(top_draws, counts, *tags_in(labels), drawn.repeat(sizes[-1]))
        else:
            _note_labels(top_draws, counts, *distinct_labels(labels), drawn)
        sample.offer(batch, labels, np.where(drawn >= sure_from, drawn, -1.0))
        indices.note(batch.cells, drawn >= sure_from)
        if len(top_draws) > limits.MOST_CLASSES:
            break  # It is refused just below.
    if not n_rows:
        missing.report()
        raise InputError(f"{data} has no rows.")
    if size is None and n_rows < LEAST_ROWS:
        return survey(data, labelling, roles, seed, 0.0, side, options, form)
    every = distinct_labels(np.array(list(top_draws), labels.dtype))[0]
    tops = np.array([top_draws[name] for name in every.tolist()])
    totals = np.array([counts[name] for name in every.tolist()])
    if form:
        check_tags(every, totals, np.concatenate(sizes), form, where_labels_are(batch, column))
    else:
        check_labels(every, totals, missing, batch, column, labelling)
    n_sure_classes = len(classes_among(every[tops >= sure_from]))
    share = default_share(n_rows, n_sure_classes) if size is None else size
    n_held_out = _count_below(share, seed, n_rows)
    if (share and not n_held_out) or not sample.pieces:
        raise one_side_empty(share, n_rows)
    if len(classes := classes_among(every[tops >= share])) < 2:
        raise InputError(ONE_CLASS_LEFT)
    warn_of_synonyms(every, classes, where_labels_are(batch, column))
    rows, sample_labels = sample.joined()
    encoder = fit_encoder(rows, indices.outline(rows), roles, len(classes), options, side)
    if isinstance(encoder, IndexedEncoder):
        encoder = encoder.over(indices.used, indices.tops, indices.n_entries / indices.n_rows)
    fences = Fences.fit(encoder, rows, sample_labels)
    coder = LabelCodes(classes)
    every = coder.respelled(every)
    sample_labels = respelled_rows(sample_labels, coder) if form else coder.respelled(sample_labels)
    lost = every[LabelCodes(classes).of(every) == UNKNOWN].tolist()
    return Survey(
        n_rows, n_held_out, share, classes, lost, column, fences, rows, sample_labels, missing, form
    )


def _note_labels(
    top_draws: dict[Any, float], counts: Counter[Any], names: Array, codes: Integers, drawn: Floats
) -> None:
    tops = np.zeros(len(names))
    np.maximum.at(tops, codes, drawn)
    counts.update(dict(zip(names.tolist(), np.bincount(codes).tolist(), strict=True)))
    for name, top in zip(names.tolist(), tops.tolist(), strict=True):
        top_draws[name] = max(top, top_draws.get(name, 0.0))


def _count_below(share: float, seed: int, n_rows: int) -> int:
    draws, size = RowDraws(seed), 2**16
    blocks = (draws.take(min(size, n_rows - start)) for start in range(0, n_rows, size))
    return sum(int((block < share).sum()) for block in blocks)


class _Sample:
    """The rows of the highest draws, as many as fit. Rows that are never offered have no effect."""

    def __init__(self) -> None:
        self.pieces: list[tuple[Batch, Array, Floats, Integers]] = []
        self._floor, self._n_bytes = -0.5, 0
        # A power of two, so that the sample seldom changes with what else is running.
        self._room = 2 ** math.floor(math.log2(max(available_bytes() * _SAMPLE_SHARE, 1)))

    def offer(self, batch: Batch, labels: Array, drawn: Floats) -> None:
        self._room = min(self._room, _LARGEST_SAMPLE.get(batch.kind, _LARGEST_SAMPLE["other"]))
        if len(rows := np.flatnonzero(drawn > self._floor)):
            batch = batch.take(rows)
            self.pieces.append((batch, labels[rows], drawn[rows], sizes := row_sizes(batch)))
            self._n_bytes += int(sizes.sum())
        if self._n_bytes > 1.5 * self._room:
            self._prune()

    def joined(self) -> tuple[Batch, Array]:
        self._prune()
        labels = np.concatenate([piece[1] for piece in self.pieces])
        return join(piece[0] for piece in self.pieces), labels

    def _prune(self) -> None:
        drawn, sizes = (np.concatenate([piece[k] for piece in self.pieces]) for k in (2, 3))
        order = np.argsort(-drawn)
        n_kept = max(int((np.cumsum(sizes[order]) <= self._room).sum()), _LEAST_SAMPLED_ROWS)
        if n_kept >= len(order):
            return
        self._floor, self._n_bytes = drawn[order[n_kept]], int(sizes[order[:n_kept]].sum())
        pieces, self.pieces = self.pieces, []
        for batch, labels, drawn, sizes in pieces:
            if len(rows := np.flatnonzero(drawn > self._floor)):
                self.pieces.append((batch.take(rows), labels[rows], drawn[rows], sizes[rows]))


class _Indices:
    """Of sparse data. A sample would miss its rare features, so they are gathered from all rows."""

    def __init__(self) -> None:
        self.used: Integers = np.zeros(0, np.int32)
        self.tops: Floats = np.zeros(0)
        self.n_rows = self.n_entries = 0
        self._least, self._width = 1, 0

    def note(self, cells: Matrix, is_training: Array) -> None:
        if not sparse.issparse(cells):
            return
        self._least = min(self._least, int(cells.indices.min(initial=1)))
        self._width = max(self._width, cells.shape[1])
        is_kept = np.repeat(is_training, np.diff(cells.indptr))
        indices, sizes = cells.indices[is_kept], abs(cells.data[is_kept])
        self.n_rows += int(is_training.sum())
        self.n_entries += len(indices)
        places = places_among(self.used, indices) if len(self.used) else np.full(len(indices), -1)
        if (is_new := places < 0).any():
            new = np.unique(indices[is_new])
            at = np.searchsorted(self.used, new)
            self.used, self.tops = np.insert(self.used, at, new), np.insert(self.tops, at, 0.0)
            places = places_among(self.used, indices)
        np.fmax.at(self.tops, places, np.where(np.isfinite(sizes), sizes, 0.0))

    def outline(self, rows: Batch) -> Batch:
        """One row that spans the whole file's indices."""
        if not sparse.issparse(rows.cells):
            return rows
        cells = sparse.csr_matrix(([1.0], [self._least], [0, 1]), (1, self._width))
        return replace(rows, cells=cells, positions=rows.positions[:1], labels=None)
