"""Text to numbers, a whole column at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Floats

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


def parse_numbers(strings: Any) -> tuple[Floats, Array]:
    """The values, and which strings were numbers at all. The others, and nulls, give NaN."""
    try:
        numbers = pc.cast(strings, pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.cast(pc.if_else(matches(strings, _NUMBER), strings, None), pa.float64())
    values = np.array(numbers.to_numpy(zero_copy_only=False))
    return values, as_mask(pc.is_valid(numbers))


def matches(strings: Any, pattern: str) -> Array:
    return as_mask(pc.match_substring_regex(strings, pattern))


def as_mask(flags: Any) -> Array:
    """Arrow booleans in NumPy, with null as false."""
    return np.asarray(pc.fill_null(flags, False).to_numpy(zero_copy_only=False), bool)
