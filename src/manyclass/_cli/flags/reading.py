"""The DATA argument, and the flags on how to read it."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from manyclass._cli.flags.groups import Group
from manyclass._core.errors import InputError
from manyclass._readers.data_file import FORMATS, DataFile


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


def _data(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A table, or a LIBSVM, fastText or NumPy file; a folder or a quoted pattern of "
            "them; a folder of texts for each class; or - for standard input.",
        ),
    ],
    input_format: Annotated[
        str | None,
        _option("--input-format", "NAME", f"{', '.join(FORMATS)}. Default: by content."),
    ] = None,
    separator: Annotated[
        str | None,
        _option("--separator", "CHAR", "What separates the cells: a character, tab or space."),
    ] = None,
    quote: Annotated[
        str | None,
        _option("--quote", "CHAR", "What encloses a cell: a double or single quote, or none."),
    ] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether the first row names the columns."),
    ] = None,
    skip_rows: Annotated[
        int | None, _option("--skip-rows", "N", "How many lines lie above the table.")
    ] = None,
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "Default: UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    decimal: Annotated[str | None, _option("--decimal", ".|,", "The decimal mark.")] = None,
    date_order: Annotated[
        str | None, _option("--date-order", "dmy|mdy|ymd", "For dates such as 01/02/24.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        _option("--missing", "TEXT", "Also stands for a missing number. May be repeated."),
    ] = None,
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The sheet of a workbook.")] = None,
    member: Annotated[
        str | None, _option("--member", "NAME", "The file in a zip, or the array in an .npz.")
    ] = None,
    label_file: Annotated[
        Path | None, _option("--label-file", "FILE", "The rows' labels: one a line, or .npy.")
    ] = None,
    keep_label: Annotated[
        str | None, _option("--keep-label", "first|last", "Which of a row's labels to keep.")
    ] = None,
) -> DataFile:
    return DataFile(
        data,
        format=input_format,
        separator=separator,
        quote=quote,
        header=header,
        skip_rows=skip_rows,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        missing=missing or (),
        sheet=sheet,
        member=member,
        label_file=label_file,
        keep_label=keep_label,
    )


def optional_data(annotation: Any, usage: str) -> Group:
    """The usual flags on how to read DATA, which is given as ``annotation`` says, or not at all."""
    first, *others = inspect.signature(_data).parameters.values()

    def combine(**flags: Any) -> DataFile | None:
        if flags[first.name] is not None:
            return _data(**flags)
        if any(flags[flag.name] != flag.default for flag in others):
            raise InputError(f"The flags on how to read data need some. Give {usage}.")
        return None

    option = first.replace(annotation=annotation, default=None)
    combine.__signature__ = inspect.Signature([option, *others])  # type: ignore[attr-defined]
    return Group(combine)


def _role(flag: str, text: str, *short: str) -> Any:
    return typer.Option(flag, *short, metavar="COLUMN", help=f"{text} May be repeated.")


def _columns(
    label: Annotated[
        str | None,
        _option(
            "--label",
            "COLUMN",
            "The column to predict, by name or number. Default: 'label', or else the last.",
        ),
    ] = None,
    multi_label: Annotated[
        bool | None,
        typer.Option(
            "--multi-label/--no-multi-label",
            help="Whether a row has any number of labels. Default: one, unless the format shows "
            "several. If each label has a 0/1 column, give --label a,b,c or 'tag_*' or 5-9.",
        ),
    ] = None,
    label_separator: Annotated[
        str | None,
        typer.Option(
            metavar="CHAR", help="What separates the labels in a cell. Default: by content."
        ),
    ] = None,
    text: Annotated[list[str] | None, _role("--text", "Read this column as text.")] = None,
    category: Annotated[
        list[str] | None, _role("--category", "Read this column as categories.")
    ] = None,
    number: Annotated[list[str] | None, _role("--number", "Read this column as numbers.")] = None,
    identifier: Annotated[
        list[str] | None,
        _role("--identifier", "This column names the rows, and is no feature.", "--id"),
    ] = None,
    ignore: Annotated[list[str] | None, _role("--ignore", "Leave this column out.")] = None,
) -> dict[str, Any]:
    return {
        "label": label,
        "multi_label": multi_label,
        "label_separator": label_separator,
        "text": text or (),
        "category": category or (),
        "number": number or (),
        "identifier": identifier or (),
        "ignore": ignore or (),
    }


Data = Annotated[Any, Group(_data)]  # A ``DataFile``.
Columns = Annotated[dict[str, Any], Group(_columns)]  # Keywords of ``train``.
