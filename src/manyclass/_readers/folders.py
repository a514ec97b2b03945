"""Several files as one source: the files of a folder, or those that a pattern matches."""

import glob
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from manyclass._core.deferred import pa
from manyclass._core.errors import InputError
from manyclass._core.wording import listed
from manyclass._readers.batch import ROWS_PER_FILE, Batch
from manyclass._readers.cells import TEXT
from manyclass._readers.data_file import DataFile

_CLUTTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "Icon\r", "_SUCCESS"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".json", ".jsonl", ".arff", ".xlsx", ".npy", ".npz"}
_TABLE_SUFFIXES |= {".svm", ".libsvm"}


def files_of(file: DataFile) -> list[DataFile]:
    """In the order of their names, with 2 before 10. A plain file is its own only one.

    Hidden files are left out, and so are markers such as Spark's ``_SUCCESS``.
    """
    name = os.fspath(file.path)
    if is_folder(file):
        paths = nested_files(file) or list(Path(name).iterdir())
        paths = [path for path in paths if path.name[0] not in "._"]
        remedy = f"For those of its subfolders, give a pattern such as '{Path(name, '**', '*')}'."
    elif re.search(r"[*?\[]", name) and not os.path.lexists(name):
        paths = list(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
        paths = [path for path in paths if path.name[0] != "_" or Path(name).name[0] == "_"]
        remedy = "Check the pattern."
    else:
        return [file]
    if not (paths := [path for path in paths if path.is_file() and path.stat().st_size]):
        raise InputError(f"Cannot read {file}: there is no such file, or none with data. {remedy}")
    return [file._part(path) for path in sorted(paths, key=_natural)]


def is_folder(file: DataFile) -> bool:
    return not file._is_standard_input and os.path.isdir(file.path)  # noqa: PTH112  # Not "".


def files_under(folder: Path) -> list[Path]:
    """At any depth, but for what is hidden. Links to folders count only at the top."""

    def is_shown(name: str) -> bool:
        return name[0] != "." and name not in _CLUTTER

    paths = [path for path in folder.iterdir() if is_shown(path.name)]
    for top in list(filter(Path.is_dir, paths)):
        for parent, folders, names in os.walk(top):
            folders[:] = filter(is_shown, folders)
            paths += [Path(parent, name) for name in names if is_shown(name)]
    return sorted(filter(Path.is_file, paths), key=_natural)


def nested_files(file: DataFile) -> list[Path]:
    """Those of a folder whose data lies in subfolders: documents, or the parts of one table."""
    if not is_folder(file):
        return []
    folder = Path(file.path)
    own = [path for path in folder.iterdir() if path.name[0] not in "._" and path.is_file()]
    if any(map(is_named_as_table, own)) and file.format != "documents":
        return []
    nested = [path for path in files_under(folder) if path.parent != folder]
    if any(_partition(path, folder) for path in nested):
        return [path for path in nested if _partition(path, folder)]
    if own and len({path.relative_to(folder).parts[0] for path in nested}) < 2:
        return []
    n_tables = sum(map(is_named_as_table, nested)) * (file.format != "documents")
    return nested if len(nested) > 2 * max(len(own), n_tables) else []


def holds_documents(file: DataFile) -> bool:
    return any(not _partition(path, Path(file.path)) for path in nested_files(file)[:1])


def is_several(file: DataFile) -> bool:
    return files_of(file)[0] is not file


def paths_of(file: DataFile | None) -> list[Path]:
    """Every file that reading this one opens."""
    if file is None:
        return []
    labels = paths_of(DataFile(file.label_file)) if file.label_file else []
    return [each._local for each in files_of(file)] + labels


def sha256_of(file: DataFile) -> str:
    """Of the files' bytes, end to end."""
    found = hashlib.sha256()
    for each in files_of(file):
        with each._local.open("rb") as stream:
            hashlib.file_digest(stream, lambda: found)
    return found.hexdigest()


def read_several(file: DataFile, read: Callable[[DataFile], Iterator[Batch]]) -> Iterator[Batch]:
    """As if they were one file. A row's position says which of them it is from."""
    files, first = files_of(file), None
    for number, each in enumerate(files):
        for batch in filter(len, read(each)):
            if is_folder(file) and batch.kind == "table":
                batch = _with_columns(batch, _partition(Path(each.path), Path(file.path)))
            if first is None:
                first = batch.take(batch.positions[:0])
                names = tuple(map(str, files))
                origin = replace(batch.origin, name=str(file), file=file, parts=names)
            batch = _like(first, batch)
            positions = batch.positions.astype("int64") + number * ROWS_PER_FILE
            yield replace(batch, positions=positions, origin=origin)


def is_named_as_table(path: Path) -> bool:
    return bool(_TABLE_SUFFIXES & set(path.suffixes)) or path.name.startswith("part-")


def _partition(path: Path, folder: Path) -> dict[str, str | None]:
    """Spark, Hive and Arrow move a column into the names of folders, such as "label=spam"."""
    pairs = [name.partition("=") for name in path.relative_to(folder).parts[:-1]]
    if not all(key and sign for key, sign, _ in pairs):
        return {}
    nothing = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(key): None if value == nothing else unquote(value) for key, _, value in pairs}


def _with_columns(batch: Batch, values: dict[str, str | None]) -> Batch:
    cells = batch.cells
    for name, value in values.items():
        if name not in cells.column_names:
            cells = cells.append_column(name, pa.repeat(pa.scalar(value, TEXT), len(batch)))
    return replace(batch, cells=cells)


def _like(first: Batch, batch: Batch) -> Batch:
    """With the first file's order of columns."""
    if _form(first) != _form(batch):
        raise InputError(
            f"{batch.origin.name} has {_form(batch, 20)}, but {first.origin.name} has "
            f"{_form(first, 20)}. Give a pattern that matches files of one kind, such as "
            "'folder/part-*.csv'."
        )
    if batch.kind != "table":
        return batch
    cells = batch.cells.select(first.cells.column_names)
    if cells.schema != first.cells.schema:
        try:
            cells = cells.cast(first.cells.schema)
        except (pa.ArrowException, ValueError) as error:
            raise InputError(
                f"{batch.origin.name} and {first.origin.name} differ in a column's type ({error}). "
                "Save all files with the same types."
            ) from None
    return replace(batch, cells=cells)


def _form(batch: Batch, most: int | None = None) -> object:
    """What all the files must share; with ``most``, in words."""
    labels = "" if batch.labels is None else " and labels"
    if batch.kind == "table":
        names = sorted(batch.cells.column_names)
        return f"the columns {listed(names, most)}{labels}" if most else (names, labels)
    if batch.kind == "libsvm":
        return "LIBSVM lines"
    storage = getattr(batch.cells, "format", "dense")
    return f"{batch.cells.shape[1]:,} {storage} columns of {batch.cells.dtype}{labels}"


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], str(path)
