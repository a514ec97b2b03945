"""Whether a column holds classes at all, asked before the fit."""

import re
import warnings
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._prediction.spellings import Meanings
from manyclass._readers.batch import Batch
from manyclass._readers.cells import is_text, matches
from manyclass._readers.label_columns import LABEL_PREFIX, PLURAL_NAME, indicator
from manyclass._readers.label_lists import BRACKETS
from manyclass._readers.labels import folded
from manyclass._workflows.train.tag_lists import list_of_tags

NAME_THE_LABEL = "Name the label column with --label (label= in Python)."

_ENOUGH_ROWS = 50  # In fewer, true classes often have one row each.
_MANY_VALUES = 50
_FEW_LISTS = 20
_OWN_NAMES = ("label", "class", "target", "y")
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
    """``counts`` are the labels' rows. Only a column that was a guess is refused here.

    ``guess`` is then what follows --label to confirm it.
    """
    names = [str(label).strip() for label in labels]
    as_ids = _as_identifiers(counts)
    doubt = _as_amounts(names, counts, column) or as_ids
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


def question_lists(
    labels: list[object], counts: Integers, where: str, column: str | None, *, is_named: bool
) -> None:
    """Ask whether cells that look like lists are lists. A few may well be meant as classes."""
    names = [label.strip() for label in labels if isinstance(label, str)]
    column = folded(column or "")
    if not (found := list_of_tags(names, column, 3 * int((counts == 1).sum()) > len(counts))):
        return
    example, separator = found
    keep = " To keep one tag a row, give --keep-label first." * (separator != " ")
    message = (
        f"{where}: it looks like lists of tags ({quoted(example)}). If a row may have several "
        f"labels, give --multi-label. If each of the {len(names):,} values is one class, give "
        f"--no-multi-label (multi_label=True or False in Python).{keep}"
    )
    is_plain = PLURAL_NAME.fullmatch(column) or separator in ("|", BRACKETS)
    if is_plain or len(names) > _FEW_LISTS or not is_named:
        raise InputError(message)
    warnings.warn(message, stacklevel=2)


def question_last_column(rows: Batch, column: str | None, classes: Array) -> None:
    """A run of 0/1 columns is all labels if it follows texts or is named so. ``rows`` lack one."""
    if rows.kind != "table" or len(classes) != 2 or folded(column or "label") in _OWN_NAMES:
        return
    columns = rows.cells.columns
    if any(indicator(cells) is None for cells in [list(map(str, classes)), *columns[-2:]]):
        return
    are_texts = (
        is_text(cells) and matches(cells[:20], r"\S \S+ \S+ \S").any() for cells in columns
    )
    if all(map(LABEL_PREFIX.match, [column or "", *rows.cells.column_names[-2:]])) or any(
        are_texts
    ):
        warnings.warn(
            f"{rows.origin.name}: only {quoted(column)} is taken for the label, and the columns of "
            "0 and 1 before it for features. If each stands for a label, give --multi-label; if "
            "not, name the label with --label (multi_label=True or label= in Python).",
            stacklevel=2,
        )


def question_tags(labels: list[object], counts: Integers, sizes: Integers, where: str) -> None:
    """``counts`` are the labels' rows, and ``sizes`` the rows' labels."""
    n_empty, n_single = int((sizes == 0).sum()), int((counts == 1).sum())
    if sizes.max() == 1 and not n_empty:
        doubt = (
            "every row has just one label. If a cell holds several, give the sign between them "
            "with --label-separator (label_separator= in Python); if not, leave out --multi-label"
        )
    elif len(sizes) >= _ENOUGH_ROWS and 2 * n_single > counts.sum():
        doubt = (
            f"most labels occur once ({listed(labels, 3)}), as ids do. Check --label and "
            "--label-separator (label= and label_separator= in Python)"
        )
    elif 2 * n_empty > len(sizes):
        doubt = (
            f"{n_empty:,} of {len(sizes):,} rows have no label, and teach the model to give none. "
            "If they have not been labelled yet, remove them"
        )
    else:
        _warn_of_gaps(list(map(str, labels)), where)
        return
    warnings.warn(f"{where}: {doubt}.", stacklevel=2)


def _as_identifiers(counts: Integers) -> _Doubt | None:
    """The share of the rows whose label occurs once estimates the least error of any model."""
    n_rows, n_single = int(counts.sum()), int((counts == 1).sum())
    if n_rows < _ENOUGH_ROWS or 2 * n_single <= n_rows:
        return None
    reason = f"it has {len(counts):,} values in {n_rows:,} rows, as an id or a measurement has"
    return _Doubt(reason, True, " If each is a list of labels, give --multi-label.")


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
