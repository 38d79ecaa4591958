"""The passes over the listed columns X: combinations Xb, the score X'r, and X'WX.

Nearly all of a search's time is spent here. The two matrix products keep a tile of 4 × 4 sums in
registers, which is why their loops are written out.

X has m columns, and W has the rows' weights. A column of the data is stored as a row of an array.
The data's rows are taken a block at a time: `count` of them, from the row `start` on. Each pass
adds its multiplications to the EFFORT, which a search's budget limits.
"""

from gpusel.kernels.glm import layout
from gpusel.kernels.glm.layout import BLOCK, ROW_GROUP, TILE, Data, Work, padded
from gpusel.kernels.lanes import LANES, Pack, at, lane_sum, load, root, spread, store
from gpusel.kernels.signature import Floats2

_EFFORT_OF_A_READ = 4.0  # a pass that uses each cell once waits for the cache


def add_times(
    a: Pack, b: Pack, c: Pack, d: Pack, factor: Pack, p: Pack, q: Pack, r: Pack, s: Pack
) -> tuple[Pack, Pack, Pack, Pack]:
    """(a, b, c, d) + factor · (p, q, r, s): one step for a row of four sums in a product's tile."""
    return a + factor * p, b + factor * q, c + factor * r, d + factor * s


def load_group(array: Floats2, row: int, k: int) -> tuple[Pack, Pack, Pack, Pack]:
    """The four neighbouring packs that start at array[row, k], which make one row of a tile."""
    return (
        load(array, row, k),
        load(array, row, k + LANES),
        load(array, row, k + 2 * LANES),
        load(array, row, k + 3 * LANES),
    )


def store_group(array: Floats2, row: int, k: int, a: Pack, b: Pack, c: Pack, d: Pack) -> None:
    """Write four packs side by side, from array[row, k] on. They are one row of a tile."""
    store(array, row, k, a)
    store(array, row, k + LANES, b)
    store(array, row, k + 2 * LANES, c)
    store(array, row, k + 3 * LANES, d)


def combine(data: Data, work: Work, m: int, vector: int, target: int) -> None:
    """Set work.rows[target] to Xb, for the m coefficients b in work.vectors[vector].

    That gives the linear predictor from the coefficients, or its change from a step.
    """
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
    """Multiply a block of the rows of X by four vectors of m coefficients at once.

    For i from 0 to 3, out[first_out + i, :count] = X[start : start + count] vectors[first + i]. The
    bounds thus find how η changes along many directions, with one read of X for four.
    """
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
    """Add the sums over the lanes of four packs to matrix[i, j : j + 4], to end a row of a tile."""
    matrix[i, j] = at(matrix, i, j) + lane_sum(a)
    matrix[i, j + 1] = at(matrix, i, j + 1) + lane_sum(b)
    matrix[i, j + 2] = at(matrix, i, j + 2) + lane_sum(c)
    matrix[i, j + 3] = at(matrix, i, j + 3) + lane_sum(d)


def add_products(block: Floats2, m: int, count: int, matrix: Floats2) -> None:
    """Add the inner products of the rows of block[:m, :count] to the lower triangle of `matrix`.

    With √W times a column in each row, that is one block's part of X'WX. It goes by tiles of 4 × 4,
    and so may write up to three rows and columns past m.
    """
    for i in range(0, m, TILE):
        # Only the tiles up to the diagonal are needed, as the matrix is symmetric.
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
    """Set to 0 the part of `matrix` to which `add_products` adds, for a block of m rows.

    That takes in the rows by which its last tile may run past m.
    """
    for i in range(m + TILE - 1):
        for k in range(0, m, LANES):
            store(matrix, i, k, 0.0)


def mirror(matrix: Floats2, m: int) -> None:
    """Finish an (m, m) matrix from `add_products`, by copying its lower triangle to the upper.

    The rest of each row's last pack is set to 0, so that loops over whole packs meet no rubbish.
    """
    for i in range(m):
        for j in range(i):
            matrix[j, i] = at(matrix, i, j)
        for j in range(m, padded(m, LANES)):
            matrix[i, j] = 0.0


def set_remainder(data: Data, work: Work, j: int, start: int, count: int) -> None:
    """Write `count` rows of listed column j's remainder, from `start` on, to `work.block[j]`.

    The remainder is what the earlier columns leave of a nearly dependent one: x_j plus their
    multiples in `work.mixing[j]`. It stands for that column in the basis.
    """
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
    """Write a block of basis column j, times √W, to `work.block[j]`, and add to its SCORE.

    The column's values for the `count` data rows from `start` on are at source[row, first:]. The
    source is the data or, for a remainder, the block itself. The last row of `work.block` must hold
    √W for those rows.
    """
    roots = len(work.block) - 1
    # With one sum in place of two, each addition would wait for the last.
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
    """Set `work.gram` to X'WX and SCORE to X'(y − μ), for the m columns of the basis.

    W is each row's variance times its factor in the row `damping` of `work.damping`. Each block of
    rows is weighted into `work.block`, where it stays in the cache while its products are summed.
    """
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
            # The block's last row holds √W, for `weigh_column`.
            store(work.block, len(work.block) - 1, k, root(weight))
        for j in range(m):
            if work.role[j] == layout.REMAINDER:
                set_remainder(data, work, j, start, count)
                weigh_column(work, j, work.block, j, 0, start, count)
            else:
                weigh_column(work, j, data.columns, work.listed[j], start, start, count)
        add_products(work.block, m, count, work.gram)
    mirror(work.gram, m)
    # Each cell takes part in m / 2 products of the triangle, and in about two passes that only
    # stream it.
    work.sums[layout.EFFORT] += (0.5 * m + 2.0 * _EFFORT_OF_A_READ) * m * data.length
