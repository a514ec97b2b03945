"""Finding a model's columns in new data: by name if both have names, and else by position."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.deferred import sparse
from manyclass._core.errors import InputError
from manyclass._core.ranges import Count
from manyclass._core.wording import counted, listed
from manyclass._features.notations import Notation
from manyclass._features.number_cells import read_numbers
from manyclass._readers.arrow_types import INDEX
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_column, as_lists
from manyclass._readers.labels import folded
from manyclass._readers.style import Style


@dataclass(frozen=True)
class Columns:
    """How the training data was laid out."""

    names: list[str]  # All but the label's, in their order.
    label_place: Count | None  # With each vector spread over columns. None if labels lay apart.
    has_header: bool
    is_lines: bool = False  # A text a line, as fastText has it.
    style: Style | None = added_field(None)  # noqa: RUF009
    notations: tuple[Notation, ...] = added_field(())  # The file's, and those that differ from it.
    indexes: tuple[str, ...] = added_field(())  # Those of the names that were a frame's index.

    def notation_of(self, name: str) -> Notation:
        return self._notations.get(name) or self._notations.get(None) or Notation()

    @cached_property
    def _notations(self) -> dict[str | None, Notation]:
        return {notation.column: notation for notation in self.notations}

    def find(self, batch: Batch, wanted: Sequence[str], vectors: Mapping[str, int]) -> list[Any]:
        """The cells of each wanted column. A vector that spans columns comes as a NumPy array."""
        if batch.kind == "libsvm":
            raise InputError(
                f"{batch.origin.name} is a LIBSVM file, but the model was trained on a table. "
                f"Give one with the columns {listed(wanted)}."
            )
        is_headed = batch.kind == "table" and batch.origin.has_header
        if is_headed and self.has_header:
            return _by_name(batch, wanted)
        is_dense = batch.kind == "array" and isinstance(batch.cells, np.ndarray)
        if is_dense and not vectors and batch.cells.shape[1] == len(wanted) == 1:
            return [as_column(batch.cells[:, 0])]
        batch = without_index(batch)
        if batch.kind == "table" and list(vectors) == list(wanted):
            embedded = [cells for cells in batch.cells.columns if as_lists(cells[:10]) is not None]
            if len(embedded) == len(wanted):
                return embedded
        found = self._by_position(batch, wanted, vectors)
        if is_headed and batch.origin.file and batch.origin.file.header is None:
            warnings.warn(
                f"{batch.origin.name}: the model has no column names, so the columns "
                f"{listed(batch.cells.column_names, 3)} are taken in their order. "
                "If those are no names, give --no-header.",
                stacklevel=1,
            )
        return found

    def _by_position(
        self, batch: Batch, wanted: Sequence[str], vectors: Mapping[str, int]
    ) -> list[Any]:
        """The data may have every training column, all but the label, or the wanted ones alone."""
        places = list(range(batch.cells.shape[1]))
        names = (
            [name for name in self.names if name in wanted or name not in self.indexes]
            if self.indexes
            else self.names
        )
        n_full, n_wanted = (sum(vectors.get(n, 1) for n in each) for each in (names, wanted))
        may_have_label = batch.origin.file and batch.label_place is None and batch.labels is None
        if may_have_label and self.label_place is not None and len(places) == n_full + 1:
            del places[min(self.label_place, n_full)]
        if batch.label_place == n_full == len(places) and self.label_place not in (None, n_full):
            number = (self.label_place or 0) + 1
            raise InputError(
                f"{batch.origin.name}: its last column was taken for the labels, but in training "
                f"they were column {number}. Give --label {number} (label= in Python)."
            )
        if len(places) not in (n_full, n_wanted):
            is_text_table = batch.kind == "table" and not batch.origin.has_header
            remedy = " It seems to have no header; if it has, give --header." * is_text_table
            raise InputError(
                f"{batch.origin.name} has {counted(len(places), 'column')}, but the model takes "
                f"{n_wanted:,}: {listed(wanted)}.{remedy}"
            )
        spans, start = {}, 0
        for name in names if len(places) == n_full else wanted:
            spans[name] = places[start : (start := start + vectors.get(name, 1))]
        cells = batch.cells.toarray() if sparse.issparse(batch.cells) else batch.cells
        return [_at(cells, spans[name], name in vectors, batch) for name in wanted]


def without_index(batch: Batch) -> Batch:
    """Where columns go by position, a data frame's index is none of them."""
    types = batch.origin.types
    if INDEX not in types.values():
        return batch
    names = [name for name in batch.cells.column_names if types.get(name) != INDEX]
    return replace(batch, cells=batch.cells.select(names))


def _at(cells: Any, places: list[int], is_vector: bool, batch: Batch) -> Any:
    if batch.is_array:
        if is_vector:
            return cells if len(places) == cells.shape[1] else cells[:, places]
        return as_column(cells[:, places[0]])
    if not is_vector:
        return cells.column(places[0])
    names = cells.column_names
    columns = [
        read_numbers(names[place], cells.column(place), batch.origin, batch.where)
        for place in places
    ]
    return as_column(np.ma.masked_invalid(np.column_stack(columns)))


def _loosely(name: str) -> str:
    return folded(name).replace(" ", "").replace("_", "")


def _by_name(batch: Batch, wanted: Sequence[str]) -> list[Any]:
    """In any order and among others; if the exact name is absent, in any case and spacing."""
    present = batch.cells.column_names
    places: dict[str, int | None] = {name: place for place, name in enumerate(present)}
    if any(name not in places for name in wanted):
        loose: dict[str, int | None] = {}
        exact = set(wanted)
        for place, name in enumerate(present):
            if name not in exact:
                loose[_loosely(name)] = None if _loosely(name) in loose else place
        places |= {name: loose.pop(_loosely(name), None) for name in wanted if name not in places}
    if missing := [name for name in wanted if places[name] is None]:
        remedy = ""
        if len(missing) == len(wanted) and batch.origin.file:
            flag = "--input-format text" if len(wanted) == 1 else "--separator"
            remedy = f" If those are not its columns' names, give --no-header or {flag}."
        raise InputError(
            f"{batch.origin.name} lacks {counted(len(missing), 'column')} that the model needs: "
            f"{listed(missing)}. Its columns are {listed(present)}.{remedy}"
        )
    return [batch.cells.column(places[name]) for name in wanted]
