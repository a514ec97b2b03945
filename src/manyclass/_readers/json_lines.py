"""JSON Lines: one object a line. Numbers are kept as text, so that labels stay as written."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._readers.batch import Batch, lines_of
from manyclass._readers.cells import TEXT
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import Block, text_blocks
from manyclass._readers.layout import check_width
from manyclass._readers.notation import Marks
from manyclass._readers.tables import BATCH_CELLS

_Record = dict[str, str | list[str | None] | None]
_ONE_A_LINE = "Put one object on each line, as jq -c '.[]' does for an array."


def read_json_lines(file: DataFile) -> Iterator[Batch]:
    """The file is read twice, since a key may first appear on its last line."""
    origin = lines_of(file, marks=Marks(file.decimal == "," if file.decimal else None))
    has_lists: dict[str, bool] = {}
    for block in text_blocks(file):
        for line, record in _records(block, file):
            for key, value in record.items():
                has_lists[key] = has_lists.get(key, False) or isinstance(value, list)
            check_width(len(has_lists), origin.where(line))
    size = max(1, BATCH_CELLS // max(len(has_lists), 1))
    for block in text_blocks(file) if has_lists else ():
        records = list(_records(block, file))
        for start in range(0, len(records), size):
            lines, some = zip(*records[start : start + size], strict=True)
            columns = {
                key: _column([r.get(key) for r in some], has_lists[key]) for key in has_lists
            }
            yield Batch("table", pa.table(columns), np.array(lines), origin)


def _column(values: list[Any], has_lists: bool) -> Any:
    if not has_lists:
        return pa.array(values, TEXT)
    return pa.array([[v] if isinstance(v, str) else v for v in values], pa.large_list(TEXT))


def _records(block: Block, file: DataFile) -> Iterator[tuple[int, _Record]]:
    for line, text in block.lines():
        if not text.strip():
            continue
        try:
            if not text.lstrip().startswith("{"):
                raise ValueError("it does not start with {")
            record = dict(_flattened(_DECODER.decode(text), ""))
            if "\\ud" in text or "\\uD" in text:
                json.dumps(record, ensure_ascii=False).encode()  # Half a surrogate pair fails.
        except (RecursionError, ValueError) as error:
            reason = str(error)
            if isinstance(error, json.JSONDecodeError):
                reason = f"{error.msg} at character {error.pos + 1}"
            raise InputError(
                f"{file}, line {line}: this is not a JSON object ({reason}). {_ONE_A_LINE}"
            ) from None
        yield line, record


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """An object inside another gives columns named "outer.inner"."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            is_plain = set(map(type, value)) <= {str}
            yield prefix + key, value if is_plain else list(map(_as_text, value))
        else:
            yield prefix + key, _as_text(value)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"it has the key {quoted(key)} twice")
        record[key] = value
    return record


# Python writes a data frame's missing numbers as NaN, which JSON itself does not have.
_DECODER = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda word: None if word == "NaN" else word,
    object_pairs_hook=_without_repeats,
)
