"""Which labels are one number or one truth value, however they are written."""

import re
from collections.abc import Hashable, Iterable
from decimal import Decimal

import numpy as np

# A zero in front, as in 007, marks a code.
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*|,00?)?|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_DOTTED = re.compile(r"(\d{1,18})\.(\d{1,18})", re.ASCII)
_FLOAT_DIGITS = 15
# A label of the first form is a code, if some label that is no number has the second.
_CODES_BESIDE = {
    re.compile(r"\d+\.\d*0"): re.compile(r"[A-Za-z]*\d+\.\d[\d.]*"),  # 250.0 beside V10.1 or 1.2.3
    re.compile(r"\d+[eE]\d+"): re.compile(r"(?i)[a-z]*\d+[a-z]+\d[a-z\d]*"),  # 1E5 beside 1A5
    re.compile(r"\d+,00?"): re.compile(r"\d+(,\d+)+"),  # 1,0 beside 1,2
}


class Meanings:
    """What labels stand for. The ``known`` ones show whether seeming numbers are codes."""

    def __init__(self, known: Iterable[object]) -> None:
        texts = [name.strip() for name in known if isinstance(name, str)]
        others = [text for text in texts if not _NUMBER.fullmatch(text)]
        self._code_forms = [
            form for form, sign in _CODES_BESIDE.items() if any(map(sign.fullmatch, others))
        ]
        dotted = [found.groups() for found in map(_DOTTED.fullmatch, texts) if found]
        # Numbers have a fixed count of decimals, or else no zeros at the end.
        self._dotted = set(dotted) if len({len(after) for _, after in dotted}) > 1 else set()

    def of(self, label: object) -> Hashable | None:
        """Equal for labels that are one; None for a label that only its own spelling matches."""
        text = str(label).strip()
        if (word := text.lower()) in ("true", "false"):
            return word
        if not _NUMBER.fullmatch(text) or (isinstance(label, str) and self._is_code(text)):
            return None
        value = Decimal(text.replace(",", "."))
        if len(value.as_tuple().digits) < _FLOAT_DIGITS or value == value.to_integral_value():
            return value
        # A float in full: NumPy saves 0.1 as 1.000000000000000056e-01, and float32 is further off.
        with np.errstate(over="ignore"):
            single = np.float32(double := float(value))
        return Decimal(str(single) if float(single) == double else repr(double))

    def _is_code(self, text: str) -> bool:
        """Versions, sections and diagnoses count up after the dot: 1.9, 1.10; 250.00, 250.01."""
        if any(form.fullmatch(text) for form in self._code_forms):
            return True
        if not (found := _DOTTED.fullmatch(text)) or len(found[2]) < 2 or text[-1] != "0":
            return False
        before, after = found.groups()
        neighbours = {after[:-1] + digit for digit in "123"} | {str(int(after) - 1)}
        return any((before, neighbour) in self._dotted for neighbour in neighbours)


def by_meaning(labels: Iterable[object], meanings: Meanings) -> dict[Hashable, list[object]]:
    """The spellings of each number and truth value, with the plainest first."""
    found: dict[Hashable, list[object]] = {}
    for label in labels:
        if (meaning := meanings.of(label)) is not None:
            found.setdefault(meaning, []).append(label)
    return {meaning: sorted(names, key=_plainness) for meaning, names in found.items()}


def may_differ(first: object, second: object) -> bool:
    """Whether two spellings of one number could well be two codes, as 1.1 and 1.10 could."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    texts = [first.strip(), second.strip()]
    is_catalogue = any(re.fullmatch(r"\d+E[1-9]\d*", text) for text in texts)
    return texts[0] != texts[1] and (is_catalogue or all(map(_DOTTED.fullmatch, texts)))


def _plainness(label: object) -> tuple[bool, int, bool, str]:
    text = str(label)
    return "e" in text.lower(), len(text), text.isupper(), text
