"""The R package, in real R processes, over both ways in."""

import json
import os
import re
import select
import shutil
import signal
import site
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "r_bridge"
EMBEDDED = """
import sys, gpusel.r
from rpy2 import robjects
gpusel.r.expose()
robjects.r["source"](sys.argv[1])
"""
ENDLESS = """
library(gpusel)
set.seed(1)
endless <- function(...) best_subsets(matrix(rnorm(24000), 200), rnorm(200), ...)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-8000:]
    return done


@pytest.fixture(scope="module")
def installed(r, tmp_path_factory):
    """The environment in which R finds the package, and reticulate this Python."""
    library = tmp_path_factory.mktemp("library")
    run("R", "CMD", "INSTALL", f"--library={library}", PACKAGE)
    libraries = os.pathsep.join(filter(None, [str(library), os.environ.get("R_LIBS")]))
    return {**os.environ, "R_LIBS": libraries, "RETICULATE_PYTHON": sys.executable}


class Way:
    """Runs R code in a new process."""

    def __init__(self, command, environment, folder):
        self.command, self.folder = command, folder
        self.options = {"env": {**environment, "LC_ALL": "C.UTF-8"}, "cwd": folder}

    def script(self, code):
        (self.folder / "script.R").write_text(code, encoding="utf-8")
        return [*self.command, "script.R"]

    def __call__(self, code):
        return run(*self.script(code), **self.options)


@pytest.fixture
def rscript(installed, tmp_path):
    return Way(["Rscript"], installed, tmp_path)


@pytest.fixture
def embedded(r, tmp_path):
    """Here the R package is not installed."""
    return Way([sys.executable, "-c", EMBEDDED], os.environ, tmp_path)


@pytest.fixture(params=["rscript", "embedded"])
def way(request):
    return request.getfixturevalue(request.param)


def test_the_testthat_suite_passes(way):
    shutil.copytree(PACKAGE / "tests" / "testthat", way.folder / "suite")  # it writes there
    done = way(f"""{ENDLESS}
        invisible(suppressWarnings(endless(time_limit = 1.5)))
        Sys.setenv(TESTTHAT_EDITION = 3)
        testthat::test_dir("suite", reporter = "check")
    """)
    assert re.search(r"FAIL 0 \| WARN 0 \| SKIP 0 \| PASS \d{3}", done.stdout), done.stdout
    assert "Searching" not in done.stderr  # no progress bar in a pipe


def test_r_cmd_check_finds_nothing(installed, tmp_path):
    environment = {**installed, "LC_ALL": "C.UTF-8"}
    run("R", "CMD", "build", PACKAGE, cwd=tmp_path, env=environment)
    (archive,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(archive) as built:
        vignette = built.extractfile("gpusel/inst/doc/gpusel.html").read().decode()
    assert "proved optimal" in vignette
    assert not re.search(r"(src|href)=\"(?!data:)", vignette)  # it holds its own figures
    # The test above runs the tests, and the build has run the vignette.
    # With no repositories, the check stays off the network.
    (tmp_path / "profile").write_text("options(repos = character())\n")
    environment["R_PROFILE_USER"] = str(tmp_path / "profile")
    check = ("R", "CMD", "check", "--no-manual", "--no-tests", "--no-vignettes", archive)
    report = run(*check, cwd=tmp_path, env=environment).stdout
    assert "checking examples ... OK" in report, report
    assert not re.search("ERROR|WARNING", report), report


@pytest.mark.parametrize("lab", ["hitters", "longley"])
def test_a_lab_prints_the_same_under_either_library(lab, rscript, data_dir):
    original = (ROOT / "tests" / "r_labs" / f"{lab}.R").read_text()
    changed, count = re.subn(r"library\((leaps|MASS)\)", "library(gpusel)", original)
    assert count == 1
    ours = rscript(changed + 'stopifnot(!c("leaps", "MASS") %in% loadedNamespaces())')
    assert ours.stdout == rscript(original).stdout


def test_whole_factors_give_the_reference_models(rscript, data_dir):
    reference = json.loads((data_dir / "reference" / "best_subsets.json").read_text())
    case = reference["whole_factors"]["cars93_complete_cases"]
    shutil.copy(data_dir / case["file"], rscript.folder / "cars.csv")
    done = rscript(f"""
        table <- gpusel::all_subsets({case["formula"]}, na.omit(read.csv("cars.csv")))$table
        cat(format(tapply(table$rss, lengths(table$terms), min), digits = 15))
    """)
    expected = [case["null_rss"], *(model["rss"] for model in case["best"])]
    assert list(map(float, done.stdout.split())) == pytest.approx(expected, rel=1e-11)


def test_saved_results_work_in_a_new_process_over_the_other_way(rscript, embedded):
    answers = """
        answers <- list(
          coef(saved$found, 3), predict(saved$found, mtcars, criterion = "cp"), vcov(saved$fit),
          predict(saved$fit, mtcars, interval = "prediction"), residuals(saved$fit),
          coef(as_lm(saved$fit)), predict(saved$shrunk, mtcars), saved$shrunk$rules,
          coef(saved$leaps, 2), average(saved$every)$inclusion, coef(saved$mass),
          coef(get_model(saved$batch, 1)), coef(saved$cv)
        )
    """
    embedded(f"""
        f <- mpg ~ factor(cyl) + poly(hp, 2) + wt + qsec
        saved <- list(
          found = best_subsets(f, mtcars), fit = best_model(f, mtcars), shrunk = ridge(f, mtcars),
          leaps = regsubsets(f, mtcars), every = all_subsets(f, mtcars), mass = lm.ridge(f, mtcars),
          batch = batch_ridge(f, mtcars, by = am), cv = cross_validate(f, mtcars)
        )
        {answers}
        saveRDS(saved, "saved.rds")
        saveRDS(answers, "answers.rds")
    """)
    rscript(f"""
        library(gpusel)
        saved <- readRDS("saved.rds")
        for (result in saved) print(result)
        stopifnot(!"reticulate" %in% loadedNamespaces())
        {answers}
        stopifnot(all.equal(answers, readRDS("answers.rds")))
        stopifnot(!reticulate::py_eval("'rpy2' in __import__('sys').modules"))
    """)


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_best_found(way):
    code = f"""{ENDLESS}
        caught <- tryCatch(endless(), interrupt = function(stop) stop$selection)
        cat(caught$status, identical(caught, last_interrupted()), length(coef(caught, 2)), "\\n")
        message("again")
        try(endless())
        cat("try() swallowed it")
    """
    screen, terminal = os.openpty()
    way.options["env"]["TERM"] = "xterm"
    pipes = {"stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(way.script(code), **pipes, **way.options) as process:
        os.close(terminal)
        try:
            for expected in (b"gap", b"again", b"gap", b"last_interrupted()"):
                seen = b""
                while not seen.endswith(expected):
                    assert select.select([screen], [], [], 120)[0], seen
                    seen += os.read(screen, 1)
                if expected == b"gap":  # the progress bar
                    process.send_signal(signal.SIGINT)
            out, _ = process.communicate(timeout=120)
        finally:
            process.kill()
            os.close(screen)
    assert out.decode().split() == ["interrupted", "TRUE", "3"]


def test_without_the_python_half_the_error_says_how_to_get_it(rscript):
    (rscript.folder / "gpusel.py").write_text("raise ImportError('not installed')")
    rscript.options["env"]["PYTHONPATH"] = str(rscript.folder)
    done = rscript("library(gpusel); try(ridge(mpg ~ ., mtcars))")
    assert "install_gpusel(" in done.stderr


@pytest.mark.parametrize("order", [("dplyr", "gpusel"), ("gpusel", "dplyr")])
def test_select_serves_dplyr_and_lm_ridge_in_either_order(order, rscript):
    done = rscript(f"""
        for (name in c{order}) library(name, character.only = TRUE)
        renamed <- function(column) select(women, o = all_of(column), ob = 1)
        cat(names(renamed("weight")), names(select(height, .data = women)), "\\n")
        select(lm.ridge(Employed ~ ., longley, lambda = 0:1))
    """)
    assert done.stdout.startswith("o ob height \nmodified HKB")


@pytest.mark.parametrize("first", ["library(gpusel)", ""], ids=["after library", "before library"])
def test_py_config_may_come_first(first, rscript):
    """Left to itself, reticulate starts r-reticulate, in which gpusel is not installed."""
    home = rscript.folder / "environments"
    for name in ("r-gpusel", "r-reticulate"):
        venv.create(home / name, symlinks=True)
    (theirs,) = (home / "r-reticulate").glob("lib/python*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):  # which reticulate's own always has
        (theirs / folder.name).symlink_to(folder)
    (ours,) = (home / "r-gpusel").glob("lib/python*/site-packages")
    (ours / "gpusel.pth").write_text("\n".join([str(ROOT), *site.getsitepackages()]))
    environment = rscript.options["env"]
    environment["WORKON_HOME"] = str(home)
    for name in ("RETICULATE_PYTHON", "PYTHONPATH", "VIRTUAL_ENV"):
        environment.pop(name, None)
    done = rscript(f"""
        {first}
        cat(basename(dirname(dirname(reticulate::py_config()$python))), "")
        cat(gpusel::best_model(mpg ~ wt + drat, mtcars)$terms)
    """)
    assert done.stdout == ("r-gpusel wt" if first else "r-reticulate wt")


@pytest.mark.parametrize(
    "arguments",
    [
        ["my folder/install.R"],
        ["-e", "source('my folder/install.R')"],
        ["-e", "source('my folder/install.R', chdir = TRUE)"],
    ],
)
def test_the_installer_finds_its_folder_and_stops_at_its_first_failure(arguments, r, tmp_path):
    folder = tmp_path / "my folder"  # where there is no package to install
    folder.mkdir()
    shutil.copy(PACKAGE / "install.R", folder)
    environment = {**os.environ, "R_LIBS": str(tmp_path)}
    done = subprocess.run(
        ["Rscript", *arguments], capture_output=True, text=True, env=environment, cwd=tmp_path
    )
    assert done.returncode == 1
    assert str(folder) in done.stderr  # R CMD INSTALL names what is no package
    assert "Installing the R package gpusel failed" in done.stderr
    assert "Python package" not in done.stderr


def test_the_manual_runs(rscript):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs" / "guide").glob("r*.md"))]
    page = "".join(page.read_text() for page in pages)
    printed = rscript("".join(re.findall(r"^```r\n(.*?)^```", page, re.S | re.M))).stdout
    assert "smallest value of GCV" in printed
