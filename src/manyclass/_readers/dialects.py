"""How a text table's cells are separated and quoted."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import Any, NamedTuple

from manyclass._readers.data_file import DataFile
from manyclass._readers.layout import MOST_TITLE_ROWS, is_filled, is_number, n_known_names

SEPARATORS = "\t;|,"

_QUOTED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')  # As R writes a header.


class Dialect(NamedTuple):
    separator: str  # A space stands for any run of spaces and tabs.
    is_padded: bool = False  # A space follows each separator.
    quote: str = '"'  # Empty if quotes are part of the text.
    escape: str = ""  # What marks a quote inside a cell, if it is not doubled.

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(
            map(self.unescaped, lines) if self.escape else lines,
            delimiter=self.separator,
            skipinitialspace=self.is_padded or self.separator == " ",
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            strict=strict,
        )

    def unescaped(self, text: str) -> str:
        """With its quotes doubled. The csv module's own way would also eat the marks of C:\\new."""
        if not self.escape:
            return text
        pieces = text.split(2 * self.escape)
        return self.escape.join(p.replace(self.escape + self.quote, 2 * self.quote) for p in pieces)


def find_dialect(lines: Sequence[str], separator: str | None, file: DataFile) -> Dialect:
    first, known = lines[:100], file._known
    separator = separator or _known_separator(first, file) or _find_separator(first)
    dialect = Dialect(separator, separator not in " \t" and _is_padded(first, separator))
    if file.quote:
        quotes = [file.quote.replace("none", "")]
    elif known.quote == "'" and not re.search(f'(?m)(^|{re.escape(separator)})"', "".join(lines)):
        quotes = ["'", '"']
    else:
        quotes = ['"', "'"]
    choices = [dialect._replace(quote=quote) for quote in quotes if quote != separator]
    first_choice, *others = (with_quoting(each, lines, file) for each in choices)
    if others and others[0].quote and others[0].quote in "".join(lines):
        misfits = [_n_misfits(lines, each) for each in (first_choice, others[0])]
        if 2 * misfits[1] < misfits[0]:
            return others[0]
        if not (misfits[1] or file._is_for_older_model) and _is_only_quote(lines, others[0]):
            return others[0]
    return first_choice


def _is_only_quote(lines: Sequence[str], dialect: Dialect) -> bool:
    """Whether cells start with it and with no other, as in Weka's files, and it joins no lines."""
    starts = re.findall(f"(?m)(?:^|{re.escape(dialect.separator)}) *([\"'])", "".join(lines))
    is_by_line = _widths(lines, dialect).total() == sum(bool(line.strip()) for line in lines)
    return set(starts) == {dialect.quote} and is_by_line


def with_quoting(dialect: Dialect, lines: Sequence[str], file: DataFile, width: int = 0) -> Dialect:
    """With backslashes before quotes, or with no quoting, if these lines read better that way."""
    if not dialect.quote or not any(dialect.quote in line for line in lines):
        return dialect
    if not dialect.escape and any("\\" + dialect.quote in line for line in lines):
        escaped = dialect._replace(escape="\\")
        dialect = min(dialect, escaped, key=lambda each: _n_misfits(lines, each))
    # Many programs write tabs between cells, and quotes as they come.
    was_unquoted = file._known.separator and not file._known.quote
    if (dialect.separator == "\t" or was_unquoted) and not (file.quote or dialect.escape):
        widths = [line.count(dialect.separator) + 1 for line in lines if line.strip()]
        rows = _widths(lines, dialect)
        is_joined = rows.total() < len(widths) and widths[0] in rows
        is_even = set(widths) == {width or widths[0]}
        is_sure = is_even and (widths[0] > 1 or file.separator or was_unquoted)
        if is_sure and (is_joined or _n_misfits(lines, dialect)):
            return dialect._replace(quote="")
    return dialect


def is_table(lines: Sequence[str], file: DataFile) -> bool:
    """Whether some separator splits nearly all of these first lines alike, but for titles."""
    if _known_separator(lines, file) or _QUOTED_NAMES.fullmatch(lines[0]):
        return True
    separator = _find_separator(lines)
    body = list(dropwhile(lambda line: separator not in line or line[0] == "#", lines))
    n_titles = sum(bool(line.strip()) and line[0] != "#" for line in lines[: -len(body)])
    for quote, escape in (('"', ""), ('"', "\\"), ("'", ""), ("'", "\\"), ("", "")):
        widths = _widths(body, Dialect(separator, separator != "\t", quote, escape))
        count = max((n for width, n in widths.items() if width > 1), default=0)
        if count >= max(2, n_titles, 0.8 * widths.total()):
            return True
    return False


