"""The search's view of the rows: standard columns, laid out term by term."""

from dataclasses import dataclass

import numpy as np

from gpusel.errors import InputError
from gpusel.glm.arrays import first_coefficients, fit_models, make_data, standard_columns
from gpusel.glm.chance import price_against_chance
from gpusel.glm.families import Family
from gpusel.glm.fitting import fit_columns
from gpusel.glm.rows import GlmRows, merge_equal_rows
from gpusel.glm.scale import EXACT_DEVIANCE, DevianceScale
from gpusel.inputs.design.terms import Terms
from gpusel.kernels.glm.layout import Data
from gpusel.least_squares.problem import LinearProblem, make_problem
from gpusel.memory import check_memory
from gpusel.pieces import slices
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import mixing, rank_lengths
from gpusel.subsets.problem import Problem

_BLOCK_ROWS = 1 << 14
_VECTORS_OF_A_SEARCH = 24  # about how many arrays of one number for each row it holds
# For each event. Ties and exact fits are judged in shares of the null deviance, so beyond this
# models that differ would count as equal.
_MOST_NULL_DEVIANCE = 1e14


@dataclass(frozen=True)
class GlmProblem(Problem):
    """A search among logistic or Poisson models: its terms and rules, and the rows that it fits."""

    scale: DevianceScale
    linear: LinearProblem
    """Least squares on the same columns. It decides each model's size and validity."""
    data: Data
    """The merged rows. After any intercept, its columns are those of `linear`, but for length."""
    deviance_within: float
    """What merging equal rows took off every model's deviance."""
    null_coefficients: np.ndarray
    """Those of the model of no terms, for all the columns of `data`."""

    @property
    def family(self) -> Family:
        """The distribution and link of the models."""
        return self.scale.family

    def columns_of(self, members: np.ndarray) -> np.ndarray:
        """For a boolean (models, terms) array, which columns of `data` each model holds.

        The result is a boolean (models, columns) array, as `fit_models` takes it. Every model holds
        the intercept, if there is one.
        """
        held = np.ones((len(members), len(self.data.columns)), dtype=bool)
        held[:, int(self.scale.intercept) :] = np.repeat(members, self.widths, axis=1)
        return held

    def loss_of(self, deviance: np.ndarray) -> np.ndarray:
        """Turn a deviance on the merged rows, as the kernels give it, into the search's loss.

        That is the deviance on all the rows, as a share of the null deviance.
        """
        return (deviance + self.deviance_within) / self.scale.null_deviance

    def deviance_of(self, loss: np.ndarray) -> np.ndarray:
        """Turn a loss, as a share of the null deviance, into a deviance on the merged rows.

        This undoes `loss_of`.
        """
        return loss * self.scale.null_deviance - self.deviance_within


def make_glm_problem(
    rows: GlmRows, terms: Terms, factor: Factor, family: Family, dispersion: float | None = None
) -> GlmProblem:
    """Set up the search among `terms` for a logistic or Poisson model of these rows.

    It merges equal rows, lays the columns out for the kernels, fits the model of no terms, and
    makes the scale of the criteria. It refuses a response that leaves nothing to explain.

    `factor` is that of `rows.x` under the weights `rows.prior`, with any one response. It also says
    whether there is an intercept. A quasi family's `dispersion` is by default Pearson's, of the
    model of all the terms. The responses must lie within the family's range.
    """
    factor = factor.to_host()
    linear = make_problem(factor, terms)
    merged, within = merge_equal_rows(rows.counted(), family)
    _check_exposures(merged, family)
    # In bytes, at 8 for each number. The last of the `starts` is the number of columns.
    need = 8 * len(merged.y) * (int(linear.starts[-1]) + _VECTORS_OF_A_SEARCH)
    what = f"A {family.name} search of {len(merged.y):,} rows"
    check_memory(need, what, "Give fewer rows or fewer candidates.")
    # The matrix's last column is the response. The others' lengths tell how much noise each has.
    lengths = np.linalg.norm(linear.matrix[:, :-1], axis=0)
    data, _ = make_data(_term_by_term(merged.x, factor, linear), lengths, merged, family)

    start = first_coefficients(data, merged, family, factor.intercept)
    # The model of no terms holds only the first column, which is the intercept, or else none.
    null = fit_models(data, (np.arange(len(start)) < factor.intercept)[None], start)
    null_deviance = float(null.deviance[0]) + within
    events = merged.prior @ merged.y
    if null_deviance <= EXACT_DEVIANCE * events:
        raise InputError(
            f"The model of no terms fits all {rows.n} row(s) exactly, so there is nothing to "
            "explain. Choose a response that is not constant, or give more rows."
        )
    if events > 0 and null_deviance > _MOST_NULL_DEVIANCE * events:
        raise InputError(
            "The offset alone is too far from the response for models to be compared. It must be "
            "the logarithm of an exposure. Subtract a constant from it, or allow an intercept."
        )

    if not family.is_quasi:
        dispersion = 1.0
    elif dispersion is None:
        dispersion = _pearson_dispersion(rows, linear, family)
    p = int(linear.scale.p)
    default_price = 0.0
    if family.is_binomial and not within:  # equal rows with both outcomes cannot be separated
        default_price = price_against_chance(rows.y[rows.prior > 0], p, factor.intercept)
    scale = DevianceScale(
        family=family,
        n=rows.n,
        p=p,
        intercept=factor.intercept,
        null_deviance=null_deviance,
        saturated_log_likelihood=rows.saturated_log_likelihood(family),
        dispersion=dispersion,
        default_price=default_price,
    )
    return GlmProblem(
        terms=terms,
        starts=linear.starts,
        scale=scale,
        full_size=linear.full_size,
        aliased=linear.aliased,
        vetoes=linear.vetoes,
        linear=linear,
        data=data,
        deviance_within=within,
        null_coefficients=null.coefficients[0],
    )


