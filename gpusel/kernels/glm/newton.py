"""Newton's method, which ends only once a bound from the dual certifies its deviance.

At any coefficients, with means μ and score s = X'(y − μ), the Newton step changes η by d = XHs. The
means μ + Wd have the score 0. If they lie within the family's range, then

    least deviance ≥ deviance − Σ curvature · W d².

That is the plain bound. Rows that the columns separate never stay within the range. Their deviance
falls with each step, though, and once it is negligible they are left out, which a bound may do.

X has the m columns that are listed in `Work`, W the rows' weights, and H = (X'WX)⁻¹. A name in
capitals is a row or an entry of the arrays in `Work`, which `layout` describes.
"""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm.basis import add_inverse_row, clear_row, invert, to_columns
from gpusel.kernels.glm.layout import COEFFICIENTS, COLUMN_STEP, INF, UNDAMPED, Data, Work
from gpusel.kernels.glm.means import cost_of_step, set_means, weigh_misfits
from gpusel.kernels.glm.products import combine
from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import LANES, load, store
from gpusel.kernels.signature import Flags2, Floats1, Floats2
from gpusel.rounding import EPS

MOST_RELATIVE_ERROR = 2e-3
"""An inverse that may be less accurate than this gives no bound."""

_USELESS_RELATIVE_ERROR = 0.1
_ABSURD_STEP = 1e9  # in the coefficient of a column whose mean square is 1
_MOST_HALVINGS = 60
# A step changes η by no more than this, at first. Such steps that succeed lead to longer ones.
_TRUSTED_CHANGE = 20.0
_MOST_TRUSTED_CHANGE = 1e5
_STALLED = 4.0  # a step has stalled if it gains less than so many negligible deviances
_MOST_NEGLIGIBLE = 1e-5  # in `Data.unit`: how far stalling may raise what is negligible
# An accurate fit: its steps, its gap as a share of the deviance, and its negligible rows.
_MOST_STEPS = 1000
_ACCURATE = 1e-13
_VANISHED = 1e-12
_MOST_ROUNDING_OF_PREDICTOR = 1e-3


def vanished(data: Data) -> float:
    """The deviance below which an accurate fit counts a row as separated, and leaves it out.

    Such a row's residual would be lost in the rounding of the score, which grows with the root of
    the number of rows.
    """
    return _VANISHED * data.unit * sqrt(data.length)


def reach_of_predictor(data: Data, work: Work, m: int) -> float:
    """About the size of the parts that η is the sum of. Its rounding is EPS times this."""
    # Each column has a mean square of 1, so its part is about as large as its coefficient. The 1
    # keeps the result from vanishing where η is near 0.
    reach = 1.0 + data.largest_offset
    for j in range(m):
        reach += abs(work.vectors[COEFFICIENTS, j])
    return reach


def rounding_margin(data: Data, work: Work, m: int) -> float:
    """How far rounding may have moved the deviance of the fit in hand. Bounds are eased by it.

    One part is the relative error of the means and the sums. The other comes from η, whose error e
    grows with the sizes of the m coefficients and the offset. It moves the deviance by 2 Σ residual
    · e, and Σ |residual · x| is at most √n times the length of the residuals.
    """
    reach = reach_of_predictor(data, work, m)
    residuals = sqrt(data.length * work.sums[layout.RESIDUAL_SQUARES])
    # 256 and 16 are safety factors on the two parts.
    return EPS * (256.0 * work.sums[layout.KEPT_DEVIANCE] + 16.0 * reach * residuals)


def separates_all(work: Work) -> bool:
    """Whether the coefficients b in hand separate all the rows of a logistic model.

    Xb then puts every row on its own side of 0, so ever larger multiples of b take the deviance to
    0. `set_means` has summed the weight of the rows for which that fails, as MISFITS.
    """
    return work.sums[layout.MISFITS] == 0.0


def start_at_coefficients(data: Data, work: Work, m: int, negligible: float, damping: int) -> float:
    """Start a fit: set η and the means from the m COEFFICIENTS. Returns the deviance.

    A row at the edge of the family's range is left out if its deviance is below `negligible`. So is
    one that has a 0 in the row `damping` of `work.damping`.
    """
    combine(data, work, m, COEFFICIENTS, layout.PREDICTOR)
    if data.largest_offset > 0.0:
        for k in range(0, data.length, LANES):
            eta = load(work.rows, layout.PREDICTOR, k) + load(data.rows, layout.OFFSET, k)
            store(work.rows, layout.PREDICTOR, k, eta)
    # The step's length is 0, so η stays as it was just set.
    return set_means(data, work, 0.0, negligible, damping)


