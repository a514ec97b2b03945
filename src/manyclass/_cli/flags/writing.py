"""The flags on where and how predictions are written."""

from pathlib import Path
from typing import Annotated, Any

import typer

from manyclass._cli.flags.answering import Carry, CarryIds
from manyclass._cli.flags.groups import Group


def _output(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    output_format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="csv, tsv, jsonl or parquet. Default: by FILE's name."),
    ] = None,
    carry: Carry = None,
    carry_ids: CarryIds = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Do not put ' before cells that look like formulas.")
    ] = False,
) -> dict[str, Any]:
    return {
        "output": None if str(output) == "-" else output,
        "output_format": output_format,
        "carry": carry or (),
        "carry_ids": carry_ids,
        "raw": raw,
    }


Output = Annotated[dict[str, Any], Group(_output)]  # Keywords of ``write_predictions``.
