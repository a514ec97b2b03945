import sys
import warnings
from collections import Counter

from manyclass._cli.flags.answering import Answering
from manyclass._cli.flags.common import IndexBase, Memory, ModelPath
from manyclass._cli.flags.reading import Data
from manyclass._cli.flags.writing import Output

_SAMPLED_ROWS = 512


def command(
    *,
    model: ModelPath,
    data: Data,
    answering: Answering,
    output: Output,
    index_base: IndexBase = None,
    memory: Memory = None,
) -> None:
    """Write a prediction for each row. DATA need not have labels, and may be one quoted text."""
    from manyclass._core.memory import allowing
    from manyclass._runtime.input_check import InputCheck, UnlikeInputsWarning
    from manyclass._workflows.model_files import load_parts
    from manyclass._workflows.predict import answers
    from manyclass._workflows.predict.predictions import text_or_file, write_predictions

    parts = load_parts(model).numbered_for(data, index_base)
    asked = answers.answering(parts, answers.AnswerOptions(**answering))
    levels: Counter[int] = Counter()
    asked = answers.counting_levels(asked, levels)
    check = InputCheck(parts.evidence)
    with allowing(memory), check.sampling(_SAMPLED_ROWS) as sample:
        write_predictions(parts, text_or_file(parts, data), asked, model_path=model, **output)
    if unlike := check.warning(sample):
        warnings.warn(unlike, UnlikeInputsWarning, stacklevel=1)
    for promise in () if unlike else asked.promises:
        print(promise, file=sys.stderr)
    if n_rows := levels.total():
        share = f"{levels[0]:,} of these {n_rows:,} answers ({levels[0] / n_rows:.1%})"
        print(f"Root: {share}, whose prediction is empty", file=sys.stderr)
