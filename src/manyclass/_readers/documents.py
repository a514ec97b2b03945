"""One text a file. The name of the subfolder that holds it is its label."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._readers import limits
from manyclass._readers.batch import ROWS_PER_FILE, Batch
from manyclass._readers.cells import TEXT
from manyclass._readers.data_file import DataFile
from manyclass._readers.decoding import BLOCK_BYTES, WESTERN, encoding_of
from manyclass._readers.folders import files_of, files_under, is_folder
from manyclass._readers.streams import open_bytes
from manyclass._readers.text_lines import texts_origin

_SPLITS = {"train", "training", "test", "testing", "dev", "val", "valid", "validation"}


def read_documents(file: DataFile) -> Iterator[Batch]:
    labels = _labelled_paths(file)
    paths, has_labels = list(labels), any(labels.values()) and not file._to_predict
    if has_labels and (loose := [path.name for path in paths if not labels[path]]):
        message = (
            f"{file}: left out {counted(len(loose), 'file')} in no subfolder: {listed(loose)}."
        )
        warnings.warn(message, stacklevel=1)
        paths = list(filter(labels.get, paths))
    origin = texts_origin(
        file,
        "",
        has_labels=has_labels or file.label_file is not None,
        parts=tuple(map(str, paths)) if paths != [file._local] else (),
    )
    texts: list[str] = []
    guessed: list[str] = []
    length = 0
    for end, path in enumerate(paths, 1):
        texts.append(_text(file._part(path), guessed))
        if (length := length + len(texts[-1])) > BLOCK_BYTES or end == len(paths):
            places = np.arange(end - len(texts), end)
            own = pa.array([labels[paths[k]] for k in places], TEXT) if has_labels else None
            cells = pa.table({"text": pa.array(texts, TEXT)})
            yield Batch("table", cells, places * ROWS_PER_FILE, origin, own)
            texts, length = [], 0
    if guessed:
        warnings.warn(
            f"{file}: read {counted(len(guessed), 'file')} as Windows-1252, since that is not "
            f"UTF-8 text ({listed(guessed, 3)}). If that is wrong, give --encoding (DataFile's "
            "encoding= in Python).",
            stacklevel=1,
        )


def _labelled_paths(file: DataFile) -> dict[Path, str]:
    """A file that lies in no subfolder has an empty label."""
    if not is_folder(file):
        paths = [each._local for each in files_of(file)]
        root = Path(os.path.commonpath([path.absolute().parent for path in paths]))
        return {path: _subfolder(path.absolute(), root) for path in paths}
    paths = files_under(root := Path(file.path))
    # An unpacked archive often has one more folder round the classes.
    while len({path.relative_to(root).parts[0] for path in paths}) == 1 and all(
        path.relative_to(root).parts[2:] for path in paths
    ):
        root /= paths[0].relative_to(root).parts[0]
    labels = {path: _subfolder(path, root) for path in paths}
    names = sorted(set(labels.values()) - {""})
    is_split = {name.lower().rpartition("-")[2] for name in names} <= _SPLITS
    if names and is_split and not (file._to_predict or file.format):
        raise InputError(
            f"{file} has the subfolders {listed(names)}, which look like parts of a data set and "
            f"not like classes. Give one of them, such as '{root / names[-1]}'; or, if they are "
            "the classes, --input-format documents."
        )
    return labels


def _subfolder(path: Path, root: Path) -> str:
    first, *rest = path.relative_to(root).parts
    return os.fsencode(first).decode(errors="replace") if rest else ""


def _text(file: DataFile, guessed: list[str]) -> str:
    """A collection is not refused for a stray byte in one of its texts."""
    with open_bytes(file) as stream:
        data = stream.read(limits.LONGEST_LINE + 1)
    is_plain = data.isascii() and 0 not in data
    encoding = file.encoding or ("ascii" if is_plain else encoding_of(data))
    is_foreign = not file.encoding and encoding in (WESTERN, None)
    encoding = (is_foreign and file._known.encoding) or encoding or WESTERN
    text = data.decode(encoding, "replace").removeprefix("\ufeff")
    if len(data) > limits.LONGEST_LINE or "\0" in text or data.startswith(b"%PDF-"):
        raise InputError(
            f"{file} is not plain text of at most {limits.LONGEST_LINE:,} bytes, as a document "
            "must be. Save it as that, or move it out of the folder."
        )
    if is_foreign and not file._known.encoding:
        guessed.append(Path(file.path).name)
    return "\n".join(text.splitlines()).strip()
