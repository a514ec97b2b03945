"""A text file in blocks of whole lines, whatever its encoding and line ends."""

import codecs
import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from manyclass._core.errors import InputError
from manyclass._readers import limits
from manyclass._readers.data_file import DataFile
from manyclass._readers.streams import open_bytes

BLOCK_BYTES = 2**20
WESTERN = "cp1252"

_SAMPLED_BYTES = 2**12
_UNICODE = ["utf_8", "utf_16", "utf_32"]  # The last two with a byte-order mark.
_UNMARKED = ["utf_16_le", "utf_16_be"]  # Nearly any even number of bytes would pass for these.
_WIDE_LETTERS = re.compile(rb"\0[^\0]\0")
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_NAME_IT = "name its encoding with --encoding (DataFile's encoding= in Python)."


class Block(NamedTuple):
    line: int  # The number of its first line.
    text: str  # Each line, the last too, ends with a line feed.

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered, and without their ends. Only a line feed ends a line."""
        return enumerate(self.text[:-1].split("\n"), self.line)


def text_blocks(file: DataFile, *, cuts_lines: bool = False) -> Iterator[Block]:
    """The file after the lines that are to be skipped. A block that cuts a line has no end."""
    is_fenced = False  # Copied from Markdown, with the lines that open and close the block.
    for line, text in _lines(file, cuts_lines):
        if is_fenced := is_fenced or (line == 1 and text.startswith("```")):
            text = _FENCE.sub("", text)
        if (to_skip := (file.skip_rows or 0) + 1 - line) > 0:
            line, text = line + to_skip, "".join(text.split("\n", to_skip)[to_skip:])
        if text:
            yield Block(line, text)


def numbered_lines(blocks: Iterable[Block]) -> Iterator[tuple[int, str]]:
    """Whole blocks of blank lines are passed over."""
    for block in blocks:
        if not block.text.isspace():
            yield from block.lines()


def without_blank_end(blocks: Iterator[Block]) -> Iterator[Block]:
    """Blank lines wait for a line that is not."""
    start, n_blank = 0, 0
    for block in blocks:
        if not block.text.strip():
            start, n_blank = start if n_blank else block.line, n_blank + block.text.count("\n")
            continue
        for done in range(0, n_blank, 2**20):
            yield Block(start + done, "\n" * min(2**20, n_blank - done))
        end = block.text.index("\n", len(block.text.rstrip())) + 1
        yield Block(block.line, block.text[:end])
        start, n_blank = block.line + block.text.count("\n", 0, end), block.text.count("\n", end)


def encoding_of(data: bytes) -> str | None:
    """A Unicode encoding if one fits these whole characters, and else Windows-1252 if that does."""
    import charset_normalizer  # Plain ASCII never needs it.

    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=_UNICODE + (_UNMARKED if _WIDE_LETTERS.search(data) else [WESTERN]),
        threshold=math.inf,  # Tables look like a mess to it.
        preemptive_behaviour=False,
    )
    names = (match.encoding.replace("_", "-") for match in matches)  # The likeliest first.
    return min(names, key=lambda name: name == WESTERN, default=None)


def _lines(file: DataFile, cuts_lines: bool) -> Iterator[Block]:
    line, length = 1, 0
    pending: list[str] = []
    for text in _decoded(file):
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{file}, line {line}: there is a NUL byte, so this is not a text file, or a "
                "damaged one. Remove the byte, or give one of the formats that --help lists."
            )
        end = text.rfind("\n") + 1
        length += text.find("\n") if end else len(text)
        if length > limits.LONGEST_LINE:
            raise InputError(
                f"{file}, line {line}: the line is longer than the limit of "
                f"{limits.LONGEST_LINE:,} characters. Put each row on a line of its own."
            )
        if end:
            yield Block(line, "".join([*pending, text[:end]]))
            line, length, pending = line + text.count("\n"), len(text) - end, []
        pending.append(text[end:])
        if cuts_lines and length > max(BLOCK_BYTES, _SAMPLED_BYTES):
            yield Block(line, "".join(pending))
            length, pending = 0, []
    if length:
        yield Block(line, "".join([*pending, "\n"]))


def _decoded(file: DataFile) -> Iterator[str]:
    """Line ends of every kind become line feeds, and a byte-order mark is left out."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    with open_bytes(file) as stream:
        decoder, encoding, line, is_first = None, file.encoding, 1, True
        while True:
            data = stream.read(BLOCK_BYTES)
            # Plain ASCII leaves the encoding open.
            if decoder is None and (encoding or not data.isascii() or (is_first and 0 in data)):
                data += stream.read(_SAMPLED_BYTES) + stream.readline(limits.LONGEST_LINE)
                encoding = encoding or _announced_encoding(data, file)
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                text = decoder.decode(data, not data) if decoder else data.decode("ascii")
            except UnicodeError as error:
                before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
                line += before.count(b"\n") or before.count(b"\r")
                raise InputError(
                    f"{file}, line {line}: this is not {str(encoding).upper()} text. "
                    f"Save the file as UTF-8, or {_NAME_IT}"
                ) from None
            if is_first and text:
                text, is_first = text.removeprefix("\ufeff"), False
            yield (text := newlines.decode(text, not data))
            line += text.count("\n")
            if not data:
                return


def _announced_encoding(data: bytes, file: DataFile) -> str:
    """``data`` ends at a line feed's byte, which in UTF-16 may be half a character."""
    if 0 in data:
        data = data[:_SAMPLED_BYTES]
        while re.search(rb"[\xd8-\xdb]", data[-2:]):  # Half a pair of surrogates.
            data = data[:-4]
    encoding = encoding_of(data)
    if encoding in (WESTERN, None) and file._known.encoding:
        return file._known.encoding
    if encoding == WESTERN:
        message = f"{file} is not UTF-8, and is read as Windows-1252. If that is wrong, {_NAME_IT}"
        warnings.warn(message, stacklevel=1)
    return encoding or "utf-8"  # Which then names the line that is not.
