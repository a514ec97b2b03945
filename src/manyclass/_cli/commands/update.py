import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.certifying import Delta
from manyclass._cli.flags.common import AsJson, IndexBase, Label, ModelPath, RandomState, Verbose
from manyclass._cli.flags.reading import Data
from manyclass._cli.terminal import progress


def command(
    *,
    model: ModelPath,
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the new model.")
    ],
    certify: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Certify the new model on these other, labelled rows."),
    ] = None,
    delta: Delta = 0.05,
    label: Label = None,
    hierarchy: Annotated[
        str | None,
        typer.Option(
            metavar="SEPARATOR|FILE",
            help="As for train, in the place of the model's own, which is otherwise kept.",
        ),
    ] = None,
    index_base: IndexBase = None,
    random_state: RandomState = 0,
    as_json: AsJson = False,
    verbose: Verbose = 0,
) -> None:
    """Teach a model new rows, classes and words, without its old data."""
    began = time.perf_counter()
    with progress(verbose):
        from manyclass._estimators.adapters import parts_of
        from manyclass._workflows.description import describe
        from manyclass._workflows.updating import update

        result = update(
            model,
            data,
            output,
            label=label,
            hierarchy=hierarchy,
            certify=replace(data, path=certify, label_file=None) if certify else None,
            delta=delta,
            index_base=index_base,
            random_state=random_state,
        )
    facts = describe(parts_of(result))
    facts |= {"output": str(output), "seconds": round(time.perf_counter() - began, 3)}
    summaries.show(facts, summaries.updating, as_json)
