from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli.flags.common import AsJson, IndexBase, Label, ModelPath, RandomState, Verbose
from manyclass._cli.flags.reading import Data
from manyclass._cli.terminal import progress


def command(
    model: ModelPath,
    data: Data,
    label: Label = None,
    delta: Annotated[
        float, typer.Option(metavar="CHANCE", help="The chance that any bound is wrong.")
    ] = 0.05,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="Bound the top-K error.")] = 1,
    target: Annotated[
        float, typer.Option(metavar="ERROR", help="Say how many rows reach this error.")
    ] = 0.5,
    margin: Annotated[
        float | None, typer.Option(metavar="WIDTH", help="The margin. Default: searched.")
    ] = None,
    row_limit: Annotated[
        float | None,
        typer.Option(metavar="LENGTH", help="A length that no preprocessed row can exceed."),
    ] = None,
    loss: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this loss. Default: as trained.")
    ] = None,
    norm: Annotated[
        str | None, typer.Option(metavar="block|schatten", help="Default: as trained.")
    ] = None,
    p: Annotated[
        float | None,
        typer.Option("--p", "-p", metavar="P", help="From 1 to inf. Default: as trained."),
    ] = None,
    candidates: Annotated[
        int, typer.Option(metavar="N", help="How many losses, norms and p were tried.")
    ] = 1,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="Monte-Carlo draws. Default: 30, if cheap.")
    ] = None,
    random_state: RandomState = 0,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the margins and gaps into a PNG, SVG or PDF."),
    ] = None,
    as_json: AsJson = False,
    index_base: IndexBase = None,
    verbose: Verbose = 0,
) -> None:
    """List the generalisation bounds on a model, tightest first. DATA holds its training rows."""
    from manyclass._readers.sources import as_path
    from manyclass._workflows.bounds.plot import check_plot_path, save_plots
    from manyclass._workflows.bounds.table import bound_table
    from manyclass._workflows.model_files import load

    if plot is not None:
        check_plot_path(plot, model, as_path(data))
    with progress(verbose):
        table = bound_table(
            load(model),
            data,
            label=label,
            delta=delta,
            top_k=top,
            target=target,
            margin=margin,
            row_limit=row_limit,
            loss=loss,
            norm=norm,
            p=p,
            candidates=candidates,
            draws=draws,
            random_state=random_state,
            index_base=index_base,
        )
        if plot is not None:
            save_plots(table, plot)
    print(table.to_json() if as_json else table)
