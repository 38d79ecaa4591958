"""`gpusel crosscheck`."""

from typing import Annotated, Any

import typer

import gpusel
from gpusel.cli.command import FAILED
from gpusel.cli.data import DataOptions
from gpusel.cli.options import Candidates, FamilyOptions, Machine, Nbest, option
from gpusel.cli.output import Output, attributes
from gpusel.errors import InputError


def crosscheck(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    machine: Machine,
    output: Output,
    nbest: Nbest = 1,
    k: Annotated[
        list[float] | None,
        option("X", "A ridge parameter to compare at. Repeat it for more.", "--k"),
    ] = None,
    really_big: Annotated[
        bool, typer.Option("--really-big", help="Run leaps even where it may take hours.")
    ] = False,
) -> None:
    """Have R's leaps and MASS confirm the answers or, with --family, its glm.

    The exit status is 0 if R finds no fault in them, 1 if it does, and 2 if it cannot be asked.

    Examples:
      gpusel crosscheck example:mtcars
      gpusel crosscheck sales.csv --response sales --nbest 3 --k 0.05
    """
    if candidates.min_size:
        raise InputError("leaps always starts from the smallest size, so leave out --min-size.")
    if candidates.conflicts or candidates.max_vif is not None:
        raise InputError("leaps has no such rules, so leave out --conflicts and --max-vif.")
    settings: dict[str, Any] = {"nbest": nbest, "really_big": really_big} | ({"k": k} if k else {})
    try:
        check = data.apply(gpusel.crosscheck, family, candidates, machine, **settings)
    except ModuleNotFoundError as error:  # its usual status would read as a failed check
        raise InputError(str(error)) from error
    output.write(
        text=lambda: check,
        table=lambda: check.table.drop(columns=["gpusel_coef", "r_coef"], errors="ignore"),
        record=lambda: attributes(check, "passed", "subsets", "whole_terms", "ridge", "notes"),
    )
    if not check.passed:
        raise typer.Exit(FAILED)
