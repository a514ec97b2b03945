"""Which format a file is in. It is told from the content, never from the file's name."""

import re
import warnings
from itertools import islice

from manyclass._core.errors import InputError
from manyclass._readers.arrays import NPY_MAGIC
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import numbered_lines, text_blocks
from manyclass._readers.delimited import first_lines
from manyclass._readers.dialects import is_table
from manyclass._readers.folders import files_of, holds_documents, is_folder, is_named_as_table
from manyclass._readers.json_rows import looks_like_json
from manyclass._readers.layout import MOST_TITLE_ROWS, is_heading, is_number
from manyclass._readers.libsvm import looks_like_libsvm
from manyclass._readers.streams import ZIP_MAGIC, archive_format, open_archive, open_bytes
from manyclass._readers.text_lines import looks_like_fasttext

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel file. Save it as xlsx or CSV",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar(  )?\0": "an archive of a kind that "
    "cannot be read. Unpack it first",
    rb"\x80[\x02-\x05]": "a pickle, and reading one could run code. Save the data as Parquet",
    rb"ARROW1\0|\x89HDF|SQLite format|MATLAB 5|%PDF-": "in a format that cannot be read. "
    "Save the data as CSV or Parquet",
    rb"(?i:\s*<(!doctype|html|\?xml))": "a web page or XML, perhaps from a failed download. "
    "Save the data as CSV",
}
_OF_TEXTS = ("fasttext", "label_first", "text", "documents")
_WORD = re.compile(r"(?:^| )[^\w ]?[^\W\d]")  # Its start. Numbers do not count.
_CLAUSES = re.compile(r"(?=.*\w \w+ \w)[^\t|,;]+([,;] [^\t|,;]+)+")  # One has three words.
_SNIFFED_LINES = 200
_SNIFFED_WIDTH = 2**12


def format_of(file: DataFile) -> str:
    if file.format:
        return file.format
    if holds_documents(file):
        return "documents"
    first = files_of(file)[0]
    is_told = file.separator or file.header or file.quote
    expects_documents = file._known.format == "documents" and is_folder(file) and not is_told
    if expects_documents and not is_named_as_table(first._local):
        return "documents"
    with open_bytes(first) as stream:
        head = stream.peek(512)
        if head.startswith(ZIP_MAGIC):
            with open_archive(stream, first) as archive:
                return archive_format(archive) or "csv"
    if head.startswith(NPY_MAGIC):
        return "npy"
    if re.match(rb"PAR1[\0-\x08\x15]", head):
        return "parquet"
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{first} is {what}.")
    if is_told:
        return "csv"
    return _marked_format(first) or _texts_format(first, file) or "csv"


def _marked_format(file: DataFile) -> str | None:
    if looks_like_json(file):
        return "json"
    starts = (text[:_SNIFFED_WIDTH].strip() for _, text in numbered_lines(text_blocks(file)))
    lines = list(islice((s for s in starts if s and s[0] not in "%#"), _SNIFFED_LINES))
    if not lines:
        return None
    if any(re.match(r"(?i)@(relation|attribute)\s", line) for line in lines[:2]):
        return "arff"
    if looks_like_fasttext(lines, file):
        return "fasttext"
    return "libsvm" if file._known.format not in _OF_TEXTS and looks_like_libsvm(lines) else None


def _texts_format(first: DataFile, file: DataFile) -> str | None:
    """None for a table. Texts bear no mark, so it depends on what they are read for."""
    known, is_several = file._known, first is not file
    lines = [text + "\n" for _, text in first_lines(first)[:100]]
    if not lines or file.header is not None or _has_header(lines, file):
        return None
    if known.format in _OF_TEXTS and file._to_predict:
        if known.format == "documents" and not is_several and len(lines) > 1:
            message = f"{file}: each line is read as a text. Say so with --input-format text, or "
            warnings.warn(message + "give --input-format documents for one text.", stacklevel=1)
        return "documents" if known.format == "documents" and is_several else "text"
    is_quoted = known.is_headless and any(line.startswith('"') for line in lines)
    takes_texts = file._to_predict and known.width == 2
    # A header would have named the model's column, so these commas are a sentence's own.
    has_commas = takes_texts and not known.is_headless and _CLAUSES.fullmatch(lines[0])
    if is_quoted or is_number(lines[0]) or (not has_commas and is_table(lines, file)):
        return None
    if known.format == "label_first" and not file.label_file:
        return "label_first"
    n_words = [len(_WORD.findall(line)) for line in lines if line.strip()]
    is_prose = 2 * sum(count > 2 for count in n_words) > len(n_words)
    if is_several and not is_named_as_table(first._local) and (file.label_file or takes_texts):
        return "documents" if is_prose or file.label_file else None
    if is_prose and " " not in lines[0]:
        return None  # One word above sentences is their header.
    if file.label_file or (takes_texts and n_words[0] > (2 if n_words[1:] else 0)):
        return "text"
    # For a trained model, a few words may be the name of its column.
    if is_prose and n_words[0] > (4 if file._style else 2):
        raise InputError(
            f"{first} looks like lines of text, not like a table. If each line starts with its "
            "label, give --input-format label_first. If the labels are in another file, give "
            "--label-file. If there are none, give --input-format text, or documents for one text "
            "a file. If it is a table, give --separator. In Python, give these to DataFile."
        )
    return None


def _has_header(lines: list[str], file: DataFile) -> bool:
    """Whether it plainly has one, with the model's names or with usual ones."""
    known, first = file._known, lines[0]
    rows = [
        [cell.strip(' "\n').casefold() for cell in re.split(r"[,;|\t]", line[:_SNIFFED_WIDTH])]
        for line in lines[:MOST_TITLE_ROWS]
    ]
    if any(name.casefold() in rows[0] for name in known.names or ["text"]):
        return True
    if known.format == "fasttext" and file._is_for_older_model:
        return False  # An older model takes every other file for lines.
    if " " not in first and (is_heading(rows[0][0]) or (rows[0][1:] and is_table(lines, file))):
        return True
    return any(cells[1:] and all(map(is_heading, cells)) for cells in rows)
