"""The estimators' parameters, as flags."""

import json
from typing import Annotated, Any

import typer

from manyclass._cli.flags.groups import Group


def _options(
    loss: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="logistic, crammer_singer, weston_watkins, lee_lin_wahba, scatter or top_k.",
        ),
    ] = "logistic",
    base: Annotated[
        str, typer.Option(metavar="NAME", help="hinge, logistic or squared_hinge, inside a loss.")
    ] = "hinge",
    k: Annotated[int, typer.Option("--k", "-k", help="The k of the top_k loss and aim.")] = 5,
    norm: Annotated[str, typer.Option(metavar="NAME", help="block or schatten.")] = "block",
    p: Annotated[float, typer.Option("--p", "-p", help="The norm's exponent, 1 to inf.")] = 2,
    C: Annotated[
        float | None,
        typer.Option("--C", "-C", help="Minimise |W|^2/2 + C * summed loss. Default: tuned."),
    ] = None,
    radius: Annotated[
        float | None, typer.Option(help="Minimise the mean loss with |W| <= radius instead.")
    ] = None,
    aim: Annotated[
        str, typer.Option(metavar="NAME", help="Tune for log_loss, accuracy, top_k or macro_f1.")
    ] = "log_loss",
    time_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For tuning and fitting together.")
    ] = None,
    kernel: Annotated[
        str | None, typer.Option(metavar="NAME", help="rbf, poly or linear. Default: no kernel.")
    ] = None,
    gamma: Annotated[
        float | None, typer.Option(help="The kernel's gamma. Default: chosen.")
    ] = None,
    degree: Annotated[int | None, typer.Option(help="Of the poly kernel. Default: 3.")] = None,
    coef0: Annotated[float | None, typer.Option(help="Of the poly kernel. Default: 1.")] = None,
    memory: Annotated[
        float | None, typer.Option(metavar="BYTES", help="For the kernel's features. Default: 2e9.")
    ] = None,
    n_components: Annotated[
        int | None, typer.Option(help="Use this many Nystroem features.")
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
) -> dict[str, Any]:
    """A flag without a value is left out, so that only ``--kernel`` asks for a kernel."""
    given = {name: value for name, value in locals().items() if value is not None}
    if class_weight:
        given["class_weight"] = _parsed(class_weight)
    return given


def _parsed(class_weight: str) -> Any:
    try:
        return json.loads(class_weight)
    except ValueError:  # A word, such as "balanced"; the estimator judges it.
        return class_weight


EstimatorOptions = Annotated[dict[str, Any], Group(_options)]
