"""Ridge regression beside `MASS::lm.ridge`, with `lm` as the judge."""

from typing import Any

import numpy as np

from gpusel.r.crosscheck.peers import Peers
from gpusel.r.crosscheck.report import GPUSEL_WRONG, LM_ONLY, SAME
from gpusel.results.ridge.fit import RidgeFit
from gpusel.rounding import EPS


def compare(fit: RidgeFit, k: float, peers: Peers) -> tuple[dict[str, Any], str]:
    """Compare gpusel's `fit` at k with MASS's. Returns the table's row, and any error of MASS's.

    If the two differ by more than rounding, `lm` fits the same ridge problem and decides who is
    wrong. The error is "" if MASS gave none.
    """
    own = fit.coef.to_numpy()
    if not peers.intercept:  # R's answers always start with one
        own = np.r_[0.0, own]
    answer = peers.call("ridge", k)
    theirs = answer.get("coef", np.full(len(own), np.nan))
    difference = _distance(fit, own, theirs)
    slack = _slack(fit)

    verdict = SAME
    if not (difference <= slack and _same_rss(fit, answer["rss"], slack)):
        judge = peers.call("ridge_by_lm", k)
        has_same_coefficients = _distance(fit, own, judge["coef"]) <= slack
        if not (has_same_coefficients and _same_rss(fit, judge["rss"], slack)):
            verdict = GPUSEL_WRONG
        else:
            verdict = LM_ONLY if "error" in answer else "MASS wrong"
    # The table leaves out the intercept's place if the model has none.
    shown = slice(0 if peers.intercept else 1, None)
    row = {
        "k": k,
        # MASS scales its columns to the length √n, not 1, so its penalty is n times k.
        "lambda": fit.n * k,
        "gpusel_rss": fit.rss,
        "gpusel_coef": tuple(own[shown].tolist()),
        "r_rss": answer.get("rss", np.nan),
        "r_coef": tuple(theirs[shown].tolist()),
        "difference": difference,
        "verdict": verdict,
        "r_seconds": answer.get("seconds", np.nan),
    }
    return row, answer.get("error", "")


def _distance(fit: RidgeFit, own: np.ndarray, other: np.ndarray) -> float:
    """The largest relative difference between two vectors of coefficients, intercept first.

    `own` is gpusel's and `other` is R's, and `fit` supplies the columns' lengths and means. The
    slopes are standardised, and measured against the largest of them, with a floor in case all are
    near 0. The intercept is measured against `reach`, the size of the terms that it is made of.
    """
    factor = fit.spectrum.factor.to_host()
    # The floor is a millionth of the response's length. Index 0 of `y_length` is the only response.
    scale = max(np.abs(own[1:] * factor.x_length).max(), 1e-6 * factor.y_length[0])
    slopes = np.abs((own - other)[1:] * factor.x_length).max() / scale
    # The intercept is the response's mean less the slopes times the columns' means.
    varies = factor.x_length > 0
    reach = (
        abs(factor.y_mean[0])
        + scale * np.abs(factor.x_mean[varies] / factor.x_length[varies]).sum()
    )
    return float(np.max([slopes, abs(own[0] - other[0]) / reach if reach else 0.0]))


def _slack(fit: RidgeFit) -> float:
    """The relative difference that rounding can explain.

    It grows with the condition number of the penalised cross-product.
    """
    # These are in falling order. If the columns are dependent, the least is really 0.
    values = fit.eigenvalues
    least = values[-1] if fit.rank == fit.spectrum.factor.p else 0.0
    # 100 is a safety factor. The limits keep the test from being needlessly strict, or too lax to
    # catch a fault.
    return float(np.clip(100 * EPS * (values[0] + fit.k) / (least + fit.k), 1e-9, 1e-4))


def _same_rss(fit: RidgeFit, rss: float, slack: float) -> bool:
    """Whether R's `rss` agrees with the fit's.

    The lengths of the residuals may differ by the share `slack` of the response's length. A
    relative test of the RSS itself would fail on exact fits.
    """
    return abs(fit.rss**0.5 - rss**0.5) <= slack * float(fit.spectrum.y_scale[0])
