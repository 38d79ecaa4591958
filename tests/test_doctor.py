"""`gpusel doctor`."""

from typer.testing import CliRunner

from gpusel import doctor
from gpusel.cli import app
from gpusel.least_squares.enumeration import suffixes


def test_the_report_and_the_checks(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0, result.output
    assert "Rscript is not on the PATH" in result.stdout
    assert "Back end cupy" in result.stdout
    assert result.stdout.count("on numpy: ok") == 3


def test_it_finds_r_and_its_packages(r):
    (version,) = r("format(packageVersion('leaps'))")
    assert f"leaps {version}" in doctor.environment()["R"]


def test_wrong_arithmetic_fails_the_check(monkeypatch):
    split = suffixes._split
    monkeypatch.setattr(suffixes, "_split", lambda *arguments: split(*arguments) ** 3)
    monkeypatch.setenv("PATH", "")
    result = CliRunner().invoke(app, ["doctor", "--backend", "numpy"])
    assert result.exit_code == 1
    assert "average on numpy: FAILED" in result.stdout


def test_the_checks_pass_on_each_back_end(backend):
    assert [check.failure for check in doctor.self_check(backend, kernels=False)] == [None] * 3
    doctor._check_suffixes(backend)


def test_asking_for_a_missing_gpu_is_an_error(cupy, monkeypatch):
    def none():
        raise cupy.cuda.runtime.CUDARuntimeError(100)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", none)
    monkeypatch.setenv("PATH", "")
    result = CliRunner().invoke(app, ["doctor", "--backend", "cupy"])
    assert result.exit_code == 2
    assert "needs a CUDA device" in result.stderr
