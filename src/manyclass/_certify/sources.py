"""Where evidence comes from: a model beside rows in memory, on a cluster, or in a stream."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from scipy import sparse

from manyclass._certificates.evidence import Evidence, row_codes
from manyclass._certificates.fingerprints import are_among, are_reused, row_fingerprints
from manyclass._certificates.hashes import RowsDigest
from manyclass._certificates.multi_label_predictions import truth_of
from manyclass._certify.examples import Examples, as_rows, stacked, take
from manyclass._certify.predictor import Predictor
from manyclass._cluster.blocks import Blocks, Part
from manyclass._core.arrays import Array, Integers, Matrix
from manyclass._prediction.targets import Targets
from manyclass._readers.batch import Batch
from manyclass._runtime.head import Where, row_of_X
from manyclass._training.shards.on_cluster import numbering

_DIGEST_BYTES = 16
_KEPT_ROWS, _KEPT_CELLS = 512, 2**18


class EvidenceSource(Protocol):
    """What a model says of some rows, and by what those rows are known again."""

    model: Predictor
    X: Any  # The rows as they were given. A stream keeps none.
    sample_weights: Any
    first_labels: Array  # One or more, for messages.
    classes: Array

    @property
    def codes(self) -> Integers: ...

    @property
    def data_hash(self) -> str: ...

    @property
    def input_fingerprints(self) -> Array: ...

    @property
    def model_fingerprints(self) -> Array:
        """Of the form in which the model remembers rows."""

    def evidence(self, top_k: int = 1, *, with_probabilities: bool = False) -> Evidence: ...

    def forms_at(self, rows: Integers) -> tuple[Integers, list[Any]]:
        """Those of the rows that are at hand: their inputs, and any other form that is compared."""


def was_trained_on(source: EvidenceSource) -> bool:
    """As far as can be told: few classifiers but our own remember their rows."""
    known = source.model.remembered
    return known is not None and are_reused(known, source.model_fingerprints)


class _Stored:
    """Rows that can be read again, or in part."""

    def __init__(self, model: Predictor, rows: Examples, classes: Array | None = None) -> None:
        """A model that does not list its classes is taken to know every label of these rows."""
        self.model, self.rows, self.X = model, rows, rows.X
        self.first_labels, self.sample_weights = rows.labels[:1], rows.sample_weights
        if classes is None and (classes := model.classes) is None:
            labels = rows.labels.tolist()
            names = chain.from_iterable(labels) if rows.has_several_labels else labels
            classes = np.fromiter(dict.fromkeys(names), object)
        self.classes: Array = classes

    @cached_property
    def codes(self) -> Integers:
        return row_codes(self.truth)

    @cached_property
    def truth(self) -> Integers | Targets:
        return truth_of(self.rows.labels, self.classes)

    def take(self, rows: Integers) -> Self:
        return type(self)(self.model, self.rows.take(rows), self.classes)


class InMemory(_Stored):
    @cached_property
    def features(self) -> Matrix:
        return self.model.features(self.X)

    @property
    def inputs(self) -> Any:
        """The rows as they are hashed. A file counts only as far as the model reads it."""
        return self.features if isinstance(self.X, Batch) else self.X

    @property
    def where(self) -> Where:
        return self.X.where if isinstance(self.X, Batch) else row_of_X

    @cached_property
    def data_hash(self) -> str:
        return str(RowsDigest().add(self.model.exact(self.inputs), self.rows.labels))

    @cached_property
    def input_fingerprints(self) -> Array:
        return row_fingerprints(self.inputs)

    @cached_property
    def model_fingerprints(self) -> Array:
        if (own := self.model.fitted) and own.info.updates:
            return own.info.fingerprints_of(self.features)
        return self.input_fingerprints if self._has_one_form else row_fingerprints(self.features)

    def evidence(self, top_k: int = 1, *, with_probabilities: bool = False) -> Evidence:
        return self.model.evidence(self, top_k, with_probabilities)

    def forms_at(self, rows: Integers) -> tuple[Integers, list[Any]]:
        forms = [self.inputs] if self._has_one_form else [self.inputs, as_rows(self.features)]
        return rows, [take(form, rows) for form in forms]

    def predictions(self) -> Array:
        return self.model.predictions(self)

    @property
    def _has_one_form(self) -> bool:
        return isinstance(self.X, Batch) or self.model.remembered is None


class OnCluster(_Stored):
    """The rows stay on the workers, and a few numbers for each come here."""

    @cached_property
    def data_hash(self) -> str:
        return str(RowsDigest().add(np.concatenate(self.X.map(_row_digests)), self.rows.labels))

    @cached_property
    def input_fingerprints(self) -> Array:
        return np.concatenate(self._each(attrgetter("input_fingerprints")))

    @cached_property
    def model_fingerprints(self) -> Array:
        return np.concatenate(self._each(attrgetter("model_fingerprints")))

    def evidence(self, top_k: int = 1, *, with_probabilities: bool = False) -> Evidence:
        task = partial(InMemory.evidence, top_k=top_k, with_probabilities=with_probabilities)
        return Evidence.joined(self._each(task))

    def forms_at(self, rows: Integers) -> tuple[Integers, list[Any]]:
        forms = zip(*self.take(rows)._each(_all_forms), strict=True)
        return rows, [stacked(blocks) for blocks in forms]

    def _each(self, task: Callable[[InMemory], Any]) -> list[Any]:
        return list(self.X.map(partial(_on_block, task, self.model)))


Stored: TypeAlias = InMemory | OnCluster


def source_of(model: Predictor, rows: Examples) -> Stored:
    return OnCluster(model, rows) if isinstance(rows.X, Blocks) else InMemory(model, rows)


def _on_block(task: Callable[[InMemory], Any], model: Predictor, part: Part) -> Any:
    with numbering(part):
        return task(InMemory(model, Examples(model.read(part.X), part.columns["y"])))


def _all_forms(block: InMemory) -> list[Any]:
    return block.forms_at(np.arange(len(block.rows)))[1]


def _row_digests(part: Part) -> Array:
    """Each row's own, since one stream of SHA-256 cannot be shared out. Blocks have no effect."""
    rows: Any
    if sparse.issparse(part.X):
        matrix = part.X.sorted_indices()
        entries = np.column_stack([matrix.indices, matrix.data]).astype("<f8", order="C")
        rows = (entries[start:stop].tobytes() for start, stop in pairwise(matrix.indptr))
    elif (cells := np.asarray(part.X)).dtype.kind in "biuf":
        rows = (row.astype("<f8").tobytes() for row in cells)
    else:
        rows = (ascii(row).encode() for row in cells.tolist())
    found = b"".join(hashlib.sha256(row).digest()[:_DIGEST_BYTES] for row in rows)
    return np.frombuffer(found, np.uint8).reshape(-1, _DIGEST_BYTES)


