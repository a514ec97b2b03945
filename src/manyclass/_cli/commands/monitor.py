from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli import summaries, watching
from manyclass._cli.flags.certifying import GroupColumn
from manyclass._cli.flags.common import AsJson, IndexBase, Label, Memory, ModelPath
from manyclass._cli.flags.reading import Data
from manyclass._cli.terminal import GATE_FAILED


def command(
    *,
    model: ModelPath,
    data: Data,
    state: Annotated[
        Path, typer.Option(metavar="FILE", help="Keeps the counts. The first call makes it.")
    ],
    max_error: Annotated[
        float | None,
        typer.Option(
            metavar="RATE", help="The error to alarm above. Default: from the held-out rows."
        ),
    ] = None,
    delta: Annotated[
        float | None,
        typer.Option(
            metavar="CHANCE", help="That of a false alarm, and of a wrong bound. Default: 0.05."
        ),
    ] = None,
    horizon: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The rows that this chance covers. Default: 100000."),
    ] = None,
    groups: GroupColumn = None,
    label: Label = None,
    index_base: IndexBase = None,
    memory: Memory = None,
    as_json: AsJson = False,
) -> None:
    """Watch a model in use, a file of new rows at a time. An alarm exits with code 3."""
    from manyclass._core.memory import allowing
    from manyclass._workflows.watching.monitoring import monitor

    with allowing(memory):
        found = monitor(
            model,
            data,
            state=state,
            delta=delta,
            max_error=max_error,
            horizon=horizon,
            groups=groups,
            label=label,
            index_base=index_base,
        )
    summaries.show(found.to_dict(), watching.monitoring, as_json)
    if found.alarm:
        raise typer.Exit(GATE_FAILED)
