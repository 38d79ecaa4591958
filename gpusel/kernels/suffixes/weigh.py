"""The kernel that sums the models' weights, and their weighted coefficients, by prefix.

Back substitution is linear, so it is done on the sums of a whole subtree at once. Each buffer
has its sums: the total weight and then, for each column from the last, the weight of the models
that hold it and their weighted coefficient.
"""

from typing import Any

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import if_less, load, root, spread, store
from gpusel.kernels.signature import Floats1, Floats2
from gpusel.kernels.suffixes import triangle_cells
from gpusel.kernels.suffixes.triangles import (
    exclude,
    last_four,
    last_rows,
    latest,
    rows_at,
    take_root,
)
from gpusel.rounding import EXACT_RSS


def weigh(
    slot: int,
    stride: int,
    work: Floats2,
    triangles: Floats2,
    out: Floats2,
    columns: int,
    floor: float,
    par: Floats2,
    tilts: Floats1,
    n: int,
    least: float,
) -> None:
    """Fill `out`, of shape (2 * columns + 1, prefixes), with the root's sums.

    A model that holds h columns weighs (par[h, prefix] tilts[i] / RSS) ** (n / 2), or nothing if
    that ratio is below `least`. Bit b of i is set if it lacks the column b + 1 from the end.
    """
    first, width = 1 << (columns - 2), columns + 1
    for prefix in range(slot, triangles.shape[1], stride):
        take_root(work, slot, triangles, prefix, width)
        held = columns - 2
        for path in range(first, 2 * first):
            buffer = latest(path)
            if path > first:
                source = latest(path & (path - 1))
                _gather(work, slot, width, buffer, source)
                _substitute(work, slot, _sums(width, source), source, buffer - 1)
                exclude(work, slot, source, buffer, floor)
                held += buffer - 4  # one column leaves, and all after it come back
            neither, earlier, later, both = last_four(work, slot, buffer, floor)
            tilt, one = 4 * (path - first), load(par, held + 1, prefix)
            neither = weight_of(load(par, held, prefix) * tilts[tilt + 3], neither, n, least)
            earlier = weight_of(one * tilts[tilt + 1], earlier, n, least)
            later = weight_of(one * tilts[tilt + 2], later, n, least)
            both = weight_of(load(par, held + 2, prefix) * tilts[tilt], both, n, least)
            _start(work, slot, _sums(width, buffer), buffer, neither, earlier, later, both)
        _gather(work, slot, width, width, width)
        for cell in range(2 * columns + 1):
            store(out, cell, prefix, load(work, _sums(width, width) + cell, slot))


def _sums(width: int, buffer: int) -> int:
    """Where a buffer's sums start, if the root has this width."""
    return triangle_cells(width) + (buffer - 1) * (buffer - 1)


def weight_of(par: Any, rss: Any, n: int, least: float) -> Any:
    ratio = par / if_less(rss, EXACT_RSS, EXACT_RSS, rss)
    base, weight = root(if_less(least, ratio, ratio, 0.0)), spread(1.0)
    while n:
        if n & 1:
            weight = weight * base
        base = base * base
        n >>= 1
    return weight


def _start(
    work: Any, slot: int, at: int, buffer: int, neither: Any, earlier: Any, later: Any, both: Any
) -> None:
    """A buffer's first sums: those of the four models that these weights belong to."""
    a, b, u, c, v = last_rows(work, slot, buffer)
    beside = if_less(0.0, both, both * v / c, 0.0)
    alone = if_less(0.0, later, later * (b * u + c * v) / (b * b + c * c), 0.0)
    inside = earlier + both
    store(work, at, slot, neither + later + inside)
    store(work, at + 1, slot, later + both)
    store(work, at + 2, slot, alone + beside)
    store(work, at + 3, slot, inside)
    store(work, at + 4, slot, if_less(0.0, inside, (inside * u - b * beside) / a, 0.0))


def _gather(work: Any, slot: int, width: int, below: int, into: int) -> None:
    """The buffers narrower than `below` are finished: add each one's sums to its source's."""
    for buffer in range(3, below):
        own = _sums(width, buffer)
        source = _sums(width, buffer + 1 if buffer + 1 < below else into)
        for cell in range(2 * buffer - 1):
            total = load(work, source + cell, slot) + load(work, own + cell, slot)
            store(work, source + cell, slot, total)


def _substitute(work: Any, slot: int, at: int, buffer: int, later: int) -> None:
    """Extend a buffer's sums to the column before its last `later`, which all its models hold."""
    row, inside = rows_at(buffer, later + 2), load(work, at, slot)
    total = inside * load(work, row + later + 1, slot)
    for j in range(later):
        total = total - load(work, row + later - j, slot) * load(work, at + 2 * j + 2, slot)
    store(work, at + 2 * later + 1, slot, inside)
    store(work, at + 2 * later + 2, slot, if_less(0.0, inside, total / load(work, row, slot), 0.0))


WEIGH = Kernel(weigh)
