from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.common import AsJson, ModelPath
from manyclass._cli.layout import Facts, Lines
from manyclass._core.descriptors import is_stream
from manyclass._core.wording import counted, listed, quoted


def command(
    *,
    model: ModelPath,
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="liblinear|onnx", help="Default: by FILE's ending."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the export.")
    ],
    number_labels: Annotated[
        bool,
        typer.Option("--number-labels", help="For LIBLINEAR: write the classes as 0, 1, 2, ..."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a model for LIBLINEAR or ONNX, with its scaling folded in."""
    from manyclass._core.atomic import check_output
    from manyclass._exchange.export import export
    from manyclass._workflows.model_files import load_parts

    check_output(output, model)
    is_piped = is_stream(output)
    facts = export(load_parts(model), output, form and form.lower(), number_labels=number_labels)
    if not is_piped:  # A summary must not run into an export on standard output.
        summaries.show(facts, _summary, as_json)


def _summary(facts: Facts) -> Lines:
    describe = _onnx if facts["format"] == "onnx" else _liblinear
    lines = [*describe(facts), ("Saved", facts["output"])]
    if facts["has_certificate"]:
        note = "stays with the model file: the export rounds differently, which can turn a near tie"
        lines.insert(-1, ("Certificate", note))
    return lines


def _onnx(facts: Facts) -> Lines:
    order = _order(facts, "as the model was given them")
    lines = [("Input", f"X, float32, with {counted(facts['n_columns'], 'column')}: {order}")]
    if facts["fills_missing_values"]:
        lines.append(("", "NaN marks a missing value, which becomes the training mean"))
    outputs = f"label, {'probabilities, ' * facts['has_probabilities']}scores"
    sets = ", indicator (each row's set of labels)" * ("has_indicator" in facts)
    return [*lines, ("Outputs", outputs + sets)]


def _liblinear(facts: Facts) -> Lines:
    order = _order(facts, "the columns as the model was given them")
    lines = [("Input", f"features 1 to {facts['n_columns']:,}: {order}")]
    if facts["fills_missing_values"]:
        lines.append(("", "a feature that is left out is 0 to LIBLINEAR, and not missing"))
    classes = facts["classes"]
    if facts["has_numbered_labels"]:
        ends = f"0 is {quoted(classes[0])} and {len(classes) - 1} is {quoted(classes[-1])}"
        lines.append(("Labels", f"{ends}; the file's last line lists them all"))
    gives = "labels, and with -b 1 probabilities" if facts["has_probabilities"] else "labels only"
    return [*lines, ("Outputs", gives)]


def _order(facts: Facts, otherwise: str) -> str:
    without = f", and without {listed(facts['left_out'])}" if facts["left_out"] else ""
    if facts["columns"]:
        return f"{listed(facts['columns'], 4)}, unscaled{without}"
    if (first := facts["index_base"]) is not None:
        return (
            f"the training file's indices {first} to {first + facts['n_columns'] - 1:,}, unscaled"
        )
    return otherwise + without
