"""How a plain function becomes a command.

A parameter whose type is an `OptionGroup` stands for all of that class's options. The
docstring is the help, and its paragraph "Examples:" keeps its lines. The function's name loses
a trailing underscore, and has hyphens for the others.
"""

import inspect
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import typer
from typer.core import TyperCommand

from gpusel.cli.options import OptionGroup
from gpusel.cli.paths import check_paths
from gpusel.cli.spelling import as_option
from gpusel.errors import InputError, message_of

# The exit statuses.
FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


class _Command(TyperCommand):
    """A command that refuses a repeated option of one value. Typer would keep only the last."""

    # The context's class is click's in some versions of Typer, and private in others.
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse as Typer does, and count how often each option occurs."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)  # first, so that --help always answers
        for option, count in Counter(occurrences).items():
            if count > 1 and not option.multiple:
                flags = " or ".join([*option.opts, *option.secondary_opts])
                typer.echo(f"Error: {flags} is given {count} times. Give it once.", err=True)
                raise typer.Exit(BAD_INPUT)
        return rest


def register(app: typer.Typer, function: Callable[..., None]) -> None:
    """Add a function to the app as a command, with each of its OptionGroups spelled out.

    Typer reads a signature, so it gets a wrapper that has one parameter for each option.
    """
    own = inspect.signature(function).parameters
    groups = {name: p.annotation for name, p in own.items() if _is_group(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    options = {
        option.name: option.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in own.items()
        for option in (members[name].values() if name in groups else [parameter])
    }

    def run(**values: Any) -> None:
        """Gather the options into their groups, check them, and call the function."""
        with _plain_messages(options), ExitStack() as stack:
            check_paths(values)
            arguments = {name: values[name] for name in own if name not in groups}
            for name, group_class in groups.items():
                group = group_class(**{member: values[member] for member in members[name]})
                group.check(values)
                arguments[name] = stack.enter_context(closing(group))
            function(**arguments)

    def place_in_help(name: str) -> int:
        """An option's sort key in the help.

        The response and the formula come first, then the command's own options, and last those of
        the shared groups.
        """
        if name in ("response", "formula"):
            return 0
        return 1 if name in own and name not in groups else 2

    parameters = [options[name] for name in sorted(options, key=place_in_help)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {name: option.annotation for name, option in options.items()}
    # Typer keeps the lines of a paragraph that starts with a backspace character.
    text = re.sub(r"(?m)^Examples?:", "\b\n\\g<0>", inspect.getdoc(function) or "")
    command_name = function.__name__.rstrip("_").replace("_", "-")
    app.command(command_name, cls=_Command, help=text)(run)


def _is_group(annotation: Any) -> bool:
    """Whether a parameter's type is an OptionGroup."""
    return inspect.isclass(annotation) and OptionGroup in annotation.__mro__


@contextmanager
def _plain_messages(options: Collection[str]) -> Iterator[None]:
    """Show warnings and foreseen errors as one line each, and set the exit status.

    `options` has the names of the command's options, which take the place of advised keywords.
    """

    def text_of(raised: BaseException) -> str:
        """The message of an error or a warning, with its advice spelled as options."""
        return message_of(raised).spelled(partial(as_option, options))

    def show_warning(message: Any, *_: object, **__: object) -> None:
        """Stand in for `warnings.showwarning`, which would print Python's file and line too."""
        one_line = " ".join(text_of(message).split())
        typer.echo(f"Warning: {one_line}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            yield
        except BrokenPipeError:  # Typer ends quietly
            raise
        except KeyboardInterrupt:
            typer.echo("Interrupted.", err=True)
            raise typer.Exit(INTERRUPTED) from None
        except (InputError, ModuleNotFoundError, OSError, MemoryError) as error:
            typer.echo(f"Error: {text_of(error) or 'There is not enough memory.'}", err=True)
            raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None
