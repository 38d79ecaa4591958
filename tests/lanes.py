"""A GPU warp on the CPU: the kernel's own source on one thread per lane, with real barriers.

Between two barriers the lanes run one after another, each to its end. A GPU may order them so,
and no order exposes a missing barrier better.
"""

import sys
import threading
from functools import cache

import numpy as np

from gpusel.kernels.search.layout import DEPTH
from gpusel.kernels.search.warp import descend_each
from gpusel.kernels.steps import rebind


def _keeping_nan(choose):
    """cupyx.jit makes `max` and `min` into ufuncs, to which any NaN is the answer."""
    return lambda *values: next((v for v in values if v != v), choose(values))


# What a GPU thread makes of the lanes' primitives: one number at a time.
ONE_NUMBER = {
    "load": lambda array, i, k: array[i, k],
    "at": lambda array, i, k: array[i, k],
    "store": lambda array, i, k, value: array.__setitem__((i, k), value),
    "if_less": lambda a, b, then, otherwise: np.float64(then if a < b else otherwise),
    "greater": lambda a, b: np.float64(b if a < b else a),
    "lesser": lambda a, b: np.float64(b if b < a else a),
    "magnitude": np.abs,
    "spread": np.float64,
    "position": np.float64,
    "root": np.sqrt,
    "max": _keeping_nan(max),
    "min": _keeping_nan(min),
}

LANES = 1
"""Tests that are about the barriers raise this."""
BACKWARDS = False
WITHOUT = None
"""The name of a step whose barriers are to be left out."""

_own = threading.local()


class Divergence(AssertionError):
    """The lanes did not all reach the same barrier."""


class Warp:
    def __init__(self, count):
        self.order = list(range(count))[:: -1 if BACKWARDS else 1]
        self.turns = [threading.Semaphore(0) for _ in range(count)]
        self.values, self.places = [None] * count, [None] * count
        self.failure = self.shared = None

    def meet(self, place, value=None):
        """Wait for all lanes, and return the values that they brought."""
        lane, last = _own.lane, self.order[-1]
        self.places[lane], self.values[lane] = place, value
        if lane == last:
            self.shared = list(self.values)
            if len(set(self.places)) > 1:
                raise Divergence(self.places)
        if len(self.order) > 1:
            self.turns[self.order[(self.order.index(lane) + 1) % len(self.order)]].release()
            if place != "end":
                self.turns[lane].acquire()
        if self.failure:
            raise self.failure
        return self.shared

    def run_lane(self, index, lane, kernel, arguments):
        _own.warp, _own.index, _own.lane = self, index, lane
        self.turns[lane].acquire()
        try:
            if not self.failure:
                with np.errstate(all="ignore"):
                    kernel(*arguments)
                self.meet("end")
        except Exception as failure:
            self.failure = self.failure or failure
            for turn in self.turns:
                turn.release()

    def run(self, index, kernel, arguments):
        self.turns[self.order[0]].release()
        threads = [
            threading.Thread(target=self.run_lane, args=(index, lane, kernel, arguments))
            for lane in self.order
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if self.failure:
            raise self.failure


def _caller():
    frame = sys._getframe(2)
    return frame.f_code.co_name, frame.f_lineno


def _sync():
    place = _caller()
    if place[0] != WITHOUT:
        _own.warp.meet(place)


def _lane_sum(value):
    return sum(_own.warp.meet(_caller(), value))


def _lane_max(value):
    return max(_own.warp.meet(_caller(), value))


@cache
def _kernel(function, lanes):
    names = {"LANES": lanes, "THREADS": lanes, "lane": lambda: _own.lane, "sync": _sync}
    names |= {"warp": lambda: _own.index, "lane_sum": _lane_sum, "lane_max": _lane_max}
    return rebind(function, ONE_NUMBER | names, lambda step: step)


def on_one_lane(step, *arguments):
    """What a step returns."""
    results = []
    Warp(1).run(0, lambda: results.append(_kernel(step, 1)(*arguments)), ())
    return results[0]


def run_warps(function, count, *arguments):
    busy = arguments[6][:, DEPTH] if function is descend_each else np.ones(count)
    for index in np.flatnonzero(busy):
        Warp(LANES).run(index, _kernel(function, LANES), arguments)
