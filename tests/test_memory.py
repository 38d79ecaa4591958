"""What cannot fit in memory is refused with its need, before it is allocated."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import memory


def factor_data(rows, levels):
    rng = np.random.default_rng(0)
    codes = pd.Categorical(np.arange(rows) % levels)
    return pd.DataFrame({"y": rng.normal(size=rows), "x": rng.normal(size=rows), "f": codes})


def wide_data():
    x = np.random.default_rng(0).normal(size=(100, 30_000))
    return x, x[:, 7] + 0.1 * x[:, 8]


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 5e8)


@pytest.mark.parametrize(
    ("call", "what"),
    [
        (lambda: gpusel.best_subsets("y ~ .", factor_data(40_000, 10_000)), "10,000 columns"),
        (lambda: gpusel.ridge("y ~ .", factor_data(40_000, 10_000)), "10,001 columns"),
        (lambda: gpusel.best_subsets("y ~ .", factor_data(6000, 3000)), "3,000 columns"),
        (lambda: gpusel.best_subsets(*wide_data(), max_size=3), "30,000 columns"),
        (lambda: gpusel.best_subsets(*wide_data(), k=1.0, method="backward"), "30,000 columns"),
        (lambda: gpusel.best_subsets(*wide_data(), k=1.0, method="forward"), "30,000 columns"),
    ],
)
@pytest.mark.usefixtures("small_machine")
def test_it_is_refused_with_its_need(call, what):
    tracemalloc.start()
    try:
        with pytest.raises(gpusel.InputError, match=rf"{what} needs about [\d.]+ GB .* 0\.5 GB"):
            call()
        assert tracemalloc.get_traced_memory()[1] < 5e8
    finally:
        tracemalloc.stop()


@pytest.mark.usefixtures("small_machine")
def test_a_penalty_makes_wide_data_fit():
    assert gpusel.best_subsets(*wide_data(), k=0.1, max_size=1).model(1).terms == ("x8",)


@pytest.mark.usefixtures("small_machine")
def test_large_blocks_get_fewer_threads():
    assert [memory.threads_that_fit(8, need) for need in (1e6, 3e8, 9e8)] == [8, 1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on addresses")
def test_a_limit_on_the_process_counts():
    code = (
        "import resource; from gpusel.memory import total_memory;"
        "resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)); print(total_memory())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert 1 << 29 < int(done.stdout) < 1 << 30


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/", {"memory.max": 500}),
        ("0::/jobs/7", {"jobs/memory.max": 500, "jobs/7/memory.max": "max"}),
        ("5:cpu,cpuacct:/\n4:memory:/docker/1f\n0::/", {"memory/memory.limit_in_bytes": 500}),
        (
            "4:memory:/slurm/job:7",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job:7/memory.limit_in_bytes": 500,
                "memory/slurm/other/memory.limit_in_bytes": 100,
            },
        ),
    ],
    ids=["version 2", "version 2, a parent", "version 1, a container", "version 1, a job"],
)
def test_a_control_groups_limit_is_found(memberships, files, tmp_path):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, content in {**contents, "proc/self/cgroup": memberships}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert min(memory.cgroup_limits(tmp_path)) == 500


def test_a_control_groups_limit_counts_where_there_is_one(monkeypatch, tmp_path):
    assert memory.cgroup_limits(tmp_path) == []
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [900, 500])
    assert memory.total_memory() == 500
