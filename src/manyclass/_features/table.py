"""The encoder for tables, and for dense arrays, which are tables of one vector column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.wording import counted, listed
from manyclass._features.base import Affine, are_strings, require_sound
from manyclass._features.categories import CategoryColumn
from manyclass._features.kinds import Kind, Roles, column_kinds
from manyclass._features.matching import Columns
from manyclass._features.notations import Notation
from manyclass._features.number_cells import read_numbers
from manyclass._features.numbers import NumberColumn
from manyclass._features.scaling import affine_map, joint_scaling
from manyclass._features.text import TextBudget, TextColumn
from manyclass._features.vectors import VectorColumn
from manyclass._readers.arrow_types import INDEX
from manyclass._readers.batch import Batch
from manyclass._readers.cells import is_numeric
from manyclass._readers.style import Style

Column = NumberColumn | VectorColumn | CategoryColumn | TextColumn
_C = TypeVar("_C", bound=Column)

_TEXT_WEIGHTS = 2**26  # Terms x classes: 270 MB of float32.
_TERMS_RANGE = (20_000, 500_000)
_RUN_PRODUCTS = 2**31  # Entries of letter runs x classes: what they add to a pass over the rows.
_RUN_ENTRIES = 2**26
_DENSE_SHARE = 0.25
_FEW_CELLS = 2**16


@dataclass(frozen=True)
class TableEncoder:
    """Its features are those of each column in turn."""

    columns: list[Any]  # Of Column. msgspec takes no union of records.
    layout: Columns
    identifiers: list[str]

    def __post_init__(self) -> None:
        are_columns = isinstance(self.columns, list) and all(
            isinstance(c, Column) for c in self.columns
        )
        is_laid_out = isinstance(self.layout, Columns) and are_strings(self.identifiers)
        require_sound(are_columns and is_laid_out, "a table")
        require_sound({*self._names, *self.identifiers} <= set(self.layout.names), "a table")

    @classmethod
    def fit(cls, batch: Batch, roles: Roles, n_classes: int) -> "TableEncoder":
        if batch.is_array:
            vector = VectorColumn.fit("X", batch.cells, batch)
            layout = Columns(["X"], batch.label_place, False, style=batch.origin.style)
            return cls([vector], layout, [])
        kinds = column_kinds(batch, roles)
        n_texts = max(1, sum(kind.role == "text" for kind in kinds.values()))
        most = int(np.clip(_TEXT_WEIGHTS // n_classes, *_TERMS_RANGE))
        budget = TextBudget(most // n_texts, min(_RUN_PRODUCTS / n_classes, _RUN_ENTRIES) / n_texts)
        columns: list[Column] = []
        layout, label_place = _layout(batch, kinds), batch.label_place
        for place, (name, kind) in enumerate(kinds.items()):
            cells = batch.cells.column(place)
            if kind.role == "number":
                cells = _as_numbers(name, cells, batch, kind.unit, layout)
                columns.append(NumberColumn.fit(name, cells, batch, kind.unit))
            elif kind.role == "category":
                columns.append(CategoryColumn.fit(name, cells, batch, most))
            elif kind.role == "text":
                columns.append(TextColumn.fit(name, cells, budget))
            elif kind.role == "vector":
                columns.append(VectorColumn.fit(name, cells, batch))
                if label_place is not None and place < (batch.label_place or 0):
                    label_place += columns[-1].n_features - 1
        identifiers = [name for name, kind in kinds.items() if kind.role == "identifier"]
        return cls(columns, replace(layout, label_place=label_place), identifiers)

    @property
    def n_features(self) -> int:
        return sum(column.n_features for column in self.columns)

    @property
    def style(self) -> Style:
        return self.layout.style or Style("fasttext" if self.layout.is_lines else "")

    def cells_of(self, batch: Batch) -> list[Any]:
        """What each of the columns takes from the batch. Numbers are read as the model learned."""
        found = self.layout.find(batch, self._names, self._vector_widths)
        return [
            _as_numbers(column.name, cells, batch, column.unit, self.layout)
            if isinstance(column, NumberColumn)
            else cells
            for column, cells in zip(self.columns, found, strict=True)
        ]

    def encode(self, batch: Batch) -> tuple[Matrix, int]:
        if (few := self._encode_few_numbers(batch)) is not None:
            return few, 0
        found = self.cells_of(batch)
        parts = [c.encode(cells, batch) for c, cells in zip(self.columns, found, strict=True)]
        if len(parts) == 1:
            return parts[0], 0
        n_dense = sum(part.shape[1] if isinstance(part, np.ndarray) else 1 for part in parts)
        if not self._of_type(TextColumn) and n_dense >= _DENSE_SHARE * self.n_features:
            return np.hstack([p if isinstance(p, np.ndarray) else p.toarray() for p in parts]), 0
        return sparse.hstack(list(map(sparse.csr_matrix, parts)), "csr"), 0

    def identifier_cells(self, batch: Batch) -> list[Any]:
        if batch.kind == "table" and batch.origin.has_header and self.layout.has_header:
            return self.layout.find(batch, self.identifiers, {})
        every = self.layout.find(batch, self.layout.names, self._vector_widths)
        return [every[self.layout.names.index(name)] for name in self.identifiers]

    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names()]

    def affine(self) -> Affine | None:
        if any(isinstance(column, CategoryColumn | TextColumn) for column in self.columns):
            return None
        return affine_map(self.columns, self.feature_names())

    def describe(self) -> str:
        parts = []
        if numbers := self._of_type(NumberColumn):
            parts.append(_named(numbers, "numeric"))
        if vectors := self._of_type(VectorColumn):
            width = counted(sum(column.n_features for column in vectors), "number")
            parts.append(f"{_named(vectors, 'vector')} of {width}")
        if categories := self._of_type(CategoryColumn):
            values = counted(sum(column.n_features for column in categories), "value")
            parts.append(f"{_named(categories, 'category')} with {values}")
        if texts := self._of_type(TextColumn):
            terms = counted(sum(len(column.terms) for column in texts), "word n-gram")
            runs = counted(sum(len(column.runs) for column in texts), "character n-gram")
            parts.append(f"{_named(texts, 'text')} with {terms} and {runs}")
        if self.identifiers:
            identifiers = counted(len(self.identifiers), "identifier")
            parts.append(f"{identifiers} left out ({listed(self.identifiers, 10)})")
        used = {*self._names, *self.identifiers}
        if ignored := [name for name in self.layout.names if name not in used]:
            parts.append(f"{counted(len(ignored), 'column')} ignored ({listed(ignored, 10)})")
        return "; ".join(parts)

    def _encode_few_numbers(self, batch: Batch) -> Matrix | None:
        """All columns at once. Taking them in turn would be most of the time of one prediction."""
        cells = batch.cells
        if batch.kind != "array" or not isinstance(cells, np.ndarray) or self._scaling is None:
            return None
        is_plain = cells.dtype.kind in "fi" and cells.shape[1] == len(self.columns)
        is_plain &= not batch.origin.missing
        if not (is_plain and cells.size <= _FEW_CELLS and np.isfinite(cells).all()):
            return None
        return self._scaling(np.ascontiguousarray(cells, np.float64))

    @cached_property
    def _scaling(self) -> Callable[[Floats], Floats] | None:
        """That of all columns at once, if every training column is one number."""
        numbers = self._of_type(NumberColumn)
        if [column.name for column in numbers] != list(self.layout.names):
            return None
        return joint_scaling(numbers)

    @property
    def _names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def _vector_widths(self) -> dict[str, int]:
        return {column.name: column.n_features for column in self._of_type(VectorColumn)}

    def _of_type(self, kind: type[_C]) -> list[_C]:
        return [column for column in self.columns if isinstance(column, kind)]


def _layout(batch: Batch, kinds: dict[str, Kind]) -> Columns:
    origin = batch.origin
    usual = Notation(None, origin.marks.comma, origin.marks.point)
    notations = [usual] * (usual != Notation()) + [
        kind.notation
        for kind in kinds.values()
        if kind.notation and replace(kind.notation, column=None) not in (usual, Notation())
    ]
    is_lines = origin.types == {"text": "text"}
    indexes = tuple(name for name in kinds if origin.types.get(name) == INDEX)
    return Columns(
        list(kinds), None, origin.has_header, is_lines, origin.style, tuple(notations), indexes
    )


def _as_numbers(name: str, cells: Any, batch: Batch, unit: str, layout: Columns) -> Any:
    if is_numeric(cells):
        return cells
    values = read_numbers(name, cells, batch.origin, batch.where, unit, layout.notation_of(name))
    return pa.array(values, from_pandas=True)


def _named(columns: list[_C], kind: str) -> str:
    names = [column.name for column in columns]
    shown = listed(names, 3 if len(names) > 10 else 10)
    return f"{counted(len(names), f'{kind} column')} ({shown})"
