"""CSV and its kin. Every cell is read as text, so that labels stay as they were written."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.labels import is_blank
from manyclass._readers.streams import open_text

_DELIMITERS = ",\t;|"
_CHUNK = 2**22  # Characters.
_LONGEST_RECORD = 2**26


def read_delimited(path: Path, first_lines: Sequence[str]) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_RECORD))
    delimiter = _find_delimiter(first_lines)

    def place(position: int) -> str:
        return f"line {next(islice(_records(path, delimiter), position + 1, None))[0]}"

    origin = Origin(str(path), place, has_decimal_commas=delimiter != ",")
    done = 0
    with open_text(path) as stream:
        names = _column_names(
            path, next(filter(_is_row, csv.reader(stream, delimiter=delimiter)), [])
        )
        while text := stream.read(_CHUNK) + stream.readline():
            try:
                cells = _parse(_whole_records(text, stream, delimiter), names, delimiter)
            except (pa.ArrowInvalid, csv.Error) as error:
                raise _diagnosis(path, delimiter, error) from None
            cells = _without_unnamed(cells, path)
            yield Batch("table", cells, np.arange(done, done := done + len(cells)), origin)


def _is_row(cells: list[str]) -> bool:
    return len(cells) > 1 or bool("".join(cells).strip())


def _find_delimiter(lines: Sequence[str]) -> str:
    """Of those that split the header, the one that splits most rows alike, then into most cells."""

    def merit(delimiter: str) -> tuple[bool, float, int]:
        header, *others = [
            len(cells) for cells in csv.reader(lines, delimiter=delimiter) if _is_row(cells)
        ] or [0]
        return header > 1, others.count(header) / max(len(others), 1), header

    best = max(_DELIMITERS, key=merit)
    return best if merit(best)[0] else ","


def _column_names(path: Path, header: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            f"{path}: its first line has {listed(repeated)} more than once. "
            "That line must give each column a name of its own."
        )
    numbers = [name for name in names if name.lstrip("+-").replace(".", "", 1).isdecimal()]
    counts_up = any(numbers == [str(k + first) for k in range(len(numbers))] for first in (0, 1))
    if 2 * len(numbers) >= len(names) and not counts_up:
        raise InputError(
            f"{path}: its first line holds numbers ({listed(numbers, 3)}), so it seems to have "
            "no header. Add a first line that names the columns."
        )
    if not any(names):
        raise InputError(f"{path}: its first line is empty. It must name the columns.")
    return names


def _without_unnamed(cells: Any, path: Path) -> Any:
    """A column without a name comes from a trailing separator, or is a data frame's index."""
    for place, name in enumerate(cells.column_names):
        if not name and not is_blank(cells.column(place)).all():
            message = f"{path}: column {place + 1} has no name in the header, and is ignored."
            warnings.warn(message, stacklevel=1)
    return cells.select([place for place, name in enumerate(cells.column_names) if name])


def _whole_records(text: str, stream: Iterator[str], delimiter: str) -> str:
    """``text``, and as many more lines as its last quoted cell needs.

    Arrow lets a stray quote swallow the rows after it, so the strict reader checks the quoting.
    """
    if '"' not in text:
        return text
    parts = [text]
    is_past_text = False

    def lines() -> Iterator[str]:
        nonlocal is_past_text
        yield from io.StringIO(text)
        is_past_text = True
        for line in stream:
            parts.append(line)
            yield line

    for _ in csv.reader(lines(), delimiter=delimiter, strict=True):
        if is_past_text:
            break
    return "".join(parts)


def _parse(text: str, names: list[str], delimiter: str) -> Any:
    data = text.encode("utf-8-sig")  # Arrow drops a leading mark; let it be ours, not a cell's.
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        # In a file of one column, an empty line is a row whose cell is empty.
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )


def _records(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The header and each row, with the line it starts on. Slow, and used for messages only."""
    with open_text(path) as stream:
        reader = csv.reader(stream, delimiter=delimiter, strict=True)
        line, width = 1, 0
        try:
            for cells in reader:
                if width == 1 or _is_row(cells):
                    width = width or len(cells)
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: a quoted cell does not end properly ({error}). "
                'Close it with ", and write a quote inside it as "".'
            ) from None


def _diagnosis(path: Path, delimiter: str, error: Exception) -> InputError:
    records = _records(path, delimiter)
    header_line, header = next(records)
    for line, cells in records:
        if cells and len(cells) != len(header):
            return InputError(
                f"{path}, line {line}: the row has {counted(len(cells), 'cell')}, but the header "
                f"on line {header_line} has {len(header)}. Put quotes round cells that hold "
                f"{quoted(delimiter)}, and remove any title above the header."
            )
    return InputError(f"{path} cannot be read as CSV: {error}")
