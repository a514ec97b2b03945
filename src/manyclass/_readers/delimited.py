"""CSV and its kin. Every cell is read as text, so that labels stay as they were written."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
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
from manyclass._readers.decoding import Block, numbered_lines, text_blocks
from manyclass._readers.dialects import SEPARATORS, Dialect, find_dialect, has_quoting
from manyclass._readers.layout import SAMPLED_ROWS, Layout, Row, check_width, find_layout, is_filled
from manyclass._readers.notation import Marks, find_marks, read_cell
from manyclass._readers.tables import columns_of, table_batch

_EXCEL_HINT = re.compile(r'"?sep=([^"\s]|\t)"?')
_SAMPLED_CHARACTERS = 2**19
_CHARACTERS_A_COLUMN = 2**14
_LARGEST_BLOCK = 2**25


def read_delimited(file: DataFile) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_LINE))
    lines = _first_lines(file)
    hint = _EXCEL_HINT.fullmatch(lines[0][1].rstrip(" ,")) if lines else None
    lines = lines[bool(hint) :]
    separator = file.separator or (hint[1] if hint else None)
    try:
        dialect = find_dialect([text + "\n" for _, text in lines], separator)
        rows, ends = _first_rows(lines, dialect)
    except csv.Error as error:
        raise InputError(f"{file}: a quoted cell near its start does not end ({error}).") from None
    if not rows:
        return
    layout = find_layout(rows, file, "line {}")
    marks = find_marks(chain.from_iterable(r.cells for r in rows[layout.start :]), file.decimal)
    origin = lines_of(file, has_header=layout.has_header, marks=marks)
    start = ends[layout.first_data_row - 1] + 1 if layout.has_header else rows[layout.start].line
    blocks = _from_line(start, text_blocks(file))
    if len(layout.names) == 1:
        blocks = _without_blank_end(blocks)
    blocks = _merged(blocks, min(_CHARACTERS_A_COLUMN * (len(layout.names) - 1), _LARGEST_BLOCK))
    for block in blocks:
        parsed = _parse_quickly(block, dialect, len(layout.names))
        columns, numbers = parsed or _parse_carefully(block, blocks, dialect, layout, origin)
        yield table_batch(columns, numbers, layout, origin)


def _first_lines(file: DataFile) -> list[tuple[int, str]]:
    """From the first that is not blank."""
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


def _without_blank_end(blocks: Iterator[Block]) -> Iterator[Block]:
    """Blank lines wait for a line that is not."""
    start, n_blank = 0, 0
    for block in blocks:
        if not block.text.strip():
            start, n_blank = start if n_blank else block.line, n_blank + block.text.count("\n")
            continue
        for done in range(0, n_blank, 2**20):
            yield Block(start + done, "\n" * min(2**20, n_blank - done))
        end = block.text.index("\n", len(block.text.rstrip())) + 1
        yield Block(block.line, block.text[:end])
        start, n_blank = block.line + block.text.count("\n", 0, end), block.text.count("\n", end)


def _parse_quickly(block: Block, dialect: Dialect, width: int) -> tuple[list[Any], Any] | None:
    """With Arrow, if each line is a row of the right width."""
    separator, text = dialect.separator, block.text
    if dialect.is_padded or separator == " " or not separator.isascii():
        return None
    if dialect.has_quotes and '"' in text:
        # Arrow lets a stray quote swallow the rows after it.
        ends = rf"\x{ord(separator):02x}\n"
        if not matches(
            pa.array([text], TEXT), rf'^(("([^"\n]|"")*"|[^"{ends}][^{ends}]*)?[{ends}])*$'
        )[0]:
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
                quote_char='"' if dialect.has_quotes else False,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    is_whole = len(table) == text.count("\n")
    return (table.columns, block.line + np.arange(len(table))) if is_whole else None


def _parse_carefully(
    block: Block, later: Iterator[Block], dialect: Dialect, layout: Layout, origin: Origin
) -> tuple[list[Any], Any]:
    """The block, and as many of the later ones as its last quoted cell needs."""
    width, n_given = len(layout.names), 0
    rows: list[list[str]] = []
    numbers: list[int] = []

    def lines() -> Iterator[str]:
        nonlocal n_given
        for each in chain([block], later):
            n_given += each.text.count("\n")
            for number, text in each.lines():
                _check_separators(text, origin.where(number) if text[limits.MOST_COLUMNS :] else "")
                yield text + "\n"

    if dialect.separator == "\t":
        dialect = dialect._replace(
            has_quotes=dialect.has_quotes and has_quoting([t + "\n" for _, t in block.lines()])
        )
    reader, line = dialect.reader(lines()), block.line
    try:
        for cells in reader:
            if len(cells) == width or width == 1 or is_filled(cells):
                rows.append(
                    cells
                    if len(cells) == width
                    else _mended(cells, dialect, layout, origin.where(line))
                )
                numbers.append(line)
            line = block.line + reader.line_num
            if reader.line_num == n_given:
                break
    except csv.Error as error:
        raise InputError(
            f"{origin.where(line)}: a quoted cell does not end properly ({error}). "
            'Close it with ", and write a quote inside it as "".'
        ) from None
    return columns_of(rows, width), np.array(numbers, np.int64)


def _mended(cells: list[str], dialect: Dialect, layout: Layout, where: str) -> list[str]:
    """A row of the wrong length, if there is no doubt which cell is whose."""
    width = len(layout.names)
    if width == 1 and (layout.has_header or not cells):
        return [dialect.separator.join(cells)]
    filled = [cell for cell in cells if cell.strip()]
    is_lined_up = dialect.separator == "\t" and len(filled) == sum(map(bool, layout.names))
    if is_lined_up and sum(read_cell(cell, Marks()) is None for cell in filled) <= 1:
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
        "If the layout is misread, give --separator, --skip-rows or --input-format."
    )
