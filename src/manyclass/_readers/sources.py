"""The one way in for data: a path, a data frame, a list of texts or an array."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._readers.arff import read_arff
from manyclass._readers.arrays import NPY_MAGIC, read_npy, read_npz, with_label_file
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.cells import as_table
from manyclass._readers.data_file import DataFile, as_data_file
from manyclass._readers.decoding import numbered_lines, text_blocks
from manyclass._readers.delimited import read_delimited
from manyclass._readers.folders import files_of, is_several, read_several
from manyclass._readers.json_lines import read_json_lines
from manyclass._readers.layout import check_names
from manyclass._readers.libsvm import looks_like_libsvm, read_libsvm
from manyclass._readers.parquet import read_parquet
from manyclass._readers.streams import (
    ZIP_MAGIC,
    archive_format,
    open_archive,
    open_bytes,
    refuse_bomb,
)
from manyclass._readers.style import Style
from manyclass._readers.text_lines import LABEL_WORD, read_fasttext, read_text
from manyclass._readers.workbook import read_workbook

_READERS: dict[str, Callable[[DataFile], Iterator[Batch]]] = {
    "arff": read_arff,
    "csv": read_delimited,
    "fasttext": read_fasttext,
    "jsonl": read_json_lines,
    "libsvm": read_libsvm,
    "npy": read_npy,
    "npz": read_npz,
    "parquet": read_parquet,
    "text": read_text,
    "xlsx": read_workbook,
}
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
# Settings that would be ignored are refused, since the user expects something of them.
_SETTINGS = {
    "separator": ("csv",),
    "header": ("csv", "xlsx"),
    "sheet": ("xlsx",),
    "label_file": ("npy", "npz"),
}
_SNIFFED_LINES = 200
_SNIFFED_WIDTH = 2**12


def as_path(data: object) -> Path | None:
    """The file that holds the data; for a pipe, its copy. None for data in memory."""
    file = as_data_file(data)
    return file._local if file else None


def read_batches(
    data: Any, style: Style | None = None, *, to_predict: bool = False
) -> Iterator[Batch]:
    """At least one row, in batches of bounded size if ``data`` is a file.

    ``style`` is that of a model's training file. Rows ``to_predict`` count even if they are empty.
    """
    file = as_data_file(data)
    if file and to_predict and style and style.format == "fasttext":
        file = as_lines_unless_table(file)
    is_empty = True
    for batch in _read_file(file) if file else [_from_memory(data)]:
        if len(batch):
            is_empty = False
            yield batch
    if is_empty:
        raise InputError(f"{file or 'The data'} has no rows.")


def format_of(file: DataFile) -> str:
    """Told from the content, never from the name."""
    if file.format:
        return file.format
    file = files_of(file)[0]
    with open_bytes(file) as stream:
        head = stream.peek(512)
        if head.startswith(ZIP_MAGIC):
            with open_archive(stream, file) as archive:
                return archive_format(archive) or "csv"
    if head.startswith(NPY_MAGIC):
        return "npy"
    if re.match(rb"PAR1[\0-\x08\x15]", head):
        return "parquet"
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{file} is {what}.")
    return "csv" if file.separator or file.header else _text_format(file)


def as_lines_unless_table(file: DataFile) -> DataFile:
    """For a model of fastText lines, whose new data is plain lines unless a header says "text"."""
    if file.format or file.separator or file.header is not None or format_of(file) != "csv":
        return file
    lines = numbered_lines(text_blocks(files_of(file)[0]))
    first = next((text for _, text in lines if text.strip()), "")
    if re.search(r'(?i)(^|[,;|\t])[ "]*text[ "]*($|[,;|\t])', first[:_SNIFFED_WIDTH]):
        return file
    return file._read_as("text")


def _read_file(file: DataFile) -> Iterator[Batch]:
    if not (is_split := is_several(file)):
        refuse_bomb(file)
    name = format_of(file)
    for setting, formats in _SETTINGS.items():
        if getattr(file, setting) is not None and name not in formats:
            raise InputError(
                f"{file} is read as {name}, and --{setting.replace('_', '-')} is for "
                f"{' and '.join(formats)} only. Leave it out, or give --input-format."
            )
    return (
        with_label_file(read_several(file, _read_file), file) if is_split else _READERS[name](file)
    )


def _text_format(file: DataFile) -> str:
    starts = (text[:_SNIFFED_WIDTH].strip() for _, text in numbered_lines(text_blocks(file)))
    lines = list(islice((s for s in starts if s and s[0] not in "%#"), _SNIFFED_LINES))
    if not lines:
        return "csv"
    if any(re.match(r"(?i)@(relation|attribute)\s", line) for line in lines[:2]):
        return "arff"
    if any(re.match(r'\[?\s*\{\s*("|\}|$)', line) for line in lines[:2]) or _is_json(lines[0]):
        return "jsonl"
    labels = (label for line in lines for label in LABEL_WORD.findall(line))
    if LABEL_WORD.search(lines[0]) and any("," not in label for label in labels):  # Else CSV.
        return "fasttext"
    return "libsvm" if looks_like_libsvm(lines) else "csv"


def _is_json(line: str) -> bool:
    """Whether it is a JSON array, or begins one. That is refused, rather than misread as CSV."""
    try:
        return line.startswith("[") and (line == "[" or isinstance(json.loads(line), list))
    except (RecursionError, ValueError):
        return False


def _from_memory(data: Any) -> Batch:
    origin, data = Origin("The data"), _as_columns(untensored(data))
    if not (sparse.issparse(data) or isinstance(data, Mapping) or hasattr(data, "columns")):
        is_listed_text = isinstance(data, list | tuple) and all(isinstance(v, str) for v in data)
        data = np.asarray(data, object if is_listed_text else None)
        if data.ndim not in (1, 2) or (data.ndim == 1 and data.dtype.kind not in "OUT"):
            raise InputError(
                "Give a path, a data frame, a list of texts or a two-dimensional array; "
                f"this is an array of shape {data.shape}."
            )
        data = data[:, None] if data.ndim == 1 else data
    if sparse.issparse(data) or isinstance(data, np.ndarray):
        cells = data if isinstance(data, np.ndarray) else sparse.csr_matrix(data)
        return Batch("array", cells, np.arange(data.shape[0]), origin)
    table = as_table(data)
    check_names(table.column_names, origin.name)
    return Batch("table", table, np.arange(len(table)), origin)


def _as_columns(data: Any) -> Any:
    """A dictionary with a lone value in it is one row, and a list of dictionaries is rows."""
    if hasattr(data, "iloc") and data.ndim == 1 and len(data) and isinstance(data.iloc[0], Mapping):
        data = data.tolist()
    if isinstance(data, Mapping):
        is_row = any(
            isinstance(v, str | bytes) or not hasattr(v, "__iter__") for v in data.values()
        )
        data = [data] if is_row else dict(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    return data
