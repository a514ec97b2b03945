"""Weka's ARFF: declared attributes, then rows that are full or sparse."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._readers.batch import Batch, lines_of
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import numbered_lines, text_blocks
from manyclass._readers.layout import check_names, check_width
from manyclass._readers.tables import BATCH_CELLS, columns_of

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)", re.I)
_VALUE = rf"""\s*+({_QUOTED}|(?!['"])[^,%]*+)\s*+(,|%.*|$)"""
_DENSE_ITEM, _SPARSE_ITEM = re.compile("()" + _VALUE), re.compile(r"\s*+(\d{1,9})\s" + _VALUE)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC = ("numeric", "real", "integer")


class _Attribute(NamedTuple):
    name: str
    values: frozenset[str | None] | None  # What a nominal one may be.
    default: str | None  # What a sparse row means by leaving it out.


def read_arff(file: DataFile) -> Iterator[Batch]:
    stripped = ((number, text.strip()) for number, text in numbered_lines(text_blocks(file)))
    lines = ((number, text) for number, text in stripped if text and not text.startswith("%"))
    attributes = _read_header(lines, file)
    names = [attribute.name for attribute in attributes]
    nominal = {place: a.values for place, a in enumerate(attributes) if a.values is not None}
    origin = lines_of(file, types={names[place]: "category" for place in nominal})
    while some := list(islice(lines, max(1, min(BATCH_CELLS // len(names), 2**13)))):
        rows = []
        for number, text in some:
            try:
                rows.append(_row(text, attributes, nominal))
            except ValueError as error:
                raise InputError(f"{origin.where(number)}: {error}") from None
        cells = pa.table(columns_of(rows, len(names)), names=names)
        yield Batch("table", cells, np.array([number for number, _ in some]), origin)


def _read_header(lines: Iterator[tuple[int, str]], file: DataFile) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, text in lines:
        where = f"{file}, line {number}"
        if text.lower().startswith("@data") and attributes:
            check_names([attribute.name for attribute in attributes], where)
            return attributes
        if not text.lower().startswith("@relation"):
            try:
                attributes.append(_attribute(text))
            except ValueError as error:
                raise InputError(f"{where}: {error}") from None
            check_width(len(attributes), where)
    raise InputError(f"{file} has no @data line. It may be cut short.")


def _attribute(text: str) -> _Attribute:
    if not (found := _ATTRIBUTE.match(text)):
        raise ValueError(f"{quoted(text)} is not '@attribute NAME TYPE'. Mend the line.")
    name, kind = _unquoted(found[1]) or "?", found[2]
    if kind.startswith("{"):
        values = [value for _, value in _items(kind[1:-1], _DENSE_ITEM)]
        return _Attribute(name, frozenset([*values, None]), values[0])
    if kind.lower() not in (*_NUMERIC, "string", "date"):
        raise ValueError(
            f"the type {quoted(kind)} cannot be read. Use numeric, string, date or {{a, b}}."
        )
    return _Attribute(name, None, "0" if kind.lower() in _NUMERIC else None)


def _row(
    text: str, attributes: list[_Attribute], nominal: dict[int, frozenset[str | None]]
) -> list[str | None]:
    if re.search(r",\s*\{[\d.]+\}$", text[-40:]):
        raise ValueError("the row ends with a weight, which cannot be used. Remove it.")
    if text.startswith("{"):
        cells = _sparse_row(text, attributes)
    else:
        cells = [value for _, value in islice(_items(text, _DENSE_ITEM), 2 * len(attributes))]
    if len(cells) != len(attributes):
        raise ValueError(
            f"the row has {counted(len(cells), 'value')}, but the header declares "
            f"{len(attributes):,}. Mend the line."
        )
    for place, values in nominal.items():
        if cells[place] not in values:
            raise ValueError(
                f"{quoted(attributes[place].name)} has {quoted(cells[place])}, but the header "
                f"declares {listed(sorted(filter(None, values)))}. Mend one of them."
            )
    return cells


def _sparse_row(text: str, attributes: list[_Attribute]) -> list[str | None]:
    if not text.endswith("}"):
        raise ValueError("the row does not end with }. The file may be cut short.")
    cells, seen = [attribute.default for attribute in attributes], set()
    for index, value in _items(text[1:-1], _SPARSE_ITEM) if text[1:-1].strip() else ():
        if (place := int(index)) >= len(cells) or place in seen:
            raise ValueError(f"the index {place} is repeated, or past the last attribute. Mend it.")
        cells[place] = value
        seen.add(place)
    return cells


def _items(text: str, item: re.Pattern[str]) -> Iterator[tuple[str, str | None]]:
    at = 0
    while found := item.match(text, at):
        value = found[2].strip()
        yield found[1], None if value == "?" else _unquoted(value)
        if found[3] != ",":
            return
        at = found.end()
    raise ValueError(f"{quoted(text[at:])} is no value, or its quotes do not match. Mend the line.")


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"":
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value[1:-1])
