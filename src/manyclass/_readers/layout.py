"""Where a table starts among a file's first rows, and whether it has a header."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._readers import limits
from manyclass._readers.data_file import DataFile
from manyclass._readers.notation import MISSING_WORDS, Marks, read_cell
from manyclass._readers.orange import orange_header

SAMPLED_ROWS = 1000
MOST_TITLE_ROWS = 30

_SAMPLED_COLUMNS = 100
_HEADINGS = re.compile(
    r"(.*[_ ])?(labels?|class|target|category|intent|text|sentence|id|name)|[xy]", re.I
)
_LABEL_HEADINGS = re.compile(r"labels?|class|target", re.I)
_UNLIKE_A_NAME = re.compile(r"[\d.,!?]|\S +\S+ +\S")
_DASHES = re.compile(r"[\[(]?:?[-=\u2013\u2014]+:?[\])]?")
_SAY_WHICH = "Say which with --header or --no-header (DataFile's header= in Python)."


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    start: int  # The place of the table's first row, which may be its header.
    names: list[str]  # Empty for a column that is to be left out.
    header: list[str]  # As it is written. Empty if there is none.
    n_notes: int = 0  # Rows below the header that are no data.
    types: Mapping[str, str] = {}

    @property
    def has_header(self) -> bool:
        return bool(self.header)

    @property
    def first_data_row(self) -> int:
        return self.start + self.has_header + self.n_notes


def is_filled(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def numbered_name(place: int) -> str:
    return f"column {place + 1}"


def check_width(width: int, where: str) -> None:
    if width > limits.MOST_COLUMNS:
        raise InputError(
            f"{where}: there are more columns than the limit of {limits.MOST_COLUMNS:,}. "
            "Save so wide a table as LIBSVM or .npy."
        )


def check_names(names: Sequence[str], where: str) -> None:
    check_width(len(names), where)
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            f"{where}: more than one column is named {listed(repeated)}. Give each its own name."
        )


def is_heading(cell: str) -> bool:
    """A sentence such as "please change my name" is none."""
    return len(cell.split()) <= 3 and bool(_HEADINGS.fullmatch(cell.strip()))


def n_known_names(cells: Sequence[str], place: int, file: DataFile) -> int:
    """How many of a model's columns a file's row names, or 0 if that could be chance."""
    names = {name.casefold() for name in file._known.names if not name.isdigit()}
    count = len(names & {" ".join(cell.split()).casefold() for cell in cells})
    return count if 2 * count >= min(len(cells), len(names)) and count > bool(place) else 0


def find_layout(rows: Sequence[Row], file: DataFile, place: str) -> Layout:
    """``rows`` are the first that are not blank; ``place`` words a row's number."""
    rows = _with_trailing_separators(rows)
    start = 0 if file.skip_rows is not None else _find_start(rows, file)
    if start:
        warnings.warn(
            f"{file}: skipped {counted(start, 'title row')} above {place.format(rows[start].line)}"
            ". If that is wrong, give --skip-rows (DataFile's skip_rows= in Python).",
            stacklevel=1,
        )
    first, where = rows[start].cells, f"{file}, {place.format(rows[start].line)}"
    check_width(len(first), where)
    if file.header is not False and (orange := orange_header([r.cells for r in rows[start:][:9]])):
        names = _names(first, where)
        types = {name: kind for name, kind in zip(names, orange.types, strict=False) if kind}
        if unused := [name for name in types if types[name] == "ignore"]:
            message = f"{file} marks {listed(unused)} as no features, so they are left out."
            warnings.warn(message, stacklevel=1)
        return Layout(start, names, first, orange.n_rows - 1, types)
    if _has_header(rows[start:], file, where) if file.header is None else file.header:
        return Layout(
            start, _names(first, where), first, _has_dashes(rows[start + 1 :], file, place)
        )
    alike = [row.cells for row in rows[start:] if len(row.cells) == len(first)]
    used = max(max(_filled_places(alike)) + 1, file._known.width - 1)
    names = [numbered_name(k) if k < used else "" for k in range(len(first))]
    is_marked = all(cells[0].startswith("__label__") for cells in alike)
    return Layout(start, names, [], 0, {names[0]: "label"} if is_marked else {})


