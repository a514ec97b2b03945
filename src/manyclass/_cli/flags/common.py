"""Single flags that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
IndexBase = Annotated[
    int | None,
    typer.Option(
        metavar="0|1", help="The first index in a LIBSVM file, if the model cannot know it."
    ),
]
Label = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The label column. Default: as trained.")
]
Memory = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Refuse work that needs more memory than this, such as 2GB."),
]
RandomState = Annotated[
    int,
    typer.Option("--random-state", "--seed", min=0, metavar="N", help="Seeds all that is random."),
]
Verbose = Annotated[
    int,
    typer.Option("--verbose", "-v", count=True, help="Log each stage; -vv logs each iteration."),
]
