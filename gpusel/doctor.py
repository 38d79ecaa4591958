"""What gpusel finds on this machine, and whether it gets right answers there."""

import platform
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from importlib import metadata
from itertools import product
from typing import NamedTuple

import numpy as np

import gpusel
from gpusel.averaging.enumerated import weighted_sums
from gpusel.averaging.weighting import make_weighting
from gpusel.backend import NUMPY, Backend, choose_backend
from gpusel.errors import InputError
from gpusel.kernels import objects
from gpusel.kernels.kernel import all_kernels
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.enumeration.all_models import enumerate_all
from gpusel.least_squares.enumeration.plan import make_plan
from gpusel.parallel import thread_count
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.heuristics import heuristic_search
from gpusel.subsets.solve import solve

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "pyarrow", "matplotlib")
_EXTRAS = {
    "Dask": ("distributed", "dask"),
    "rpy2": ("rpy2", "r"),
    "scikit-learn": ("scikit-learn", "sklearn"),
}
_R_REPORT = (
    "for (p in c('base', 'leaps', 'MASS', 'reticulate')) cat(sub('base', 'R', p), "
    "if (nzchar(system.file(package = p))) format(packageVersion(p)) else 'missing', '\\n')"
)


class Check(NamedTuple):
    """How one self-check went. `failure` is None if it passed."""

    name: str
    backend: str
    failure: str | None


def environment() -> dict[str, str]:
    """A line on each thing that gpusel can use."""
    lines = {
        "gpusel": gpusel.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Libraries": ", ".join(f"{name} {_version(name) or 'missing'}" for name in _LIBRARIES),
        "Back end numpy": f"{thread_count(None)} thread(s)",
        "Kernels": describe_kernels(),
        "Back end cupy": _describe_gpu(),
        "R": _describe_r(),
    }
    for title, (package, extra) in _EXTRAS.items():
        lines[title] = _version(package) or f"not installed; it comes with the extra '{extra}'"
    return lines


def backends() -> list[Backend]:
    """The back ends that work on this machine."""
    try:
        return [NUMPY, choose_backend("cupy")]
    except InputError:
        return [NUMPY]


def self_check(backend: Backend, kernels: bool) -> Iterator[Check]:
    """Solve a small problem in each way, and compare that with a separate fit of every model.

    With `kernels`, it also checks the compiled steps of the enumeration and of the branch and
    bound, which so small a problem would not otherwise reach.
    """
    checks: dict[str, Callable[[Backend], None]] = {
        "best subsets": _check_search,
        "all subsets and their average": _check_average,
        "ridge": _check_ridge,
    }
    if kernels:
        checks |= {"enumeration kernels": _check_suffixes, "branch and bound": _check_branching}
    for name, check in checks.items():
        try:
            check(backend)
        except Exception as error:  # a broken installation can fail in any way
            yield Check(name, backend.name, f"{type(error).__name__}: {error}")
        else:
            yield Check(name, backend.name, None)


def _version(package: str) -> str | None:
    """The installed version of a package, or None without it."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def describe_kernels() -> str:
    """Which version of the CPU's kernels is in use, and why."""
    try:
        for name in all_kernels():
            objects.read(name)
    except objects.Unusable as reason:
        return f"compiled by numba at their first use, since {reason}"
    return f"ready, as the wheel's machine code for {objects.CPU_NAMES[objects.host_cpu()]}"


def _describe_gpu() -> str:
    """A line on CuPy, the GPU and its free memory, or on why they cannot be used."""
    try:
        cupy = choose_backend("cupy").xp
    except InputError as error:
        return f"not available: {error}"
    device = cupy.cuda.Device()
    name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
    free, total = (count / 2**30 for count in device.mem_info)
    return (
        f"CuPy {cupy.__version__} on {name} (sm_{device.compute_capability}), "
        f"{free:.1f} of {total:.1f} GiB free"
    )