def _has_header(rows: Sequence[Row], file: DataFile, where: str) -> bool:
    first, known = rows[0].cells, file._known
    if n_known_names(first, 0, file):
        return True
    verdict = _judge(rows, file)
    if known.is_headless:
        numbers = list(filter(is_number, first))
        return verdict == "header" and (not numbers or (_counts_up(numbers) and len(rows) > 1))
    if verdict != "header" and first[1:] and first in (list(known.names), list(known.names[:-1])):
        return True  # The model's columns are named by numbers.
    if verdict == "either":
        raise InputError(
            f"{where}: {listed(first, 4)} could be the columns' names or a row of data. "
            + _SAY_WHICH
        )
    if verdict == "unproven" and any(_UNLIKE_A_NAME.search(cell) for cell in first):
        message = f"{where}: {listed(first, 4)} is taken for the header. Is it? {_SAY_WHICH}"
        warnings.warn(message, stacklevel=1)
    return verdict != "data"


def _names(header: Sequence[str], where: str) -> list[str]:
    """Repeats are numbered as pandas numbers them, so that its frames match the model."""
    names = [" ".join(name.split()) for name in header]
    taken, repeats, renamed = set(names), Counter[str](), []
    for place, name in enumerate(names):
        if name and repeats[name]:
            if _LABEL_HEADINGS.fullmatch(name):  # Its twin would give the answer away.
                check_names([name, name], where)
            while (new := f"{name}.{repeats[name]}") in taken:
                repeats[name] += 1
            names[place] = new
            renamed.append(new)
        repeats[name] += 1
    if renamed:
        warnings.warn(
            f"{where}: the header repeats a name, so the repeats are read as {listed(renamed)}. "
            "Leave a copy out with --ignore; if there is no header, give --no-header.",
            stacklevel=1,
        )
    return names


def _has_dashes(body: Sequence[Row], file: DataFile, place: str) -> bool:
    """Where other rows are all dashes too, they are rows whose every value is missing."""

    def is_dashes(row: Row) -> bool:
        filled = [cell for cell in map(str.strip, row.cells) if cell]
        return len(filled) > 1 and all(map(_DASHES.fullmatch, filled))

    if len(body) < 2 or not is_dashes(body[0]) or any(map(is_dashes, body[1:])):
        return False
    message = f"{file}, {place.format(body[0].line)}: skipped a row of dashes below the header."
    warnings.warn(message, stacklevel=1)
    return True


def _with_trailing_separators(rows: Sequence[Row]) -> Sequence[Row]:
    """The first row gets the empty cell that most of the others end with."""
    width = len(rows[0].cells)
    longer = [row.cells[-1] for row in rows if len(row.cells) == width + 1]
    if width > 1 and 2 * len(longer) > len(rows) - 1 and not is_filled(longer):
        return [Row(rows[0].line, [*rows[0].cells, ""]), *rows[1:]]
    return rows


def _filled_places(rows: Sequence[list[str]]) -> set[int]:
    return {place for cells in rows for place, cell in enumerate(cells) if cell.strip()}


