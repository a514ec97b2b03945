"""Tables as CSV, TSV, JSON Lines or Parquet. Only the first two ever change a cell's value."""

import gzip
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from manyclass._core.atomic import replacing
from manyclass._core.control_codes import escape_controls
from manyclass._core.deferred import pa
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._readers.cells import as_values, is_list, is_numeric

_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_UNWRITTEN = (".xlsx", ".xls", ".npy", ".npz", ".zip", ".bz2", ".xz")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# Spreadsheets split at semicolons or tabs too, and a formula could start after one.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_ROW_GROUP = 2**16


def output_format_for(output: Path | None, asked: str | None) -> str:
    """The format asked for, else the one that the name implies, else CSV."""
    formats = list(dict.fromkeys(_SUFFIXES.values()))
    if asked is not None:
        if asked not in formats:
            raise InputError(
                f"The output format must be one of {listed(formats)}, not {quoted(asked)}."
            )
        return asked
    suffix = Path(output.name.lower().removesuffix(".gz")).suffix if output else ""
    if suffix in _UNWRITTEN:
        raise InputError(
            f"Cannot write {output} as {suffix}. End its name with .csv, .tsv, .jsonl or .parquet."
        )
    return _SUFFIXES.get(suffix, "csv")


def save_tables(
    tables: Iterator[Any], output: Path | None, name: str | None = None, raw: bool = False
) -> None:
    """To ``output``, which stays as it was if they fail, or else to standard output."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(replacing(output)) if output else sys.stdout.buffer
        if output and output.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        write_tables(tables, stream, output_format_for(output, name), raw)


def write_tables(tables: Iterator[Any], stream: BinaryIO, name: str, raw: bool) -> None:
    """Nothing is written before the first table is ready, so a refused file leaves no header."""
    is_shown = stream.isatty()
    if name == "parquet":
        if is_shown:
            raise InputError("Parquet is not for a terminal. Give a file with -o, or a pipe.")
        _write_parquet((pa.table(table.columns, table.column_names) for table in tables), stream)
        return
    for count, table in enumerate(tables):
        if name == "jsonl":
            values = zip(*map(as_values, table.columns), strict=True)
            lines = [_as_json(dict(zip(table.column_names, row, strict=True))) for row in values]
            lines = list(map(escape_controls, lines)) if is_shown else lines
        else:
            rows = list(zip(*(_spelled(cells, raw) for cells in table.columns), strict=True))
            header = [] if count else [[_cell(heading, raw) for heading in table.column_names]]
            separator = "\t" if name == "tsv" else ","
            cells = (map(escape_controls, row) if is_shown else row for row in header + rows)
            lines = [separator.join(row) or '""' for row in cells]
        stream.write("".join(line + "\n" for line in lines).encode(errors="backslashreplace"))


def _write_parquet(tables: Iterator[Any], stream: BinaryIO) -> None:
    import pyarrow.parquet

    group = [next(tables)]
    with pyarrow.parquet.ParquetWriter(stream, group[0].schema) as writer:
        for table in tables:
            if sum(map(len, group)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(group))
                group.clear()
            group.append(table)
        writer.write_table(pa.concat_tables(group))


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=str)
    except ValueError:
        return _as_json(_finite(value))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become strings."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _spelled(cells: Any, raw: bool) -> list[str]:
    values = as_values(cells)
    if is_list(cells):
        return [_cell("" if row is None else _as_json(row), raw) for row in values]
    if is_numeric(cells):
        return ["" if value is None else str(value) for value in values]
    texts = ["" if value is None else str(value) for value in values]
    spellings = {text: _cell(text, raw) for text in set(texts)}
    return [spellings[text] for text in texts]


def _cell(text: str, raw: bool) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if not raw and _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
