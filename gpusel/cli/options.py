"""The options that commands share. Each field is named after the library's keyword."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, Any

from typer import Option

from gpusel.errors import InputError, optional

_PATIENCE = "10s"


def option(metavar: str, help: str, *flags: str) -> Any:
    """An option that takes a value, for use in `Annotated`.

    `metavar` stands for the value in the help. `flags` replace the --name that Typer would derive
    from the parameter's name.
    """
    return Option(*flags, metavar=metavar, help=help)


def number_or_name(text: str) -> float | str:
    """An option's text as a number if it is one. A criterion or a k may also be a name."""
    try:
        return float(text)
    except ValueError:
        return text


Criterion = Annotated[
    str,
    option(
        "NAME",
        "rms, cp, aic, aicc, bic, bicc, ebic, ebicc, adj_r2, or a price for each coefficient. "
        "auto is bicc or, with p >= n - 1, ebicc.",
    ),
]
Nbest = Annotated[int, option("N", "How many models to keep of each size.")]
Sigma2 = Annotated[float | None, option("X", "The variance in Cp; by default the full model's.")]
Progress = Annotated[
    bool | None,
    Option(
        help="Show progress; by default a bar on a terminal, and a line after 10 s.",
        show_default=False,
    ),
]
Penalty = Annotated[float, option("X", "Rank subsets by ridge-penalised RSS with this k.", "--k")]


@dataclass
class OptionGroup:
    """A group of options. A command takes it as one parameter."""

    def keywords(self) -> dict[str, Any]:
        """What to pass to the library: the options that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse what cannot work, before any time is spent. `values` has all the options."""

    def close(self) -> None:
        """Release what the command opened."""


@dataclass
class FamilyOptions(OptionGroup):
    """How the response is distributed."""

    family: Annotated[
        str,
        option(
            "NAME",
            "gaussian for least squares, binomial for a logistic model, poisson for counts, "
            "quasibinomial or quasipoisson.",
        ),
    ] = "gaussian"
    dispersion: Annotated[
        float | None, option("X", "That of a quasi family; by default Pearson's estimate.")
    ] = None


@dataclass
class Candidates(OptionGroup):
    """Which subsets count as models."""

    include: Annotated[list[str] | None, option("A,B", "Terms that every model holds.")] = None
    groups: Annotated[
        list[str] | None,
        option("[NAME=]A,B", "Terms that enter together. Repeat it for each group."),
    ] = None
    hierarchy: Annotated[
        bool, Option(help="An interaction or power enters only with the terms that divide it.")
    ] = True
    conflicts: Annotated[
        list[str] | None,
        option("A,B", "Terms of which a model holds at most one. Repeat it for each list."),
    ] = None
    max_vif: Annotated[float | None, option("X", "The largest VIF that a model may have.")] = None
    min_size: Annotated[int, option("N", "The fewest coefficients, besides the intercept.")] = 0
    max_size: Annotated[int | None, option("N", "The most coefficients, likewise.")] = None


@dataclass
class LimitOptions(OptionGroup):
    """When a search may stop."""

    time_limit: Annotated[
        float | None, option("SECONDS", "Stop then, and give the best models found.")
    ] = None
    tolerance: Annotated[
        float, option("GAP", "Stop once each result is proved within this relative gap.")
    ] = 0.0
    progress: Progress = None


@dataclass
class Machine(OptionGroup):
    """Where the work runs."""

    backend: Annotated[str | None, option("numpy|cupy", "cupy runs on the GPU.")] = None
    threads: Annotated[int | None, option("N", "By default, all the allowed cores.")] = None
    scheduler: Annotated[
        str | None, option("ADDRESS", "Work on the Dask cluster that has this scheduler.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """As in any group, but with a Dask client in place of the scheduler's address."""
        keywords = super().keywords()
        if keywords.pop("scheduler", None) is not None:
            keywords["client"] = self.client
        return keywords

    @cached_property
    def client(self) -> Any:
        """A connection to the Dask scheduler of --scheduler, made when it is first needed."""
        distributed = optional("distributed", "dask")
        try:
            # A client with a malformed address would hold up the exit for a minute.
            distributed.comm.get_address_host_port(self.scheduler)
            return distributed.Client(self.scheduler, set_as_default=False, timeout=_PATIENCE)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler!r} ({error}). Give --scheduler "
                "the address that `dask scheduler` printed."
            ) from error

    def close(self) -> None:
        """Close the connection to Dask, if one was made."""
        if "client" in vars(self):
            self.client.close()
