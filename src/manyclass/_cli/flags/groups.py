"""Groups of flags, which Typer lacks: a function's parameters stand in for one argument."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from manyclass._cli.terminal import printing_apart_from, reporting_mistakes


@dataclass(frozen=True)
class Group:
    """In ``Annotated``: the command takes the flags of ``combine``, and is given its result."""

    combine: Callable[..., Any]


def runnable(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer wants it: with its groups spelled out, and mistakes reported."""
    flags: list[inspect.Parameter] = []
    groups: dict[str, Group] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        marks = getattr(parameter.annotation, "__metadata__", ())
        if marks and isinstance(marks[0], Group):
            groups[name] = marks[0]
            flags += inspect.signature(marks[0].combine).parameters.values()
        else:
            flags.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        with reporting_mistakes(), printing_apart_from(given.get("output"), given.get("plot")):
            for name, group in groups.items():
                members = inspect.signature(group.combine).parameters
                given[name] = group.combine(**{flag: given.pop(flag) for flag in members})
            command(**given)

    named = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    run.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run