def _check_exposures(rows: GlmRows, family: Family) -> None:
    """Refuse a count's offset that cannot be the logarithm of an exposure.

    Rows with events would then differ in exposure by more than a float can hold. The usual cause is
    that the exposure itself was given.
    """
    if family.is_binomial or rows.offset is None:
        return
    offsets = rows.offset[rows.y > 0]
    if len(offsets) and np.ptp(offsets) > np.log(np.finfo(np.float64).max):
        raise InputError(
            f"The offset runs from {offsets.min():g} to {offsets.max():g}, so it cannot be the "
            "logarithm of an exposure. Take the logarithm in a formula, as in "
            "y ~ . + offset(log(exposure))."
        )


def _pearson_dispersion(rows: GlmRows, linear: LinearProblem, family: Family) -> float:
    """Estimate a quasi family's dispersion, which its criteria need, from the model of all terms.

    It is that model's sum of squared Pearson residuals, over its residual degrees of freedom, or
    NaN if it has none. `linear` is least squares on the same columns, which knows their rank.
    """
    intercept = linear.scale.intercept
    spare_rows = rows.n - intercept - linear.full_size
    if spare_rows <= 0:
        return np.nan
    columns = linear.terms.columns(range(len(linear.terms)))
    return fit_columns(rows, columns, family, intercept, linear.full_size).pearson / spare_rows


def _term_by_term(x: np.ndarray, factor: Factor, linear: LinearProblem) -> np.ndarray:
    """The search's columns on the rows x, as `linear.matrix` has them on the Factor's rows.

    A plain term, which has one column and no parents, is just standardised. The columns of any
    other are made orthogonal to each other and to its ancestors, as least squares has made them.
    The result is (columns, padded rows), with any intercept first.
    """
    terms = linear.terms
    lead = int(factor.intercept)
    is_plain = [len(term.columns) == 1 and not term.parents for term in terms.items]
    widths = linear.widths.tolist()
    # The places of the other terms are filled for now with as many of their own columns.
    chosen = [
        j for term, width in zip(terms.items, widths, strict=True) for j in term.columns[:width]
    ]
    columns = standard_columns(x, np.array(chosen, dtype=np.intp), factor)
    for t, term in enumerate(terms.items):
        if is_plain[t] or not widths[t]:
            continue
        sources = np.array([*terms.columns(terms.ancestors(t)), *term.columns])
        recipe = _recipe(factor, sources, len(term.columns), widths[t])
        own = slice(lead + linear.starts[t], lead + linear.starts[t + 1])
        for rows in slices(len(x), _BLOCK_ROWS):
            block = x[rows]
            standard = standard_columns(block, sources, factor)[lead:, : len(block)]
            columns[own, rows] = recipe.T @ standard
    return columns


def _recipe(factor: Factor, sources: np.ndarray, own: int, width: int) -> np.ndarray:
    """The (sources, width) matrix that makes a term's orthogonal columns from standard columns.

    `sources` lists columns of the Factor: those of the term's ancestors, and then its `own` number
    of columns. Each of the term's has its regression on all the sources before it taken off. The
    `width` of them with the longest remainders are kept, as only so many add to the rank.
    """
    # A column far from zero is shortened, so that its rounding alone cannot add to the rank.
    lengths = rank_lengths(factor)[0, sources]
    # `mixing` takes a stack, so this is a stack of one. `left` has each source's remainder, and
    # `triangle` the combination of sources that gives it.
    left, _, triangle = mixing((factor.standard_root()[:, sources] * lengths)[None])
    remainders = np.linalg.norm(left[0, :, -own:], axis=0)
    adding = np.sort(np.argsort(-remainders)[:width])
    return lengths[:, None] * triangle[0][:, len(sources) - own + adding]
