"""The gpusel command. Its modules import no numerical library until a command runs."""

import atexit
import gc
from importlib import import_module
from typing import Annotated

import typer

from gpusel import __version__
from gpusel.cli.command import register
from gpusel.cli.output import write_text

# module:function, in the order of --help
COMMANDS = (
    "search:subsets",
    "search:best",
    "fit:fit",
    "all:all_",
    "average:average",
    "ridge:ridge",
    "batch:batch",
    "resampling:cross_validate",
    "resampling:stability",
    "predict:predict",
    "crosscheck:crosscheck",
    "doctor:doctor",
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    """The callback of --version, which prints it and ends the program."""
    if asked:
        write_text(f"gpusel {__version__}\n")
        raise typer.Exit


@app.callback()
def _gpusel(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Exact best-subset selection, all possible regressions and ridge regression.

    \b
    Examples:
      gpusel best example:hald
      gpusel subsets cars.csv --response mpg
    """


for _command in COMMANDS:
    _module, _function = _command.split(":")
    register(app, getattr(import_module(f"gpusel.cli.{_module}"), _function))


def main() -> None:
    """Run the command line. This is the entry point of the `gpusel` program."""
    # The garbage collector would walk through all of pandas for nothing, as it loads and at exit.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    app(prog_name="gpusel")
