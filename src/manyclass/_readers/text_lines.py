"""One text a line: with fastText's ``__label__`` words in it, after a label, or alone."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from manyclass._core.errors import InputError
from manyclass._readers.batch import Batch, Origin, lines_of
from manyclass._readers.cells import TEXT
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import text_blocks, without_blank_end
from manyclass._readers.layout import is_number

# As in fastText, only ASCII spaces end a word.
_SPACE_BEFORE_LABEL = re.compile(r"[^\S\t-\r ]__label__")
_LABEL_WORD = re.compile(r"(?<!\S)__label__(\S*)", re.ASCII)
_LABEL_WORD_AND_COMMA = re.compile(r"(?<!\S)__label__(\S*?),?(?!\S)", re.ASCII)
_OLDER_LABEL_WORD = re.compile(_LABEL_WORD.pattern)  # Older models' classes end at any space.


def looks_like_fasttext(lines: Sequence[str], file: DataFile) -> bool:
    """As against a CSV file whose labels are written that way."""
    if not _LABEL_WORD.search(lines[0]):  # A header, or a line that lacks its label.
        n_labelled = sum(line.startswith("__label__") for line in lines)
        if 2 * n_labelled <= len(lines) or re.search("[,;|\t]", lines[0]) or " " not in lines[0]:
            return False
    if _has_commas(lines) and not file._is_for_older_model:
        return not any(map(is_number, lines[0].split(", ")[1:2]))
    return any("," not in label for line in lines for label in _LABEL_WORD.findall(line))


def read_fasttext(file: DataFile) -> Iterator[Batch]:
    origin, word = lines_of(file, types={"text": "text"}), None
    for numbers, lines in _lines(file, file._to_predict):
        if word is None:
            word = _LABEL_WORD_AND_COMMA if _has_commas(lines) else _LABEL_WORD
            word = _OLDER_LABEL_WORD if file._is_for_older_model else word
        if word is not _OLDER_LABEL_WORD and not file._to_predict:
            _refuse_joined_labels(numbers, lines, origin)
        texts = pa.array([word.sub("", line).strip() for line in lines], TEXT)
        labels = pa.array(map(word.findall, lines), pa.large_list(pa.large_string()))
        cells = pa.table({"text": texts, "label": labels})
        # With commas the file is also a table, whose first column is the label.
        cells = cells.select([1, 0]) if word is _LABEL_WORD_AND_COMMA else cells
        yield Batch("table", cells, numbers, origin)


def _refuse_joined_labels(numbers: Any, lines: list[str], origin: Origin) -> None:
    """Such a space may also lie inside a label, so where the last label ends is not known."""
    for number, line in zip(numbers.tolist(), lines, strict=True):
        if not line.isascii() and (found := _SPACE_BEFORE_LABEL.search(line)):
            raise InputError(
                f"{origin.where(number)}: the space before a label is U+{ord(found[0][0]):04X}, "
                "which ends no word in fastText's format. Replace it with a plain space."
            )


def read_label_first(file: DataFile) -> Iterator[Batch]:
    """The label ends at a tab if every line has one, and else at the first space."""
    origin, end = lines_of(file, types={"text": "text"}), ""
    for numbers, lines in _lines(file, file._to_predict):
        end = end or ("\t" if all("\t" in line for line in filter(str.strip, lines)) else " ")
        lines = lines if end == "\t" else [line.replace("\t", " ").lstrip() for line in lines]
        pieces = [line.partition(end) for line in lines]
        labels, texts = (pa.array([each[k].strip() for each in pieces], TEXT) for k in (0, 2))
        yield Batch("table", pa.table({"label": labels, "text": texts}), numbers, origin)


def read_text(file: DataFile) -> Iterator[Batch]:
    """A blank line is a row too, so that the predictions line up with the file."""
    origin = texts_origin(file, "line {}", has_labels=file.label_file is not None)
    for numbers, lines in _lines(file, keeps_blanks=True):
        yield Batch("table", pa.table({"text": pa.array(lines, TEXT)}), numbers, origin)


def texts_origin(file: DataFile, place: str, *, has_labels: bool, **facts: Any) -> Origin:
    """A new model calls the texts' column "text". A trained one takes it for its own."""
    is_named = has_labels and file._style is None
    return Origin(str(file), place, file, is_named, types={"text": "text"}, **facts)


def _lines(file: DataFile, keeps_blanks: bool) -> Iterator[tuple[Any, list[str]]]:
    for block in without_blank_end(text_blocks(file)):
        if lines := {n: line for n, line in block.lines() if keeps_blanks or line.strip()}:
            yield np.fromiter(lines, np.int64), list(lines.values())


def _has_commas(lines: Sequence[str]) -> bool:
    """Whether the labels are followed by a comma, which is no part of them."""
    labels = [found[-1] for line in lines[:200] if (found := _LABEL_WORD.findall(line))]
    return bool(labels) and all(label.endswith(",") for label in labels)
