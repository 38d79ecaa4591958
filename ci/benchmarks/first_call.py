"""A new user's first calls: install into a new environment, and run each command twice.

The caches are empty, and the home folder cannot be written. The ratio is the second run's time over
the first's, so 1 means that the first run lost nothing.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from ci.benchmarks.harness import report, timed

CHECKOUT = Path(__file__).parents[2]
DATA = Path(os.environ.get("GPUSEL_DATA", "")).resolve() / "real"
_AMES = ["best", DATA / "ames.csv", "--formula", "log(price) ~ ."]
_GASOLINE = ["subsets", DATA / "gasoline.csv", "-y", "octane", "--max-size", "8"]
COMMANDS = {
    "hald": ["best", "example:hald"],
    "Ames": _AMES,
    "a sampled average": ["average", DATA / "fls.csv", "-y", "y"],
    "gasoline in 10 s": [*_GASOLINE, "--time-limit", "10"],
}
IN_R = {
    "Ames": "best_model(log(price) ~ ., read('ames'))$rss",
    "a sampled average": "average(y ~ ., read('fls'), seed = 1)$inclusion",
    "gasoline in 10 s": (
        "best_subsets(octane ~ ., read('gasoline'), max_size = 8, time_limit = 10)$table$rss"
    ),
}


def run(quick: bool) -> None:
    sources = {"pip install .": str(CHECKOUT), "git": f"git+{CHECKOUT.as_uri()}"}
    for way, source in list(sources.items())[: 1 if quick else None]:
        with TemporaryDirectory() as folder:
            installation = Installation(Path(folder), source)
            print(f"{way}: installing took {installation.seconds:.0f} s")
            for name, arguments in COMMANDS.items():
                if name == "hald" or DATA.is_dir():
                    installation.twice(name, [installation.bin / "gpusel", *arguments])
            installation.start_up()
    if shutil.which("Rscript") and DATA.is_dir() and not quick:
        with TemporaryDirectory() as folder:
            through_r(Installation(Path(folder), str(CHECKOUT)))


class Installation:
    def __init__(self, folder: Path, source: str) -> None:
        self.folder = folder
        self.bin = folder / "venv" / "bin"
        # A file in the place of the home folder stops root too, as permissions would not.
        (home := folder / "home").touch()
        self.environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        self.environment.pop("PYTHONPATH", None)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        start = time.perf_counter()
        pip = [self.bin / "pip", "install", "--quiet", "--no-cache-dir", source]
        subprocess.run(pip, check=True, capture_output=True)
        self.seconds = time.perf_counter() - start

    def output(self, command: list) -> str:
        options = {"cwd": self.folder, "env": self.environment, "text": True}
        return subprocess.run(command, check=True, capture_output=True, **options).stdout

    def twice(self, name: str, command: list) -> None:
        first, first_text = timed(lambda: self.output(command), repeats=1)
        second, second_text = timed(lambda: self.output(command), repeats=1)
        agree = _answer(first_text) == _answer(second_text)
        report(f"  {name}, first run", first, "its second run", second, agree)

    def start_up(self) -> None:
        """In turns, so that a drift in the machine's speed meets both alike."""
        ours = [self.bin / "gpusel", *COMMANDS["hald"]]
        theirs = [self.bin / "python", "-c", "import pandas, typer"]
        pairs = [
            [
                timed(lambda command=command: self.output(command), 1)[0]
                for command in (ours, theirs)
            ]
            for _ in range(20)
        ]
        least = [min(times) for times in zip(*pairs, strict=True)]
        report("  hald, with start-up", least[0], "pandas and Typer", least[1], None)


def _answer(text: str) -> list[list[str]]:
    """Each line's first two words. After a time limit, the bounds beyond those may differ."""
    return [line.split()[:2] for line in text.splitlines()]


def through_r(installation: Installation) -> None:
    library = installation.folder / "library"
    library.mkdir()
    install = ["R", "CMD", "INSTALL", f"--library={library}", CHECKOUT / "r_bridge"]
    subprocess.run(install, check=True, capture_output=True)
    python = str(installation.bin / "python")
    installation.environment |= {"R_LIBS": str(library), "RETICULATE_PYTHON": python}
    read = f"read <- function(name) read.csv(paste0('{DATA}/', name, '.csv'), na.strings = '')"
    print("through R")
    for name, call in IN_R.items():
        code = f"library(gpusel); {read}; writeLines(format({call}))"
        installation.twice(name, ["Rscript", "-e", code])
