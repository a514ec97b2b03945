"""What the user has written about the classes."""

from dataclasses import dataclass

from manyclass._features.base import require_sound


@dataclass(frozen=True)
class LabelTexts:
    """A label may have several. It is spelled as it was given, and need not be in any row."""

    labels: list[str | int | float | bool]
    texts: list[str]

    def __post_init__(self) -> None:
        require_sound(len(self.labels) == len(self.texts) > 0, "the label texts")
