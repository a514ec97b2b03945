"""Weka's ARFF: declared attributes, then rows that are full or sparse."""

import re
from collections.abc import Iterator
from datetime import datetime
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

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*|[a-z]+)(.*)", re.I)
# Weka ends a word at a space as at a comma. Other programs leave the spaces in a value unquoted.
_WORD = re.compile(rf"""{_QUOTED}|[{{}}]|%.*|[^\s,%{{}}]+""")
_VALUE = rf"""\s*({_QUOTED}|(?![\s'"])[^,%]*)\s*(,|%.*|$)"""
_DENSE_ITEM, _SPARSE_ITEM = re.compile("()" + _VALUE), re.compile(r"\s*(\d{1,9})\s" + _VALUE)
# Java's letters for the parts of a date, by the start of their run.
_DATE_PARTS = {"yyy": "%Y", "yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d"}
_DATE_PARTS |= {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "D": "%j"}
_DATE_PARTS |= {"EEEE": "%A", "E": "%a", "z": "%Z", "Z": "%z", "X": "%z"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC = ("numeric", "real", "integer")


class _Attribute(NamedTuple):
    name: str
    values: frozenset[str | None] | None  # What a nominal one may be.
    default: str | None  # What a sparse row means by leaving it out.
    date_format: str = ""  # For strptime.


def read_arff(file: DataFile) -> Iterator[Batch]:
    stripped = ((number, text.strip()) for number, text in numbered_lines(text_blocks(file)))
    lines = ((number, text) for number, text in stripped if text and not text.startswith("%"))
    attributes = _read_header(lines, file)
    names = [attribute.name for attribute in attributes]
    nominal = {place: a.values for place, a in enumerate(attributes) if a.values is not None}
    dates = {k: a.date_format for k, a in enumerate(attributes) if a.date_format}
    origin = lines_of(file, types={names[place]: "category" for place in nominal})
    while some := list(islice(lines, max(1, min(BATCH_CELLS // len(names), 2**13)))):
        rows = []
        for number, text in some:
            try:
                rows.append(_row(text, attributes, nominal))
            except ValueError as error:
                raise InputError(f"{origin.where(number)}: {error}") from None
            for place in () if file._is_for_older_model else dates:
                rows[-1][place] = _iso_date(rows[-1][place], dates[place])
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
        inside = _inside_braces(kind)
        by_commas, by_words = _between_commas(inside), list(map(_value, _words(inside)))
        values = by_commas + by_words if "," in inside else by_words + by_commas
        if not values:
            raise ValueError(f"the quotes of {quoted(kind)} do not match. Mend the line.")
        return _Attribute(name, frozenset([*values, None]), values[0])
    if kind.lower() == "date" and (words := _words(found[3])):
        return _Attribute(name, None, None, _date_format(_unquoted(" ".join(words))))
    if kind.lower() not in (*_NUMERIC, "string", "date"):
        raise ValueError(
            f"the type {quoted(kind)} cannot be read. Use numeric, string, date or {{a, b}}."
        )
    return _Attribute(name, None, "0" if kind.lower() in _NUMERIC else None)


def _row(
    text: str, attributes: list[_Attribute], nominal: dict[int, frozenset[str | None]]
) -> list[str | None]:
    if re.search(r"[,\s]\{[\d.]+\}$", text[-40:]):
        raise ValueError("the row ends with a weight, which cannot be used. Remove it.")
    if text.startswith("{"):
        cells = _sparse_row(_inside_braces(text), attributes)
    elif len(cells := _between_commas(text)) != len(attributes):
        cells = list(map(_value, _words(text)))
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
    cells, seen = [attribute.default for attribute in attributes], set()
    words = _words(text)
    if len(words) % 2 == 0 and all(word.isdecimal() for word in words[::2]):
        items = list(zip(words[::2], map(_value, words[1::2]), strict=True))
    elif not (items := _items(text, _SPARSE_ITEM)):
        raise ValueError("the row is not a list of indices with their values. Mend the line.")
    for index, value in items:
        if (place := int(index)) >= len(cells) or place in seen:
            raise ValueError(f"the index {place} is repeated, or past the last attribute. Mend it.")
        cells[place] = value
        seen.add(place)
    return cells


def _inside_braces(text: str) -> str:
    words = [word for word in _WORD.finditer(text) if word[0][0] != "%"]
    if words[-1][0] != "}":
        raise ValueError("the line does not end with }. The file may be cut short.")
    return text[1 : words[-1].start()]


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word[0] != "%"]


def _between_commas(text: str) -> list[str | None]:
    return [value for _, value in _items(text, _DENSE_ITEM)]


def _items(text: str, item: re.Pattern[str]) -> list[tuple[str, str | None]]:
    """None at all, unless the whole text is such items between commas."""
    items, at = [], 0
    while found := item.match(text, at):
        items.append((found[1], _value(found[2].strip())))
        if found[3] != ",":
            return items
        at = found.end()
    return []


def _value(word: str) -> str | None:
    if word[:1] in ("'", '"') and not re.fullmatch(_QUOTED, word):
        raise ValueError(f"{quoted(word)} is no value, or its quotes do not match. Mend the line.")
    return None if word == "?" else _unquoted(word)


def _date_format(java: str) -> str:
    def part(found: re.Match[str]) -> str:
        if found[0][0] in "'%":
            return found[0].strip("'").replace("%", "%%")
        return next((v for k, v in _DATE_PARTS.items() if found[0].startswith(k)), found[0])

    return re.sub(r"'[^']*'|%|([A-Za-z])\1*", part, java)


def _iso_date(cell: str | None, date_format: str) -> str | None:
    """A cell that is not as declared stays as it is, to be read like any other."""
    try:
        moment = datetime.strptime(cell or "", date_format)
    except (ValueError, re.error):
        return cell
    return moment.isoformat(" ") if re.search("%[YymbBdj]", date_format) else str(moment.time())


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"":
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value[1:-1])
