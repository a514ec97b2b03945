import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.certifying import Delta, GroupColumn, Unlabelled
from manyclass._cli.flags.common import AsJson, Verbose
from manyclass._cli.flags.estimator import EstimatorOptions
from manyclass._cli.flags.reading import Columns, Data
from manyclass._cli.terminal import INTERRUPTED, progress


def command(
    *,
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the model.")
    ],
    columns: Columns,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Xenova/all-MiniLM-L6-v2, or another sentence encoder for the text columns: a "
            "name to download from the Hugging Face hub, or a folder.",
        ),
    ] = None,
    label_texts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Descriptions of the classes, in the columns label and text. A class with one "
            "needs no rows.",
        ),
    ] = None,
    hierarchy: Annotated[
        str | None,
        typer.Option(
            metavar="SEPARATOR|FILE",
            help="The mark between the levels of labels that are paths, such as ' > ', or a file "
            "with the columns child and parent.",
        ),
    ] = None,
    groups: GroupColumn = None,
    certificate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METHOD",
            help="holdout (the default), or to hold no row out: pick_to_learn, transfer, "
            "pac_bayes, pac_bayes_data_free or margin.",
        ),
    ] = None,
    delta: Delta = 0.05,
    holdout: Annotated[
        float | None,
        typer.Option(
            metavar="SIZE",
            help="The share or number of rows to hold out of training, to test the model on. "
            "Default: 0.2; with over 100 classes, 0.1.",
        ),
    ] = None,
    unlabelled: Unlabelled = None,
    all_rows: Annotated[
        bool, typer.Option("--all-rows", help="Train on every row, and give no certificate.")
    ] = False,
    validation: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Tune on these labelled rows. Default: on a part of DATA."
        ),
    ] = None,
    scratch: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="For the temporary files of a fit from disk."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask cluster.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Train on N Dask workers on this machine.")
    ] = None,
    as_json: AsJson = False,
    options: EstimatorOptions,
    verbose: Verbose = 0,
) -> None:
    """Tune and fit a model, and certify its error on new rows."""
    began = time.perf_counter()
    with progress(verbose):
        from manyclass._estimators.adapters import parts_of
        from manyclass._workflows.description import describe
        from manyclass._workflows.train.training import path_if_interrupted, train, was_interrupted

        spare = path_if_interrupted(output)
        model = train(
            data,
            output,
            encoder=encoder,
            label_texts=label_texts,
            hierarchy=hierarchy,
            groups=groups,
            certificate=certificate or "holdout",
            delta=delta,
            holdout=int(holdout) if holdout and holdout.is_integer() else holdout,
            unlabelled=unlabelled,
            all_rows=all_rows,
            validation=replace(data, path=validation, label_file=None) if validation else None,
            scratch=scratch,
            scheduler=scheduler,
            workers=workers,
            **columns,
            **options,
        )
    facts, output = describe(parts_of(model)), spare if was_interrupted(model) else output
    facts |= {"output": str(output), "seconds": round(time.perf_counter() - began, 3)}
    summaries.show(facts, summaries.training, as_json)
    if was_interrupted(model):
        raise typer.Exit(INTERRUPTED)
