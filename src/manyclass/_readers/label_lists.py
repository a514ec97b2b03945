"""A column whose cells each hold any number of labels, as lists or written out."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.deferred import pa
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._readers.cells import as_values, distinct, is_list, is_text

Row: TypeAlias = tuple[Any, ...]  # One row's labels.

BRACKETS = "[]"  # In a separator's place: each cell is written as a list.
SEPARATOR_NAMES = {"|": "bar", ";": "semicolon", ",": "comma", "\t": "tab", " ": "space"}

_MARKS = "|;,\n\t\uff1b\uff0c\u3001"  # The last three are the separators of Chinese and Japanese.
_COMMON = 0.05  # A mark in fewer of the different cells may be a part of some label.
_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|c?\((.*)\)|(?:set|character)\((?:0)?\)|<(.*)>", re.DOTALL)
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ITEM = re.compile(rf"\s*(?:(?:np\.str_\(|u)?({_QUOTED})\)?|([^,\"'\s][^,]*))\s*,?", re.DOTALL)
_NUMPY_NUMBER = re.compile(r"np\.\w+\((.*)\)")
_GAPS = frozenset({"", "NA", "NULL", "None", "nan", "NaN", "null"})  # Among lists, that is.
_FLAGS = {"0": False, "0.0": False, "0.": False, "false": False}
_FLAGS |= {"1": True, "1.0": True, "1.": True, "true": True}


def checked_separator(given: object) -> str:
    names = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"pipe": "|", "\\t": "\t"}
    if not isinstance(given, str) or len(mark := names.get(given, given)) != 1:
        raise InputError(
            f"The label separator must be one character, 'tab' or 'space', not {given!r}."
        )
    return mark


def find_separator(texts: Sequence[str]) -> str:
    """Of different cells that are known to hold any number of labels each."""
    texts = [text.strip() for text in texts if text.strip()]
    if are_bracketed(texts):
        return BRACKETS
    counts = {mark: sum(mark in text for text in texts) for mark in _MARKS + " "}
    common = (mark for mark in _MARKS if counts[mark] > _COMMON * len(texts))
    present = [mark for mark, count in counts.items() if count] or ["|"]
    return next(common, None) or min(
        present, key=lambda mark: len({label for text in texts for label in split(text, mark)})
    )


def best_separator(texts: Sequence[str], usual: str | None, classes: Collection[str]) -> str:
    """For a trained model: its own, unless another turns more of the cells into its classes."""

    def n_understood(mark: str) -> int:
        rows = (split(text, mark, classes) for text in texts[:1000])
        return sum(all(label in classes for label in row) for row in rows)

    marks = [usual or find_separator(texts), *(m for m in _MARKS + " " if m in "".join(texts))]
    if are_bracketed([text for text in texts if text not in classes]):
        return BRACKETS
    return max(marks, key=n_understood)


def as_written_lists(cells: Any) -> Any:
    """Texts that may each name several labels, as lists. Spaces are left within the labels."""
    texts, codes = distinct(cells)
    marks = (mark for mark in "|;," if any(mark in text for text in texts))
    separator = BRACKETS if are_bracketed(texts) else next(marks, "|")
    lists = pa.array([split(text, separator) for text in texts], pa.large_list(pa.large_string()))
    return lists.take(codes)


def are_bracketed(texts: Sequence[str]) -> bool:
    filled = [text for text in map(str.strip, texts) if text not in _GAPS]
    return 2 * sum(_items(text) is not None for text in filled) > len(filled)


def split(text: str, separator: str, whole: Collection[str] = ()) -> list[str]:
    """The labels in one cell. A cell that is among ``whole`` is one label."""
    if (text := text.strip()) in whole:
        return [text]
    if separator != BRACKETS:
        pieces = text.split() if separator == " " else text.split(separator)
    elif (items := _items(text)) is None:
        pieces = [] if text in _GAPS else [text]
    else:
        pieces = items
    return [piece.strip() for piece in pieces if piece.strip()]


def rows_of(
    cells: Any,
    separator: str,
    where: Callable[[int], str],
    whole: Collection[str] = (),
    *,
    as_text: bool,
) -> list[Row]:
    """Each row's labels. Rows that are written alike share one tuple."""
    if not is_text(cells):
        values = as_values(cells) if is_list(cells) else [[cell] for cell in as_values(cells)]
        shared: dict[Any, Any] = {}
        lists = [_present(row or (), where, number) for number, row in enumerate(values)]
        lists = [[shared.setdefault(label, label) for label in row] for row in lists]
        return _as_rows(lists, as_text)
    texts, codes = distinct(cells)
    for code, text in enumerate(texts if separator == BRACKETS else ()):
        if text.lstrip().startswith("[") and text not in whole and _items(text.strip()) is None:
            raise InputError(
                f"{where(int((codes == code).argmax()))}: {quoted(text)} is no complete list of "
                'labels. Write it like ["a", "b"].'
            )
    shared = {}
    lists = [[shared.setdefault(x, x) for x in split(text, separator, whole)] for text in texts]
    rows = _as_rows(lists, as_text=True)
    return [rows[code] for code in codes.tolist()]


def as_object_array(rows: Sequence[Row]) -> Array:
    return np.fromiter(rows, object, len(rows))


def _present(row: Sequence[Any], where: Callable[[int], str], number: int) -> list[Any]:
    if any(isinstance(label, list | dict | tuple) for label in row):
        raise InputError(
            f"{where(number)}: the labels are {quoted(row)}. Give a flat list of names or numbers."
        )
    labels = (label.strip() if isinstance(label, str) else label for label in row)
    return [label for label in labels if label is not None and label == label and label != ""]


def _as_rows(lists: list[list[Any]], as_text: bool) -> list[Row]:
    """Lists such as [0, 1, 1, 0] have a place for each label, which is named by its number."""
    filled = [row for row in lists if row]
    are_indicators = (
        len(set(map(len, filled))) == 1
        and all(str(flag).lower() in _FLAGS for row in filled for flag in row)
        and any(len(set(row)) < len(row) for row in filled)
    )
    if are_indicators:
        lists = [[k for k, flag in enumerate(row) if _FLAGS[str(flag).lower()]] for row in lists]
    return [tuple(dict.fromkeys(map(str, row) if as_text else row)) for row in lists]


def _items(text: str) -> list[str] | None:
    """Of a list as JSON, Python, NumPy, R, Spark, PostgreSQL or Stack Exchange writes it."""
    if not (found := _LIST.fullmatch(text)):
        return None
    inside, items, at = (found[found.lastindex].strip() if found.lastindex else ""), [], 0
    if text[0] == "<":
        return inside.split("><")
    if re.fullmatch(r"[-\d.\s]+", inside):  # NumPy puts no commas between numbers.
        return inside.split()
    while at < len(inside):
        if not (item := _ITEM.match(inside, at)):
            return None
        at, bare = item.end(), (item[2] or "").strip()
        if item[1]:
            items.append(_unquoted(item[1]))
        elif bare not in _GAPS:
            items.append(number[1] if (number := _NUMPY_NUMBER.fullmatch(bare)) else bare)
    return items


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1]
    for read in (json.loads, ast.literal_eval):  # The pattern has made sure that it is a string.
        try:
            with warnings.catch_warnings(action="ignore"):
                return str(read(item)).encode().decode()  # Half a surrogate pair fails.
        except (SyntaxError, ValueError):
            continue
    return item[1:-1]
