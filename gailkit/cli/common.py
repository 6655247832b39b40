"""What every command shares: error handling, output, and the environment's flags."""

import ctypes
import json
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click
from rich.console import Console

from gailkit.errors import GailkitError, GailkitWarning

# Markup is off, so that brackets in users' names and paths print as they are.
messages = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Command(click.Command):
    """A command whose errors and warnings are short messages, unless --debug asks for the traceback."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(click.Option(["--debug"], is_flag=True, help="Show a traceback with errors."))

    def invoke(self, context: click.Context) -> Any:
        debug = context.params.pop("debug") or context.find_root().params.get("debug")
        with warnings.catch_warnings():
            warnings.simplefilter("always", GailkitWarning)
            warnings.showwarning = lambda message, *_, **__: messages.print(f"Warning: {message}", style="yellow")
            try:
                return super().invoke(context)
            except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
                raise
            except KeyboardInterrupt as stop:
                messages.print(_with_notes("Stopped.", stop))
                context.exit(128 + getattr(stop, "signal_number", signal.SIGINT))
            except Exception as error:
                if debug:
                    raise
                if isinstance(error, GailkitError):
                    raise click.ClickException(_with_notes(str(error), error)) from error
                raise click.ClickException(
                    _with_notes(
                        f"{type(error).__name__}: {error}. Run again with --debug to see where it arose.", error
                    )
                ) from error


def _with_notes(message: str, error: BaseException) -> str:
    return "\n".join([message, *getattr(error, "__notes__", [])])


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send what users' environments print, from Python or from C, to standard error, to keep the JSON clean."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def env_flag(env: str | None) -> list[str]:
    """The --env flag that the next command needs too, because files never cause a module to be imported."""
    return ["--env", env] if env and ":" in env else []


def _json_object(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    cure = """Give a JSON object, such as '{"g": 9.81}'."""
    try:
        value = json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}. {cure}") from error
    if not isinstance(value, dict):
        raise click.BadParameter(cure)
    return value


env_kwargs_option = click.option(
    "--env-kwargs", metavar="JSON", callback=_json_object, help="Arguments for the environment, as a JSON object."
)
