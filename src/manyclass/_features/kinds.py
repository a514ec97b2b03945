"""Deciding what each column is, from the training rows and from what the user has said."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._features.notations import Notation
from manyclass._features.number_cells import declared_unit, is_missing_word
from manyclass._features.number_kinds import FEW_VALUES, doubt_of_points, find_numbers, shown_marks
from manyclass._features.words import UNSPACED
from manyclass._readers.arrow_types import INDEX
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.cells import (
    are_number_rows,
    as_lists,
    as_strings,
    evenly_sampled,
    in_one_piece,
    is_blank,
    is_list,
    is_numeric,
    matches,
    parse_numbers,
)
from manyclass._readers.dates import DATE
from manyclass._readers.labels import column_of

Names = str | Sequence[str]

_MOST_WARNINGS = 5
_LEAST_ROWS = 20  # With fewer, a column without repeats shows nothing.
_MEASURE = (
    r"^(\d+' ?\d+\x22?|[^\pL\d]?\d[\d.,]* (out of|per) .{1,15}|"  # 5'7", $55 per night
    r"\d{4}[- ]?[QW]\d\d?|Q\d[- ]\d{4}|(Ma[ry]|Ju[nl]|Jan|Feb|Apr|Aug|Sep|Oct|Nov|Dec)-\d\d)$"
)
_NAMES_A_THING = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z]I[dD]", re.DOTALL)
_NAMES_PROSE = re.compile(r"text|sentence|message|utterance|query|description|review", re.I)
_NAMES_A_ROW = re.compile(r"index|idx|key|(row|record)([\W_]?(number|num|no))?|#|unnamed: 0", re.I)
_NAMES_A_MEASURE = re.compile(
    r"(?:.*[\W_]|.*[a-z](?=[A-Z]))?(?i:rank(ing)?|pos(ition)?|place|placing|standing|percentile|"
    r"score|age|year|month|week|day|hour|time|step|level)(?:[\W_A-Z].*)?"
)


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named for each use."""

    text: Names = ()
    category: Names = ()
    number: Names = ()
    identifier: Names = ()
    ignore: Names = ()

    @classmethod
    def of(cls, *given: str | Sequence[str]) -> "Roles":
        """From a name or several for each use, in the fields' order."""
        return cls(*([names] if isinstance(names, str) else list(names) for names in given))

    def without(self, batch: Batch, column: str) -> "Roles":
        """With this column kept out of the features."""
        if any(column_of(batch, name) == column for name in (*self.ignore, *self.identifier)):
            return self
        return replace(self, ignore=[*self.ignore, column])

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
    notation: Notation | None = None  # Of numbers that are written as text.
    doubt: str = ""  # What the user should know of this choice, following the column's name.


def column_kinds(batch: Batch, roles: Roles) -> dict[str, Kind]:
    """It warns of each column that is left out unasked, or may be read otherwise than was meant."""
    asked, types = _asked_roles(batch, roles), batch.origin.types
    columns = dict(zip(batch.cells.column_names, batch.cells.columns, strict=True))
    declared = {name: "category" if role == "label" else role for name, role in types.items()}
    kinds = {
        name: _kind(name, cells, asked.get(name) or declared.get(name), batch.origin)
        for name, cells in columns.items()
    }
    revised = kinds | {
        name: kind
        for name, cells in columns.items()
        if name not in asked and name not in types
        if (kind := _by_name_or_values(name, cells, kinds[name]))
    }
    if any(kind.role not in ("identifier", "ignore") for kind in revised.values()):
        kinds = revised
    doubts = {name: kind.doubt for name, kind in kinds.items() if kind.doubt}
    for place, (name, doubt) in enumerate(list(doubts.items())[:_MOST_WARNINGS], 1):
        others = list(doubts)[place:] if place == _MOST_WARNINGS else []
        more = f" Check {listed(others)} too." if others else ""
        warnings.warn(f"{batch.origin.name}: {quoted(name)} {doubt}.{more}", stacklevel=1)
    return kinds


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


