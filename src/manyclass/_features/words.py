"""Cutting texts into words, and words into n-grams. Saved models depend on where the cuts fall."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from manyclass._core.arrays import Integers

LONGEST_SPLIT_WORD = 40  # The n-grams of a longer word are those of its start.

# Thai, Lao, Tibetan, Myanmar, Khmer, Han, Hiragana and Katakana come without spaces, so each
# letter, with its marks, counts as a word. Python's tables have no scripts.
UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e5b\u0e81\u0e82\u0e84\u0e86-\u0e8a\u0e8c-\u0ea3\u0ea5\u0ea7-\u0ebd"
    "\u0ec0-\u0ec4\u0ec6\u0ec8-\u0ece\u0ed0-\u0ed9\u0edc-\u0edf\u0f00-\u0f47\u0f49-\u0f6c"
    "\u0f71-\u0f97\u0f99-\u0fbc\u0fbe-\u0fcc\u0fce-\u0fd4\u0fd9\u0fda\u1000-\u109f\u1780-\u17dd"
    "\u17e0-\u17e9\u17f0-\u17f9\u19e0-\u19ff\u2e80-\u2e99\u2e9b-\u2ef3\u2f00-\u2fd5\u3005\u3007"
    "\u3021-\u3029\u3038-\u303b\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fd-\u30ff\u31f0-\u31ff"
    "\u32d0-\u32fe\u3300-\u3357\u3400-\u4dbf\u4e00-\u9fff\ua9e0-\ua9fe\uaa60-\uaa7f\uf900-\ufa6d"
    "\ufa70-\ufad9\uff66-\uff6f\uff71-\uff9d\U00016fe2\U00016fe3\U00016ff0\U00016ff1"
    "\U0001aff0-\U0001aff3\U0001aff5-\U0001affb\U0001affd\U0001affe\U0001b000-\U0001b122"
    "\U0001b132\U0001b150-\U0001b152\U0001b155\U0001b164-\U0001b167\U0001f200\U00020000-\U0002a6df"
    "\U0002a700-\U0002b739\U0002b740-\U0002b81d\U0002b820-\U0002cea1\U0002ceb0-\U0002ebe0"
    "\U0002ebf0-\U0002ee5d\U0002f800-\U0002fa1d\U00030000-\U0003134a\U00031350-\U000323af"
)
# What Unicode 15 added, by category. Python 3.11 does not know these.
_ADDED = {
    "L": "\U0001123f\U00011240\U00011f02\U00011f04-\U00011f10\U00011f12-\U00011f33\U0001342f"
    "\U00013441-\U00013446\U0001df25-\U0001df2a\U0001e030-\U0001e06d\U0001e4d0-\U0001e4eb",
    "N": "\U00011f50-\U00011f59\U0001d2c0-\U0001d2d3\U0001e4f0-\U0001e4f9",
    "M": "\u0cf3\u0ece\U00010efd-\U00010eff\U00011241\U00011f00\U00011f01\U00011f03"
    "\U00011f34-\U00011f3a\U00011f3e-\U00011f42\U00013440\U00013447-\U00013455\U0001e08f"
    "\U0001e4ec-\U0001e4ef",
    "Cf": "\U00013439-\U0001343f",
}
_ASCII_WORD = re.compile(r"\w+|\S")
_WORD = re.compile("[uU][mU]*|[wm]+|s")  # In the letters of ``_Kinds``.
_KEPT_CODES = 2**17


def split_words(text: str) -> list[str]:
    """Runs of letters and digits, and each other sign alone, all in lower case."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = unicodedata.normalize("NFKC", text).casefold()
    if "i" in (kinds := text.translate(_KINDS)):
        text = "".join([letter for letter, kind in zip(text, kinds, strict=True) if kind != "i"])
        kinds = kinds.replace("i", "")
    return [text[word.start() : word.end()] for word in _WORD.finditer(kinds)]


def tidied(text: str) -> str:
    """Normalised as words are, with single spaces between its pieces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        if "i" in (kinds := text.translate(_KINDS)):
            text = "".join([sign for sign, kind in zip(text, kinds, strict=True) if kind != "i"])
    return " ".join(text.casefold().split())


def split_lines(text: str) -> tuple[str, Integers]:
    """:func:`split_words` of many lines at once, each of which ends in a line feed.

    It gives all the words, each after a space, and the number of words in each line.
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
    table = np.zeros(int(codes.max(initial=0)) + 1, np.uint8)
    table[codes] = 1
    table[table > 0] = [ord(_KINDS[code]) for code in np.flatnonzero(table).tolist()]
    kinds = table.take(codes)
    codes, kinds = codes[kinds != ord("i")], kinds[kinds != ord("i")]
    # A run of "u" or of "w" is a match of the first or the second branch of _WORD.
    runs = np.where(kinds == ord("U"), np.uint8(ord("u")), kinds)
    is_mark = kinds == ord("m")
    marks = np.flatnonzero(is_mark)
    bases = np.maximum.accumulate(np.where(is_mark[marks - 1], -1, marks - 1))
    runs[marks] = np.where(runs[bases] == ord("u"), ord("u"), ord("w"))
    is_shown = kinds != ord(" ")
    is_start = (kinds == ord("s")) | (kinds == ord("u")) | (is_shown & (runs != np.roll(runs, 1)))
    spaced = np.insert(codes[is_shown], np.flatnonzero(is_start[is_shown]), ord(" "))
    ends = np.flatnonzero(is_start).searchsorted(np.flatnonzero(codes == ord("\n")))
    return spaced.tobytes().decode("utf-32-le"), np.diff(ends, prepend=0)


def split_ngrams(word: str, lengths: Sequence[int]) -> list[str]:
    padded = f" {word[:LONGEST_SPLIT_WORD]} "
    return [padded[at : at + n] for n in lengths for at in range(len(padded) - n + 1)]


class _Kinds(dict[int, str]):
    """A letter for each character: i for an invisible one, u for one of an unspaced script and U
    for its marks, m for other marks, w for the rest of a word, s for a sign, or a space."""

    def __missing__(self, code: int) -> str:
        if (category := unicodedata.category(letter := chr(code))) == "Cn":
            found = (name for name, added in _ADDED.items() if re.match(f"[{added}]", letter))
            category = next(found, category)
        if category == "Cf" or "\ufe00" <= letter <= "\ufe0f":  # Soft hyphens, joiners, selectors.
            kind = "i"
        elif letter >= UNSPACED[0] and re.match(f"[{UNSPACED}]", letter):
            kind = "U" if category[0] == "M" else "u"
        elif category[0] in "LMN" or letter == "_":
            kind = "m" if category[0] == "M" else "w"
        else:
            kind = " " if letter.isspace() else "s"
        if code < _KEPT_CODES:
            self[code] = kind
        return kind


_KINDS = _Kinds()
