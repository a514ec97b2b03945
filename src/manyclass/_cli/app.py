"""The program. Each file in ``commands`` is one of its commands, under the file's name."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from manyclass._cli import commands
from manyclass._cli.flags.groups import runnable
from manyclass._cli.help import Command
from manyclass._core.collector import skip_imported_objects
from manyclass._core.version import __version__

_LISTED_FIRST = ("train", "predict", "evaluate", "certify", "report", "inspect", "export")

app = typer.Typer(
    help="Train a tuned classifier for many classes, and certify how often it will be wrong.",
    epilog="Start with: manyclass train DATA -o MODEL. Every command has a --help of its own.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"manyclass {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Options that come before a command."""


def _add_commands() -> None:
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in dict.fromkeys([*_LISTED_FIRST, *names]):
        command = import_module(f"{commands.__name__}.{name}").command
        summary = command.__doc__ and command.__doc__.partition(". ")[0].rstrip(".") + "."
        app.command(name, cls=Command, short_help=summary)(runnable(command))


_add_commands()


class _WithoutPandas:
    """Arrow would import it, at half the cost of a prediction, only to spell nanoseconds."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main() -> None:
    skip_imported_objects()
    if sys.argv[1:2] == ["predict"] and not any(word.startswith("--carry") for word in sys.argv):
        sys.meta_path.insert(0, _WithoutPandas())
    # On Windows, Typer would expand even a quoted pattern into several arguments.
    app(prog_name="manyclass", windows_expand_args=False)
