"""Flags on what is certified, and how."""

from pathlib import Path
from typing import Annotated

import typer

Delta = Annotated[
    float, typer.Option(metavar="CHANCE", help="The chance that the certificate is wrong.")
]
PerClass = Annotated[bool, typer.Option("--per-class", help="Bound every class's error at once.")]
Abstain = Annotated[
    float | None,
    typer.Option(
        metavar="RATE",
        help="Leave unsure rows unanswered, so that at most this share of answers is wrong.",
    ),
]
GroupColumn = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Rows that share this column's value are not independent."),
]
Unlabelled = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Unseen inputs, for the method transfer.")
]
