"""The flags on where and how predictions are written."""

from pathlib import Path
from typing import Annotated, Any

import typer

from manyclass._cli.flags.groups import Group


def _output(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Do not put ' before labels that look like formulas.")
    ] = False,
) -> dict[str, Any]:
    return {"output": None if str(output) == "-" else output, "raw": raw}


Output = Annotated[dict[str, Any], Group(_output)]  # Keywords of ``write_predictions``.
