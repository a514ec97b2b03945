"""The DATA argument, and the flags on how to read it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from manyclass._cli.flags.groups import Group


def _data(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV or LIBSVM file.")],
) -> Any:
    return data


def _columns(
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The label column. Default: 'label', else the last."),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Read this column as text. May be repeated."),
    ] = None,
) -> dict[str, Any]:
    return {"label": label, "text": text or ()}


Data = Annotated[Any, Group(_data)]
Columns = Annotated[dict[str, Any], Group(_columns)]  # Keywords of ``train``.
