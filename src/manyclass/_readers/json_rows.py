"""JSON objects, in an array or one after another. Numbers stay text, as labels must."""

import json
import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._readers import limits
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.cells import TEXT
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import BLOCK_BYTES, text_blocks
from manyclass._readers.layout import check_width, is_number
from manyclass._readers.notation import Marks
from manyclass._readers.tables import BATCH_CELLS

_Record = dict[str, str | list[str | None] | None]
_NEXT = re.compile(r"[^\s,]")


def looks_like_json(file: DataFile) -> bool:
    """An array of anything but objects counts too: it is refused, rather than misread as CSV."""
    start = _start(file)
    if re.match(r'(.*\n\s*)?(\[\s*)?\{\s*("|\}|$)', start):
        return True
    first = start.partition("\n")[0].strip()
    try:
        return first.startswith("[") and (first == "[" or isinstance(json.loads(first), list))
    except (RecursionError, ValueError):
        return False


def read_json(file: DataFile) -> Iterator[Batch]:
    """The file is read twice, since a key may first appear in its last row."""
    has_lists: dict[str, bool] = {}
    last_line, is_lines = 0, True
    for line, _, record in _records(file):
        last_line, is_lines = line, is_lines and line > last_line
        for key, value in record.items():
            has_lists[key] = has_lists.get(key, False) or isinstance(value, list)
        check_width(len(has_lists), f"{file}, line {line}")
    marks = Marks(file.decimal == "," if file.decimal else None)
    origin = Origin(str(file), "line {}" if is_lines else "row {}", file, marks=marks)

    def batch(rows: dict[int, _Record]) -> Batch:
        columns = {k: _column([r.get(k) for r in rows.values()], has_lists[k]) for k in has_lists}
        return Batch("table", pa.table(columns), np.fromiter(rows, np.int64), origin)

    rows, length = {}, 0
    for number, (line, size, record) in enumerate(_records(file) if has_lists else (), 1):
        # A sparse vector holds far more than its text does.
        n_items = sum(len(value) for value in record.values() if isinstance(value, list))
        rows[line if is_lines else number], length = record, length + max(size, n_items)
        if length > BLOCK_BYTES or len(rows) * len(has_lists) >= BATCH_CELLS:
            yield batch(rows)
            rows, length = {}, 0
    if rows:
        yield batch(rows)


def _start(file: DataFile) -> str:
    blocks = (text for _, text in text_blocks(file, cuts_lines=True) if not text.isspace())
    return "".join(islice(blocks, 2))[:BLOCK_BYTES].lstrip()


def _column(values: list[Any], has_lists: bool) -> Any:
    if not has_lists:
        return pa.array(values, TEXT)
    return pa.array(
        [[v] if isinstance(v, str) else v for v in values], pa.large_list(pa.large_string())
    )


