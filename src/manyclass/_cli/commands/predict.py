from typing import Annotated

import typer

from manyclass._cli.flags.common import IndexBase, ModelPath
from manyclass._cli.flags.reading import Data
from manyclass._cli.flags.writing import Output


def command(
    *,
    model: ModelPath,
    data: Data,
    top: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, help="Write the best K labels, with probabilities."),
    ] = None,
    output: Output,
    index_base: IndexBase = None,
) -> None:
    """Write a prediction for each row. DATA need not have labels."""
    from manyclass._estimators.model import parts_for_data
    from manyclass._store.model_file import load
    from manyclass._workflows.answers import ranked_labels
    from manyclass._workflows.predictions import write_predictions

    parts = parts_for_data(load(model), data, index_base)
    write_predictions(parts, data, ranked_labels(parts, top), model_path=model, **output)