def _find_start(rows: Sequence[Row], file: DataFile) -> int:
    """Rows are titles only if they are unlike the table, and a header or numbers follow them."""
    named = [n_known_names(row.cells, k, file) for k, row in enumerate(rows[:MOST_TITLE_ROWS])]
    if any(named) and file.header is not False:
        return named.index(max(named))
    if orange_header([row.cells for row in rows[:9]]):
        return 0
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda n: (widths[n] > 1 and n > 1, widths[n], n))
    is_titled = True  # Whether no row so far could be one of the table's.
    is_bare = True  # Whether each row so far is one lone cell, or a comment.
    for place, row in enumerate(rows[:MOST_TITLE_ROWS]):
        filled = _filled_places([row.cells])
        below = [r.cells for r in rows[place + 1 : place + 50] if len(r.cells) == width]
        used = _filled_places(below) - {0}  # A data frame's index has no name.
        is_full = len(row.cells) == width and (len(filled) > 1 or not used) and filled >= used
        if place and is_full:
            is_after_gap = row.line > rows[place - 1].line + 1
            is_first_heading = _is_heading(row.cells) and not any(
                _is_heading(above.cells) or above.cells == row.cells for above in rows[:place]
            )
            verdict = _judge(rows[place:], file) if is_titled or is_first_heading else None
            if verdict == "header":
                return place
            # One word straight above is rather the header of a lone column that has commas.
            is_set_off = is_after_gap or len(rows[0].cells) > 1 or " " in rows[0].cells[0]
            is_data = width > 2 and (is_set_off or any(map(is_number, row.cells)))
            if is_bare and (is_data or (is_set_off and verdict == "unproven")):
                return place
        is_comment = row.cells[0].startswith("#") and (len(row.cells) != width or not is_full)
        is_bare &= is_comment or (len(filled) == 1 and not is_number(row.cells[min(filled)]))
        is_titled &= not is_full
        is_bare &= is_titled
    return 0


def _is_heading(cells: list[str]) -> bool:
    """Whether a row that follows rows as full as itself must still be the header."""
    return 2 * sum(map(is_heading, cells)) > len(cells)


def is_number(cell: str) -> bool:
    return read_cell(cell, Marks()) is not None


def _unit(cell: str) -> str | None:
    reading = read_cell(cell, Marks())
    return reading.unit if reading else None


def _judge(rows: Sequence[Row], file: DataFile) -> str:
    """What the first row is: "header", "data", "either", or "unproven", which passes for one."""
    first = [cell.strip() for cell in rows[0].cells]
    body = [r.cells for r in rows[1:] if len(r.cells) == len(first) and r.cells != rows[0].cells]
    missing = {*MISSING_WORDS, *(word.lower() for word in (*file.missing, *file._known.missing))}
    numbers: list[str] = []  # Those of its cells that are numbers above numbers.
    n_names = 0  # How many are words above numbers.
    is_named = is_new = recurs = has_fractions = False
    for place in _some_places(len(first)):
        column = [cell for cells in body if (cell := cells[place].strip()).lower() not in missing]
        if (cell := first[place]).lower() in missing:
            continue
        sample = column[:50]
        is_numeric = sum(map(is_number, sample)) > len(sample) * (0.9 if sample[20:] else 0.5)
        # A name such as "400nm" is no number among plain ones.
        is_alike = is_numeric and _unit(cell) in {"", *map(_unit, sample)}
        if is_number(cell) and (is_alike or not sample):
            numbers.append(cell)
            has_fractions |= any("." in other or "," in other for other in sample)
        elif cell in column:
            recurs = True
        else:
            n_names += is_numeric
            is_named |= is_heading(cell)
            is_new |= len(column) >= 20 and min(Counter(column).values()) > 1
    if n_names:  # Beside several numbers, a word may be a slip in a row of data.
        return "header" if n_names >= len(numbers) or is_named or _counts_up(numbers) else "either"
    if is_named and not recurs and (not numbers or is_new or not _could_be_label(first)):
        return "header"
    if recurs or sum(row.cells == rows[0].cells for row in rows) > 2:
        return "data"
    if _counts_up(numbers):
        return "header" if has_fractions or len(numbers) >= 5 else "either"
    if numbers:
        return "either" if is_new else "data"
    if any(len(cell.split()) > 4 for cell in first) and not is_new:
        return "either"
    return "header" if is_new else "unproven"


def _some_places(width: int) -> list[int]:
    half = _SAMPLED_COLUMNS // 2
    return sorted({*range(min(half, width)), *range(max(0, width - half), width)})


def _could_be_label(cells: list[str]) -> bool:
    return any(cell.lower() in ("x", "y") for cell in cells)


def _counts_up(numbers: list[str]) -> bool:
    """Whether they begin as a data frame numbers columns that have no names."""
    start = numbers[: _SAMPLED_COLUMNS // 2 - 1]
    firsts = [first for first, least in ((0, 3), (1, 5)) if len(start) >= least]
    return any(start == [str(first + k) for k in range(len(start))] for first in firsts)
