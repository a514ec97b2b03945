"""Excel workbooks. A sheet is read whole, and then treated as a CSV file is."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice, tee
from typing import Any

import numpy as np

from manyclass._core.errors import InputError
from manyclass._core.extras import require
from manyclass._core.memory import fits_in_memory
from manyclass._core.wording import counted, listed, quoted
from manyclass._readers import limits
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.data_file import DataFile
from manyclass._readers.layout import SAMPLED_ROWS, Row, find_layout, is_filled
from manyclass._readers.notation import Marks
from manyclass._readers.streams import open_archive, open_bytes, reporting_damage
from manyclass._readers.style import Style
from manyclass._readers.tables import BATCH_CELLS, columns_of, table_batch

_PLACE = rb"""\s[^<]*?\br\s*=\s*["']([A-Za-z]*)(\d+)"""
_FILLED_CELL = re.compile(rb"<(?:\w+:)?c(?=[\s>])(?:%s)?[^<]*<(?:\w+:)?(?:v|is|f)\b" % _PLACE)
_ROW = re.compile(rb"<(?:\w+:)?row%s" % _PLACE)
_CELL_BYTES = 40


def read_workbook(file: DataFile) -> Iterator[Batch]:
    calamine = require("python_calamine", "excel", "Reading a workbook")
    with open_bytes(file, seekable=True) as stream, reporting_damage(file, calamine.CalamineError):
        with open_archive(stream, file) as archive:
            _check_extent(archive, file)
        stream.seek(0)
        sheet = _chosen_sheet(calamine.CalamineWorkbook.from_filelike(stream), file)
    rows: Iterator[Row] = (row for row in _rows(sheet) if row.line > (file.skip_rows or 0))
    rows, ahead = tee(rows)
    if not (first := list(islice((row for row in ahead if is_filled(row.cells)), SAMPLED_ROWS))):
        return
    del ahead
    place = f"sheet {quoted(sheet.name)}".replace("{", "{{").replace("}", "}}") + ", row {}"
    layout = find_layout(first, file, place)
    # Numeric cells come with a point, whatever the locale; only numbers typed as text do not.
    marks = Marks(file.decimal == "," if file.decimal else None)
    style = Style(sheet=sheet.name)
    origin = Origin(str(file), place, file, layout.has_header, marks, layout.types, style=style)
    start = (
        first[layout.first_data_row - 1].line + 1 if layout.has_header else first[layout.start].line
    )
    rows = (
        row
        for row in rows
        if row.line >= start and (file._keeps_empty_rows or is_filled(row.cells))
    )
    while some := list(islice(rows, max(1, BATCH_CELLS // len(layout.names)))):
        columns = columns_of([row.cells for row in some], len(layout.names))
        yield table_batch(columns, np.array([row.line for row in some]), layout, origin)


def _check_extent(archive: zipfile.ZipFile, file: DataFile) -> None:
    """calamine allocates the rectangle round a sheet's values, and aborts if it cannot."""
    has_errors = False
    for member in archive.infolist():
        height = width = last_row = 1
        is_unplaced = False  # Whether some cell leaves its place to its row.
        with archive.open(member) as stream:
            tail = b""
            while part := stream.read(2**20):
                if places := _FILLED_CELL.findall(text := tail + part):
                    letters, digits = map(set, zip(*places, strict=True))
                    height = max(height, *(int(number[:18] or 0) for number in digits))
                    width = max(width, *map(_column_number, letters))
                    is_unplaced |= b"" in digits
                last_row = max([last_row, *(int(number[:18]) for _, number in _ROW.findall(text))])
                has_errors |= b' t="e"' in part
                tail = text[max(0, text.rfind(b"<", 0, text.rfind(b"<"))) :][-(2**20) :]
        height = max(height, last_row * is_unplaced)
        n_cells = height * width
        if n_cells > limits.MOST_SHEET_CELLS or not fits_in_memory(_CELL_BYTES * n_cells):
            raise InputError(
                f"{file}: a sheet spans {counted(height, 'row')} and {counted(width, 'column')}, "
                f"which is more than memory holds or the limit of {limits.MOST_SHEET_CELLS:,} "
                "cells. Delete stray cells far from the table, or save it as CSV."
            )
    if has_errors:
        warnings.warn(f"{file}: errors such as #DIV/0! are read as empty.", stacklevel=1)


def _column_number(letters: bytes) -> int:
    return sum(26**place * (code - 64) for place, code in enumerate(letters.upper()[:9][::-1]))


def _chosen_sheet(book: Any, file: DataFile) -> Any:
    """The one asked for, or the only visible one that could hold a table."""
    sheet_named = partial(book.get_sheet_by_name, load_merged_cells=True)
    if file.sheet is not None:
        names = [name for name in book.sheet_names if name.casefold() == file.sheet.casefold()]
        sheets = list(map(sheet_named, names))
        complaint = f"has no sheet {quoted(file.sheet)}. Its sheets are {listed(book.sheet_names)}"
    else:
        names = [
            about.name
            for about in book.sheets_metadata
            if str(about.visible).endswith(".Visible") and str(about.typ).endswith(".WorkSheet")
        ]
        sheets = list(map(sheet_named, names))
        filled = [sheet for sheet in sheets if sheet.height]
        sheets = [s for s in filled if min(s.height, s.width) > 1] or filled or sheets[:1]
        if len(sheets) > 1 and (same := [s for s in sheets if s.name == file._known.sheet]):
            message = f"{file}: read the sheet {quoted(same[0].name)}, as in training."
            warnings.warn(f"{message} Name another with --sheet.", stacklevel=1)
            sheets = same
        complaint = f"has tables on {len(sheets)} sheets: {listed([s.name for s in sheets])}"
    if len(sheets) != 1:
        raise InputError(
            f"{file} {complaint}. Name one with --sheet (DataFile's sheet= in Python)."
        )
    return sheets[0]


def _rows(sheet: Any) -> Iterator[Row]:
    """Numbered as Excel shows them. A cell merged downwards stands in each of its rows."""
    if not sheet.height:
        return
    top, left = sheet.start
    values = sheet.to_python()
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < sheet.width:
            for row in values[first - top + 1 : last - top + 1]:
                row[column - left] = values[first - top][column - left]
    while values and not is_filled(list(map(_as_text, values[-1]))):
        values.pop()
    for line, row in enumerate(values, top + 1):
        yield Row(line, list(map(_as_text, row)))


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
