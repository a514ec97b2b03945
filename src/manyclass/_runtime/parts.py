"""All that a model is made of. The package works with this record; users see it as a ``Model``."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.conformal.thresholds import SetRule
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.hashes import digest
from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder, Renumbered
from manyclass._features.plain import PlainEncoder
from manyclass._features.table import TableEncoder
from manyclass._prediction.targets import Targets
from manyclass._readers.bare_text import names_data
from manyclass._readers.batch import Batch
from manyclass._readers.several_labels import LabelForm, with_label_columns_found
from manyclass._readers.sources import as_path, read_batches
from manyclass._runtime.doubt import SetBlock, set_blocks
from manyclass._runtime.fit_info import FitInfo, Fitted
from manyclass._runtime.head import Head, Where
from manyclass._runtime.input_check import CURRENT_SAMPLE, confidences


class UnknownFeatureWarning(UserWarning):
    """A LIBSVM file has indices that the training rows did not."""


@dataclass(frozen=True, eq=False)
class Parts:
    encoder: Encoder
    head: Head
    info: FitInfo
    label_column: str | None = None
    certificates: Mapping[int, Certificate] = field(default_factory=dict)  # By top_k.
    provenance: Mapping[str, Any] = field(default_factory=dict)
    evidence: Evidence | None = None  # How it did on held-out rows.
    training_groups: Array | None = None  # The fingerprints of their names.

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.head, self.info)

    @property
    def feature_names(self) -> list[str] | None:
        """Those that an estimator was fitted with."""
        return self.encoder.names if isinstance(self.encoder, PlainEncoder) else None

    @property
    def label_form(self) -> LabelForm:
        """How the training rows' several labels were written, if in a file or a frame."""
        known = self.provenance.get("label_form", {})
        columns, separator = tuple(known.get("columns", ())), known.get("separator")
        return LabelForm(columns, separator, known.get("are_indicators", False))

    @property
    def digest(self) -> str:
        return steps_digest([self.encoder], self.head)

    def read(self, data: Any, *, to_predict: bool = False) -> Iterator[Batch]:
        """New rows, read as the training file was unless they show otherwise."""
        if isinstance(self.encoder, TableEncoder) and self.encoder.is_one_row(data):
            data = [data]
        style = getattr(self.encoder, "style", None)
        batches = read_batches(data, style, to_predict=to_predict)
        if not style or len(columns := self.label_form.columns) < 2:
            return batches
        return (with_label_columns_found(b, columns, style, to_predict=to_predict) for b in batches)

    def takes_as_text(self, data: object) -> bool:
        """Whether this is a text to classify, and no file's name."""
        if not (isinstance(data, str) and isinstance(encoder := self.encoder, TableEncoder)):
            return False
        return len(encoder.inputs) == 1 and encoder.columns[0].takes_text and not names_data(data)

    def scores(self, batches: Iterable[Batch], k: int | None = None) -> Iterator[Any]:
        """:meth:`Head.top_blocks`, in the rows' order."""
        for matrix, where in self._features(batches):
            yield from self.head.top_blocks(matrix, k, where, self._kernel_values)

    def tags(self, batches: Iterable[Batch], threshold: float | None = None) -> Iterator[Targets]:
        """:meth:`Head.tag_blocks`, in the rows' order."""
        for matrix, where in self._features(batches):
            yield from self.head.tag_blocks(matrix, threshold, where)

    def sets(self, batches: Iterable[Batch], rule: SetRule, k: int = 1) -> Iterator[SetBlock]:
        """:func:`set_blocks`, in the rows' order."""
        for matrix, where in self._features(batches):
            yield from set_blocks(self.head, matrix, rule, k, where, self._kernel_values)

    def numbered_for(self, data: Any, index_base: int | None) -> "Parts":
        """With the index base of a LIBSVM file settled."""
        encoder = self.encoder
        if index_base not in (None, 0, 1):
            raise InputError(f"index_base must be 0 or 1, not {index_base!r}.")
        if isinstance(encoder, PlainEncoder):
            if index_base is None:
                index_base = _evident_base(data, encoder.n_features) if as_path(data) else 1
            return replace(self, encoder=replace(encoder, index_base=int(index_base)))
        if index_base is None:
            return self
        if not isinstance(encoder, IndexedEncoder):
            raise InputError("This model reads a table's columns. Leave out the index base.")
        return replace(self, encoder=encoder.renumbered(int(index_base)))

    def _features(self, batches: Iterable[Batch]) -> Iterator[tuple[Matrix, Where]]:
        """Warns at the end if entries were dropped."""
        n_dropped = 0
        for batch in batches:
            matrix, dropped = self.encoder.encode(batch, for_scores=True)
            n_dropped += dropped
            yield matrix, batch.where
            if sample := CURRENT_SAMPLE.get():  # Afterwards, so that a bad row is named first.
                sample.add(matrix, self._confidences)
        if n_dropped:
            warn_of_dropped(batch, n_dropped)

    def _confidences(self, features: Matrix) -> Floats:
        return confidences(self.head, features, kernel_values=self._kernel_values)

    @cached_property
    def _kernel_values(self) -> Callable[[Matrix], Floats] | None:
        """Preparing the landmarks takes longer than scoring a row."""
        return self.head.kernel_map.values() if self.head.kernel_map else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kernel_values"}


def steps_digest(front: list[Any], last: Any) -> str:
    """Of all that the predictions depend on. Saving and loading leaves it the same."""
    front = [step for step in front if not isinstance(step, PlainEncoder)]
    front = [step.original if isinstance(step, Renumbered) else step for step in front]
    if isinstance(head := last, Head):  # Released certificates hold the hash of this very list.
        mapping = head.kernel_map
        kernel = [mapping.kernel, mapping.stored_landmarks] if mapping else [None, None]
        last = [head.weights.stored, head.intercept, head.classes.tolist(), head.temperature]
        last += kernel
        if head.calibration or head.weights.is_indexed:
            last += [head.calibration, head.weights.is_indexed]
        if head.is_multi_label:
            last += [head.threshold]
        if head.spline:
            last += [head.spline]
        if head.hierarchy:
            last += [head.hierarchy]
    return digest([*front, last])


def warn_of_dropped(batch: Batch, n_dropped: int) -> None:
    if n_dropped:
        warnings.warn(
            f"{batch.origin.name}: ignored {counted(n_dropped, 'value')} of features "
            "that the model does not have.",
            UnknownFeatureWarning,
            stacklevel=3,
        )


def _evident_base(path: Any, n_features: int) -> int:
    """Only index 0, or index ``n_features``, settles it; a wrong guess would shift each column."""
    has_last = False
    for batch in read_batches(path):
        if batch.kind != "libsvm":
            return 1
        if (batch.cells.indices == 0).any():
            return 0
        has_last = has_last or bool((batch.cells.indices == n_features).any())
    if not has_last:
        raise InputError(
            f"{path} uses neither index 0 nor index {n_features}, so its features could be "
            "numbered from either, and a model fitted on arrays cannot tell. "
            "Give --index-base 0 or --index-base 1 (index_base= in Python)."
        )
    return 1
