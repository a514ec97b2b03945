"""The encoder for tables with numeric and free-text columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._features.base import Affine, named_columns
from manyclass._features.numbers import NumberColumn, holds_numbers
from manyclass._features.text import TextColumn
from manyclass._readers.batch import Batch

_TEXT_WEIGHTS = 2**26  # Terms x classes: 270 MB of float32.
_TERMS_RANGE = (20_000, 500_000)


@dataclass(frozen=True)
class TableEncoder:
    """Its features are the numeric columns, followed by each text column's terms."""

    columns: list[NumberColumn | TextColumn]

    @classmethod
    def fit(cls, batch: Batch, text: Sequence[str], n_classes: int) -> "TableEncoder":
        table = batch.cells
        if unknown := [name for name in text if name not in table.column_names]:
            raise InputError(
                f"{batch.origin.name} has no feature column {listed(unknown)} to read as text. "
                f"Its feature columns are {listed(table.column_names, 20)}."
            )
        named = dict(zip(table.column_names, table.columns, strict=True))
        texts = {n for n, cells in named.items() if n in text or not holds_numbers(cells, batch)}
        most_terms = int(np.clip(_TEXT_WEIGHTS // n_classes, *_TERMS_RANGE)) // max(len(texts), 1)
        return cls(
            [
                TextColumn.fit(name, cells, most_terms)
                if name in texts
                else NumberColumn.fit(name, cells, batch)
                for name, cells in named.items()
            ]
        )

    @property
    def n_features(self) -> int:
        return sum(len(c.terms) if isinstance(c, TextColumn) else 1 for c in self.columns)

    def encode(self, batch: Batch) -> tuple[Matrix, int]:
        numbers, texts = [], []
        names = [column.name for column in self.columns]
        for column, cells in zip(self.columns, named_columns(batch, names), strict=True):
            if isinstance(column, TextColumn):
                texts.append(column.encode(cells))
            else:
                numbers.append(column.encode(cells, batch))
        if not texts:
            return np.column_stack(numbers), 0
        parts = [sparse.csr_matrix(np.column_stack(numbers))] if numbers else []
        return sparse.hstack(parts + texts, "csr"), 0

    def feature_names(self) -> list[str]:
        texts = [column for column in self.columns if isinstance(column, TextColumn)]
        numbers = [column.name for column in self.columns if isinstance(column, NumberColumn)]
        return numbers + [f"{column.name}: {term}" for column in texts for term in column.terms]

    def affine(self) -> Affine | None:
        numbers = [column for column in self.columns if isinstance(column, NumberColumn)]
        if len(numbers) < len(self.columns):
            return None
        means, scales = np.array([(column.mean, column.scale) for column in numbers]).T
        return Affine([column.name for column in numbers], 1 / scales, -means / scales, means)

    def describe(self) -> str:
        numbers = [column.name for column in self.columns if isinstance(column, NumberColumn)]
        texts = [column for column in self.columns if isinstance(column, TextColumn)]
        parts = [f"{counted(len(numbers), 'numeric column')} ({listed(numbers, 3)})"] * bool(
            numbers
        )
        if texts:
            names, terms = [c.name for c in texts], counted(self.n_features - len(numbers), "term")
            parts.append(f"{counted(len(texts), 'text column')} ({listed(names)}) with {terms}")
        return " and ".join(parts)
