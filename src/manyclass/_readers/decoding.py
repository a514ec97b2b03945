"""A text file in blocks of whole lines, whatever its encoding and line ends."""

import codecs
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from manyclass._core.errors import InputError
from manyclass._readers import limits
from manyclass._readers.data_file import DataFile
from manyclass._readers.streams import open_bytes

BLOCK_BYTES = 2**20

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Western words have an accent here and there; other scripts' code pages fill whole words.
_RUN_PAST_ASCII = re.compile(rb"[\x80-\xff]{4,}")
_WESTERN = "äöüÄÖÜßéèÉàç€“”…".encode("cp1252")
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_NAME_IT = "name its encoding with --encoding (DataFile's encoding= in Python)."


class Block(NamedTuple):
    line: int  # The number of its first line.
    text: str  # Each line, the last too, ends with a line feed.

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered, and without their ends. Only a line feed ends a line."""
        return enumerate(self.text[:-1].split("\n"), self.line)


def text_blocks(file: DataFile) -> Iterator[Block]:
    """The file after the lines that are to be skipped."""
    is_fenced = False  # Copied from Markdown, with the lines that open and close the block.
    for line, text in _whole_lines(file):
        if is_fenced := is_fenced or (line == 1 and text.startswith("```")):
            text = _FENCE.sub("", text)
        if (to_skip := (file.skip_rows or 0) + 1 - line) > 0:
            line, text = line + to_skip, text.split("\n", to_skip)[-1]
        if text:
            yield Block(line, text)


def numbered_lines(blocks: Iterable[Block]) -> Iterator[tuple[int, str]]:
    """Whole blocks of blank lines are passed over."""
    for block in blocks:
        if not block.text.isspace():
            yield from block.lines()


def _whole_lines(file: DataFile) -> Iterator[Block]:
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
    if length:
        yield Block(line, "".join([*pending, "\n"]))


def _decoded(file: DataFile) -> Iterator[str]:
    """Line ends of every kind become line feeds, and a byte-order mark is left out."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    with open_bytes(file) as stream:
        encoding = file.encoding or _evident_encoding(stream.peek(512)[:512])
        decoder, line, is_first = None, 1, True
        while True:
            data = stream.read(BLOCK_BYTES)
            # Until the first byte past ASCII, UTF-8 and Windows-1252 are the same.
            if decoder is None and (encoding or not data.isascii()):
                encoding = encoding or _likely_encoding(data, file)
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


def _evident_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(2, len(head) / 4) and 10 * min(even, odd) < max(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _likely_encoding(data: bytes, file: DataFile) -> str:
    """UTF-8, unless most of what lies past ASCII is not that, and could be Western text."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(data)
    n_wrong = text.count("\ufffd") - data.count("\ufffd".encode())
    n_right = len(text) - len(text.encode("ascii", "ignore")) - n_wrong
    runs = _RUN_PAST_ASCII.findall(data)
    n_foreign = sum(len(run) for run in runs if run.translate(None, _WESTERN))
    if n_wrong <= 10 * n_right or 4 * n_foreign > n_wrong or 0 in data:
        return "utf-8"
    message = f"{file} is not UTF-8, and is read as Windows-1252. If that is wrong, {_NAME_IT}"
    warnings.warn(message, stacklevel=1)
    return "cp1252"
