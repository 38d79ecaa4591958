"""The roots of a stack's searches, by array code: each design is factored once."""

from math import ceil

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import Roots
from gpusel.least_squares.problem import LinearProblem
from gpusel.least_squares.stack.problems import ProblemStack
from gpusel.reduction.gram_schmidt import back_substitute, triangulate
from gpusel.rounding import EPS

# With more, the search dwarfs the splitter's work, and a descent may run out of levels.
_MOST_COLUMNS = 150
# Times the trace of a design's inverse, this exceeds the splitter's `rounding_margin`.
_ROUNDING = 80 * EPS
_MOST_MARGIN = 1e-5  # as a share of the least RSS


def can_have_roots(stack: ProblemStack, sizes: int) -> bool:
    """Whether each problem's search is one subproblem, which a descent could take whole.

    Then it can start from `make_roots`, without the splitter. That needs no veto, hidden constant
    or empty term, few enough columns, and among the `sizes` one beyond the forced terms'.
    """
    problem = stack.layout
    _, rows, columns = stack.designs.shape
    whole = problem.terms.constant is None and bool(problem.widths.all())
    fixed = int(problem.widths[problem.forced].sum())
    return (
        whole
        and problem.vetoes is None
        and fixed + 1 < sizes
        and fixed < columns <= min(rows, _MOST_COLUMNS)
    )


def make_roots(stack: ProblemStack, sizes: int, backend: Backend) -> Roots:
    """What the kernel needs to start each problem's descent without the splitter.

    It is on the back end. A problem too ill-conditioned for that gets an infinite margin.
    """
    xp = backend.xp
    problem = stack.layout
    forced = problem.forced.repeat(problem.widths)
    # The forced columns go first, and the others keep their order.
    order = xp.asarray(np.argsort(~forced, kind="stable"))
    designs = backend.asarray(stack.kernel_designs).take(order, axis=2)
    with np.errstate(all="ignore"):  # a singular design gets an infinite margin
        matrices, trace = _factor(backend, designs, int(forced.sum()))
        full_rss = backend.asarray(stack.full_rss)
        # A problem's margin grows with its design's ill-conditioning. It is accepted only if it is
        # tiny beside the least RSS of any model.
        margins = trace[xp.asarray(stack.design)]
        margins *= _ROUNDING
        margins = xp.where(margins <= _MOST_MARGIN * full_rss, margins, np.inf)
    node, frame, leaf = map(xp.asarray, _first_node(problem, sizes))
    return Roots(matrices, node, frame, leaf, full_rss, margins)


def _in_packs(count: int) -> int:
    """A length rounded up to whole packs of 8 numbers, which the kernel reads at once."""
    return ceil(count / 8) * 8


def _factor(backend: Backend, designs: Array, fixed: int) -> tuple[Array, Array]:
    """`Roots.matrices`, and the trace of each design's inverse Gram matrix.

    `designs` is (designs, rows, p), and its first `fixed` columns are in every model.

    Those matrices hold G and H of the free columns, and the maps from a response to its c and β.
    The trace says how ill-conditioned a design is, and is infinite for a singular one.
    """
    xp = backend.xp
    count, rows, p = designs.shape
    m = p - fixed

    # R and R⁻¹ of each design's QR. These two functions want the designs on the last axis.
    triangle = triangulate(xp, designs.transpose(2, 1, 0).copy())
    inverted = back_substitute(xp, triangle, xp.eye(p)[..., None].repeat(count, axis=2))
    regular = triangle.diagonal().min(axis=1) > 0
    trace = xp.where(regular, (inverted * inverted).sum(axis=(0, 1)), np.inf)
    triangle = triangle.transpose(2, 0, 1)
    inverted = inverted.transpose(2, 0, 1)

    # The free columns, without their parts in the fixed ones and at length 1, are q @ r.
    q = designs @ inverted[:, :, fixed:]
    r = triangle[:, fixed:, fixed:]
    length = xp.sqrt((r * r).sum(axis=1))
    r = r / length[:, None]
    r_inverse = inverted[:, fixed:, fixed:] * length[..., None]
    gram = r.swapaxes(1, 2) @ r
    inverse = r_inverse @ r_inverse.swapaxes(1, 2)

    # The last row is spare, so that H has room for its diagonal below it.
    matrices = xp.zeros((count, layout.ROOT_MATRICES, rows + 1, _in_packs(m)))
    # The descent wants NaN on both diagonals, or it would pair each column with itself.
    matrices[:, layout.ROOT_GRAM, :m, :m] = xp.where(xp.eye(m) > 0, np.nan, gram)
    matrices[:, layout.ROOT_INVERSE, :m, :m] = xp.where(xp.eye(m) > 0, np.nan, inverse)
    matrices[:, layout.ROOT_INVERSE, m, :m] = inverse.diagonal(axis1=1, axis2=2)
    # A response times these two gives its c and its β.
    matrices[:, layout.ROOT_CROSS, :rows, :m] = q @ r
    matrices[:, layout.ROOT_BETA, :rows, :m] = q @ r_inverse.swapaxes(1, 2)
    return matrices.reshape(count, layout.ROOT_MATRICES, 1, -1), trace


def _first_node(problem: LinearProblem, sizes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The node, frame and leaf of every root, as far as they depend on the terms alone."""
    widths = np.where(problem.forced, 0, problem.widths)  # of the free terms
    base = int((problem.widths - widths).sum())  # the size of the fixed ones
    term = np.arange(len(widths)).repeat(widths)  # of each free column
    child, ancestor = problem.lineage.T
    # How many other columns must enter with one of a term's: its own, and its ancestors'.
    unmet = widths - 1 + np.bincount(child, widths[ancestor], len(widths))
    node = np.zeros((layout.NODE_ROWS, _in_packs(max(len(term), sizes))))
    node[layout.TERM, : len(term)] = term
    node[layout.WIDTH, : len(term)] = widths[term]
    node[layout.UNMET, : len(term)] = unmet[term]
    # `_factor` has scaled every free column to the length 1.
    node[layout.GRAM_DIAGONAL, : len(term)] = 1.0
    # The starting value of a parameter of the perspective relaxation.
    node[layout.DELTA_RATIO, : len(term)] = layout.FIRST_DELTA_RATIO
    # A size to which no terms add up never gets a cutoff, so no bound could close it.
    possible = {base}
    for width in widths.tolist():
        possible |= {size + width for size in possible}
    node[layout.BOUND, :sizes] = [0.0 if size in possible else np.inf for size in range(sizes)]

    frame = np.zeros(layout.FRAME, dtype=np.int64)
    # The frame has the number of free columns, the least and the largest live size, and whether any
    # column can enter only with another.
    frame[layout.COUNT] = len(term)
    frame[layout.LOW] = base + 2  # the kernel tries the two smaller sizes outright
    frame[layout.HIGH] = sizes - 1
    frame[layout.RULED] = unmet[term].any()
    leaf = np.where(problem.forced, layout.IN, layout.FREE).astype(np.uint8)
    return node.reshape(1, -1), frame, leaf
