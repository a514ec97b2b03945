"""The encoder of a classifier that was fitted on arrays: it takes a file's numbers as they are."""

from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._features.base import Affine, named_columns, require_width, select_columns
from manyclass._features.numbers import read_numbers
from manyclass._readers.batch import Batch
from manyclass._readers.labels import choose_label_column


@dataclass(frozen=True)
class PlainEncoder:
    n_features: int
    names: list[str] | None  # Without names, a table's columns are taken in order.
    index_base: int = 1  # The LIBSVM index of the first feature.

    def encode(self, batch: Batch) -> tuple[Matrix, int]:
        if batch.kind == "libsvm":
            return select_columns(batch.cells, np.arange(self.n_features) + self.index_base)
        if batch.kind == "array":
            require_width(batch, self.n_features)
            return batch.cells, 0
        names = self.names or self._columns_in_order(batch)
        columns = zip(names, named_columns(batch, names), strict=True)
        matrix = np.column_stack([read_numbers(name, cells, batch) for name, cells in columns])
        if (is_missing := np.isnan(matrix)).any():
            row, column = divmod(int(is_missing.argmax()), len(names))
            raise InputError(
                f"{batch.where(row)}: {quoted(names[column])} has no value, and a model fitted on "
                "arrays cannot fill one in. Fill it, or remove the row."
            )
        return matrix, 0

    def feature_names(self) -> list[str]:
        return list(self.names or (f"feature {place}" for place in range(self.n_features)))

    def affine(self) -> Affine:
        ones = np.ones(self.n_features)
        indices = list(range(self.index_base, self.index_base + self.n_features))
        return Affine(self.names or indices, ones, 0 * ones, np.nan * ones)

    def describe(self) -> str:
        names = f" ({listed(self.names, 3)})" if self.names else ""
        return f"{counted(self.n_features, 'unscaled number')}{names}"

    def _columns_in_order(self, batch: Batch) -> list[str]:
        names: list[str] = batch.cells.column_names
        if len(names) == self.n_features + 1:
            names.remove(choose_label_column(batch, None) or "")
        else:
            require_width(batch, self.n_features)
        return names
