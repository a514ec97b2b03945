from dataclasses import asdict
from typing import Annotated

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.common import AsJson, IndexBase, Label, Memory, ModelPath
from manyclass._cli.flags.reading import Data


def command(
    model: ModelPath,
    data: Data,
    label: Label = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="The K of the best K labels.")] = 5,
    as_json: AsJson = False,
    index_base: IndexBase = None,
    memory: Memory = None,
) -> None:
    """Measure accuracy, macro-F1 and log loss on labelled rows; for tags, P@K, nDCG and F1."""
    from manyclass._core.memory import allowing
    from manyclass._workflows.evaluation import evaluate
    from manyclass._workflows.model_files import load

    with allowing(memory):
        result = evaluate(load(model), data, label=label, top_k=top, index_base=index_base)
    summaries.show(asdict(result), summaries.evaluation, as_json)
