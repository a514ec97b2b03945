"""Progress, warnings and errors. All go to standard error, which keeps the output clean."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import typer

from manyclass._core.control_codes import escape_controls
from manyclass._core.descriptors import is_standard_output
from manyclass._core.errors import InputError
from manyclass._core.extras import MissingExtraError
from manyclass._core.logs import COMPILER_LOG, log_to, printed_log
from manyclass._core.termination import on_termination

GATE_FAILED = 3  # 1 is a mistake in the input, and 2 in the command line.
INTERRUPTED = 130  # As shells report a process that a signal ended: 128 + its number.
_PIPE_CLOSED = 141


@contextmanager
def reporting_mistakes() -> Iterator[None]:
    """Turn what a user can cause into one line and an exit code. Our faults keep their trace."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _telling_of_compilation():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            yield
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as head, has had enough. Python's last flush must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_PIPE_CLOSED) from None
    except KeyboardInterrupt:
        _say("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except (InputError, MissingExtraError, FloatingPointError, MemoryError, OSError) as error:
        _say(f"Error: {str(error) or 'out of memory.'}")
        raise typer.Exit(1) from None


@contextmanager
def printing_apart_from(*outputs: Path | None) -> Iterator[None]:
    """A summary must not run into a model or a page that goes to standard output."""
    is_taken = any(path and is_standard_output(path) for path in outputs)
    with redirect_stdout(sys.stderr if is_taken else sys.stdout):
        yield


@contextmanager
def progress(verbose: int) -> Iterator[None]:
    """The log line by line if that was asked for; else, on a terminal, one line that updates."""
    if verbose or not sys.stderr.isatty():
        with printed_log(verbose):
            yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with (
        Progress(*columns, console=Console(stderr=True), transient=True) as display,
        on_termination(display.console.show_cursor),
    ):
        task = display.add_task("starting")
        with log_to(
            _StatusLine(lambda line: display.update(task, description=line)), logging.DEBUG
        ):
            yield


@contextmanager
def _telling_of_compilation() -> Iterator[None]:
    """On a line that stays, whatever the verbosity."""
    log, handler = logging.getLogger(COMPILER_LOG), _StatusLine(_say)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


class _StatusLine(logging.Handler):
    """Shows the latest stage, followed by the latest detail."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show, self._stage = show, ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.INFO:
            self._stage = record.getMessage()
            self._show(self._stage)
        else:
            self._show(f"{self._stage}: {record.getMessage()}")


def _show_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
    """Some libraries' deprecations are UserWarnings too, and no user can act on those."""
    if not issubclass(category, DeprecationWarning):
        _say(f"Warning: {message}")


def _say(line: str) -> None:
    """File names and libraries' messages may hold escape codes."""
    print("\n".join(map(escape_controls, line.split("\n"))), file=sys.stderr)
