"""The passes over the listed columns X: combinations Xb, the score X'r, and X'WX.

Nearly all of a search's time is spent here. The two matrix products keep a tile of 4 × 4 sums in
registers, which is why their loops are written out.
"""

from gpusel.kernels.glm import layout
from gpusel.kernels.glm.layout import BLOCK, ROW_GROUP, TILE, Data, Work, padded
from gpusel.kernels.lanes import LANES, Pack, at, lane_sum, load, root, spread, store
from gpusel.kernels.signature import Floats2

_EFFORT_OF_A_READ = 4.0  # a pass that uses each cell once waits for the cache


def add_times(
    a: Pack, b: Pack, c: Pack, d: Pack, factor: Pack, p: Pack, q: Pack, r: Pack, s: Pack
) -> tuple[Pack, Pack, Pack, Pack]:
    """One row of a tile: (a, b, c, d) + factor · (p, q, r, s)."""
    return a + factor * p, b + factor * q, c + factor * r, d + factor * s


def load_group(array: Floats2, row: int, k: int) -> tuple[Pack, Pack, Pack, Pack]:
    return (
        load(array, row, k),
        load(array, row, k + LANES),
        load(array, row, k + 2 * LANES),
        load(array, row, k + 3 * LANES),
    )


def store_group(array: Floats2, row: int, k: int, a: Pack, b: Pack, c: Pack, d: Pack) -> None:
    store(array, row, k, a)
    store(array, row, k + LANES, b)
    store(array, row, k + 2 * LANES, c)
    store(array, row, k + 3 * LANES, d)


def combine(data: Data, work: Work, m: int, vector: int, target: int) -> None:
    """Set a row of `work.rows` to Xb, where b is a row of `work.vectors`."""
    for k in range(0, data.length, ROW_GROUP):
        a = b = c = d = spread(0.0)
        for j in range(m):
            p, q, r, s = load_group(data.columns, work.listed[j], k)
            a, b, c, d = add_times(a, b, c, d, spread(at(work.vectors, vector, j)), p, q, r, s)
        store_group(work.rows, target, k, a, b, c, d)
    work.sums[layout.EFFORT] += _EFFORT_OF_A_READ * m * data.length


def combine_tile(
    data: Data,
    work: Work,
    m: int,
    vectors: Floats2,
    first: int,
    start: int,
    count: int,
    out: Floats2,
    first_out: int,
) -> None:
    """out[first_out + i, :count] = X[start : start + count] vectors[first + i], for i below 4."""
    for k in range(0, count, ROW_GROUP):
        a0 = b0 = c0 = d0 = spread(0.0)
        a1 = b1 = c1 = d1 = spread(0.0)
        a2 = b2 = c2 = d2 = spread(0.0)
        a3 = b3 = c3 = d3 = spread(0.0)
        for j in range(m):
            p, q, r, s = load_group(data.columns, work.listed[j], start + k)
            factor = spread(at(vectors, first, j))
            a0, b0, c0, d0 = add_times(a0, b0, c0, d0, factor, p, q, r, s)
            factor = spread(at(vectors, first + 1, j))
            a1, b1, c1, d1 = add_times(a1, b1, c1, d1, factor, p, q, r, s)
            factor = spread(at(vectors, first + 2, j))
            a2, b2, c2, d2 = add_times(a2, b2, c2, d2, factor, p, q, r, s)
            factor = spread(at(vectors, first + 3, j))
            a3, b3, c3, d3 = add_times(a3, b3, c3, d3, factor, p, q, r, s)
        store_group(out, first_out, k, a0, b0, c0, d0)
        store_group(out, first_out + 1, k, a1, b1, c1, d1)
        store_group(out, first_out + 2, k, a2, b2, c2, d2)
        store_group(out, first_out + 3, k, a3, b3, c3, d3)
    work.sums[layout.EFFORT] += TILE * m * count


def add_sums(matrix: Floats2, i: int, j: int, a: Pack, b: Pack, c: Pack, d: Pack) -> None:
    matrix[i, j] = at(matrix, i, j) + lane_sum(a)
    matrix[i, j + 1] = at(matrix, i, j + 1) + lane_sum(b)
    matrix[i, j + 2] = at(matrix, i, j + 2) + lane_sum(c)
    matrix[i, j + 3] = at(matrix, i, j + 3) + lane_sum(d)


