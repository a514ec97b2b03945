"""The encoder for tables, and for dense arrays, which are tables of one vector column."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Floats, Matrix, dense
from manyclass._core.csr import Csr, as_scipy, hstack
from manyclass._core.deferred import pa
from manyclass._core.ranges import Positive
from manyclass._core.wording import counted, listed
from manyclass._features.base import Affine, require_sound
from manyclass._features.column import Column, Fitting
from manyclass._features.label_texts import LabelTexts
from manyclass._features.letters import LetterColumn
from manyclass._features.matching import Columns
from manyclass._features.notations import Notation
from manyclass._features.registry import COLUMNS
from manyclass._features.scaling import joint_scaling
from manyclass._readers.arrow_types import INDEX
from manyclass._readers.batch import Batch
from manyclass._readers.cells import TEXT, as_strings, as_values
from manyclass._readers.dates import DATE
from manyclass._readers.style import Style

if TYPE_CHECKING:
    from manyclass._features.kinds import Kind, Roles

_DENSE_SHARE = 0.25
_FEW_CELLS = 2**16


@dataclass(frozen=True)
class TableEncoder:
    """Its features are those of each column in turn: a block for each, times its weight.

    Several blocks may read one column of the data.
    """

    columns: list[Any]  # Of Column. msgspec takes no union of records.
    layout: Columns
    identifiers: list[str]
    weights: tuple[Positive, ...] = added_field(())  # One for each block. Without any, all are 1.
    label_texts: LabelTexts | None = added_field(None)  # noqa: RUF009

    def __post_init__(self) -> None:
        require_sound(set(map(type, self.columns)) <= set(COLUMNS.values()), "a table")
        require_sound({*self.inputs, *self.identifiers} <= set(self.layout.names), "a table")
        require_sound(len(self.weights) in (0, len(self.columns)), "a table")

    @classmethod
    def fit(
        cls, batch: Batch, roles: "Roles", n_classes: int, *, sparse_weights: bool = False
    ) -> "TableEncoder":
        from manyclass._features.kinds import column_kinds

        by_role = {encoder.role: encoder for encoder in COLUMNS.values()}
        if batch.is_array:
            vector = by_role["vector"].fit("X", batch.cells, Fitting(batch, n_classes))
            layout = Columns(["X"], batch.label_place, False, style=batch.origin.style)
            return cls([vector], layout, [])
        kinds = column_kinds(batch, roles)
        n_alike = Counter(kind.role for kind in kinds.values())
        columns: list[Column] = []
        layout, label_place = _layout(batch, kinds), batch.label_place
        for place, (name, kind) in enumerate(kinds.items()):
            if encoder := by_role.get(kind.role):
                notation = layout.notation_of(name)
                fitting = Fitting(
                    batch, n_classes, n_alike[kind.role], kind.unit, notation, sparse_weights
                )
                columns.append(encoder.fit(name, cells := batch.cells.column(place), fitting))
                if kind.role == "text" and LetterColumn.suits(cells, fitting):
                    columns.append(LetterColumn.fit(name, cells, fitting))
                if label_place is not None and place < (batch.label_place or 0):
                    label_place += (columns[-1].vector_width or 1) - 1
        identifiers = [name for name, kind in kinds.items() if kind.role == "identifier"]
        return cls(columns, replace(layout, label_place=label_place), identifiers)

    @cached_property
    def n_features(self) -> int:
        return sum(column.n_features for column in self.columns)

    @cached_property
    def inputs(self) -> list[str]:
        """The columns of the data that it reads."""
        return list(dict.fromkeys(name for column in self.columns for name in column.sources))

    @cached_property
    def spans(self) -> list[slice]:
        """Each block's features."""
        ends = accumulate((column.n_features for column in self.columns), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def style(self) -> Style:
        return self.layout.style or Style("fasttext" if self.layout.is_lines else "")

    def is_one_row(self, data: object) -> bool:
        """Whether this dictionary has numbers where a column of vectors would have lists."""
        if not (self._vector_widths and isinstance(data, dict)):
            return False
        vectors = [data.get(name) for name, width in self._vector_widths.items() if width > 1]
        return any(
            isinstance(cells, list | tuple | np.ndarray)
            and any(isinstance(cell, Real) and cell == cell for cell in cells[:1])
            for cells in vectors
        )

    def cells_of(self, batch: Batch) -> list[Any]:
        """What each of the columns takes from the batch. Numbers are read as the model learned."""
        found = self.layout.find(batch, self.inputs, self._vector_widths)
        by_name = dict(zip(self.inputs, found, strict=True))
        return [
            column.read(
                as_one([by_name[name] for name in column.sources]),
                batch,
                self.layout.notation_of(column.name),
            )
            for column in self.columns
        ]

    def encode(self, batch: Batch, *, for_scores: bool = False) -> tuple[Matrix, int]:
        if (few := self._encode_few_numbers(batch)) is not None:
            return self.weighted(few), 0
        found = self.cells_of(batch)
        parts = [c.encode(cells, batch) for c, cells in zip(self.columns, found, strict=True)]
        matrix = self.weighted(parts[0] if len(parts) == 1 else self._joined(parts))
        return matrix if for_scores else as_scipy(matrix), 0

    def weighted(self, features: Matrix) -> Matrix:
        """From the features that it would give if every weight were 1."""
        return scaled_columns(features, self._factors) if self.weights else features

    def identifier_cells(self, batch: Batch) -> list[Any]:
        if batch.kind == "table" and batch.origin.has_header and self.layout.has_header:
            return self.layout.find(batch, self.identifiers, {})
        every = self.layout.find(batch, self.layout.names, self._vector_widths)
        return [every[self.layout.names.index(name)] for name in self.identifiers]

    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names()]

    def affine(self) -> Affine | None:
        found = [column.means_and_scales for column in self.columns]
        if any(each is None for each in found):
            return None
        means, scales = map(np.hstack, zip(*found, strict=True))
        scales = scales / self._factors
        return Affine(self.feature_names(), 1 / scales, -means / scales, means)

    def describe(self) -> str:
        groups = {kind: [c for c in self.columns if type(c) is kind] for kind in COLUMNS.values()}
        parts = [kind.describe(columns) for kind, columns in groups.items() if columns]
        if self.identifiers:
            identifiers = counted(len(self.identifiers), "identifier")
            parts.append(f"{identifiers} left out ({listed(self.identifiers, 10)})")
        used = {*self.inputs, *self.identifiers}
        if ignored := [name for name in self.layout.names if name not in used]:
            parts.append(f"{counted(len(ignored), 'column')} ignored ({listed(ignored, 10)})")
        if self.label_texts:
            parts.append(counted(len(self.label_texts.texts), "label text"))
        return "; ".join(parts)

    def _joined(self, parts: list[Matrix]) -> Matrix:
        n_dense = sum(part.shape[1] if isinstance(part, np.ndarray) else 1 for part in parts)
        is_sparse = any(column.is_always_sparse for column in self.columns)
        if not is_sparse and n_dense >= _DENSE_SHARE * self.n_features:
            return np.concatenate(list(map(dense, parts)), axis=1)
        return hstack(parts)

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
        numbers = [column for column in self.columns if column.role == "number"]
        numbers = [column for column in numbers if not column.unit.startswith(DATE)]
        if [column.name for column in numbers] != list(self.layout.names):
            return None
        return joint_scaling(numbers)

    @cached_property
    def _factors(self) -> Floats:
        weights = np.array(self.weights or [1] * len(self.columns), np.float32)
        return weights.repeat([column.n_features for column in self.columns])

    @cached_property
    def _vector_widths(self) -> dict[str, int]:
        return {c.name: c.vector_width for c in self.columns if c.vector_width}


def scaled_columns(matrix: Matrix, factors: Floats) -> Matrix:
    """A copy of the same kind."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors
    data = matrix.data * factors.take(matrix.indices)
    scaled = Csr(data, matrix.indices, matrix.indptr, matrix.shape)
    return scaled if isinstance(matrix, Csr) else scaled.scipy


def as_one(columns: list[Any]) -> Any:
    """The cells of one column, or the texts of several with spaces between."""
    if len(columns) == 1:
        return columns[0]
    texts = [as_values(as_strings(cells)) for cells in columns]
    joined = [" ".join(filter(None, row)) for row in zip(*texts, strict=True)]
    return joined if isinstance(columns[0], list) else pa.array(joined, TEXT)


def _layout(batch: Batch, kinds: dict[str, "Kind"]) -> Columns:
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