def _split(lines: Sequence[str], dialect: Dialect) -> list[list[str]]:
    return list(filter(is_filled, dialect.reader(lines, strict=False)))


def _widths(lines: Sequence[str], dialect: Dialect) -> Counter[int]:
    """Of the rows that are not blank lines. One whose quotes do not match has the width 0."""
    reader, widths = dialect.reader(lines), Counter[int]()
    while True:
        try:
            for cells in reader:
                widths.update(
                    [len(cells)] if cells[1:] or (cells and not cells[0].isspace()) else []
                )
        except csv.Error:
            widths[0] += 1
        else:
            return widths


def _n_misfits(lines: Sequence[str], dialect: Dialect) -> int:
    widths = _widths(lines, dialect)
    return widths.total() - max((n for width, n in widths.items() if width), default=0)


def _known_separator(lines: Sequence[str], file: DataFile) -> str | None:
    """The one that brings out a model's columns, by their names or else by their number."""
    known = file._known
    if not (known.width and lines):
        return None

    def n_names(separator: str) -> int:
        rows = _split(lines[:MOST_TITLE_ROWS], Dialect(separator, separator != "\t"))
        return max((n_known_names(row, place, file) for place, row in enumerate(rows)), default=0)

    if n_names(best := max(known.separator + SEPARATORS, key=n_names)):
        return best
    if not known.separator:
        return None
    widths = set(_widths(lines, Dialect(known.separator, known.separator != "\t")))
    is_lone_number = widths == {1} and all(map(is_number, filter(str.strip, lines)))
    fits = widths in ({known.width}, {known.width - 1}) and (widths != {1} or is_lone_number)
    return known.separator if fits else None


def _find_separator(lines: Sequence[str]) -> str:
    """The one that splits most rows alike, the first row above all, then into most cells."""

    def merit(separator: str) -> tuple[float, int]:
        has_single = any(f"{separator}'" in separator + line for line in lines)
        return max(merit_with(separator, quote) for quote in "\"'"[: 1 + has_single])

    def merit_with(separator: str, quote: str) -> tuple[float, int]:
        rows = _split(lines, Dialect(separator, separator != "\t", quote))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0, 0
        width, count = widths.most_common(1)[0]
        titles = next(place for place, row in enumerate(rows) if len(row) > 1)
        count += len(rows[titles]) == width - 1  # Row names may have no heading.
        share = count / (len(rows) - titles)
        # A file of one column has commas in its texts, but none in its header.
        if titles and (share < 0.8 or count < 2 or titles > 3 * count):
            return 0, 0
        # Commas that split "1,5;2,5" leave the true separator in the cells.
        is_clean = separator != "," or not all(re.search("[\t;|]", "".join(row)) for row in rows)
        return share + (len(rows[0]) == width) / 2 - (not is_clean) / 4, width

    if lines and _QUOTED_NAMES.fullmatch(lines[0]):
        return " "
    best = max(SEPARATORS, key=merit)
    if merit(best)[0] < 1 and _is_aligned_by_spaces(lines):
        return " "
    return best if merit(best)[0] else ","


def _is_aligned_by_spaces(lines: Sequence[str]) -> bool:
    """Text has spaces too, so only rows of equal length that are mostly numbers count."""
    rows = _split([line for line in lines if not line.startswith("#")], Dialect(" "))
    rows = rows[1:] if len(rows) > 2 else rows  # A header may lack a cell.
    widths = Counter(map(len, rows)).most_common(1)
    if not widths or widths[0][0] < 2 or widths[0][1] < 0.9 * len(rows):
        return False
    cells = [cell for row in rows[-10:] for cell in row[:100]]
    return 3 * sum(map(is_number, cells)) >= len(cells)


def _is_padded(lines: Sequence[str], separator: str) -> bool:
    """Whether a space follows each separator outside quotes, in all rows but perhaps the first."""
    text = re.sub(r'"[^"]*"', "x", "".join(lines[1:] or lines))
    n_separators = text.count(separator) - text.count(separator + "\n")
    return 0 < n_separators == text.count(separator + " ")
