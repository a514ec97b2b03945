"""Labels that lie in a file of their own."""

import re
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._readers.arrays import npy_labels, npz_labels, with_labels
from manyclass._readers.batch import Batch
from manyclass._readers.cells import TEXT
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import text_blocks, without_blank_end
from manyclass._readers.folders import files_of
from manyclass._readers.layout import is_heading

_AFTER_INDEX = re.compile(r'"?\d*"?[,;\t](.*)')
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def with_label_file(read: Callable[[], Iterator[Batch]], file: DataFile) -> Iterator[Batch]:
    """A first line that could be a header is one if there is one line too many."""
    sources = files_of(DataFile(file.label_file or "", encoding=file.encoding))
    labels = pa.concat_arrays([_labels_in(source) for source in sources])
    first = labels[0].as_py() if len(labels) else None
    # pandas heads a series that has no name with "0".
    if first and isinstance(first, str) and (first == "0" or labels[1:].index(first).as_py() < 0):
        is_named = is_heading(first)
        is_headed = any(b.origin.has_header and not b.origin.types for b in islice(read(), 1))
        if (is_named or is_headed) and sum(map(len, read())) == len(labels) - 1:
            labels = labels[1:]
            if not is_named:
                warnings.warn(f"{sources[0]}: {quoted(first)} is taken for a header.", stacklevel=1)
    return with_labels(read(), labels, file)


def _labels_in(source: DataFile) -> Any:
    if (labels := npy_labels(source)) is not None:
        return labels
    if (labels := npz_labels(source)) is not None:
        return labels
    lines = [text for block in without_blank_end(text_blocks(source)) for _, text in block.lines()]
    if len(lines) > 2 and len(set(lines)) == len(lines):
        found = list(map(_AFTER_INDEX.fullmatch, lines))
        if all(found) and lines[0].lstrip('"')[0] in ",;\t":  # As pandas and R write a series.
            lines = [each[1] for each in found if each]
        elif all(found[1:]):
            raise InputError(f"{source} has more than one column. Keep only that of the labels.")
    if lines and is_heading(lines[0].strip('"')):  # Then it is a CSV file.
        lines = [q[1].replace('""', '"') if (q := _QUOTED.fullmatch(t)) else t for t in lines]
    return pa.array(lines, TEXT)
