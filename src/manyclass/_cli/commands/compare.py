import sys
from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli import summaries, watching
from manyclass._cli.flags.certifying import GroupColumn
from manyclass._cli.flags.common import AsJson, IndexBase, Label, Memory, RandomState
from manyclass._cli.flags.reading import Data
from manyclass._cli.terminal import GATE_FAILED
from manyclass._core.errors import InputError


def command(
    *,
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The model file that is in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The one that would replace it.")],
    data: Data,
    max_rise: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Exit with code 3 unless the error is certified to rise by this at most.",
        ),
    ] = None,
    delta: Annotated[
        float, typer.Option(metavar="CHANCE", help="The chance that the bound is wrong.")
    ] = 0.05,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="If DATA has no labels: write the rows to label."
        ),
    ] = None,
    labelled: Annotated[
        Path | None, typer.Option(metavar="FILE", help="That file, labelled from the top down.")
    ] = None,
    groups: GroupColumn = None,
    random_state: RandomState = 0,
    label: Label = None,
    index_base: IndexBase = None,
    memory: Memory = None,
    as_json: AsJson = False,
) -> None:
    """Bound how much more often a new model is wrong than an old one. DATA need not have labels."""
    from manyclass._core.memory import allowing
    from manyclass._workflows.watching.comparison import compare

    if max_rise is not None and not -1 <= max_rise <= 1:
        raise InputError(f"--max-rise is a rate from -1 to 1, such as 0.01, not {max_rise}.")
    with allowing(memory):
        found = compare(
            old,
            new,
            data,
            delta=delta,
            output=output,
            labelled=labelled,
            groups=groups,
            label=label,
            index_base=index_base,
            random_state=random_state,
        )
    summaries.show(
        found.to_dict() | {"output": output and str(output)}, watching.comparison, as_json
    )
    if max_rise is not None and found.upper > max_rise:
        print(f"Failed: the bound is above --max-rise {max_rise:g}.", file=sys.stderr)
        raise typer.Exit(GATE_FAILED)
