"""The encoder of a classifier that was fitted on arrays: it takes a file's numbers as they are."""

from dataclasses import dataclass, replace

import numpy as np

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._features.base import Affine, require_sound, require_width, select_columns
from manyclass._features.matching import Columns, without_index
from manyclass._features.notations import Notation
from manyclass._features.number_cells import read_numbers
from manyclass._features.vector_cells import vector_blocks
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_lists
from manyclass._readers.labels import choose_label_column, column_names


@dataclass(frozen=True)
class PlainEncoder:
    n_features: int
    names: list[str] | None  # Without names, a table's columns are taken in order.
    index_base: int = 1  # The LIBSVM index of the first feature.

    def __post_init__(self) -> None:
        require_sound(
            self.names is None or len(self.names) == self.n_features, "the features' names"
        )

    def encode(self, batch: Batch, *, for_scores: bool = False) -> tuple[Matrix, int]:
        if batch.kind == "libsvm":
            kept, n_dropped = select_columns(
                batch.cells, np.arange(self.n_features) + self.index_base
            )
            return kept.scipy, n_dropped
        if batch.is_array:
            is_labelled_file = (
                batch.origin.file and batch.labels is None and batch.label_place is None
            )
            if is_labelled_file and batch.cells.shape[1] == self.n_features + 1:
                choose_label_column(batch, None)  # It refuses a last column that holds no labels.
                batch = replace(batch, cells=batch.cells[:, :-1])
            require_width(batch, self.n_features)
            if batch.cells.dtype != object:
                return batch.cells, 0
            names = [f"column {place}" for place in range(self.n_features)]
            matrix = np.vstack([b for _, b in vector_blocks("X", batch.cells, batch, len(names))])
        else:
            matrix, names = self._from_table(batch)
        if (is_missing := np.isnan(matrix)).any():
            row, column = divmod(int(is_missing.argmax()), self.n_features)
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

    def _from_table(self, batch: Batch) -> tuple[Floats, list[str]]:
        """The numbers, and the column that each came from."""
        if self.names and batch.origin.has_header:
            names = self.names
            columns = Columns(names, None, True).find(batch, names, {})
        else:
            batch = without_index(batch)
            names, columns = column_names(batch), batch.cells.columns
            embedded = [k for k, cells in enumerate(columns) if as_lists(cells[:10]) is not None]
            if len(embedded) == 1:
                name, cells = names[embedded[0]], columns[embedded[0]]
                blocks = vector_blocks(name, cells, batch, self.n_features)
                return np.vstack([block for _, block in blocks]), [name] * self.n_features
            if len(names) == self.n_features + 1 and batch.label_place is None:
                place = names.index(choose_label_column(batch, None) or "")
                del names[place], columns[place]
            else:
                require_width(batch, self.n_features)
        numbers = [
            read_numbers(name, cells, batch.origin, batch.where, "", Notation())
            for name, cells in zip(names, columns, strict=True)
        ]
        return np.column_stack(numbers), names
