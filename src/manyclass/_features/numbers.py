"""Numeric columns: reading their cells, and standardising them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._readers.batch import Batch
from manyclass._readers.labels import is_text
from manyclass._readers.numbers import as_mask, matches, parse_numbers

# "nan" is not among these: it is the trace of a failed computation more often than of a blank.
_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "?", "-"])
# Numbers in dress: thousands separators, decimal commas, a currency, a percentage.
_DRESSED_NUMBER = r"^[(+\-−]?[$€£]? ?[+\-−]?\d[\d,.' \x{a0}\x{202f}]*(e[+-]?\d+)? ?[%$€£)]?$"  # noqa: RUF001
_LARGEST_FEATURE = 1e30


@dataclass(frozen=True)
class NumberColumn:
    name: str
    mean: float
    scale: float

    @classmethod
    def fit(cls, name: str, cells: Any, batch: Batch) -> "NumberColumn":
        values = read_numbers(name, cells, batch)
        return cls(name, *mean_and_scale(values[~np.isnan(values)]))

    def encode(self, cells: Any, batch: Batch) -> Floats:
        """A missing value becomes the mean."""
        values = read_numbers(self.name, cells, batch)
        with np.errstate(over="ignore"):
            scaled = np.where(np.isnan(values), 0.0, values / self.scale - self.mean / self.scale)
        return as_features(scaled)


def mean_and_scale(values: Floats) -> tuple[float, float]:
    """A constant column gets the scale 1."""
    if len(values) == 0 or values.min() == values.max():
        return (float(values[0]) if len(values) else 0.0), 1.0
    top = float(np.abs(values).max())  # Dividing by it keeps the squares from overflowing.
    return float(np.mean(values / top)) * top, float(np.std(values / top)) * top or 1.0


def as_features(values: Floats) -> Floats:
    return np.clip(values, -_LARGEST_FEATURE, _LARGEST_FEATURE).astype(np.float32)


def holds_numbers(cells: Any, batch: Batch) -> bool:
    """Whether most of the cells that are not missing are numbers, plain or dressed."""
    if not is_text(cells):
        return _is_numeric(cells.type)
    _, is_missing, is_unread = _parse(cells, batch)
    if is_unread.any():
        is_unread &= ~matches(pc.utf8_trim_whitespace(cells), _DRESSED_NUMBER)
    return bool(2 * is_unread.sum() <= (~is_missing).sum())


def read_numbers(name: str, cells: Any, batch: Batch) -> Floats:
    """NaN where a value is missing. Any other cell that is no finite number is an error."""
    values, is_missing, is_unread = _parse(cells, batch)
    if (is_wrong := ~(np.isfinite(values) | is_missing)).any():
        row = int(is_wrong.argmax())
        remedy = (
            "Write a plain number such as 1234.5. To read the whole column as text, "
            "train with --text and its name (text= in Python)."
            if is_unread[row]
            else "NaN and infinity cannot be used; leave the cell empty if the value is missing."
        )
        raise InputError(
            f"{batch.where(row)}: the numeric column {quoted(name)} has {quoted(cells[row])}. "
            + remedy
        )
    return values


def _is_numeric(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _parse(cells: Any, batch: Batch) -> tuple[Floats, Array, Array]:
    """The values, which cells are missing, and which of the others are not numbers."""
    is_null = as_mask(pc.is_null(cells))
    if _is_numeric(cells.type):
        values = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return values, is_null, np.zeros(len(cells), bool)
    cells = pc.utf8_trim_whitespace(cells) if is_text(cells) else pa.array(map(str, cells))
    is_missing = is_null | as_mask(pc.is_in(cells, _MISSING.cast(cells.type)))
    values, is_number = parse_numbers(pc.if_else(is_missing, None, cells))
    if batch.origin.has_decimal_commas and not (is_number | is_missing).all():
        # Beside a point, a comma could as well mark thousands; that stays an error.
        is_mixed = matches(cells, r"\.").any()
        values, is_number = parse_numbers(
            cells if is_mixed else pc.replace_substring(cells, ",", ".")
        )
    return values, is_missing, ~(is_number | is_missing)
