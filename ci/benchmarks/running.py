"""A long search as a job: memory, the time limit, Ctrl-C, and a cluster."""

import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from functools import partial

import numpy as np

import gpusel
from ci.benchmarks.harness import report, timed
from ci.benchmarks.peers import best_rss
from tests.synthetic import make

MEMORY = """
import warnings, gpusel
from tests.synthetic import make
warnings.simplefilter("ignore")
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
gpusel.best_subsets(*make("ar", 30)).table
open("/proc/self/clear_refs", "w").write("5")
before = peak()
gpusel.best_subsets(*make("ar", 100), time_limit=2, threads=2)
print(f"At p = 100, each thread took {(peak() - before) / 2:.0f} MB.")
"""


def run(quick: bool) -> None:
    if sys.platform == "linux":
        subprocess.run([sys.executable, "-c", MEMORY], check=True)
    gpusel.best_subsets(*make("ar", 30))
    stopping()
    cluster(*make("ar", 50 if quick else 110, 101))


def stopping() -> None:
    endless = make("ar", 150)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpusel.TimeLimitWarning)
        seconds, rss = timed(partial(best_rss, *endless, time_limit=2), 1)
    worst = (rss / best_rss(*endless, method="forward")).max()
    print(f"time_limit=2 returned in {seconds:.2f} s, with at most {worst:.4f} x forward's RSS.")
    delays = []
    for wait in (0.05, 0.3, 1.0):
        threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.perf_counter()
        try:
            gpusel.best_subsets(*endless)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - start - wait)
    print(f"Ctrl-C was answered within {max(delays):.3f} s.")


def cluster(x: np.ndarray, y: np.ndarray) -> None:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        return
    results = []
    for workers in (1, 2):
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=workers, **options) as local, Client(local) as client:
            client.run(partial(best_rss, *make("ar", 30)))
            results.append(timed(partial(best_rss, x, y, client=client), 1))
    (one, expected), (two, rss) = results
    report(f"ar {x.shape[1]} on two workers", two, "one worker", one, np.allclose(rss, expected))