class StreamRecord:
    """Of a stream's rows: the hash, the fingerprints, and the features of a few.

    Those are the first rows, and the first that are among the ``known`` fingerprints.
    """

    def __init__(self, known: Array | None) -> None:
        self.digest = RowsDigest()
        self.first_labels: Array = np.zeros(0)
        self.fingerprints: list[Array] = []
        self.numbers: list[Integers] = []
        self.features: list[Matrix] = []
        self._known, self._n_rows, self._n_known = known, 0, 0

    def add(
        self, features: Matrix, labels: Array, fingerprints: Array, exact: Matrix | None = None
    ) -> None:
        """``exact`` are those of the features that every machine computes alike, if not all."""
        self.digest.add(features if exact is None else exact, labels)
        self.fingerprints.append(fingerprints)
        most = min(_KEPT_ROWS, _KEPT_CELLS * len(labels) // max(features.size, 1) + 1)
        is_kept = self._n_rows + np.arange(len(labels)) < most
        if self._known is not None and self._n_known < most:
            known = np.flatnonzero(are_among(self._known, fingerprints))[: most - self._n_known]
            is_kept[known], self._n_known = True, self._n_known + len(known)
        if is_kept.any():
            self.numbers.append(self._n_rows + np.flatnonzero(is_kept))
            self.features.append(features[is_kept])
        self.first_labels = self.first_labels if self._n_rows else labels[:1]
        self._n_rows += len(labels)


class Streamed:
    """Rows that were scored a block at a time, and are gone."""

    X: Any = None
    sample_weights: Any = None

    def __init__(self, model: Predictor, record: StreamRecord, found: Sequence[Evidence]) -> None:
        assert model.classes is not None
        self.model, self._record, self._evidence = model, record, Evidence.joined(found)
        self.classes, self.codes = model.classes, self._evidence.codes
        self.data_hash, self.first_labels = str(record.digest), record.first_labels
        self.input_fingerprints = self.model_fingerprints = np.concatenate(record.fingerprints)

    def evidence(self, top_k: int = 1, *, with_probabilities: bool = False) -> Evidence:
        assert len(self._evidence.confidences) or not with_probabilities
        return self._evidence

    def forms_at(self, rows: Integers) -> tuple[Integers, list[Any]]:
        numbers = np.concatenate(self._record.numbers)
        wanted = np.flatnonzero(np.isin(numbers, rows))
        return numbers[wanted], [stacked(self._record.features)[wanted]]
