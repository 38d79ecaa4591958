"""The time and memory that files take. Each case is a new process."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import gpusel
from ci.benchmarks.harness import report, timed

COLUMNS = 30
GROUP_ROWS = 1 << 20

# The seconds leave out imports and compiled code, which a search of a few rows loads first.
MEASURE = """
import json, sys, time
import pyarrow.parquet as pq
from gpusel import best_subsets
from gpusel.cli import app
from gpusel.inputs import streams

def work(path):
    {work}

work(sys.argv[1])
start = time.perf_counter()
work(sys.argv[2])
seconds = time.perf_counter() - start
# getrusage would start from the parent's peak.
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps([seconds, peak]))
"""
READ = "for _ in pq.ParquetFile(path, pre_buffer=False).iter_batches(): pass"
SEARCHES = {
    "best_subsets": "best_subsets('y ~ .', path)",
    "gpusel subsets": "app(['subsets', path, '--response', 'y'], standalone_mode=False)",
}


def run(quick: bool) -> None:
    with TemporaryDirectory() as folder:
        csv_file(Path(folder) / "rows.csv", 2_000 if quick else 500_000, 1 if quick else 3)
        if sys.platform == "linux":
            parquet_file(Path(folder) / "rows.parquet", 20_000 if quick else 20_000_000)


def python(*arguments: Any) -> str:
    command = [sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout must be allowed to write it.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.check_output(command, text=True, env=env)


def make_rows(rows: int, seed: int, columns: int = COLUMNS) -> pa.Table:
    values = np.random.default_rng(seed).standard_normal((columns + 1, rows))
    values[-1] += values[:5].sum(axis=0)
    return pa.table(list(values), names=[*(f"x{j + 1}" for j in range(columns)), "y"])


def csv_file(path: Path, rows: int, repeats: int) -> None:
    table = make_rows(rows, 0, columns=10)
    pyarrow.csv.write_csv(table, path)
    command = ("-m", "gpusel", "best", path, "--response", "y", "--format", "json")
    ours, printed = timed(lambda: python(*command), repeats, 30)
    reading = "import sys, pandas; pandas.read_csv(sys.argv[1])"
    theirs, _ = timed(lambda: python("-c", reading, path), repeats, 30)
    expected = gpusel.best_model(table.to_pandas(), "y").rss
    agree = bool(np.isclose(json.loads(printed)["rss"], expected, rtol=1e-10))
    report(f"gpusel best, CSV of {rows:,} x 10", ours, "pandas.read_csv", theirs, agree)


def parquet_file(path: Path, most_rows: int) -> None:
    few = path.with_name("few.parquet")
    pyarrow.parquet.write_table(make_rows(500, 0), few)

    def measure(work: str) -> list[float]:
        return json.loads(python("-c", MEASURE.format(work=work), few, path).splitlines()[-1])

    for rows in (most_rows // 10, most_rows):
        with pyarrow.parquet.ParquetWriter(path, make_rows(0, 0).schema) as writer:
            for start in range(0, rows, GROUP_ROWS):
                writer.write_table(make_rows(min(GROUP_ROWS, rows - start), start))
        theirs, _ = measure(READ)
        print(f"Parquet of {rows:,} x {COLUMNS} (targets: 0.5 x, 1,000 MB)")
        for name, work in SEARCHES.items():
            ours, peak = measure(work)
            report(f"  {name}, at most {peak:.0f} MB", ours, "reading it", theirs, None)
