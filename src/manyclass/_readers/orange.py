"""The two rows below the header in which Orange gives each column's type and role."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

_TYPES = {"continuous": "", "time": "", "discrete": "category", "string": "text"}
_TYPES |= {word[0]: kind for word, kind in _TYPES.items()} | {"text": "text", "": ""}
_ROLES = {"class": "label", "meta": "meta", "ignore": "ignore", "weight": "ignore"}
_ROLES |= {word[0]: role for word, role in _ROLES.items()}


class OrangeHeader(NamedTuple):
    n_rows: int  # That are not blank.
    types: list[str]  # Empty where the cells are left to show it.


def orange_header(rows: Sequence[list[str]]) -> OrangeHeader | None:
    """``rows`` are a table's first that are not blank. None if they are not Orange's."""
    if len(rows) < 3 or max(len(rows[1]), len(rows[2])) > len(rows[0]):
        return None
    flags = [re.split(r"(?<!\\) +", cell.strip()) for cell in rows[2]]
    has_roles = all(word in _ROLES or "=" in word or not word for cell in flags for word in cell)
    flags, body = (flags, rows[3:]) if has_roles else ([], rows[2:])
    written = [cell.strip() for cell in rows[1]]
    words = {*written, *(word for cell in flags for word in cell)}
    if not words & {"continuous", "discrete", "class", "meta"}:  # Lone letters may be data.
        return None
    kinds = []
    for place, word in enumerate(written):
        values = {cells[place].strip().replace(" ", "\\ ") for cells in body if cells[place:]}
        listed = re.split(r"(?<!\\) +", word)  # A category may list its values.
        if word not in _TYPES and not ((has_roles or listed[1:]) and values <= {*listed, "", "?"}):
            return None
        if word in values & {"continuous", "discrete"}:  # Then it is a value, and no type.
            return None
        kinds.append(_TYPES.get(word, "category"))
    roles = [next((_ROLES[word] for word in cell if word in _ROLES), "") for cell in flags]
    columns = list(zip_longest(kinds, roles, fillvalue=""))
    # Orange keeps every text as a "meta" column, even one that is all there is to learn from.
    has_features = any(not role for _, role in columns)
    meta = {"text": "ignore" if has_features else "text"}
    types = [meta.get(kind, "ignore") if role == "meta" else role or kind for kind, role in columns]
    return OrangeHeader(2 + has_roles, types)
