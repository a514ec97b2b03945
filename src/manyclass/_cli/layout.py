"""How a summary is laid out: headings on the left, and their lines on the right."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from manyclass._core.control_codes import escape_controls

Facts: TypeAlias = dict[str, Any]
Lines: TypeAlias = list[tuple[str, str]]
Summariser: TypeAlias = Callable[[Facts], Lines]


def laid_out(lines: Lines) -> str:
    """Two columns. Only a terminal gets wrapped lines, so that a pipe can search them."""
    indent = max(len(heading) for heading, _ in lines) + 2
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10**6
    return "\n".join(
        textwrap.fill(
            escape_controls(text),
            max(width, 40),
            initial_indent=heading.ljust(indent),
            subsequent_indent=" " * indent,
            break_on_hyphens=False,  # A flag must stay whole.
        )
        for heading, text in lines
    )


def under(heading: str, texts: Iterable[str]) -> Lines:
    return [("" if place else heading, text) for place, text in enumerate(texts)]