def _describe_r() -> str:
    """A line on R and its packages. R runs in its own process, so a crash cannot end this one."""
    rscript = shutil.which("Rscript")
    if rscript is None:
        return "Rscript is not on the PATH; only crosscheck and the R package need it"
    try:
        done = subprocess.run(
            [rscript, "-e", _R_REPORT], capture_output=True, text=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        return f"{rscript} does not run ({type(error).__name__})"
    return ", ".join(line.strip() for line in done.stdout.splitlines())


class _Truth(NamedTuple):
    """A small problem and its answers, which NumPy alone has computed."""

    x: np.ndarray
    y: np.ndarray
    best_rss: np.ndarray
    """(p + 1,): the least RSS at each size."""
    inclusion: np.ndarray
    """(p,): each column's inclusion probability, when the models are weighted by AIC."""


@cache
def _truth(n: int = 40, p: int = 8) -> _Truth:
    """Make up centred data with correlated columns, and fit each of its 2^p models."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    y = x[:, :3].sum(axis=1) + 2 * rng.standard_normal(n)
    x -= x.mean(axis=0)
    y -= y.mean()
    members = np.array(list(product([False, True], repeat=p)))
    fits = (x[:, held] @ np.linalg.lstsq(x[:, held], y)[0] for held in members)
    rss = np.array([((y - fit) ** 2).sum() for fit in fits])
    size = members.sum(axis=1)
    weights = (rss / rss.min()) ** (-n / 2) * np.exp(-size)  # exp(-AIC / 2), up to a factor
    best_rss = np.array([rss[size == s].min() for s in range(p + 1)])
    return _Truth(x, y, best_rss, weights @ members / weights.sum())


def _compare(what: str, found: np.ndarray, expected: np.ndarray) -> None:
    """Raise unless the values agree to nine digits. `what` names them in the message."""
    error = np.abs(np.asarray(found) / expected - 1).max()
    if not error < 1e-9:
        raise ArithmeticError(f"{what} differs from a direct computation by {error:.2g}")


def _check_search(backend: Backend) -> None:
    """Check the best RSS of each size."""
    x, y, best_rss, _ = _truth()
    _compare("the RSS", gpusel.best_subsets(x, y, backend=backend).table["rss"], best_rss)


def _check_average(backend: Backend) -> None:
    """Check the inclusion probabilities of an exact average."""
    x, y, _, inclusion = _truth()
    average = gpusel.all_subsets(x, y, backend=backend).average("aic")
    _compare("an inclusion probability", average.inclusion, inclusion)


def _check_ridge(backend: Backend) -> None:
    """Check ridge's coefficients against its normal equations."""
    x, y, *_ = _truth()
    gram = x.T @ x
    expected = np.linalg.solve(gram + 0.1 * np.diag(gram.diagonal()), x.T @ y)
    _compare("a coefficient", gpusel.ridge(x, y, k=0.1, backend=backend).coef.iloc[1:], expected)


def _check_suffixes(backend: Backend) -> None:
    """Check the enumeration's compiled steps, which so small a problem would not use.

    The plan is made to use them. A model's loss is its RSS as a share of the empty model's.
    """
    x, y, best_rss, inclusion = _truth()
    plan = replace(
        make_plan(gpusel.all_subsets(x, y).problem, Goal(), backend, suffix=5), fused=True
    )
    leaders = enumerate_all(plan, nbest=1, effort=Effort())[0].models
    _compare("the RSS", leaders.loss, best_rss / best_rss[0])
    sums = weighted_sums(plan, make_weighting(plan.problem, Goal(), "aic", leaders), Effort())
    _compare("an inclusion probability", sums.inclusion / sums.weight, inclusion)


def _check_branching(backend: Backend) -> None:
    """Check the branch and bound and the local search, by forcing the problem through them.

    A model's loss is its RSS as a share of the empty model's, so the true RSS are scaled likewise.
    """
    x, y, best_rss, _ = _truth()
    effort = Effort(route="branch_and_bound" if backend == NUMPY else "device")
    engine = LinearEngine(gpusel.all_subsets(x, y).problem)
    outcome = solve(engine, Goal(), effort, backend)
    _compare("the RSS", outcome.models.loss, best_rss / best_rss[0])
    swapped = heuristic_search(engine, Goal(), Effort(), "seqrep")
    _compare("the local search's RSS", swapped.models.loss, best_rss / best_rss[0])
