"""The estimators' parameters, as flags."""

import json
from typing import Annotated, Any

import typer

from manyclass._cli.flags.common import RandomState
from manyclass._cli.flags.groups import Group
from manyclass._core.errors import InputError


def _if_given(context: typer.Context, parameter: typer.CallbackParam, value: Any) -> Any:
    """A default that nobody typed leaves ``train`` free to choose."""
    source = context.get_parameter_source(str(parameter.name))
    return None if source is None or source.name == "DEFAULT" else value


def _options(
    loss: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="logistic, sparse_hinge, crammer_singer, weston_watkins, lee_lin_wahba, scatter "
            "or top_k. Default: logistic, or sparse_hinge for many classes on sparse rows.",
            callback=_if_given,
            show_default=False,
        ),
    ] = "logistic",
    base: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The scalar loss inside a multi-class one: hinge, logistic or squared_hinge.",
        ),
    ] = "hinge",
    k: Annotated[int, typer.Option("--k", "-k", help="The k of the top_k loss and aim.")] = 5,
    norm: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The regulariser: block, schatten or coefficients.",
            callback=_if_given,
        ),
    ] = "block",
    p: Annotated[float, typer.Option("--p", "-p", help="The norm's exponent, 1 to inf.")] = 2,
    C: Annotated[
        float | None,
        typer.Option(
            "--C",
            "-C",
            help="A larger C fits the training rows more closely. The fit minimises |W|^2/2 + "
            "C * summed loss. Default: tuned.",
        ),
    ] = None,
    radius: Annotated[
        float | None, typer.Option(help="Instead of -C: minimise the mean loss with |W| <= radius.")
    ] = None,
    aim: Annotated[
        str, typer.Option(metavar="NAME", help="Tune for log_loss, accuracy, top_k or macro_f1.")
    ] = "log_loss",
    time_budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Stop tuning and fitting after about this long."),
    ] = None,
    select: Annotated[
        str | None,
        typer.Option(
            metavar="RULE",
            help="Search p and the radius, by structural-risk, validation or leave-one-out.",
        ),
    ] = None,
    grid_p: Annotated[
        str | None,
        typer.Option(
            metavar="P,...", help="The exponents that --select tries. Default: 8, from 1.33 to inf."
        ),
    ] = None,
    grid_radius: Annotated[
        str | None,
        typer.Option(
            metavar="R,...", help="The radii that --select tries. Default: 7, from 3.2 to 3162."
        ),
    ] = None,
    risk_weight: Annotated[
        float | None, typer.Option(help="The norm's weight in the structural risk. Default: 0.5.")
    ] = None,
    kernel: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Fit a non-linear model, which is slower but often better on numeric columns: "
            "auto (rbf, if it helps), rbf, poly or linear. Default: none.",
        ),
    ] = None,
    gamma: Annotated[
        float | None, typer.Option(help="The kernel's gamma. Default: chosen.")
    ] = None,
    degree: Annotated[
        int | None, typer.Option(help="The poly kernel's degree. Default: 3.")
    ] = None,
    coef0: Annotated[
        float | None, typer.Option(help="The poly kernel's constant term. Default: 1.")
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="The most memory to use, such as 2GB. Rows that do not fit stay on disk. Default: "
            "what is free; for a kernel's features, 2GB.",
        ),
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="FILE", help="Keep the fit's progress in this file.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint, if it exists.")
    ] = False,
    n_components: Annotated[
        int | None, typer.Option(help="Approximate the kernel by this many Nystroem features.")
    ] = None,
    max_features: Annotated[
        int | None,
        typer.Option(metavar="N", help="For wide, sparse data: keep at most N rows of weights."),
    ] = None,
    fit_intercept: Annotated[bool, typer.Option(help="Add a constant feature.")] = True,
    tol: Annotated[
        float, typer.Option(help="Stop at this relative duality gap.", callback=_if_given)
    ] = 1e-4,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="auto, dual, quasi_newton or frank_wolfe.")
    ] = "auto",
    max_iter: Annotated[int, typer.Option(help="The most iterations of a fit.")] = 10_000,
    class_weight: Annotated[
        str | None,
        typer.Option(metavar="WEIGHTS", help="""balanced, or JSON such as '{"rare": 5}'."""),
    ] = None,
    n_jobs: Annotated[
        int | None, typer.Option(help="How many threads to use. Default: all cores.")
    ] = None,
    random_state: RandomState = 0,
) -> dict[str, Any]:
    """A flag without a value is left out, so that only ``--kernel`` asks for a kernel."""
    given = {name: value for name, value in locals().items() if value is not None}
    for name in given.keys() & ("loss", "base", "solver", "aim", "select"):
        given[name] = given[name].replace("-", "_")
    for name in given.keys() & ("grid_p", "grid_radius"):
        given[name] = _numbers(name, given[name])
    if not resume:  # A kernel has no such parameter.
        del given["resume"]
    if class_weight:
        given["class_weight"] = _parsed(class_weight)
    return given


def _numbers(name: str, written: str) -> list[float]:
    try:
        return [float(word) for word in written.replace(",", " ").split()]
    except ValueError:
        flag = name.replace("_", "-")
        raise InputError(f"--{flag} takes numbers such as 2,4,inf, not {written!r}.") from None


def _parsed(class_weight: str) -> Any:
    try:
        return json.loads(class_weight)
    except ValueError:  # A word, such as "balanced"; the estimator judges it.
        return class_weight


EstimatorOptions = Annotated[dict[str, Any], Group(_options)]
