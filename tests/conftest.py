"""Fixtures for the things that a machine may lack: reference data, R and a GPU."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from gpusel.backend import NUMPY, choose_backend
from gpusel.kernels import objects
from gpusel.kernels.search.layout import DOMINANCE_DEBT, RELAXATION_DEBT
from gpusel.least_squares.exact.host import HostExecutor
from tests.standin import StandIn

# A shell's background job ignores Ctrl-C, so the tests that send it would never end.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _lacking(what):
    """`.ci/run` sets GPUSEL_REQUIRE, so that in CI nothing is skipped unseen."""
    if what in os.environ.get("GPUSEL_REQUIRE", "").split(","):
        pytest.fail(f"{what} is required, but missing")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets and reference values."""
    folder = os.environ.get("GPUSEL_DATA")
    if not folder or not Path(folder).is_dir():
        _lacking("data")
    return Path(folder)


@pytest.fixture(scope="session")
def r():
    """A live R with leaps and MASS, as `rpy2.robjects.r`."""
    try:
        from rpy2 import robjects

        robjects.r("invisible(c(loadNamespace('leaps'), loadNamespace('MASS')))")
    except Exception:
        _lacking("R")
    return robjects.r


@pytest.fixture(scope="session")
def pdflatex():
    """The program's path. Debian's texlive-latex-base is enough."""
    return shutil.which("pdflatex") or _lacking("LaTeX")


@pytest.fixture(scope="session")
def machine_code():
    """The folder of built kernels. `python -m gpusel.kernels.build` fills it."""
    try:
        objects.read("wide.descend")
    except objects.Unusable:
        _lacking("machine code")
    return objects.FOLDER


@pytest.fixture(scope="session")
def cupy():
    """The real CuPy, which compiles without a device."""
    try:
        import cupy
    except ImportError:
        _lacking("CuPy")
    return cupy


def _device(stand_in):
    return choose_backend("cupy") if os.environ.get("GPUSEL_DEVICE") else stand_in


@pytest.fixture
def device():
    """The GPU under `ci/gpu`, and otherwise the strict stand-in, with room for several warps."""
    return _device(StandIn(cells=1 << 22))


@pytest.fixture(params=["numpy", pytest.param("device", marks=pytest.mark.device)])
def backend(request):
    """Each back end. Here the stand-in's blocks are small, so that the loops over them run."""
    return NUMPY if request.param == "numpy" else _device(StandIn())


@pytest.fixture
def only_relaxation(monkeypatch):
    """Descents try the relaxation bound at every node, with no other bound before it."""
    call = HostExecutor.call

    def forced(executor, *arguments, **options):
        executor.control[[DOMINANCE_DEBT, RELAXATION_DEBT]] = 1 << 40, 0
        call(executor, *arguments, **options)

    monkeypatch.setattr(HostExecutor, "call", forced)


@pytest.fixture(params=["every bound", "only relaxation"])
def bounds(request):
    if request.param == "only relaxation":
        request.getfixturevalue("only_relaxation")


@pytest.fixture(scope="session")
def client():
    """A Dask cluster of two worker processes on loopback. It is not the default scheduler."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # The scheduler serves HTTP even without a dashboard, by default on a fixed port.
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def pytest_itemcollected(item):
    """Mark the tests that ci/quick leaves out, as they need R, and those that ci/gpu runs."""
    if "r" in item.fixturenames:
        item.add_marker("r")
    if "device" in item.fixturenames:
        item.add_marker("device")


SLOWEST_FILES = ("test_r_package.py", "test_machine_code.py", "test_stored.py", "test_sampling.py")


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)
