"""Fixtures for the things that a machine may lack: reference data, R and a GPU."""

import os
from pathlib import Path

import pytest

from gpusel.backend import NUMPY, choose_backend
from tests.standin import StandIn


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
def cupy():
    """The real CuPy, which compiles without a device."""
    try:
        import cupy
    except ImportError:
        _lacking("CuPy")
    return cupy


@pytest.fixture(params=["numpy", "device"])
def backend(request):
    """Each back end: the device is real under `ci/gpu`, and otherwise the strict stand-in."""
    if request.param == "numpy":
        return NUMPY
    return choose_backend("cupy") if os.environ.get("GPUSEL_DEVICE") else StandIn()
