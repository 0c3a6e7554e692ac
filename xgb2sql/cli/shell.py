"""What all commands share: help in sections, notes on stderr, and errors without tracebacks."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from xgb2sql import Note, VerificationError, Xgb2SqlError
from xgb2sql.common.errors import Caution, spelling_options
from xgb2sql.common.text import suggest

CHECK_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class Flag(click.Option):
    """An option that --help lists under a heading."""

    def __init__(self, spellings: list[str], heading: str, **settings: Any) -> None:
        super().__init__(spellings, **settings)
        self.heading = heading


class Command(click.Command):
    def invoke(self, context: click.Context) -> Any:
        # Only the flags that were typed are passed on, so that defaults stand in one place.
        context.params = {
            name: value
            for name, value in context.params.items()
            if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        }
        # Notes wait for the result, so that a refusal is the only message.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", Note)
            try:
                with _interruptible(context), spelling_options(as_flags=True):
                    status = super().invoke(context)
            except VerificationError as error:
                click.echo(f"{error}\nNothing was written.", err=True)
                context.exit(CHECK_FAILED)
            except Xgb2SqlError as error:
                click.echo(f"Error: {error}", err=True)
                context.exit(BAD_INPUT)
        for message, kind in {str(each.message): each.category for each in caught}.items():
            click.echo(f"{'Warning' if kind is Caution else 'Note'}: {message}", err=True)
        context.exit(status or 0)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.params:
            if isinstance(parameter, Flag) and (record := parameter.get_help_record(context)):
                sections.setdefault(parameter.heading, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class Group(click.Group):
    """`xgb2sql MODEL` is short for `xgb2sql compile MODEL`."""

    def main(self, *args: Any, **settings: Any) -> Any:
        try:
            return super().main(*args, **settings)
        except OSError as error:
            if error.filename is not None:  # files have their own messages; a stream has no name
                raise
            with suppress(OSError):
                click.echo(f"Error: Cannot write the output: {error.strerror}.", err=True)
            for stream in sys.stdout, sys.stderr:
                with suppress(OSError):  # or Python tries the rest again as it exits
                    stream.close()
            sys.exit(BAD_INPUT)

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *context.help_option_names, "--version"):
            if args[0].isalpha() and not Path(args[0]).exists():
                hint = suggest(args[0], self.commands)
                context.fail(f"{args[0]!r} is neither a file nor a command. {hint}")
            args = ["compile", *args]
        return super().parse_args(context, args)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@contextmanager
def _interruptible(context: click.Context) -> Iterator[None]:
    """DuckDB turns Ctrl-C into an error of its own, and click into a failed check's status."""
    try:
        yield
    except (KeyboardInterrupt, RuntimeError) as error:
        if isinstance(error, RuntimeError) and str(error) != "Query interrupted":
            raise
        click.echo("\nInterrupted.", err=True)
        context.exit(INTERRUPTED)


def emit(text: object) -> None:
    """As UTF-8 with plain line ends on every system: the same input gives the same bytes."""
    click.echo(str(text).removesuffix("\n").encode(errors="backslashreplace"))


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    with ExitStack() as stack:
        bar = None

        def update(done: int, total: int) -> None:
            nonlocal bar
            if bar is None:
                hidden = not sys.stderr.isatty()
                bar = stack.enter_context(
                    click.progressbar(
                        length=total, label="Checking", file=sys.stderr, hidden=hidden
                    )
                )
            bar.update(done - bar.pos)

        yield update
