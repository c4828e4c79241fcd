"""The `pyverify` command. Each command's file imports its work inside the function."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from pyverify import __version__
from pyverify.cli.battery import battery
from pyverify.cli.campaign import campaign
from pyverify.cli.ceiling import ceiling
from pyverify.cli.certify import certify
from pyverify.cli.fit import fit
from pyverify.cli.models import models
from pyverify.cli.observe import observe
from pyverify.cli.photometry import filter, measure, stack
from pyverify.cli.prove import prove
from pyverify.cli.register import register
from pyverify.cli.simulate import simulate
from pyverify.cli.train import train
from pyverify.cli.watch import watch
from pyverify.core.errors import CheckFailedError, InputError
from pyverify.core.output import guarding_inputs
from pyverify.core.summary import printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    stack,
    measure,
    filter,
    ceiling,
    fit,
    certify,
    train,
    register,
    observe,
    watch,
    simulate,
    models,
    battery,
    prove,
):
    app.command()(command)
app.add_typer(campaign)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
    ),
) -> None:
    """What your data can support, with the reasoning checked by machine."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. The exit status is 0 for an answer, 1 for a failed check, 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with guarding_inputs(), _leaving_cleanly():
            app(arguments, prog_name="pyverify")
    except (InputError, OSError) as error:
        _stop(f"error: {error}", 2)
    except MemoryError:
        _stop("error: the memory ran out. Give a smaller input, or allow the job more memory", 2)
    except CheckFailedError as error:
        _stop(f"failed: {error}", 1)


def _stop(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)


class _Terminated(BaseException):
    """SIGTERM arrived. A `SystemExit` would be taken for the failure of a user's own function."""


def _terminate(*_: object) -> None:
    raise _Terminated


@contextmanager
def _leaving_cleanly() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, which removes scratch files. Lost output is an error."""
    ours = threading.current_thread() is threading.main_thread()
    before = ours and signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except _Terminated:
        sys.exit(128 + signal.SIGTERM)
    finally:
        if ours:
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
        try:
            sys.stdout.flush()
        except OSError as error:
            # Python would try again as it exits, and print the failure.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):
                raise InputError(f"cannot write to standard output: {error}") from error
