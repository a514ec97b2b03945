"""One text a line: with fastText's ``__label__`` words in it, or with nothing else."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from manyclass._readers.batch import Batch, lines_of
from manyclass._readers.cells import TEXT
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import text_blocks

LABEL_WORD = re.compile(r"(?<!\S)__label__(\S*)")


def read_fasttext(file: DataFile) -> Iterator[Batch]:
    origin = lines_of(file, types={"text": "text"})
    for block in text_blocks(file):
        lines = {number: line for number, line in block.lines() if line.strip()}
        texts = pa.array([LABEL_WORD.sub("", line).strip() for line in lines.values()], TEXT)
        labels = pa.array(map(LABEL_WORD.findall, lines.values()), pa.large_list(TEXT))
        cells = pa.table({"text": texts, "label": labels})
        yield Batch("table", cells, np.fromiter(lines, np.int64), origin)


def read_text(file: DataFile) -> Iterator[Batch]:
    """A blank line is a row too, so that the predictions line up with the file."""
    origin = lines_of(file, has_header=False, types={"text": "text"})
    for block in text_blocks(file):
        texts = pa.array([line for _, line in block.lines()], TEXT)
        yield Batch("table", pa.table({"text": texts}), block.line + np.arange(len(texts)), origin)
