"""A Factor on its way into a file without rows, and what has to change along with it."""

from dataclasses import replace

import numpy as np

from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import solve_model
from gpusel.results.linear.fit import Fit
from gpusel.results.linear.robust import Sandwich, positive_root
from gpusel.results.linear.whitened import basis
from gpusel.rounding import RANK_TOLERANCE

# An axis of the standard root that is shorter than this is rounding alone.
_SHORTEST_AXIS = RANK_TOLERANCE / 100


def only_sums(factor: Factor) -> Factor:
    """An equivalent Factor on the host that depends only on the rows' means and cross-products.

    A Factor as it was reduced may hold rows themselves: in its origin, or in a root that is no
    triangle of full rank. So the origin moves to the mean, and the root to its principal axes.
    """
    factor = factor.to_host()
    mean = factor.origin + factor.centre  # the origin alone may be the first row
    # The new centre is what rounding lost from `mean`, so the two still add up to the same.
    about_mean = replace(factor, origin=mean, centre=(factor.origin - mean) + factor.centre)
    turn = rotation(factor)
    if turn is None:
        return about_mean
    # qty has the responses along the root's rows, and so turns with them.
    qty = turn @ factor.qty
    # Outside the columns' span, qty may hold the response of a row. Only its square is needed.
    outside = factor.qty - turn.swapaxes(-1, -2) @ qty
    residual = factor.residual + (outside**2).sum(axis=-2)
    return replace(about_mean, root=turn @ factor.root, qty=qty, residual=residual)


def rotation(factor: Factor) -> np.ndarray | None:
    """(..., r, r): the rotation of a Factor's root to its principal axes, or None.

    Its rows are 0 past the rank. A triangle of full rank needs none, since the cross-products
    already determine it. Any other root may hold some of the centred rows themselves.
    """
    root = factor.standard_root()
    pivots = abs(root.diagonal(axis1=-2, axis2=-1))
    is_triangle = not np.tril(root, -1).any()
    if not root.size or (is_triangle and pivots.min() > RANK_TOLERANCE):
        return None
    axes, lengths, _ = np.linalg.svd(root, full_matrices=False)
    return axes.swapaxes(-1, -2) * (lengths > _SHORTEST_AXIS)[..., None]


def overlap(fit: Fit, stored: Factor, rank: int) -> np.ndarray:
    """(1 + rank, 1 + size): the inner products of a model's two sets of orthonormal columns.

    The first axis has those that the `stored` Factor will give, and the second the fit's own, each
    with the constant first. That Factor may lack rows of leverage 1, and then leaves the model a
    lower `rank`. Even with the same rows, another root gives the columns other signs.
    """
    old = fit._solution
    new = solve_model(stored, fit.design_columns, rank, fit.k)
    root = stored.root[:, fit.design_columns]
    # The stored rows' mean, as a standard row of the fit. `basis` gives rows' coordinates along a
    # model's orthonormal columns, of which the first is the constant.
    mean = ((new.origin - old.origin) + (new.centre - old.centre)) / old.length
    products = np.zeros((1 + len(new.kept), 1 + len(old.kept)))
    # The new constant is 1 / √(sum of weights), so its products are the means times that root.
    products[0] = np.sqrt(stored.sum_weights) * basis(old, mean[None])[0]
    # The new centred columns are orthogonal to the old constant. Their other products come from the
    # root, which has the same cross-products as the centred rows.
    products[1:, 1:] = basis(new, root / new.length)[:, 1:].T @ basis(old, root / old.length)[:, 1:]
    return products


def moved(sandwich: Sandwich, products: np.ndarray) -> Sandwich:
    """A fit's robust covariance, expressed in the orthonormal columns of the stored Factor.

    A Sandwich is kept in a model's orthonormal columns, which change with the Factor's root.
    `products` has the inner products of the new ones with the old, from `overlap`.
    """
    # The meat is the sandwich's middle matrix. It is kept as roots of its positive part and of any
    # negative part, which clustering in two ways can give.
    meat = sandwich.covariance(products)
    # The old root's axes depend on any rows that are gone, but the new meat does not.
    negative = None if sandwich.negative is None else positive_root(-meat)
    return sandwich._replace(root=positive_root(meat), negative=negative)
