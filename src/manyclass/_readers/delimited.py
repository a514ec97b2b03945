"""CSV and its kin. Every cell is read as text, so that labels stay as they were written."""

import csv
import re
import warnings
from collections.abc import Iterator
from itertools import chain, dropwhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from manyclass._core.errors import InputError
from manyclass._core.wording import counted, quoted
from manyclass._readers import limits
from manyclass._readers.batch import Batch, Origin, lines_of
from manyclass._readers.cells import TEXT, matches
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import Block, numbered_lines, text_blocks, without_blank_end
from manyclass._readers.dialects import SEPARATORS, Dialect, find_dialect, with_quoting
from manyclass._readers.layout import (
    SAMPLED_ROWS,
    Layout,
    Row,
    check_width,
    find_layout,
    is_filled,
    is_heading,
    is_number,
)
from manyclass._readers.notation import find_marks
from manyclass._readers.style import Style
from manyclass._readers.tables import columns_of, table_batch

_EXCEL_HINT = re.compile(r'"?sep=([^"\s]|\t)"?')
_NO_QUOTES = "If quotes are part of the text, give --quote none (DataFile's quote= in Python)."
_SAMPLED_CHARACTERS = 2**19
_CHARACTERS_A_COLUMN = 2**14
_LARGEST_BLOCK = 2**25


def read_delimited(file: DataFile) -> Iterator[Batch]:
    lines = first_lines(file)
    hint = _EXCEL_HINT.fullmatch(lines[0][1].rstrip(" ,")) if lines else None
    lines = lines[bool(hint) :]
    separator = file.separator or (hint[1] if hint else None)
    try:
        dialect = find_dialect([text + "\n" for _, text in lines], separator, file)
        rows, ends = _first_rows(lines, dialect)
    except csv.Error as error:
        raise InputError(f"{file}: a quoted cell near its start does not end ({error}).") from None
    if not rows:
        return
    table = list(dropwhile(lambda row: not row.cells[1:] or row.cells[0].startswith("#"), rows))
    if table[1:] and _has_row_names(table, lines[-1][1], dialect, file):
        table[0].cells.insert(0, "")
    layout = find_layout(rows, file, "line {}")
    marks = find_marks(chain.from_iterable(r.cells for r in rows[layout.start :]), file.decimal)
    style = Style(separator=dialect.separator, quote=dialect.quote)
    origin = lines_of(
        file, has_header=layout.has_header, marks=marks, types=layout.types, style=style
    )
    if not layout.has_header:
        start = rows[layout.start].line if layout.start else lines[0][0]
    elif layout.n_notes and rows[layout.first_data_row :]:
        start = rows[layout.first_data_row].line
    else:
        start = ends[layout.first_data_row - 1] + 1
    blocks = _from_line(start, text_blocks(file))
    if len(layout.names) == 1:
        blocks = without_blank_end(blocks)
    blocks = _merged(blocks, min(_CHARACTERS_A_COLUMN * (len(layout.names) - 1), _LARGEST_BLOCK))
    for block in blocks:
        if not (parsed := _parse_quickly(block, dialect, len(layout.names))):
            own = with_quoting(
                dialect, [text + "\n" for _, text in block.lines()], file, len(layout.names)
            )
            dialect = own if own.escape else dialect
            parsed = _parse_carefully(block, blocks, own, layout, origin)
        yield table_batch(*parsed, layout, origin)


