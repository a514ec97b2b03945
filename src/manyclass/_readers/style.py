"""How a file was written. A model keeps this, for new files that do not show it themselves."""

import codecs
from dataclasses import dataclass

NAMES_KEPT = 50


@dataclass(frozen=True)
class Style:
    """A record of the model file. What is empty is unknown, or has no meaning in the format."""

    format: str = ""
    names: tuple[str, ...] = ()  # The header's first.
    width: int = 0  # With the labels. 0 for a model from before styles were kept.
    separator: str = ""
    quote: str = ""
    encoding: str = ""  # If it had to be given.
    missing: tuple[str, ...] = ()
    sheet: str = ""

    def __post_init__(self) -> None:
        marks = (self.separator, self.quote)
        are_marks = all(len(mark) < 2 and mark not in ("\r", "\n", "\0") for mark in marks)
        if not (are_marks and is_encoding(self.encoding or "utf-8")):
            raise ValueError("the style of the training file is damaged")

    @property
    def is_headless(self) -> bool:
        """Whether it was a table that could have had a header, and had none."""
        return self.format in ("csv", "xlsx") and not self.names


def is_encoding(name: str) -> bool:
    try:
        "".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        return False
    return True
