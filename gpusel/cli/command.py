"""How a plain function becomes a command.

A parameter whose type is an `OptionGroup` stands for all of that class's options. The
docstring is the help, and its paragraph "Examples:" keeps its lines. The function's name loses
a trailing underscore, and has hyphens for the others.
"""

import ast
import inspect
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import typer
from typer.core import TyperCommand

from gpusel.cli.options import OptionGroup
from gpusel.cli.paths import check_paths
from gpusel.errors import LIST_OF_NAMES, InputError

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130

# Quoted text comes first, so that nothing inside a user's names is rewritten.
_KEYWORD = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
    rf"""|\b(?P<name>[a-z_0-9]+)=(?P<value>{LIST_OF_NAMES}|'[^']*'|"[^"]*"|True|False|)"""
)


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
        """The help starts with what to explain, and with what is particular to this command."""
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
    """Show warnings and foreseen errors as one line each, and set the exit status."""

    def say(kind: str, message: object) -> None:
        typer.echo(f"{kind}: {_in_option_words(str(message), options)}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(
            "Warning", " ".join(str(message).split())
        )
        try:
            yield
        except BrokenPipeError:  # Typer ends quietly
            raise
        except KeyboardInterrupt:
            typer.echo("Interrupted.", err=True)
            raise typer.Exit(INTERRUPTED) from None
        except (InputError, ModuleNotFoundError, OSError, MemoryError) as error:
            say("Error", str(error) or "There is not enough memory.")
            raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None


def _in_option_words(message: str, options: Collection[str]) -> str:
    """The library advises `max_size=3` or `exclude=['id']`. Say `--max-size 3` instead."""

    def respell(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        if match[0] == "rows=True":
            return "--save-rows"
        if name not in options:
            return match[0]
        flag = name.replace("_", "-")
        if value in ("True", "False"):
            return f"--{flag}" if value == "True" else f"--no-{flag}"
        if value.startswith("["):
            names = ast.literal_eval(value)
            apart = any(re.search("[,()`]", name) for name in names)  # see `split_names`
            quoted = ("'" + name.replace("'", "'\\''") + "'" for name in names)
            value = (f" --{flag} " if apart else ",").join(quoted)
        has_value = value or re.match(r"\w|[-.]\d", message[match.end() :])
        return f"--{flag} {value}" if has_value else f"--{flag}"

    return _KEYWORD.sub(respell, message)
