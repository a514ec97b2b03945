"""The flags on what is said of each row, which ``predict`` and ``serve`` share."""

from typing import Annotated, Any

import typer

from manyclass._cli.flags.certifying import Abstain
from manyclass._cli.flags.groups import Group

Carry = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Copy this column to the output. May be repeated."),
]
CarryIds = Annotated[
    bool, typer.Option("--carry-ids", help="Copy the identifier columns to the output.")
]


def _answering(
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
    reject: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Turn away inputs that belong to no class, and at most this share of the others.",
        ),
    ] = None,
    back_off: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Answer with the deepest node of the hierarchy that keeps the error within this.",
        ),
    ] = None,
    recall: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Give enough tags to guarantee this recall."),
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Give few enough tags to guarantee this precision."),
    ] = None,
    delta: Annotated[
        float | None,
        typer.Option(
            metavar="CHANCE",
            help="The chance that a promise fails. Default: sets hold on average; else 0.05.",
        ),
    ] = None,
) -> dict[str, Any]:
    return dict(locals())


Answering = Annotated[dict[str, Any], Group(_answering)]  # The fields of ``AnswerOptions``.
