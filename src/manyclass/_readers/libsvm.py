"""LIBSVM and svmlight files: a label, then ``index:value`` pairs, on each line."""

import re
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.deferred import pa, pc, sparse
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, quoted
from manyclass._readers.batch import Batch, Origin, lines_of
from manyclass._readers.cells import TEXT, as_mask, matches, parse_numbers
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import Block, text_blocks
from manyclass._readers.limits import LARGEST_INDEX

_UNCOMPILED_BLOCKS = 2  # A file of no more blocks is read before the scanner could be compiled.
_KEY = r"(qid|sid|cost|-?\d+):"  # The words are svmlight's, and are no features.
_STARTS_WITH_PAIR = re.compile(rf"(\S+\s+)?{_KEY}[^\s,;:]*(\s|$)")
_ONLY_PAIRS = re.compile(rf"(\S+\s+)?((?!-){_KEY}[\d.,eE+-]+(\s+|(?=#)|$))+(#.*)?$")
_BARE_LABEL = re.compile(r"([+-]?[\d.]+)?\s*(#.*)?$")
_SPACED_LABELS = re.compile(r"^[ \t]*(?:\d+,[ \t]*)*\d+,[ \t]+\d+(?=[ \t]+\d+:)", re.MULTILINE)
# Extreme-classification sets begin with their numbers of rows, features and labels.
_SIZES = re.compile(r"\s*(?:#.*\n\s*)*(\d{1,18})[ \t]+\d+[ \t]+\d+[ \t]*(?=\n|$)", re.ASCII)


def looks_like_libsvm(lines: Sequence[str]) -> bool:
    """Judged by the stripped lines that are more than a number or a comment."""
    lines = [line for line in lines if not _BARE_LABEL.match(line)]
    if all(map(_ONLY_PAIRS.match, joined := list(map(_with_labels_joined, lines)))):
        lines = joined
    lines = lines[1:] if lines and _SIZES.match(lines[0]) else lines
    if lines and _ONLY_PAIRS.match(lines[0]) and "," not in lines[0].split()[0]:
        return True
    if lines and _STARTS_WITH_PAIR.match(lines[0]):
        return 2 * sum(bool(_STARTS_WITH_PAIR.match(line)) for line in lines) >= len(lines)
    # A table's header above rows that end with a time of day is no damaged first line.
    is_pairs = [bool(_ONLY_PAIRS.match(line)) for line in lines]
    return 2 * sum(is_pairs) > len(lines) and not re.search("[,;\t|]", lines[0])


def read_libsvm(file: DataFile) -> Iterator[Batch]:
    origin, n_promised, sizes_line, n_rows = lines_of(file), None, 0, 0
    for count, block in enumerate(text_blocks(file)):
        if not count and (sizes := _SIZES.match(block.text)):
            origin, n_promised = lines_of(file, is_zero_based=True), int(sizes[1])
            sizes_line = block.line + sizes[0].count("\n")
            block = Block(sizes_line, block.text[sizes.end() :])
        block = Block(block.line, _with_labels_joined(block.text))
        batch = (
            _parse_quickly(block, origin)
            if count >= _UNCOMPILED_BLOCKS and find_spec("numba")
            else None
        )
        batch = _parse_carefully(block, origin) if batch is None else batch
        n_rows += len(batch)
        yield batch
    if n_promised not in (None, n_rows):
        raise InputError(
            f"{origin.where(sizes_line)}: it announces {counted(n_promised or 0, 'row')}, but "
            f"{n_rows:,} follow. The file may be cut short; if it is meant so, remove that line."
        )


def _with_labels_joined(text: str) -> str:
    """People write the labels 1,5 as 1, 5."""
    return (
        _SPACED_LABELS.sub(lambda found: "".join(found[0].split()), text) if ", " in text else text
    )


def _parse_quickly(block: Block, origin: Origin) -> Batch | None:
    """None if anything is wrong or unusual."""
    from manyclass._readers.libsvm_scanner import scan

    if (scanned := scan(block.text)) is None:
        return None
    labels, numbers, indices, starts, lines = scanned
    values = parse_numbers(numbers)[0]
    matrix = _sorted_matrix(values, indices, starts)
    if not (np.isfinite(values).all() and matrix.has_canonical_format):
        return None
    return Batch("libsvm", matrix, block.line + lines, origin, labels)


def _sorted_matrix(values: Floats, indices: Integers, starts: Integers) -> Matrix:
    shape = (len(starts) - 1, int(indices.max(initial=0)) + 1)
    matrix = sparse.csr_matrix((values, indices, starts), shape)
    matrix.sort_indices()
    return matrix


def _parse_carefully(block: Block, origin: Origin) -> Batch:
    lines = pc.split_pattern(pa.array([block.text[:-1]], TEXT), "\n").flatten()
    if "#" in block.text:
        lines = pc.replace_substring_regex(lines, r"(^|\s)#.*", "")
    lines = pc.ascii_trim_whitespace(lines)
    kept = np.flatnonzero(as_mask(pc.not_equal(lines, "")))
    split, positions = pc.ascii_split_whitespace(lines.take(kept)), block.line + kept
    tokens, firsts = split.flatten(), split.offsets.to_numpy()[: len(kept)]
    labels = tokens.take(firsts)
    has_label = ~matches(labels, f"^{_KEY}")
    is_pair = ~as_mask(pc.starts_with(tokens, "qid:"))
    if "cost:" in block.text or "sid:" in block.text:
        is_pair &= ~matches(tokens, "^(cost|sid):")
        if matches(tokens, "^cost:").any():
            message = f"{origin.name}: the rows' weights (cost:) are ignored; all rows count alike."
            warnings.warn(message, stacklevel=1)
    is_pair[firsts[has_label]] = False
    pairs, rows = tokens.filter(is_pair), pc.list_parent_indices(split).to_numpy()[is_pair]

    def require(is_right: Array, texts: Any, complaint: str) -> None:
        if not is_right.all():
            at = int(is_right.argmin())
            where = origin.where(int(positions[rows[at]]))
            raise InputError(f"{where}: {complaint.format(quoted(texts[at]))}")

    halves = pc.split_pattern(pairs, ":")
    not_pair = "{} is not an index:value pair. Mend the line; the file may be cut short."
    require(pc.list_value_length(halves).to_numpy() == 2, pairs, not_pair)
    index_texts = pc.list_element(halves, 0)
    indices = parse_numbers(index_texts)[0]
    is_index = as_mask(pc.ascii_is_decimal(index_texts)) & (indices <= LARGEST_INDEX)
    require(is_index, pairs, f"the index of {{}} is not from 0 to {LARGEST_INDEX:,}. Mend it.")
    values, is_number = parse_numbers(pc.list_element(halves, 1))
    require(is_number, pairs, "the value of {} is not a number. Mend it.")
    if not (is_finite := np.isfinite(values)).all():
        feature = int(indices[is_finite.argmin()])
        complaint = f"feature {feature} is NaN or infinite ({{}}). Impute it, or drop the row."
        require(is_finite, pairs, complaint)

    starts = np.searchsorted(rows, np.arange(len(kept) + 1))
    matrix = _sorted_matrix(values, indices.astype(np.int32), starts)
    is_new = (np.diff(matrix.indices) != 0) | (np.diff(rows) != 0)
    require(is_new, matrix.indices, "the index {} occurs twice. Keep one.")
    return Batch("libsvm", matrix, positions, origin, pc.if_else(has_label, labels, ""))
