"""Whether a column holds classes at all, asked before the fit."""

import re
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._prediction.spellings import Meanings

NAME_THE_LABEL = "Name the label column with --label (label= in Python)."

_ENOUGH_ROWS = 50  # In fewer, true classes often have one row each.
_MANY_VALUES = 50
_ENOUGH_LISTS = 10
_MOST = 0.9
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|INR)"
_AMOUNT = re.compile(rf"-?(?:({_CURRENCY})\s?)?(-?\d[\d,.'\s]*?)(?:\s?({_CURRENCY}))?")
_AMOUNT_WORDS = re.compile(r"(price|amount|cost|salary|income|revenue|total|fare|charge)s?\b")
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "?", "#n/a", "<na>", "\\n"}


class _Doubt(NamedTuple):
    reason: str
    is_grave: bool  # Then the fit would be long, and its model of no use.
    remedy: str = ""


def question_labels(
    labels: list[object], counts: Integers, where: str, column: str | None, guess: str | None
) -> None:
    """``counts`` are the labels' rows. Only a column that was a guess is ever refused.

    ``guess`` is then what follows --label to confirm it.
    """
    names = [str(label).strip() for label in labels]
    as_ids = _as_identifiers(counts)
    doubt = _as_tags(names) or _as_amounts(names, counts, column) or as_ids
    if doubt is None:
        _warn_of_gaps(names, where)
    elif guess and (doubt.is_grave or as_ids):
        raise InputError(
            f"{where}: {doubt.reason}, so it does not seem to hold the labels. {NAME_THE_LABEL} "
            f"To train on this one as it is, give --label {guess}.{doubt.remedy}"
        )
    else:
        warnings.warn(
            f"{where}: {doubt.reason}. Each of the {len(names):,} values becomes a class."
            f"{doubt.remedy} If the labels are in another column, name it with --label (label= in "
            "Python).",
            stacklevel=2,
        )


def _as_identifiers(counts: Integers) -> _Doubt | None:
    """The share of the rows whose label occurs once estimates the least error of any model."""
    n_rows, n_single = int(counts.sum()), int((counts == 1).sum())
    if n_rows < _ENOUGH_ROWS or 2 * n_single <= n_rows:
        return None
    reason = f"it has {len(counts):,} values in {n_rows:,} rows, as an id or a measurement has"
    return _Doubt(reason, is_grave=True)


def _as_amounts(names: list[str], counts: Integers, column: str | None) -> _Doubt | None:
    """Classes may be numbered too, so it takes a sign of money or of measurement."""
    found = [match for match in map(_AMOUNT.fullmatch, names) if match]
    if len(names) <= _MANY_VALUES or len(found) < _MOST * len(names):
        return None
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", column or "").lower()
    is_class_name = re.search(r"\b(id|code|class|band|group|type|cent(er|re))\b", words)
    is_named = _AMOUNT_WORDS.search(words) and not is_class_name
    is_money = bool(is_named) or 2 * sum(bool(m[1] or m[3]) for m in found) > len(found)
    n_measured = sum(bool(re.search(r"[.,]\d*[1-9]|00(\.0+)?$", match[2])) for match in found)
    is_measured = 2 * n_measured > len(found) and counts.min() < counts.max()
    has_single_rows = (counts == 1).mean() > 1 - _MOST
    if not (is_money or (is_measured and (has_single_rows or len(names) > 4 * _MANY_VALUES))):
        return None
    examples = listed([names[place] for place in np.argsort(-counts, kind="stable")[:3]])
    return _Doubt(
        f"it looks like prices or measurements ({examples})",
        is_grave=bool(is_money or has_single_rows),
        remedy=" To predict an amount, use regression, or group the amounts into a few ranges.",
    )


def _as_tags(names: list[str]) -> _Doubt | None:
    """A tag turns up at any place in a list. The steps of a path, such as a|b|c, keep theirs."""
    for separator in "|;, ":
        lists = [[tag.strip() for tag in name.split(separator)] for name in names]
        places = defaultdict(set)
        for tags in lists:
            for place, tag in enumerate(tags):
                places[tag].add(place)
        several = [tags for tags in lists if len(tags) > 1]
        loose = [tags for tags in several if any(len(places[tag]) > 1 for tag in tags)]
        is_plausible = separator == "|" or len(places) < len(names)  # Names hold commas too,
        if separator == " ":  # and spaces, but their words are in no alphabetical order.
            are_sorted = [tags == sorted(tags) for tags in several if len(tags) > 2]
            is_plausible = sum(are_sorted) > _MOST * max(len(are_sorted), _ENOUGH_LISTS)
        if is_plausible and len(loose) > 2 and 2 * len(loose) > max(len(several), len(names) / 2):
            how = " with --keep-label first (DataFile's keep_label= in Python)" * (separator == "|")
            return _Doubt(
                f"it looks like lists of tags ({quoted(separator.join(loose[0]))})",
                is_grave=len(names) > _MANY_VALUES,
                remedy=f" A model gives each row one label: keep one tag a row{how}.",
            )
    return None


def _warn_of_gaps(names: list[str], where: str) -> None:
    """R writes NA for no label. Among words, though, it may be North America."""
    gaps = [name for name in names if name.lower() in _NO_VALUE]
    n_values = sum(meaning is not None for meaning in map(Meanings(()).of, names)) if gaps else 0
    if n_values > 1 and len(gaps) + n_values == len(names):
        warnings.warn(
            f"{where}: {listed(gaps)} is taken for a class. If it means that a row has no label, "
            "empty those cells, and the rows will be left out.",
            stacklevel=2,
        )
