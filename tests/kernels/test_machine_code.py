"""Kernels from the wheel's machine code, and from numba wherever that does not fit."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import clock, doctor
from gpusel.kernels import objects
from gpusel.kernels.kernel import Kernel
from gpusel.kernels.wide import count_partners
from gpusel.subsets.goal import Effort
from tests.kernels import jobs

OBJECT = "wide.count_partners.*.o"


def partners(kernel, **changes):
    """Of orthonormal columns, each two gain the sum of their squared products."""
    arguments = {
        "gram": np.eye(4),
        "cross": np.array([3.0, 2.0, 1.0, 0.0]),
        "left": np.ones(4),
        "own": np.arange(4),
        "need": 9.5,
        "out": np.zeros(4, dtype=np.int64),
    } | changes
    kernel(*arguments.values())
    return arguments["out"].tolist()


def run_python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def folder(machine_code, tmp_path, monkeypatch):
    """A copy of the built files, in their place."""
    monkeypatch.setattr(objects, "FOLDER", shutil.copytree(machine_code, tmp_path / "built"))
    return objects.FOLDER


def flip_a_byte(folder, _):
    for path in folder.glob(OBJECT):
        content = bytearray(path.read_bytes())
        content[100] ^= 1
        path.write_bytes(content)


def cut_the_manifest(folder, _):
    path = folder / objects.MANIFEST
    path.write_bytes(path.read_bytes()[:200])


MISFITS = {
    "is damaged": flip_a_byte,
    "missing or damaged.*JSON": cut_the_manifest,
    "missing or damaged.*wide.count_part": lambda f, _: [path.unlink() for path in f.glob(OBJECT)],
    "not installed from a wheel": lambda folder, _: shutil.rmtree(folder),
    "sources have changed": lambda _, patch: patch.setattr(objects, "source_digest", lambda: "0"),
    "lacks AVX2": lambda _, patch: patch.setattr("llvmlite.binding.get_host_cpu_features", dict),
    "only for Linux on x86-64": lambda _, patch: patch.setattr("platform.machine", lambda: "arm64"),
}


@pytest.mark.parametrize("reason", MISFITS)
def test_code_that_does_not_fit_is_left_to_numba(reason, folder, monkeypatch):
    assert doctor.describe_kernels().startswith("ready")
    MISFITS[reason](folder, monkeypatch)
    with pytest.raises(objects.Unusable, match=reason):
        objects.load("wide.count_partners")
    assert doctor.describe_kernels().startswith("compiled by numba")
    assert partners(Kernel(count_partners)) == [2, 1, 1, 0]


@pytest.mark.parametrize("built", [True, False])
@pytest.mark.parametrize(
    "wrong",
    [
        {"gram": np.eye(4, dtype=np.float32)},
        {"gram": np.ones(16)},
        {"gram": np.eye(8)[::2, ::2]},
        {"out": np.broadcast_to(0, 4)},
        {"out": np.frombuffer(bytes(32), dtype=np.int64)},
        {"need": 9},
    ],
)
def test_an_argument_of_another_type_is_refused(wrong, built, folder):
    if not built:
        shutil.rmtree(folder)
    with pytest.raises(TypeError):
        partners(Kernel(count_partners), **wrong)


@pytest.mark.parametrize("way", ["AVX2", "numba"])
def test_every_way_gives_the_same_answers(way, machine_code):
    setting = {"AVX2": "CPUS.pop('x86-64-v4')", "numba": "CPUS.clear()"}[way]
    code = f"""if True:
        import runpy
        from gpusel.kernels.objects import CPUS
        {setting}
        runpy.run_path({jobs.__file__!r}, run_name="__main__")
    """
    report = json.loads(run_python("-c", code).stdout)
    assert report["compiled"] == (way == "numba")
    assert report["unused"] == []
    for name, wanted in jobs.answers().items():
        # Another rounding may take a chain along another path.
        tolerance = 0.01 if name == "sampled" else 0.0
        assert_allclose(report["answers"][name], wanted, 1e-9, tolerance, err_msg=name)


def test_compiling_counts_against_no_time_limit(monkeypatch):
    seconds = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: seconds[0])
    effort = Effort(time_limit=2.0)
    seconds[0] += 1
    with clock.stopped():
        seconds[0] += 30
        with clock.stopped():  # as on another thread
            seconds[0] += 5
        assert effort.elapsed == pytest.approx(1)
    seconds[0] += 0.5
    assert effort.seconds_left == pytest.approx(0.5)


SMALL_JOB = """
import numpy as np
from gpusel.kernels.wide import COUNT_PARTNERS
out = np.zeros(2, dtype=np.int64)
COUNT_PARTNERS(np.eye(2), np.ones(2), np.ones(2), np.arange(2), 1.5, out)
print(out)
"""


@pytest.mark.parametrize("writable", [True, False])
def test_an_edited_copy_compiles_and_caches_where_it_can(writable, tmp_path):
    package, home = tmp_path / "gpusel", tmp_path / "home"
    source = Path(gpusel.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    edited = package / "kernels" / "wide.py"
    edited.write_text(edited.read_text().replace("out[row] = count", "out[row] = 7 * count"))
    if not writable:  # files in the way stop root too, as permissions would not
        (package / "kernels" / "__pycache__").touch()
        home.touch()
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    environment.pop("NUMBA_CACHE_DIR", None)
    runs = [run_python("-c", SMALL_JOB, cwd=tmp_path, env=environment) for _ in range(2)]
    assert [run.stdout for run in runs] == ["[7 7]\n"] * 2
    assert ["compiling" in run.stderr for run in runs] == [True, not writable]


@pytest.mark.parametrize("damage", ["index", "data", "folder in the way", "full disk"])
def test_a_cache_that_cannot_serve_means_compiling_again(damage, tmp_path, monkeypatch, capsys):
    def compiles():
        assert partners(Kernel(count_partners)) == [2, 1, 1, 0]
        return "compiling" in capsys.readouterr().err

    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(objects, "FOLDER", tmp_path / "absent")
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    if damage == "full disk":
        monkeypatch.setattr(os, "replace", no_space)
    else:
        assert [compiles(), compiles()] == [True, False]
        (file,) = tmp_path.rglob("*.nbc" if damage == "data" else "*.nbi")
        file.write_bytes(file.read_bytes()[:40])
    if damage == "folder in the way":
        file.unlink()
        file.mkdir()
    assert [compiles(), compiles()] == [True, damage not in ("index", "data")]