def first_lines(file: DataFile) -> list[tuple[int, str]]:
    """From the first that is not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_LINE))
    lines: list[tuple[int, str]] = []
    length = 0
    for number, text in numbered_lines(text_blocks(file)):
        if lines or text.strip():
            _check_separators(text, f"{file}, line {number}")
            lines.append((number, text))
            length += len(text)
        if len(lines) >= SAMPLED_ROWS or (length > _SAMPLED_CHARACTERS and len(lines) >= 8):
            break
    return lines


def _check_separators(text: str, where: str) -> None:
    """Before a line is split. Commas may lie inside quotes, hence the slack."""
    if len(text) > limits.MOST_COLUMNS:
        check_width(max(map(text.count, SEPARATORS)) // 10, where)


def _first_rows(lines: list[tuple[int, str]], dialect: Dialect) -> tuple[list[Row], list[int]]:
    """Those that are not blank, and the line on which each ends."""
    rows, ends, done = [], [], 0
    reader = dialect.reader((text + "\n" for _, text in lines), strict=False)
    for cells in reader:
        if is_filled(cells):
            rows.append(Row(lines[done][0], cells))
            ends.append(lines[reader.line_num - 1][0])
        done = reader.line_num
    return rows, ends


def _has_row_names(rows: list[Row], last_line: str, dialect: Dialect, file: DataFile) -> bool:
    """R and pandas may write a header that lacks a cell for them."""
    header, body = rows[0].cells, [row.cells for row in rows[1:]]
    if file.header is False or any(map(is_number, header)):
        return False
    if any(len(cells) != len(header) + 1 for cells in body[: max(1, len(body) - 1)]):
        return False
    names = [cells[0] for cells in body]
    if len(set(names)) < len(names) or not is_filled([cells[-1] for cells in body]):
        return False
    n_numbers = [sum(map(is_number, cells)) for cells in body[:2]]
    if n_numbers[0] == 0 < n_numbers[-1] or (not n_numbers[0] and is_heading(body[0][-1])):
        return False  # A title above the header.
    # A comma too many is more often a text's or a number's own.
    is_counted = names in ([str(k + first) for k in range(len(names))] for first in (0, 1))
    return dialect.separator != "," or is_counted or last_line.startswith('"')


def _from_line(start: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for line, text in blocks:
        if line < start:
            line, text = start, text.split("\n", start - line)[-1]
        if text:
            yield Block(line, text)


def _merged(blocks: Iterator[Block], length: int) -> Iterator[Block]:
    """Each column of each batch has a fixed cost, so a wide table needs long blocks."""
    for block in blocks:
        texts, total = [block.text], len(block.text)
        while total < length and (later := next(blocks, None)):
            texts.append(later.text)
            total += len(later.text)
        yield Block(block.line, "".join(texts))


def _parse_quickly(block: Block, dialect: Dialect, width: int) -> tuple[list[Any], Any] | None:
    """With Arrow, if each line is a row of the right width."""
    separator, quote, text = dialect.separator, dialect.quote, dialect.unescaped(block.text)
    if dialect.is_padded or separator == " " or not separator.isascii():
        return None
    if quote and quote in text:
        # Arrow lets a stray quote swallow the rows after it.
        ends = rf"\x{ord(separator):02x}\n"
        rows = rf'^(("([^"\n]|"")*"|[^"{ends}][^{ends}]*)?[{ends}])*$'.replace('"', quote)
        if not matches(pa.array([text], TEXT), rows)[0]:
            return None
    data = text.encode("utf-8-sig")  # Arrow drops a leading mark; let it be ours, not a cell's.
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quote or False,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n"):
        return None
    kept = np.arange(len(table))
    if width > 1 and (text[0] == "\n" or "\n\n" in text):  # Those lines are no rows.
        kept = np.flatnonzero([bool(line) for _, line in block.lines()])
        table = table.take(kept)
    return table.columns, block.line + kept


def _parse_carefully(
    block: Block, later: Iterator[Block], dialect: Dialect, layout: Layout, origin: Origin
) -> tuple[list[Any], Any]:
    """The block, and as many of the later ones as its last quoted cell needs."""
    width, n_given = len(layout.names), 0
    is_told = origin.file and origin.file.quote
    rows: list[list[str]] = []
    numbers: list[int] = []

    def lines() -> Iterator[str]:
        nonlocal n_given
        for each in chain([block], later):
            n_given += each.text.count("\n")
            for number, text in each.lines():
                _check_separators(text, origin.where(number) if text[limits.MOST_COLUMNS :] else "")
                yield text + "\n"

    reader, line, joined = dialect.reader(lines()), block.line, 0
    try:
        for cells in reader:
            if len(cells) == width or width == 1 or is_filled(cells):
                rows.append(
                    cells
                    if len(cells) == width
                    else _mended(cells, dialect, layout, origin.where(line))
                )
                numbers.append(line)
            if width == 1 and block.line + reader.line_num > line + 1:
                joined = joined or line
            line = block.line + reader.line_num
            if reader.line_num == n_given:
                break
    except csv.Error as error:
        if width == 1 and dialect.quote and not is_told and n_given == block.text.count("\n"):
            message = f"{origin.where(line)}: quotes do not match, so each line is read as a row."
            warnings.warn(message, stacklevel=1)
            return _parse_carefully(block, later, dialect._replace(quote=""), layout, origin)
        raise InputError(
            f"{origin.where(line)}: a quoted cell does not end properly ({error}). "
            f"Close it with {dialect.quote}, and write a quote inside it twice. {_NO_QUOTES}"
        ) from None
    # In other tables, the rows' widths would show up a stray quote.
    if joined and not is_told:
        message = f"{origin.where(joined)}: a quoted cell spans lines, which are read as one row. "
        warnings.warn(message + _NO_QUOTES, stacklevel=1)
    return columns_of(rows, width), np.array(numbers, np.int64)


def _mended(cells: list[str], dialect: Dialect, layout: Layout, where: str) -> list[str]:
    """A row of the wrong length, if there is no doubt which cell is whose."""
    width = len(layout.names)
    if width == 1 and (layout.has_header or not cells):
        return [dialect.separator.join(cells)]
    filled = [cell for cell in cells if cell.strip()]
    is_lined_up = dialect.separator == "\t" and len(filled) == sum(map(bool, layout.names))
    if is_lined_up and sum(not is_number(cell) for cell in filled) <= 1:
        values = iter(filled)  # Tabs were doubled, to line the numbers up.
        return [next(values) if name else "" for name in layout.names]
    if not any(layout.names[len(cells) :]) and len(cells) < width:
        return cells + [""] * (width - len(cells))
    first = "the header" if layout.has_header else "the first row"
    remedy = (
        "Add the missing cells; the file may be cut short."
        if len(cells) < width
        else f"Put quotes round cells that hold {quoted(dialect.separator)}."
    )
    raise InputError(
        f"{where}: the row has {counted(len(cells), 'cell')}, but {first} has {width:,}. {remedy} "
        "If the layout is misread, give --separator, --quote, --skip-rows or --input-format."
    )
