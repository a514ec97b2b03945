"""A data file with the settings for reading it. ``--help`` imports this, so it needs no NumPy."""

import os
import shutil
import sys
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from manyclass._core.errors import InputError
from manyclass._core.temporary import TemporaryFolder
from manyclass._core.wording import listed, quoted
from manyclass._readers.style import Style, is_encoding

FORMATS = (
    *("csv", "libsvm", "json", "jsonl", "arff", "fasttext", "label_first", "text", "documents"),
    *("xlsx", "parquet", "npy", "npz"),
)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class DataFile:
    """A path, and how to read it. It goes wherever a path goes.

    Each setting is worked out from the content unless it is given.

    Parameters
    ----------
    path : str or path
        A folder, or a pattern such as ``"parts/*.csv"``, stands for its files, one after another.
        A folder with a subfolder for each class stands for the documents in those.
        ``"-"`` is standard input. That and any other pipe is copied to a temporary file on first
        use, so one ``DataFile`` can be read many times.
    format : str, optional
        "csv" (with any separator), "libsvm", "json" or "jsonl", "arff", "fasttext", "label_first"
        (a label and a text a line), "text" (one text a line), "documents" (one text a file),
        "xlsx", "parquet", "npy" or "npz".
    separator : str, optional
        One character, or "tab", or "space" for any run of spaces and tabs.
    quote : {'"', "'", "none"}, optional
        The mark round cells that hold a separator. With "none", quotes are part of the text.
    header : bool, optional
        Whether the table's first row names the columns.
    skip_rows : int, optional
        How many lines lie above the table.
    encoding : str, optional
        Any that Python knows, such as "shift_jis".
    decimal : {".", ","}, optional
        The decimal mark. The other one then groups thousands.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in dates such as 01/02/24.
    missing : str or list of str
        More ways in which the file writes a missing number, such as "-999".
    sheet : str, optional
        The sheet of a workbook.
    member : str, optional
        The file in a zip archive, or the feature array in an .npz file.
    label_file : str or path, optional
        The labels of an array, a table or texts: an .npy file, or text with one label a line.
    keep_label : {"first", "last"}, optional
        Which label to keep where a row has several. By default ``train`` learns them all, and a
        model that gives one label a row refuses such a row.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    format: str | None = None
    separator: str | None = None
    quote: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: str | Sequence[str] = ()
    sheet: str | None = None
    member: str | None = None
    label_file: str | os.PathLike[str] | None = None
    keep_label: str | None = None

    # What the reading is for: see ``read_batches``.
    _style: ClassVar[Style | None] = None
    _to_predict: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise InputError(f"DataFile takes a path, not a {type(self.path).__name__}.")
        _require_choice("The input format", self.format, FORMATS)
        _require_choice("The quote", self.quote, ('"', "'", "none"))
        _require_choice("The decimal mark", self.decimal, (".", ","))
        _require_choice("The order of dates", self.date_order, ("dmy", "mdy", "ymd"))
        _require_choice("The label to keep", self.keep_label, ("first", "last"))
        _require_choice("header", self.header, (True, False))
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n\0':
                raise InputError(
                    f"The separator must be one character, 'tab' or 'space', not {separator!r}."
                )
            object.__setattr__(self, "separator", separator)
        if not (
            self.skip_rows is None or (isinstance(self.skip_rows, int) and self.skip_rows >= 0)
        ):
            raise InputError(f"The rows to skip must be 0 or more, not {self.skip_rows!r}.")
        if self.separator == self.quote == "'":
            raise InputError("The separator and the quote must differ.")
        if self.encoding is not None and not is_encoding(self.encoding):
            raise InputError(
                f"There is no encoding {quoted(self.encoding)}. Give one such as utf-8, "
                "cp1252, cp1251 or shift_jis."
            )
        words = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(map(str, words)))

    def __str__(self) -> str:
        return "standard input" if self._is_standard_input else os.fspath(self.path)

    def _for(self, style: Style | None, to_predict: bool) -> "DataFile":
        """It shares a pipe's copy, and keeps this object, which owns that, alive."""
        other = replace(self)
        vars(other).update(_local=self._local, _owner=self, _style=style, _to_predict=to_predict)
        return other

    def _part(self, path: Path, **changes: Any) -> "DataFile":
        """One of the files that this stands for."""
        part = replace(self, path=path, label_file=None, **changes)
        vars(part).update(_style=self._style, _to_predict=self._to_predict)
        return part

    @property
    def _known(self) -> Style:
        return self._style or Style()

    @property
    def _is_for_older_model(self) -> bool:
        """One from before styles were kept learned from cells as they were read then."""
        return self._style is not None and not self._style.width

    @property
    def _keeps_empty_rows(self) -> bool:
        """Whether rows must line up with answers, or with the labels of another file."""
        return self._to_predict or self.label_file is not None

    @property
    def _is_standard_input(self) -> bool:
        return os.fspath(self.path) == "-"

    @cached_property
    def _local(self) -> Path:
        """A path that can be opened many times, if it exists."""
        path = Path(self.path)
        is_pipe = not self._is_standard_input and (path.is_fifo() or path == Path("/dev/stdin"))
        if not (self._is_standard_input or is_pipe):
            return path
        if self._is_standard_input and sys.stdin is None:
            raise InputError("Standard input is closed. Pipe the data in, or give a path.")
        folder = TemporaryFolder()
        weakref.finalize(self, lambda: folder.close())  # This also keeps the folder alive.
        (copy := folder.path / "data" / Path(str(self)).name).parent.mkdir()
        source = path.open("rb") if is_pipe else nullcontext(sys.stdin.buffer)
        with source as pipe, copy.open("wb") as target:
            shutil.copyfileobj(pipe, target)
        return copy


def as_data_file(data: object) -> DataFile | None:
    """None for data in memory."""
    if isinstance(data, str | os.PathLike):
        return DataFile(data)
    return data if isinstance(data, DataFile) else None


def _require_choice(what: str, value: object, choices: Sequence[object]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{what} must be one of {listed(choices, 20)}, not {quoted(value)}.")
