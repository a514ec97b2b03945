"""HTML in which every string is text, unless it was built here."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

# Control characters, those that reorder or hide text, and lone surrogates, which UTF-8 lacks.
_INVISIBLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff]"
)
_VOID = frozenset({"input", "meta", "link"})
_LONGEST_NAME = 160


class Html(str):
    """Markup. Any other string is escaped on its way into a page."""


Content: TypeAlias = "str | Iterable[Content] | None"


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if content is None or isinstance(content, str):
        return Html(_escaped(content or ""))
    return Html("".join(map(joined, content)))


def tag(name: str, /, *content: Content, **attributes: object) -> Html:
    """``class_`` is written ``class``, and ``aria_label`` ``aria-label``. None omits one."""
    opening = name
    for key, value in attributes.items():
        if value is not None and value is not False:
            written = "" if value is True else f'="{_escaped(str(value))}"'
            opening += f" {key.rstrip('_').replace('_', '-')}{written}"
    return Html(f"<{opening}>" if name in _VOID else f"<{opening}>{joined(content)}</{name}>")


def name(text: str, longest: int = _LONGEST_NAME) -> Html:
    """A user's name for something. Its spaces and its direction of writing stay inside it."""
    if len(text) > longest:
        text = f"{text[: longest - longest // 4]}…{text[-(longest // 4) :]}"
    return tag("bdi", text if text and text == text.strip() else f"“{text}”")


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], kinds: str) -> Html:
    """``kinds`` has a letter for each column: t for text, n for numbers."""
    classes = ["number" if kind == "n" else None for kind in kinds]
    head = [tag("th", h, class_=c, scope="col") for h, c in zip(headings, classes, strict=True)]
    body = [
        tag("tr", [tag("td", cell, class_=c) for cell, c in zip(row, classes, strict=True)])
        for row in rows
    ]
    return tag("table", tag("thead", tag("tr", head)), tag("tbody", body))


def percent(share: float | None) -> str:
    """An observed share. Only all is 100%, and only none is 0%."""
    if share is None:
        return "\N{EN DASH}"
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def number(value: float, digits: int = 3) -> str:
    rounded = float(f"{value:.{digits}g}") + 0.0  # Adding zero drops the sign of -0.
    text = f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e6 else f"{rounded:.{digits}g}"
    return text.replace("-", "\N{MINUS SIGN}").replace("inf", "∞")


def _escaped(text: str) -> str:
    return html.escape(_INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text))
