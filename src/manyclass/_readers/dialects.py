"""How a text table's cells are separated and quoted."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from manyclass._readers.layout import is_filled
from manyclass._readers.notation import Marks, read_cell

SEPARATORS = "\t;|,"


class Dialect(NamedTuple):
    separator: str  # A space stands for any run of spaces and tabs.
    is_padded: bool = False  # A space follows each separator.
    has_quotes: bool = True

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.is_padded or self.separator == " ",
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            strict=strict,
        )


def _split(lines: Sequence[str], dialect: Dialect) -> list[list[str]]:
    return list(filter(is_filled, dialect.reader(lines, strict=False)))


def find_dialect(lines: Sequence[str], separator: str | None) -> Dialect:
    separator = separator or _find_separator(lines[:100])
    is_padded = separator not in " \t" and _is_padded(lines[:100], separator)
    return Dialect(separator, is_padded, separator != "\t" or has_quoting(lines))


def _find_separator(lines: Sequence[str]) -> str:
    """The one that splits most rows alike, the first row above all, then into most cells."""

    def merit(separator: str) -> tuple[float, int]:
        rows = _split(lines, Dialect(separator, is_padded=separator != "\t"))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0, 0
        width, count = widths.most_common(1)[0]
        titles = next(place for place, row in enumerate(rows) if len(row) > 1)
        share = count / (len(rows) - titles)
        # A file of one column has commas in its texts, but none in its header.
        if titles and (share < 0.8 or count < 2 or titles > 3 * count):
            return 0, 0
        # Commas that split "1,5;2,5" leave the true separator in the cells.
        is_clean = separator != "," or not all(re.search("[\t;|]", "".join(row)) for row in rows)
        return share + (len(rows[0]) == width) / 2 - (not is_clean) / 4, width

    best = max(SEPARATORS, key=merit)
    if merit(best)[0] < 1 and _is_aligned_by_spaces(lines):
        return " "
    return best if merit(best)[0] else ","


def _is_aligned_by_spaces(lines: Sequence[str]) -> bool:
    """Text has spaces too, so only rows of equal length that are mostly numbers count."""
    rows = _split([line for line in lines if not line.startswith("#")], Dialect(" "))
    widths = Counter(map(len, rows)).most_common(1)
    if not widths or widths[0][0] < 2 or widths[0][1] < 0.9 * len(rows):
        return False
    cells = [cell for row in rows[-10:] for cell in row[:100]]
    return 3 * sum(read_cell(cell, Marks()) is not None for cell in cells) >= len(cells)


def _is_padded(lines: Sequence[str], separator: str) -> bool:
    """Whether a space follows each separator outside quotes, in all rows but perhaps the first."""
    text = re.sub(r'"[^"]*"', "x", "".join(lines[1:] or lines))
    n_separators = text.count(separator) - text.count(separator + "\n")
    return 0 < n_separators == text.count(separator + " ")


def has_quoting(lines: Sequence[str]) -> bool:
    """Many programs write tabs between cells, and quotes as they come."""
    if len({line.count("\t") for line in lines if line.strip()}) > 1:
        return True
    try:
        rows = list(Dialect("\t").reader(lines))
    except csv.Error:
        return False
    return len(rows) == len(lines)
