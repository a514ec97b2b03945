"""A file's rows, by the reader of its format."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from manyclass._core.errors import InputError
from manyclass._readers.arff import read_arff
from manyclass._readers.arrays import read_npy, read_npz
from manyclass._readers.batch import Batch
from manyclass._readers.data_file import DataFile
from manyclass._readers.delimited import read_delimited
from manyclass._readers.documents import read_documents
from manyclass._readers.folders import is_folder, is_several, read_several
from manyclass._readers.formats import format_of
from manyclass._readers.json_rows import read_json
from manyclass._readers.label_files import with_label_file
from manyclass._readers.libsvm import read_libsvm
from manyclass._readers.parquet import read_parquet
from manyclass._readers.streams import refuse_bomb
from manyclass._readers.text_lines import read_fasttext, read_label_first, read_text
from manyclass._readers.workbook import read_workbook

_READERS: dict[str, Callable[[DataFile], Iterator[Batch]]] = {
    "arff": read_arff,
    "csv": read_delimited,
    "documents": read_documents,
    "fasttext": read_fasttext,
    "json": read_json,
    "jsonl": read_json,
    "label_first": read_label_first,
    "libsvm": read_libsvm,
    "npy": read_npy,
    "npz": read_npz,
    "parquet": read_parquet,
    "text": read_text,
    "xlsx": read_workbook,
}
# Settings that would be ignored are refused, since the user expects something of them.
_SETTINGS = {
    "separator": {"csv"},
    "quote": {"csv"},
    "header": {"csv", "xlsx"},
    "sheet": {"xlsx"},
    "label_file": set(_READERS) - {"fasttext", "label_first", "libsvm"},
}


def read_file(file: DataFile) -> Iterator[Batch]:
    if not is_folder(file) and not is_several(file):
        refuse_bomb(file)
    name = format_of(file)
    for setting, formats in _SETTINGS.items():
        if getattr(file, setting) is not None and name not in formats:
            what = "rows without labels" if formats & {"text"} else " and ".join(sorted(formats))
            raise InputError(
                f"{file} is read as {name}, and --{setting.replace('_', '-')} is for {what} only. "
                "Leave it out, or give --input-format."
            )

    def read() -> Iterator[Batch]:
        if name != "documents" and is_several(file):
            yield from read_several(file, read_file)
            return
        for batch in _READERS[name](file):
            style = replace(batch.origin.style, format=name)
            yield replace(batch, origin=replace(batch.origin, style=style))

    return with_label_file(read, file) if file.label_file else read()