def set_change(data: Data, work: Work, m: int) -> None:
    """Work out what the STEP, which is in the basis, does to the m columns' coefficients and to η.

    The first goes in COLUMN_STEP. The second goes in the row CHANGE, from which the means follow.
    """
    for k in range(0, m, LANES):
        store(work.vectors, COLUMN_STEP, k, load(work.vectors, layout.STEP, k))
    to_columns(work, m, work.vectors, COLUMN_STEP)
    combine(data, work, m, COLUMN_STEP, layout.CHANGE)


def set_newton_step(work: Work, m: int) -> None:
    """Set STEP to Newton's step Hs for the m coefficients, in the basis. `invert` gave H and s."""
    clear_row(work.vectors, layout.STEP, m)
    for j in range(m):
        add_inverse_row(work, m, j, work.vectors[layout.SCORE, j], work.vectors, layout.STEP)


def predicted_gain(work: Work, m: int) -> float:
    """By how much the quadratic model expects Newton's step to lower the deviance: s'Hs.

    That is the product of the SCORE and the STEP, over the m listed columns.
    """
    gain = 0.0
    for j in range(m):
        gain += work.vectors[layout.SCORE, j] * work.vectors[layout.STEP, j]
    return gain


def advance_coefficients(work: Work, m: int, length: float) -> None:
    """Move the m COEFFICIENTS by `length` times COLUMN_STEP. A length of 1 is the whole step.

    η and the means stay as they are. A caller that needs them moves them by `set_means`.
    """
    for j in range(m):
        work.vectors[COEFFICIENTS, j] += length * work.vectors[COLUMN_STEP, j]


def is_step_of_rounding(work: Work, m: int, length: float) -> bool:
    """Whether `length` times the step is an absurd one that only rounding in H has produced.

    That is so if H has no correct digits, and some of the m coefficients would change hugely. Such
    coefficients would leave η with no digits either, so `descend` does not take the step.
    """
    if work.sums[layout.RELATIVE_ERROR] < _USELESS_RELATIVE_ERROR:
        return False
    largest = 0.0
    for j in range(m):
        largest = max(largest, abs(work.vectors[COLUMN_STEP, j]))
    return length * largest > _ABSURD_STEP


def take_step(data: Data, work: Work, m: int, length: float, negligible: float) -> int:
    """Move the fit by `length` times its step, and halve that until the deviance is no larger.

    The means and the m coefficients both move. Rows whose deviance falls below `negligible` may be
    left out. Returns the number of halvings, which tells how far a step can be trusted.
    """
    ceiling = work.sums[layout.DEVIANCE] + rounding_margin(data, work, m)
    deviance = set_means(data, work, length, negligible, UNDAMPED)
    halvings = 0
    while not deviance <= ceiling and halvings < _MOST_HALVINGS and not work.halt[0]:
        halvings += 1
        length *= 0.5
        # η has already moved by twice the new length, so go back by one.
        deviance = set_means(data, work, -length, negligible, UNDAMPED)
    advance_coefficients(work, m, length)
    return halvings


