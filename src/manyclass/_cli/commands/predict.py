import sys
from typing import Annotated

import typer

from manyclass._cli.flags.certifying import Abstain
from manyclass._cli.flags.common import IndexBase, Memory, ModelPath
from manyclass._cli.flags.reading import Data
from manyclass._cli.flags.writing import Output
from manyclass._core.errors import InputError


def command(
    *,
    model: ModelPath,
    data: Data,
    top: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, help="Write the best K labels, with probabilities."),
    ] = None,
    coverage: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Add a set of labels that holds the true one so often."),
    ] = None,
    score: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For sets: lac (default), aps, raps or top_k."),
    ] = None,
    per_class: Annotated[
        bool, typer.Option("--per-class", help="For sets: promise the coverage within each class.")
    ] = False,
    abstain: Abstain = None,
    delta: Annotated[
        float | None,
        typer.Option(
            metavar="CHANCE",
            help="The chance that a promise fails. Default: sets hold on average; else 0.05.",
        ),
    ] = None,
    output: Output,
    index_base: IndexBase = None,
    memory: Memory = None,
) -> None:
    """Write a prediction for each row. DATA need not have labels, and may be one quoted text."""
    from manyclass._core.memory import allowing
    from manyclass._estimators.model import parts_for_data
    from manyclass._store.model_file import load
    from manyclass._workflows.predict import answers
    from manyclass._workflows.predict.predictions import text_or_file, write_predictions

    if coverage is None and (score or per_class or (delta is not None and abstain is None)):
        raise InputError("--score, --per-class and --delta shape label sets. Add --coverage 0.95.")
    parts = parts_for_data(load(model), data, index_base)
    answer, promises = answers.ranked_labels(parts, top), []
    if abstain is not None:
        answer, promise = answers.abstaining(
            answer, parts, abstain, 0.05 if delta is None else delta
        )
        promises.append(f"Certificate: {promise}")
    if coverage is not None:
        answer, promise = answers.with_sets(
            answer, parts, coverage, score or "lac", delta, per_class
        )
        promises.append(f"Label sets: {promise}")
    with allowing(memory):
        write_predictions(parts, text_or_file(parts, data), answer, model_path=model, **output)
    for promise in promises:
        print(promise, file=sys.stderr)
