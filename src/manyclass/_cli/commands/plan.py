from typing import Annotated

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.certifying import Delta
from manyclass._cli.flags.common import AsJson


def command(
    width: Annotated[
        float, typer.Option(metavar="RATE", help="How far above the observed error, such as 0.01.")
    ],
    error: Annotated[
        float | None, typer.Option(metavar="RATE", help="The error you expect. Default: any.")
    ] = None,
    delta: Delta = 0.05,
    as_json: AsJson = False,
) -> None:
    """Say how many held-out rows a certificate of a wanted width needs."""
    from manyclass._certificates.tails import rows_needed

    facts = {"width": width, "error": error, "delta": delta}
    n_rows = rows_needed(width, error, delta)
    summaries.show({"rows_needed": n_rows, **facts}, summaries.plan, as_json)
