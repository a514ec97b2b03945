"""Deciding what each column is, from the training rows and from what the user has said."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._features.number_cells import is_missing_word
from manyclass._features.text import UNSPACED
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.cells import (
    as_lists,
    as_strings,
    is_blank,
    is_list,
    is_numeric,
    matches,
    parse_numbers,
)
from manyclass._readers.labels import column_of
from manyclass._readers.notation import CURRENCIES, DATE, DAY_FIRST, MONTH_FIRST, read_cell

Names = str | Sequence[str]

_SAMPLED_CELLS = 2000
_FEW_VALUES = 12
_LEAST_ROWS = 20  # With fewer, a column without repeats shows nothing.
_NAMES_A_THING = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z]I[dD]", re.DOTALL)
_NAMES_PROSE = re.compile(r"text|sentence|message|utterance|query|description|review", re.I)
_NAMES_A_ROW = re.compile(r"index|idx|key|(row|record)([\W_]?(number|num|no))?|#|unnamed: 0", re.I)


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named for each use."""

    text: Names = ()
    category: Names = ()
    number: Names = ()
    identifier: Names = ()
    ignore: Names = ()

    def named(self) -> list[tuple[str, str]]:
        """Each name with its role."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return [
            (str(name), role)
            for role, names in given.items()
            for name in ([names] if isinstance(names, str) else names)
        ]


class Kind(NamedTuple):
    role: str  # A field of ``Roles``, or "vector".
    unit: str = ""


def column_kinds(batch: Batch, roles: Roles) -> dict[str, Kind]:
    asked = _asked_roles(batch, roles)
    columns = dict(zip(batch.cells.column_names, batch.cells.columns, strict=True))
    kinds = {
        name: _kind(cells, asked.get(name) or batch.origin.types.get(name), batch.origin)
        for name, cells in columns.items()
    }
    suspects = {
        name: role
        for name, cells in columns.items()
        if name not in asked and name not in batch.origin.types
        if (
            role := _role_as_prose(name, kinds[name])
            or _role_as_identifier(name, cells, kinds[name])
        )
    }
    revised = kinds | {name: Kind(role) for name, role in suspects.items()}
    has_features = any(kind.role not in ("identifier", "ignore") for kind in revised.values())
    return revised if has_features else kinds


def _asked_roles(batch: Batch, roles: Roles) -> dict[str, str]:
    asked: dict[str, str] = {}
    for wanted, role in roles.named():
        if (name := column_of(batch, wanted)) is None:
            raise InputError(
                f"{batch.origin.name} has no feature column {quoted(wanted)} for {role}. "
                f"Its feature columns are {listed(batch.cells.column_names, 20)}."
            )
        if asked.setdefault(name, role) != role:
            raise InputError(
                f"{quoted(name)} is named for both {asked[name]} and {role}. Choose one."
            )
    return asked


def _kind(cells: Any, asked: str | None, origin: Origin) -> Kind:
    if asked not in (None, "number"):
        return Kind(asked or "")
    if is_numeric(cells) and cells.null_count < len(cells):
        return Kind("number")
    if not is_numeric(cells) and parse_numbers(as_strings(_sample(cells)))[1].all():
        return Kind("number")
    if as_lists(cells) is not None:
        return Kind("vector")
    trimmed = pc.utf8_trim_whitespace(as_strings(cells))
    filled = trimmed.filter(~is_missing_word(trimmed, origin))
    if not len(filled):
        return Kind(
            asked or ("ignore" if len(pc.unique(pc.fill_null(trimmed, ""))) == 1 else "category")
        )
    unit, is_number = _number_unit(_sample(filled).to_pylist(), origin)
    if asked or is_number:
        return Kind("number", unit)
    return Kind("category" if not is_list(cells) and _is_category(filled) else "text")


def _sample(cells: Any) -> Any:
    if len(cells) <= _SAMPLED_CELLS:
        return cells
    return cells.take(np.linspace(0, len(cells) - 1, _SAMPLED_CELLS).astype(np.int64))


def _number_unit(cells: list[str], origin: Origin) -> tuple[str, bool]:
    """What most cells wear, and whether they are numbers with at most a few slips among them.

    A slip is refused later, with its line: reading the column as text instead would hide it.
    """
    readings = [read_cell(cell, origin.marks) for cell in cells]
    units = Counter(reading.unit for reading in readings if reading)
    dates = Counter({unit: count for unit, count in units.items() if unit.startswith(DATE)})
    unit = next((u for u, count in units.items() if 2 * count > len(cells)), "")
    allowed = {"", unit, *CURRENCIES}
    if 2 * dates.total() > len(cells):
        unit = max((DATE, DAY_FIRST, MONTH_FIRST), key=lambda order: dates[order] * (order != DATE))
        allowed = set(dates)
        n_doubtful = sum(reading.value is None for reading in readings if reading)
        if unit == DATE and 2 * n_doubtful > len(cells):
            return unit, False  # Nothing says whether days or months come first.
    slips = [c for c, r in zip(cells, readings, strict=True) if not r or r.unit not in allowed]
    if 2 * len(slips) > len(cells):
        return unit, False
    is_habit = len(slips) >= max(3, len(cells) / 20)
    return unit, not (is_habit and (len(set(cells)) <= _FEW_VALUES or len(set(slips)) > 3))


def _is_category(filled: Any) -> bool:
    """Short values that repeat. Names such as "New York" count as one word."""
    distinct = pc.unique(filled)
    if len(distinct) > max(len(filled) / 2, min(len(filled) - 1, _FEW_VALUES)):
        return False
    distinct = _sample(distinct)
    unspaced = pc.count_substring_regex(distinct, f"[{UNSPACED}]").to_numpy()
    words = [
        len(text.split()) / (3 if text.istitle() else 1) + len(text) // 30
        for text in distinct.to_pylist()
    ]
    return bool(np.maximum(words, unspaced / 2).mean() < 2)


def _role_as_prose(name: str, kind: Kind) -> str | None:
    """However short its texts are, and however often they repeat."""
    return "text" if kind.role in ("category", "text") and _NAMES_PROSE.fullmatch(name) else None


def _role_as_identifier(name: str, cells: Any, kind: Kind) -> str | None:
    """None if it is none. The identifier of something that many rows share is a category."""
    if kind.role not in ("number", "category", "text") or kind.unit or is_list(cells):
        return None
    names_a_thing = bool(_NAMES_A_THING.fullmatch(name))
    is_named = names_a_thing or _NAMES_A_ROW.fullmatch(name)
    first = as_strings(cells[:200])  # These settle most columns, which keeps wide tables quick.
    if not is_named and len(pc.unique(first)) < max(_LEAST_ROWS, 0.98 * len(first)):
        return None
    if kind.role == "number" and matches(first, r"[.,]\d*[1-9]\d*$").any():
        return None
    texts = pc.utf8_trim_whitespace(as_strings(cells.filter(~is_blank(cells))))
    if not len(texts):
        return None
    share = len(pc.unique(texts)) / len(texts)
    if is_named and matches(texts, r"\s.*\s").mean() < 0.5:
        if share > (0.5 if names_a_thing else 0.9):
            return "identifier"
        return "category" if names_a_thing else None
    if share < 0.98 or len(texts) < _LEAST_ROWS:
        return None
    if kind.role == "number":  # A counter, with gaps where rows were held out.
        values = parse_numbers(texts)[0]
        is_whole = np.isfinite(values).all() and not (values % 1).any()
        is_dense = is_whole and np.ptp(values) < 1.5 * len(values) + 10
        return "identifier" if share == 1 and is_dense else None
    return "identifier" if matches(texts, r"^[[:graph:]]*\d[[:graph:]]*$").mean() > 0.9 else None
