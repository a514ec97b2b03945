import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated, Any

import typer

from manyclass._cli.flags.common import AsJson, IndexBase, ModelPath
from manyclass._cli.flags.reading import optional_data
from manyclass._cli.layout import Facts, Lines, Summariser, laid_out
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted

_Data = Annotated[
    str | None,
    typer.Argument(
        metavar="[DATA]",
        help="Rows in any format, or one quoted text. Without any, the strongest features of the "
        "classes are listed.",
    ),
]


def command(
    *,
    model: ModelPath,
    data: Annotated[Any, optional_data(_Data, "DATA")],
    top: Annotated[
        int, typer.Option(metavar="K", min=0, help="How many words or columns to list; 0 for all.")
    ] = 10,
    against: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Take this class for the runner-up.")
    ] = None,
    only_class: Annotated[
        str | None,
        typer.Option("--class", metavar="CLASS", help="Without DATA: list only this class."),
    ] = None,
    index_base: IndexBase = None,
    as_json: AsJson = False,
) -> None:
    """Show the words and columns that put each answer above the runner-up."""
    from manyclass._runtime.model import Model
    from manyclass._workflows.explain.explanation import Explainer
    from manyclass._workflows.explain.strongest import strongest_features
    from manyclass._workflows.model_files import load_parts
    from manyclass._workflows.predict.predictions import text_or_file

    if data is None and against is not None:
        raise InputError("--against needs rows to explain. Give DATA, or use --class.")
    if data is not None and only_class is not None:
        raise InputError("--class lists a class's features. Leave out DATA, or use --against.")
    parts = load_parts(model)
    if data is None:
        found = strongest_features(Model(parts), class_=only_class, top=top or None)
        classes = (
            {"label": label, "features": [{"name": n, "weight": w} for n, w in features]}
            for label, features in found.items()
        )
        return _show("per_class", classes, _of_class, as_json)
    parts = parts.numbered_for(data, index_base)
    batches = parts.read(text_or_file(parts, data), to_predict=True)
    explained = Explainer(parts).rows(batches, top or None, against)
    return _show("explanations", map(asdict, explained), _of_row, as_json)


def _show(key: str, items: Iterable[Facts], summarise: Summariser, as_json: bool) -> None:
    """One at a time, since there may be millions. A refused file leaves no output."""
    opening, count = f'{{"{key}": [', 0
    for count, item in enumerate(items, 1):
        if as_json:
            sys.stdout.write((", " if count > 1 else opening) + json.dumps(item, default=str))
        else:
            print("\n" * (count > 1) + laid_out(summarise(item)))
    if as_json:
        print(opening * (not count) + "]}")


def _of_class(facts: Facts) -> Lines:
    features = [(_amount(each["weight"]), each["name"]) for each in facts["features"]]
    heading = f"{quoted(facts['label'])}: a weight above 0 speaks for it, and one below against it"
    return [("Class", heading), *features]


def _of_row(facts: Facts) -> Lines:
    rival = facts["runner_up"]
    lead = "has a score of" if rival is None else f"beats {quoted(rival)} by"
    heading = f"the answer {quoted(facts['prediction'])} {lead} {facts['margin']:.3f}, the sum of:"
    parts = [(_amount(each["amount"]), _source(each)) for each in facts["contributions"]]
    return [(f"Row {facts['row']}", heading), *parts]


def _amount(value: float) -> str:
    return f"{value:+9.3f}"


def _source(part: Facts) -> str:
    column, value = part["column"], part["value"]
    opaque = f"{column}, through a sentence encoder" if column else "all columns, through a kernel"
    return {
        "word": f"{column}: {value}",
        "feature": column,
        "opaque": f"{opaque} (opaque)",
        "other": "(all the others)",
        "intercept": "(the intercept)",
    }.get(part["kind"], f"{column} = {value or '(empty)'}")
