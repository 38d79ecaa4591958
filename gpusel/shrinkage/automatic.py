"""The default k: each problem gets the rule that is safe for it."""

from dataclasses import replace

import numpy as np

from gpusel.inputs.design.rows import Block, Rows
from gpusel.shrinkage import rules
from gpusel.shrinkage.copies import count_copies
from gpusel.shrinkage.spectrum import Spectrum

_SAFE_RULES = {"gcv": rules.gcv, "reml": rules.reml, "reml_smooth": rules.reml_smooth}
# With fewer residual degrees of freedom, GCV is erratic.
_FEWEST_DF_FOR_GCV = 10
# A problem is ill-posed if over a quarter of its eigenvalues are below this share of the largest.
_WEAK_EIGENVALUE = 1e-5
# Its standardised columns must also exceed this condition number, so that units never count.
_ILL_CONDITIONED = 300


def automatic_k(spectrum: Spectrum, rows: Rows | Block | None) -> tuple[np.ndarray, np.ndarray]:
    """Each response's k (..., m) on the Spectrum's scale, and its rule's name, as host arrays.

    A row that is a copy of another is no evidence about the noise, so the copies among `rows` are
    taken off the residual degrees of freedom. A response that then has none left counts as an exact
    fit. If `rows` is None, no copies are sought.
    """
    backend = spectrum.factor.backend
    copies = count_copies(spectrum, rows)
    if copies is None:
        return _by_safe_rule(spectrum)
    has_residual = spectrum.residual_df[..., None] > backend.asarray(copies)
    rss = spectrum.xp.where(has_residual, spectrum.rss, 0.0)

    # A Spectrum has one count of copies for each problem. If a problem's responses differ in their
    # counts, they take turns, from the largest count down.
    k = np.empty(copies.shape)
    names = np.array("")
    is_waiting = np.full(copies.shape, True)
    while is_waiting.any():
        count = np.where(is_waiting, copies, 0).max(axis=-1)
        has_turn = is_waiting & (copies == count[..., None])
        own_k, own_names = _by_safe_rule(replace(spectrum, copies=backend.asarray(count), rss=rss))
        k = np.where(has_turn, own_k, k)
        names = np.where(has_turn, own_names, names)
        is_waiting &= ~has_turn
    return k, np.char.add(names, np.where(copies > 0, " on distinct rows", ""))


def _by_safe_rule(spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
    """Each response's k (..., m), and the name (..., 1) of each problem's rule.

    A rule runs on the whole stack at once. So each rule that some problem needs is run once, and
    each problem keeps the answer of its own.
    """
    names = _safe_rule(spectrum)[..., None]
    to_host = spectrum.factor.backend.to_host
    first, *others = set(names.ravel().tolist())
    k = to_host(_SAFE_RULES[first](spectrum))
    for other in others:
        k = np.where(names == other, to_host(_SAFE_RULES[other](spectrum)), k)
    return k, names


def _safe_rule(spectrum: Spectrum) -> np.ndarray:
    """(...): the name of the rule for k that is safe for each problem.

    That is GCV, or REML if there are too few residual degrees of freedom for GCV. An ill-posed
    problem, which is ill-conditioned and has many tiny eigenvalues, gets the smooth form of REML.
    """
    to_host = spectrum.factor.backend.to_host
    names = np.where(to_host(spectrum.residual_df < _FEWEST_DF_FOR_GCV), "reml", "gcv")
    is_ill_conditioned = spectrum.condition > _ILL_CONDITIONED
    if not is_ill_conditioned.any():
        return names
    is_weak = spectrum.values < _WEAK_EIGENVALUE * spectrum.values[..., :1]
    weak_count = (spectrum.live * is_weak).sum(axis=-1)
    is_ill_posed = is_ill_conditioned & (weak_count > spectrum.rank / 4)
    return np.where(to_host(is_ill_posed), "reml_smooth", names)
