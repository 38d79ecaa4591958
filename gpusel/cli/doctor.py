"""`gpusel doctor`."""

from typing import Annotated

import typer

from gpusel.cli.command import FAILED
from gpusel.cli.options import option
from gpusel.cli.output import write_text


def doctor(
    backend: Annotated[
        str | None, option("numpy|cupy", "Check this one, and fail without it; by default all.")
    ] = None,
    kernels: Annotated[bool, typer.Option("--kernels", help="Also check the kernels.")] = False,
) -> None:
    """Report the back ends, R and Dask, and run a small self-check.

    Examples:
      gpusel doctor
      gpusel doctor --backend cupy --kernels
    """
    from gpusel.backend import choose_backend
    from gpusel.doctor import backends, environment, self_check

    for title, line in environment().items():
        write_text(f"{title:<16}{line}\n")
    write_text("\n")
    passed = True
    for chosen in backends() if backend is None else [choose_backend(backend)]:
        for check in self_check(chosen, kernels):
            verdict = "ok" if check.failure is None else f"FAILED. {check.failure}"
            write_text(f"Check {check.name} on {check.backend}: {verdict}\n")
            passed &= check.failure is None
    if not passed:
        raise typer.Exit(FAILED)
