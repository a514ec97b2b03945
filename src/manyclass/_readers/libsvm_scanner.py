"""A compiled pass over LIBSVM lines of the usual kind. Anything else is left to ``libsvm``."""

from typing import Any

import numpy as np
import pyarrow as pa

from manyclass._core.arrays import Array, Integers
from manyclass._numerics.jit import helper, kernel
from manyclass._readers.limits import LARGEST_INDEX

_TAB, _LINE_FEED, _SPACE, _HASH, _ZERO, _NINE, _COLON, _Q, _I, _D = b"\t\n #09:qid"


def scan(text: str) -> tuple[Any, Any, Integers, Integers, Integers] | None:
    """Labels and values as Arrow strings, indices, rows' starts, and rows' lines from 0."""
    data = np.frombuffer(text.encode(), np.uint8)
    n_lines, n_pairs = (int(np.count_nonzero(data == byte)) for byte in (_LINE_FEED, _COLON))
    labels, values = np.empty((2, len(data)), np.uint8)
    label_ends, starts, lines = np.zeros((3, n_lines + 1), np.int64)
    value_ends, indices = np.zeros(n_pairs + 1, np.int64), np.empty(n_pairs, np.int32)
    n_rows = _scan(data, labels, label_ends, values, value_ends, indices, starts, lines)
    if n_rows < 0:
        return None
    n_pairs = int(starts[n_rows])
    strings = _strings(labels[: label_ends[n_rows]].copy(), label_ends[: n_rows + 1].copy())
    numbers = _strings(values, value_ends[: n_pairs + 1])
    return strings, numbers, indices[:n_pairs], starts[: n_rows + 1], lines[:n_rows]


def _strings(content: Array, ends: Integers) -> Any:
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(ends) - 1, buffers)


@helper
def _skip_blanks(data: Array, at: int) -> int:
    while data[at] == _SPACE or data[at] == _TAB:
        at += 1
    return at


@kernel
def _scan(
    data: Array,
    labels: Array,
    label_ends: Integers,
    values: Array,
    value_ends: Integers,
    indices: Integers,
    starts: Integers,
    lines: Integers,
) -> int:
    """The number of rows, or -1. The data ends with a line feed, which stops every inner loop."""
    at = line = n_rows = n_pairs = label_end = value_end = 0
    while at < len(data):
        at = _skip_blanks(data, at)
        if data[at] != _LINE_FEED and data[at] != _HASH:
            first = at
            while data[at] > _SPACE and data[at] != _COLON:
                at += 1
            if data[at] == _COLON:  # The line starts with a pair.
                at = first
            for place in range(first, at):
                labels[label_end] = data[place]
                label_end += 1
            at = _skip_blanks(data, at)
            if (
                data[at] == _Q
                and data[at + 1] == _I
                and data[at + 2] == _D
                and data[at + 3] == _COLON
            ):
                while data[at] > _SPACE:
                    at += 1
                at = _skip_blanks(data, at)
            while data[at] != _LINE_FEED and data[at] != _HASH:
                first, index = at, 0
                while _ZERO <= data[at] <= _NINE and index <= LARGEST_INDEX:
                    index = 10 * index + (data[at] - _ZERO)
                    at += 1
                if at == first or data[at] != _COLON or index > LARGEST_INDEX:
                    return -1
                at += 1
                while data[at] > _SPACE:
                    values[value_end] = data[at]
                    value_end += 1
                    at += 1
                indices[n_pairs] = index
                n_pairs += 1
                value_ends[n_pairs] = value_end
                at = _skip_blanks(data, at)
            lines[n_rows] = line
            n_rows += 1
            starts[n_rows], label_ends[n_rows] = n_pairs, label_end
        while data[at] != _LINE_FEED:
            at += 1
        at, line = at + 1, line + 1
    return n_rows
