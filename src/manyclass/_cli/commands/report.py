from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli.flags.common import IndexBase, Label, ModelPath, Verbose
from manyclass._cli.flags.reading import Data
from manyclass._cli.terminal import progress
from manyclass._core.descriptors import is_stream


def command(
    *,
    model: ModelPath,
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")
    ],
    label: Label = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The page's heading. Default: MODEL's name.")
    ] = None,
    index_base: IndexBase = None,
    verbose: Verbose = 0,
) -> None:
    """Write one offline HTML page on how a model does on labelled rows."""
    with progress(verbose):
        from manyclass._workflows.reporting.report import report

        report(model, data, output, label=label, title=title, index_base=index_base)
    if not is_stream(output):  # A message must not run into a page on standard output.
        print(f"Saved {output}")