def add_products(block: Floats2, m: int, count: int, matrix: Floats2) -> None:
    """Add the products of the rows of block[:m, :count] to the lower triangle of `matrix`."""
    for i in range(0, m, TILE):
        for j in range(0, i + 1, TILE):
            a0 = b0 = c0 = d0 = spread(0.0)
            a1 = b1 = c1 = d1 = spread(0.0)
            a2 = b2 = c2 = d2 = spread(0.0)
            a3 = b3 = c3 = d3 = spread(0.0)
            for k in range(0, count, LANES):
                p = load(block, j, k)
                q = load(block, j + 1, k)
                r = load(block, j + 2, k)
                s = load(block, j + 3, k)
                a0, b0, c0, d0 = add_times(a0, b0, c0, d0, load(block, i, k), p, q, r, s)
                a1, b1, c1, d1 = add_times(a1, b1, c1, d1, load(block, i + 1, k), p, q, r, s)
                a2, b2, c2, d2 = add_times(a2, b2, c2, d2, load(block, i + 2, k), p, q, r, s)
                a3, b3, c3, d3 = add_times(a3, b3, c3, d3, load(block, i + 3, k), p, q, r, s)
            add_sums(matrix, i, j, a0, b0, c0, d0)
            add_sums(matrix, i + 1, j, a1, b1, c1, d1)
            add_sums(matrix, i + 2, j, a2, b2, c2, d2)
            add_sums(matrix, i + 3, j, a3, b3, c3, d3)


def clear(matrix: Floats2, m: int) -> None:
    """Zero the rows and columns that `add_products` writes."""
    for i in range(m + TILE - 1):
        for k in range(0, m, LANES):
            store(matrix, i, k, 0.0)


def mirror(matrix: Floats2, m: int) -> None:
    """Copy the lower triangle to the upper, and zero the rest of each row's last pack."""
    for i in range(m):
        for j in range(i):
            matrix[j, i] = at(matrix, i, j)
        for j in range(m, padded(m, LANES)):
            matrix[i, j] = 0.0


def set_remainder(data: Data, work: Work, j: int, start: int, count: int) -> None:
    """Write some rows of listed column j's remainder to `work.block[j]`."""
    for k in range(0, count, LANES):
        store(work.block, j, k, load(data.columns, work.listed[j], start + k))
    for other in range(j):
        factor = work.mixing[j, other]
        if factor != 0.0:
            for k in range(0, count, LANES):
                part = factor * load(data.columns, work.listed[other], start + k)
                store(work.block, j, k, load(work.block, j, k) + part)


def weigh_column(
    work: Work, j: int, source: Floats2, row: int, first: int, start: int, count: int
) -> None:
    """Write √W times source[row, first:] to `work.block[j]`, and add to the column's score.

    The last row of the block holds √W for the rows from `start` on.
    """
    roots = len(work.block) - 1
    even = odd = spread(0.0)
    for k in range(0, count, 2 * LANES):
        one = load(source, row, first + k)
        other = load(source, row, first + k + LANES)
        even = even + one * load(work.rows, layout.RESIDUAL, start + k)
        odd = odd + other * load(work.rows, layout.RESIDUAL, start + k + LANES)
        store(work.block, j, k, one * load(work.block, roots, k))
        store(work.block, j, k + LANES, other * load(work.block, roots, k + LANES))
    work.vectors[layout.SCORE, j] += lane_sum(even + odd)


def cross_products(data: Data, work: Work, m: int, damping: int) -> None:
    """Set `work.gram` to X'WX and SCORE to X'(y − μ), for the columns of the basis."""
    clear(work.gram, m)
    for k in range(0, m, LANES):
        store(work.vectors, layout.SCORE, k, 0.0)
    for start in range(0, data.length, BLOCK):
        if work.halt[0]:
            break
        count = min(BLOCK, data.length - start)
        for k in range(0, count, LANES):
            variance = load(work.rows, layout.VARIANCE, start + k)
            weight = variance * load(work.damping, damping, start + k)
            store(work.block, len(work.block) - 1, k, root(weight))
        for j in range(m):
            if work.role[j] == layout.REMAINDER:
                set_remainder(data, work, j, start, count)
                weigh_column(work, j, work.block, j, 0, start, count)
            else:
                weigh_column(work, j, data.columns, work.listed[j], start, start, count)
        add_products(work.block, m, count, work.gram)
    mirror(work.gram, m)
    work.sums[layout.EFFORT] += (0.5 * m + 2.0 * _EFFORT_OF_A_READ) * m * data.length
