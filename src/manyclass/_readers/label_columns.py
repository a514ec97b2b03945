"""Which columns of a table hold the labels, where a row may have several."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_strings, distinct, is_list, is_text
from manyclass._readers.labels import (
    cells_of,
    choose_label_column,
    column_names,
    column_of,
    folded,
    required_label_column,
)

PLURAL_NAME = re.compile(
    r"(.*[\W_])?(labels|tags|keywords|genres|topics|categories|classes|subjects|targets|codes)"
)
_SINGULAR_NAME = re.compile(r"label|tag|keyword|genre|topic|category|class|target")
LABEL_PREFIX = re.compile(r"(labels?|tags?|class|target|y)(?=[\W\d_])", re.I)
_RANGE = re.compile(r"([1-9]\d{0,8})-([1-9]\d{0,8})")
_SET, _UNSET = {"1", "1.0", "1,0", "true"}, {"0", "0.0", "0,0", "false", ""}
_SET_IN_WORDS, _UNSET_IN_WORDS = {"yes", "y", "x", "t"}, {"no", "n", "f"}
_NAME_THEM = "--label a,b,c, --label 'tag_*' or --label 5-9 (label= in Python)"


def named_columns(batch: Batch, label: str | Sequence[str]) -> list[str]:
    """Each name may also be several with commas between, a pattern, or a range of numbers."""
    found = []
    for wanted in map(str, [label] if isinstance(label, str | int) else label):
        if column_of(batch, wanted) is not None:
            found.append(required_label_column(batch, wanted))
            continue
        for part in map(str.strip, wanted.split(",")):
            if column_of(batch, part) is None and (ends := _RANGE.fullmatch(part)):
                first, last = (required_label_column(batch, end) for end in ends.groups())
                names = column_names(batch)
                several = names[names.index(first) : names.index(last) + 1]
            else:
                several = [name for name in column_names(batch) if fnmatchcase(name, part)]
            found += several or [required_label_column(batch, part)]
    return list(dict.fromkeys(found))


def usual_columns(batch: Batch) -> list[str]:
    """Where the user names none: one that is called so, else those of 0 and 1, else the last."""
    if (named := column_named_as_labels(batch)) is not None:
        return [named]
    names = [name for name in column_names(batch) if batch.origin.types.get(name) != "index"]
    flags = [name for name in names if indicator(cells_of(batch, name)) is not None]
    run = list(takewhile(set(flags).__contains__, reversed(names)))[::-1]
    if run and (prefix := LABEL_PREFIX.match(run[-1])):
        run = [name for name in run if name.startswith(prefix[0])]
    if len(run) == len(names):
        raise InputError(
            f"{batch.origin.name}: every column holds only 0 and 1, so the labels cannot be told "
            f"from the features. Name them, as in {_NAME_THEM}."
        )
    if len(run) > 1:
        return run
    last = choose_label_column(batch, None)
    assert last is not None
    is_plain = _SINGULAR_NAME.fullmatch(folded(last)) or _repeats_its_words(cells_of(batch, last))
    return flags if len(flags) > 1 and (last in flags or not is_plain) else [last]


def column_named_as_labels(batch: Batch) -> str | None:
    names = column_names(batch)
    for pattern in ("label", "labels", "tags", PLURAL_NAME):
        for name in reversed(names):
            is_named = re.fullmatch(pattern, folded(name))
            if is_named and (pattern != PLURAL_NAME or _may_hold_lists(cells_of(batch, name))):
                return name
    return None


def list_column_before_texts(batch: Batch, last: str) -> str | None:
    """A list column with a name such as "tags", if the last column could not be the labels."""
    if batch.kind != "table" or folded(last) == "label" or not is_text(batch.cells[last]):
        return None
    named = column_named_as_labels(batch)
    if named is None or not is_list(batch.cells[named]):
        return None
    return named if 2 * len(distinct(batch.cells[last])[0]) > len(batch) else None


def columns_of_classes(batch: Batch, classes: Collection[str]) -> list[str]:
    """Those of 0 and 1 that are named after a model's labels."""
    named = [name for name in column_names(batch) if name in classes]
    return [name for name in named if indicator(cells_of(batch, name), in_words=True) is not None]


def indicator(cells: Any, *, in_words: bool = False) -> Array | None:
    """Which cells are set, if all are 0 or 1. An empty one is not set."""
    if is_list(cells):
        return None
    are_set, are_unset = (_SET | _SET_IN_WORDS, _UNSET | _UNSET_IN_WORDS)
    if not in_words:
        are_set, are_unset = _SET, _UNSET
    for some in (cells[:20], cells):  # The first few settle most columns.
        texts, codes = distinct(as_strings(some))
        texts = [text.strip().lower().replace("nan", "") for text in texts]
        if not set(texts) <= are_set | are_unset:
            return None
    if not (in_words or any(texts)):
        return None
    return np.array([text in are_set for text in texts], bool)[codes]


def indicators(batch: Batch, columns: Sequence[str]) -> list[Array] | None:
    """None if the columns hold the names of labels instead."""
    found = [indicator(cells_of(batch, name), in_words=True) for name in columns]
    if not any(flags is not None and flags.any() for flags in found) and any(
        flags is None for flags in found
    ):
        return None
    for name, flags in zip(columns, found, strict=True):
        if flags is None:
            _refuse_as_indicator(batch, name, columns)
    return [flags for flags in found if flags is not None]


def _refuse_as_indicator(batch: Batch, name: str, columns: Sequence[str]) -> None:
    texts, codes = distinct(as_strings(cells_of(batch, name)))
    is_odd = np.array([indicator([text], in_words=True) is None for text in texts])
    row = int(is_odd[codes].argmax())
    raise InputError(
        f"{batch.where(row)}: {quoted(name)} holds {quoted(texts[codes[row]])}, but the label "
        f"columns ({listed(columns)}) take 0 or 1. Mend it, or name the right columns, as in "
        f"{_NAME_THEM}."
    )


def _may_hold_lists(cells: Any) -> bool:
    return is_list(cells) or is_text(cells)


def _repeats_its_words(cells: Any) -> bool:
    """As lists of labels do, and texts do not."""
    if not is_text(cells):
        return is_list(cells)
    texts = distinct(cells)[0]
    return any("|" in text for text in texts[:20]) and len(texts) < len(cells)