def _kind(name: str, cells: Any, asked: str | None, origin: Origin) -> Kind:
    if asked == INDEX:
        if name.startswith("__"):  # Dask's name for an index that has none.
            return Kind("ignore")
        return _left_out(name, _kind(name, cells, None, origin), "is the data frame's index")
    if asked not in (None, "number"):
        return Kind(asked or "")
    if (is_numeric(cells) or declared_unit(cells)) and cells.null_count < len(cells):
        return Kind("number", declared_unit(cells) or "")
    if as_lists(cells) is not None:
        return Kind("vector")
    texts = as_strings(cells)
    if not is_numeric(cells) and parse_numbers(sample := evenly_sampled(texts))[1].all():
        if origin.marks.comma is False or (origin.file and not origin.marks.is_assumed):
            return Kind("number")
        marks = shown_marks(name, texts, origin)
        doubt = doubt_of_points(sample) if marks.comma is None else ""
        return Kind("number", "", Notation(name, marks.comma, marks.point), doubt)
    trimmed = in_one_piece(pc.utf8_trim_whitespace(texts))
    filled = trimmed.filter(~is_missing_word(trimmed, origin))
    if not len(filled):
        return Kind(
            asked or ("ignore" if len(pc.unique(pc.fill_null(trimmed, ""))) == 1 else "category")
        )
    found = find_numbers(name, filled, origin, bool(asked))
    if asked and not found.is_number and are_number_rows(filled).all():
        return Kind("vector")
    if asked or found.is_number:
        return Kind("number", found.unit, found.notation, found.doubt)
    role = "category" if not is_list(cells) and _is_category(filled) else "text"
    doubt = found.doubt or ("" if is_list(cells) else _doubt_of_digits(filled, role))
    kept = f"So far it is read as {'a ' * (role != 'text')}{role}, which --{role} confirms"
    return Kind(role, doubt=doubt and f"{doubt}. {kept}")


def _doubt_of_digits(filled: Any, role: str) -> str:
    """Of many different cells that may be numbers or dates in an unknown notation."""
    sample = evenly_sampled(filled)
    is_rich = matches(sample, _MEASURE)
    if role == "text":
        n_digits = pc.count_substring_regex(sample, r"\d").to_numpy()
        is_rich |= 3 * n_digits >= pc.utf8_length(sample).to_numpy()
    elif len(pc.unique(sample)) <= FEW_VALUES:
        return ""
    if is_rich.mean() < 0.8:
        return ""
    return (
        f"has cells such as {quoted(sample[int(is_rich.argmax())])}. If they are numbers or dates, "
        "write them as 1234.5 or 2024-01-31"
    )


def _is_category(filled: Any) -> bool:
    """Short values that repeat. Names such as "New York" count as one word."""
    distinct = pc.unique(filled)
    if len(distinct) > max(len(filled) / 2, min(len(filled) - 1, FEW_VALUES)):
        return False
    distinct = evenly_sampled(distinct)
    unspaced = pc.count_substring_regex(distinct, f"[{UNSPACED}]").to_numpy()
    words = [
        len(text.split()) / (3 if text.istitle() else 1) + len(text) // 30
        for text in distinct.to_pylist()
    ]
    return bool(np.maximum(words, unspaced / 2).mean() < 2)


def _by_name_or_values(name: str, cells: Any, kind: Kind) -> Kind | None:
    """Prose, however short its texts are and however often they repeat; or an identifier."""
    if kind.role in ("category", "text") and _NAMES_PROSE.fullmatch(name):
        return Kind("text")
    if (role := _role_as_identifier(name, cells, kind)) == "identifier":
        return _left_out(name, kind, "seems to be an identifier")
    return Kind(role) if role else None


def _left_out(name: str, kind: Kind, why: str) -> Kind:
    flag = kind.role if kind.role in ("category", "text") else "number"
    return Kind(
        "identifier",
        doubt=f"{why}, and is left out. To use it, give --{flag} {quoted(name)} ({flag}= in "
        f"Python); --identifier {quoted(name)} confirms that it is one",
    )


def _role_as_identifier(name: str, cells: Any, kind: Kind) -> str | None:
    """None if it is none. The identifier of something that many rows share is a category."""
    if kind.role not in ("number", "category", "text") or is_list(cells):
        return None
    names_a_thing = bool(_NAMES_A_THING.fullmatch(name))
    is_named = names_a_thing or _NAMES_A_ROW.fullmatch(name)
    is_measure = kind.unit or _NAMES_A_MEASURE.fullmatch(name) or kind.doubt.startswith("holds")
    if kind.unit.startswith(DATE) or (is_measure and not is_named):
        return None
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