def _records(file: DataFile) -> Iterator[tuple[int, int, _Record]]:
    """Each with its first line, and about its length."""
    objects = _objects(file)
    first = list(islice(objects, 2))
    if len(first) == 1 and _start(file)[0] != "[" and (rows := _rows_within(first[0][2], file)):
        first = [(first[0][0], first[0][1] // len(rows), row) for row in rows]
    for line, size, content in chain(first, objects):
        try:
            yield line, size, dict(_flattened(content, "", file))
        except RecursionError:
            raise InputError(f"{file}, line {line}: the object is nested too deeply.") from None


def _objects(file: DataFile) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """No more than a few blocks are held, even if the whole file is one line."""
    blocks = (text for _, text in text_blocks(file, cuts_lines=True))
    text, at, line, is_in_array = "", 0, 1 + (file.skip_rows or 0), False
    while True:
        found = _NEXT.search(text, at)
        start = found.start() if found else len(text)
        at, line = start, line + text.count("\n", at, start)
        if not found:
            if not (text := next(blocks, "")):
                break
            at = 0
        elif found[0] == "[]"[is_in_array]:
            at, is_in_array = at + 1, not is_in_array
        else:
            try:
                if found[0] != "{":
                    raise ValueError("it does not start with {")
                content, at = _DECODER.raw_decode(text, start)
                if text.find("\\ud", start, at) > 0 or text.find("\\uD", start, at) > 0:
                    json.dumps(content, ensure_ascii=False).encode()  # Half a surrogate pair fails.
            except (RecursionError, ValueError) as error:
                reason = str(error)
                if isinstance(error, json.JSONDecodeError):
                    reason = f"{error.msg} at character {error.pos - start + 1}"
                    is_cut = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
                    if is_cut and len(text) - start > limits.LONGEST_LINE:
                        reason = (
                            f"it is longer than the limit of {limits.LONGEST_LINE:,} characters"
                        )
                    elif is_cut and (more := _at_least(len(text) - start, blocks)):
                        text, at = text[start:] + more, 0
                        continue
                raise InputError(
                    f"{file}, line {line}: this is not a JSON object ({reason}). "
                    'Write each row as an object, such as {"text": "hello", "label": "greeting"}.'
                ) from None
            yield line, at - start, content
            line += text.count("\n", start, at)
    if is_in_array:
        raise InputError(f"{file}: the array does not end with ]. The file may be cut short.")


def _at_least(length: int, texts: Iterator[str]) -> str:
    taken = []
    while length > 0 and (text := next(texts, "")):
        taken.append(text)
        length -= len(text)
    return "".join(taken)


def _rows_within(content: dict[str, Any], file: DataFile) -> list[dict[str, Any]]:
    """Those of a file's only object, if it is a whole table in one of the forms of pandas."""
    values, known = list(content.values()), file._known
    if file._to_predict and not known.width:
        return []  # Nothing says which columns are wanted.
    if all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        items = [item for cells in values for item in cells[:1]]
        is_vector = len(items) == 1 and isinstance(items[0], str) and is_number(items[0])
        if not is_vector and not any(isinstance(item, dict) for item in items):
            if file._to_predict and known.format.startswith("json"):  # Its rows may hold lists.
                message = f"{file}: its lists are read as columns. If it is one row, put it in []."
                warnings.warn(message, stacklevel=1)
            return [dict(zip(content, cells, strict=True)) for cells in zip(*values, strict=True)]
    nested = {f"{k}.{name}" for k, v in content.items() if isinstance(v, dict) for name in v}
    own = nested | {key for key, value in content.items() if not isinstance(value, dict)}
    if own & set(known.names):
        return []
    names, rows = content.get("columns", ()), content.get("data", ())
    is_split = type(names) is type(rows) is list
    if is_split and all(isinstance(cells, list) and len(cells) == len(names) for cells in rows):
        return [dict(zip(map(str, names), cells, strict=True)) for cells in rows]
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        outer, inner = (
            (not keys.isdisjoint(known.names), not all(map(str.isdigit, keys)), -len(keys))
            for keys in (set(content), set(values[0]))
        )
        if inner > outer:  # The columns' names are the model's, or no numbers, or else the fewer.
            return values
        return [{name: cells[key] for name, cells in content.items()} for key in values[0]]
    arrays = [v for v in values if isinstance(v, list) and v and all(type(r) is dict for r in v)]
    if len(arrays) > 1:
        raise InputError(f"{file} holds several arrays of rows. Save each in a file of its own.")
    return arrays[0] if arrays else []


def _flattened(record: dict[str, Any], prefix: str, file: DataFile) -> Iterator[tuple[str, Any]]:
    """An object inside another gives columns named "outer.inner"."""
    for key, value in record.items():
        if isinstance(value, dict | list) and not file._is_for_older_model:
            value = _unwrapped(value, file)
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", file)
        elif isinstance(value, list):
            is_plain = set(map(type, value)) <= {str}
            yield prefix + key, value if is_plain else list(map(_as_text, value))
        else:
            yield prefix + key, _as_text(value)


def _unwrapped(value: Any, file: DataFile) -> Any:
    """Lists of lists, and Spark ML's dense and sparse vectors, become one list."""
    if isinstance(value, list):
        while value and all(isinstance(item, list) for item in value):
            value = list(chain.from_iterable(value))
        return value
    match value:
        case {"type": "1", "values": list(values), **rest} if not any(rest.values()):
            return values
        case {"type": "0", "size": str(size), "indices": list(places), "values": list(values)}:
            if size.isdecimal() and len(size) < 20 and len(places) == len(values):
                check_width(int(size), str(file))
                filled = dict(zip(map(str, places), values, strict=True))
                dense = [filled.pop(str(place), "0") for place in range(int(size))]
                return value if filled else dense
    return value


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
