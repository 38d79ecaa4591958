"""What can be checked of the GPU's set-up on any machine."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpusel
from ci.benchmarks import gpu, harness
from gpusel.least_squares.stack import solve as solve_stack
from tests import ridge_naive as naive
from tests.standin import StandIn

CALLS = {
    "gcv": lambda *data, **on: gpusel.ridge(*data, k="gcv", **on).table,
    "loocv": lambda *data, **on: gpusel.ridge(*data, k="loocv", **on).coef,
    "kfold": lambda *data, **on: gpusel.ridge(*data, k="kfold", **on).coef,
    "spread": lambda *data, **on: gpusel.all_subsets(*data, nbest=1, **on).spread(),
    "average": lambda *data, **on: gpusel.all_subsets(*data, nbest=1, **on).average().table,
}


@pytest.mark.parametrize("name", CALLS)
def test_neither_rows_nor_models_come_back_to_the_host(name, backend, monkeypatch):
    x, y = naive.problem(0, 3000, 12, noise=3.0)
    expected = CALLS[name](x, y)
    sizes, to_host = [], type(backend).to_host
    monkeypatch.setattr(
        type(backend), "to_host", lambda own, array: sizes.append(array.size) or to_host(own, array)
    )
    found = CALLS[name](backend.asarray(x), backend.asarray(y), backend=backend)
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    assert 0 < max(sizes) <= 13 * 13


def test_the_gpu_benchmarks_agree_on_the_stand_in(monkeypatch, capsys):
    monkeypatch.setattr(harness, "timed", lambda call, **_: (1.0, call()))
    gpu.measure(StandIn(), quick=True)
    printed = capsys.readouterr().out
    assert "same" in printed
    assert "DIFFERENT" not in printed


def test_the_script_stops_at_once_without_a_gpu():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTHON": sys.executable}
    script = Path(__file__).parents[1] / "ci" / "gpu"
    done = subprocess.run([script], env=hidden, capture_output=True, text=True)
    assert done.returncode == 2
    assert "'cupy' needs" in done.stderr


@pytest.mark.parametrize(
    ("nodes", "problems", "threads", "wanted"),
    [(5, 300_000, 16, True), (5, 1000, 16, False), (1e4, 1000, 16, True), (1e4, 1000, 64, False)],
)
def test_a_stack_goes_to_a_gpu_only_if_that_gains(nodes, problems, threads, wanted, monkeypatch):
    monkeypatch.setattr(StandIn, "multiprocessors", lambda _: 132)
    saving = solve_stack.saving_of(nodes, threads, StandIn())
    assert solve_stack.worth_staying(saving, threads, problems) == wanted
