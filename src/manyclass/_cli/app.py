"""The commands. Each imports its workflow when it runs, so that ``--help`` answers at once."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from manyclass._cli import summaries
from manyclass._cli.terminal import progress, reporting_mistakes
from manyclass._core.version import __version__

app = typer.Typer(
    help="Train a tuned classifier for many classes, and certify how often it will be wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
DataPath = Annotated[Path, typer.Argument(metavar="DATA", help="A CSV or LIBSVM file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
IndexBase = Annotated[
    int | None,
    typer.Option(
        metavar="0|1", help="The first index in a LIBSVM file, for a model fitted on arrays."
    ),
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"manyclass {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Options that come before a command."""


@app.command()
def train(
    data: DataPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the model.")
    ],
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The label column. Default: 'label', else the last."),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Read this column as text. May be repeated."),
    ] = None,
    all_rows: Annotated[
        bool, typer.Option("--all-rows", help="Train on every row, and give no certificate.")
    ] = False,
    as_json: AsJson = False,
    loss: Annotated[str, typer.Option(metavar="NAME", help="logistic.")] = "logistic",
    norm: Annotated[str, typer.Option(metavar="NAME", help="block.")] = "block",
    p: Annotated[float, typer.Option("--p", "-p", help="The norm's exponent, 1 to inf.")] = 2,
    C: Annotated[
        float | None,
        typer.Option("--C", "-C", help="Minimise |W|^2/2 + C * summed loss. Default: tuned."),
    ] = None,
    radius: Annotated[
        float | None, typer.Option(help="Minimise the mean loss with |W| <= radius instead.")
    ] = None,
    fit_intercept: Annotated[bool, typer.Option(help="Add a constant feature.")] = True,
    tol: Annotated[float, typer.Option(help="Stop at this relative duality gap.")] = 1e-4,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="auto, dual, quasi_newton or frank_wolfe.")
    ] = "auto",
    max_iter: Annotated[int, typer.Option(help="The most iterations of a fit.")] = 10_000,
    class_weight: Annotated[
        str | None,
        typer.Option(metavar="WEIGHTS", help="""balanced, or JSON such as '{"rare": 5}'."""),
    ] = None,
    n_jobs: Annotated[int | None, typer.Option(help="Threads. Default: all cores.")] = None,
    random_state: Annotated[
        int, typer.Option("--random-state", "--seed", help="Seeds the splits and the solver.")
    ] = 0,
    verbose: Annotated[
        int, typer.Option("--verbose", "-v", count=True, help="Log stages; twice, iterations.")
    ] = 0,
) -> None:
    """Tune and fit a model, and certify its error on held-out rows."""
    began = time.perf_counter()
    with reporting_mistakes():
        with progress(verbose):
            from manyclass._estimators.model import parts_of
            from manyclass._workflows import training
            from manyclass._workflows.description import describe

            model = training.train(
                data,
                output,
                label=label,
                text=text or (),
                all_rows=all_rows,
                loss=loss,
                norm=norm,
                p=p,
                C=C,
                radius=radius,
                fit_intercept=fit_intercept,
                tol=tol,
                solver=solver,
                max_iter=max_iter,
                class_weight=_parsed_class_weight(class_weight),
                n_jobs=n_jobs,
                random_state=random_state,
            )
        facts = describe(parts_of(model))
        facts |= {"model": str(output), "seconds": round(time.perf_counter() - began, 3)}
        _show(facts, summaries.training, as_json)


@app.command()
def predict(
    model: ModelPath,
    data: DataPath,
    top: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, help="Write the best K labels, with probabilities."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Do not put ' before labels that look like formulas.")
    ] = False,
    index_base: IndexBase = None,
) -> None:
    """Write a prediction for each row, as CSV. DATA need not have labels."""
    with reporting_mistakes():
        from manyclass._estimators.model import parts_for_data
        from manyclass._store.atomic import check_output, replacing
        from manyclass._store.model_file import load
        from manyclass._workflows.predictions import write_predictions

        parts = parts_for_data(load(model), data, index_base)
        if output is None or str(output) == "-":
            write_predictions(parts, data, sys.stdout.buffer, top=top, raw=raw)
            return
        check_output(output, model, data)
        with replacing(output) as stream:
            write_predictions(parts, data, stream, top=top, raw=raw)


@app.command()
def evaluate(
    model: ModelPath,
    data: DataPath,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The label column. Default: as trained.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="The K of top-K accuracy.")] = 5,
    as_json: AsJson = False,
    index_base: IndexBase = None,
) -> None:
    """Measure accuracy, top-K accuracy, macro-F1 and log loss on labelled rows."""
    with reporting_mistakes():
        from manyclass._store.model_file import load
        from manyclass._workflows import evaluation

        result = evaluation.evaluate(
            load(model), data, label=label, top_k=top, index_base=index_base
        )
        _show(asdict(result), summaries.evaluation, as_json)


@app.command()
def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Show what a model file holds."""
    with reporting_mistakes():
        from manyclass._estimators.model import parts_of
        from manyclass._store.model_file import load
        from manyclass._workflows.description import describe

        _show(describe(parts_of(load(model))), summaries.inspection, as_json)


def main() -> None:
    app(prog_name="manyclass")


def _parsed_class_weight(written: str | None) -> Any:
    try:
        return json.loads(written or "null")
    except ValueError:  # A word, such as "balanced"; the estimator judges it.
        return written


def _show(facts: dict[str, Any], summarise: summaries.Summariser, as_json: bool) -> None:
    print(json.dumps(facts, allow_nan=False) if as_json else summaries.laid_out(summarise(facts)))
