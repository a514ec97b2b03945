from pathlib import Path
from typing import Annotated, Any

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.certifying import Delta, GroupColumn
from manyclass._cli.flags.common import AsJson, IndexBase, Label, ModelPath, Verbose
from manyclass._cli.flags.reading import optional_data
from manyclass._cli.terminal import progress
from manyclass._core.descriptors import is_stream

_Certify = Annotated[
    str | None,
    typer.Option(
        "--certify", metavar="DATA", help="Certify the new model on these unseen, labelled rows."
    ),
]


def command(
    *,
    model: ModelPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the new model.")
    ],
    keep: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Keep only this share of the weights, such as 0.1."),
    ] = None,
    bits: Annotated[
        int | None,
        typer.Option(metavar="8|16", help="Round them to this size. Without --keep, it is 8."),
    ] = None,
    rows: Annotated[Any, optional_data(_Certify, "--certify DATA")],
    delta: Delta = 0.05,
    candidates: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many settings are compared on DATA.")
    ] = 1,
    groups: GroupColumn = None,
    label: Label = None,
    index_base: IndexBase = None,
    as_json: AsJson = False,
    verbose: Verbose = 0,
) -> None:
    """Prune or quantise a model, and certify the smaller one."""
    is_piped = is_stream(output)
    with progress(verbose):
        from manyclass._estimators.adapters import parts_of
        from manyclass._workflows.compression import compress
        from manyclass._workflows.description import describe

        result = compress(
            model,
            output,
            keep=keep,
            bits=bits,
            certify=rows,
            delta=delta,
            candidates=candidates,
            groups=groups,
            label=label,
            index_base=index_base,
        )
    if not is_piped:  # A summary must not run into a model on standard output.
        sizes = {"bytes": output.stat().st_size, "original_bytes": model.stat().st_size}
        facts = describe(parts_of(result)) | {"output": str(output), **sizes}
        summaries.show(facts, summaries.compression, as_json)