def descend(
    data: Data, work: Work, m: int, negligible: float, enough: float, gap: float, most_steps: int
) -> tuple[float, bool]:
    """Fit the m listed columns by Newton's method, from the means that are set.

    It ends once the plain bound reaches `enough`, which is all that pruning needs, or is within
    `gap` of the deviance, or else after `most_steps`. At first, a row at the edge of the range is
    left out if its deviance is below `negligible`. A cautious step is one under the raised weights
    of `weigh_misfits`, which keep it short.

    Returns a lower bound on the least deviance, and whether the bound met one of those two aims.
    The inverse and the step then belong to the means, unless `separates_all`.
    """
    bound = 0.0
    first_negligible = negligible
    trusted_change = _TRUSTED_CHANGE
    is_cautious = False
    for _ in range(most_steps):
        # 1. Complete separation needs no more steps.
        if separates_all(work):
            return 0.0, True

        # 2. Find the step, and the bound that it gives.
        if is_cautious:
            weigh_misfits(data, work, trusted_change)
        if not invert(data, work, m, UNDAMPED):
            if is_cautious or work.halt[0]:
                break
            is_cautious = True
            continue
        set_newton_step(work, m)
        set_change(data, work, m)
        is_in_range, cost, largest_change = cost_of_step(data, work)
        error = work.sums[layout.RELATIVE_ERROR]
        if is_in_range and not is_cautious and cost < INF and error < MOST_RELATIVE_ERROR:
            deviance = work.sums[layout.KEPT_DEVIANCE]
            margin = rounding_margin(data, work, m)
            # The cost comes from H, so it is raised by H's rounding, with a safety factor of 4.
            bound = max(bound, deviance - cost * (1.0 + 4.0 * error) - margin)
            if bound >= enough or cost <= gap + _ACCURATE * deviance + margin:
                return bound, True

        # 3. Take the step. One that is too long is followed by a cautious one.
        if not largest_change < INF:
            break
        length = min(1.0, trusted_change / largest_change)
        most_negligible = _MOST_NEGLIGIBLE * data.unit
        if negligible < most_negligible and is_step_of_rounding(work, m, length):
            # Rows that have all but vanished hide a dependency among the others. They go first.
            negligible *= 4.0
            set_means(data, work, 0.0, negligible, UNDAMPED)
            continue
        before = work.sums[layout.DEVIANCE]
        halvings = take_step(data, work, m, length, negligible)
        is_too_long = largest_change > trusted_change
        is_cautious = is_too_long and not is_cautious
        if halvings > 0:
            # Trust a quarter as much after a step that had to be cut, and 4 times as much after one
            # that went to the limit and succeeded.
            trusted_change = max(0.25 * trusted_change, _TRUSTED_CHANGE)
        elif is_too_long:
            trusted_change = min(4.0 * trusted_change, _MOST_TRUSTED_CHANGE)

        # 4. If it had to be cut, rows that were left out may matter after all. But the last rows
        # to vanish can also take turns, each brought back by the step that pushes another out. So
        # once the steps gain next to nothing, more counts as negligible.
        if halvings > 1 and first_negligible > most_negligible:
            # Bring rows back, by letting 100 times less count as negligible.
            first_negligible *= 0.01
            negligible = first_negligible
            set_means(data, work, 0.0, negligible, UNDAMPED)
        elif before - work.sums[layout.DEVIANCE] < _STALLED * negligible:
            # Double it, up to 8 times its first value or `most_negligible`, whichever is more.
            negligible = min(2.0 * negligible, max(most_negligible, 8.0 * first_negligible))
    return bound, False


def fit_models(
    data: Data, work: Work, held: Flags2, start: Floats1, coefficients: Floats2, deviances: Floats1
) -> bool:
    """Fit each row of the mask `held`, (models, columns), as accurately as rounding allows.

    Every fit begins at the coefficients `start`, of shape (columns,). The results go in
    `coefficients`, which has the shape of `held`, and in `deviances`, of shape (models,). A model
    that separates all the rows gets the deviance 0. Returns False as soon as a deviance is not
    certified by its bound.
    """
    negligible = vanished(data)
    for model in range(len(held)):
        m = 0
        for column in range(held.shape[1]):
            if held[model, column]:
                work.listed[m] = column
                work.vectors[COEFFICIENTS, m] = start[column]
                m += 1
        start_at_coefficients(data, work, m, negligible, UNDAMPED)
        # No bound is enough and no gap is allowed, so the fit goes on to full accuracy.
        # Of `descend`'s two results, only the second is needed: whether the bound certifies it.
        has_met = descend(data, work, m, negligible, INF, 0.0, _MOST_STEPS)[1]
        # No deviance is below 0, which certifies a fit that is exact but for rounding.
        if not has_met and not work.sums[layout.DEVIANCE] < _MOST_NEGLIGIBLE * data.unit:
            return False
        # Where η has lost its digits, the rounding margin is so wide that any deviance meets it.
        if EPS * reach_of_predictor(data, work, m) > _MOST_ROUNDING_OF_PREDICTOR:
            return False
        deviances[model] = 0.0
        if has_met and not separates_all(work):
            advance_coefficients(work, m, 1.0)  # the last Newton step doubles their digits
            deviances[model] = work.sums[layout.KEPT_DEVIANCE] - predicted_gain(work, m)
        for j in range(m):
            coefficients[model, work.listed[j]] = work.vectors[COEFFICIENTS, j]
    return True


FIT_MODELS = Kernel(fit_models, vectorise=False)
