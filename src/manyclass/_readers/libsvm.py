"""LIBSVM and svmlight files: a label, then ``index:value`` pairs, on each line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.numbers import as_mask, matches, parse_numbers
from manyclass._readers.streams import open_text

LARGEST_INDEX = 2**31 - 3
_CHUNK = 2**22  # Characters.
_STARTS_WITH_PAIR = re.compile(r"\s*(\S+\s+)?(qid|-?\d+):[^\s,;]*(\s|$)")
_BARE_LABEL = re.compile(r"\s*([+-]?[\d.]+)?\s*(#.*)?$")


def looks_like_libsvm(lines: Sequence[str]) -> bool:
    """Whether the first line that is more than a number or a comment has a pair."""
    first = next((line for line in lines if not _BARE_LABEL.match(line)), "")
    return bool(_STARTS_WITH_PAIR.match(first))


def read_libsvm(path: Path) -> Iterator[Batch]:
    origin = Origin(str(path), lambda position: f"line {position + 1}")
    done = 0
    with open_text(path) as stream:
        while text := stream.read(_CHUNK) + stream.readline():
            chunk = pa.array([text.removesuffix("\n")], pa.large_string())
            lines = pc.split_pattern(chunk, "\n").flatten()
            if "#" in text:
                lines = pc.replace_substring_regex(lines, r"(^|\s)#.*", "")
            lines = pc.ascii_trim_whitespace(lines)
            kept = np.flatnonzero(as_mask(pc.not_equal(lines, "")))
            if len(kept):
                yield _parse(lines.take(kept), done + kept, origin)
            done += len(lines)


def _parse(lines: Any, positions: Integers, origin: Origin) -> Batch:
    split = pc.ascii_split_whitespace(lines)
    tokens, firsts = split.flatten(), split.offsets.to_numpy()[:-1]
    labels = tokens.take(firsts)
    has_label = ~matches(labels, r"^(qid|\d+):")
    is_pair = ~as_mask(pc.starts_with(tokens, "qid:"))
    is_pair[firsts[has_label]] = False
    pairs, rows = tokens.filter(is_pair), pc.list_parent_indices(split).to_numpy()[is_pair]

    def require(is_right: Array, rows: Integers, texts: Any, complaint: str) -> None:
        if not is_right.all():
            at = int(is_right.argmin())
            place = origin.place(int(positions[rows[at]]))
            raise InputError(f"{origin.name}, {place}: {complaint.format(quoted(texts[at]))}")

    each_row = np.arange(len(lines))
    several = "{} is several labels, and a row can have only one. Keep one."
    require(~matches(labels, ","), each_row, labels, several)
    halves = pc.split_pattern(pairs, ":")
    not_pair = "{} is not an index:value pair. Mend the line; the file may be cut short."
    require(pc.list_value_length(halves).to_numpy() == 2, rows, pairs, not_pair)
    index_texts = pc.list_element(halves, 0)
    indices = parse_numbers(index_texts)[0]
    is_index = as_mask(pc.ascii_is_decimal(index_texts)) & (indices <= LARGEST_INDEX)
    require(
        is_index, rows, pairs, f"the index of {{}} is not from 0 to {LARGEST_INDEX:,}. Mend it."
    )
    values, is_number = parse_numbers(pc.list_element(halves, 1))
    require(is_number, rows, pairs, "the value of {} is not a number. Mend it.")
    if not (is_finite := np.isfinite(values)).all():
        feature = int(indices[is_finite.argmin()])
        complaint = f"feature {feature} is NaN or infinite ({{}}). Impute it, or drop the row."
        require(is_finite, rows, pairs, complaint)

    starts = np.searchsorted(rows, np.arange(len(lines) + 1))
    shape = (len(lines), int(indices.max(initial=0)) + 1)
    matrix = sparse.csr_matrix((values, indices.astype(np.int32), starts), shape)
    matrix.sort_indices()
    is_new = (np.diff(matrix.indices) != 0) | (np.diff(rows) != 0)
    require(is_new, rows, matrix.indices, "the index {} occurs twice. Keep one.")
    return Batch("libsvm", matrix, positions, origin, pc.if_else(has_label, labels, ""))
