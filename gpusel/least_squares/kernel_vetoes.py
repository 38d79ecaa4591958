"""A Problem's vetoes, as the arrays that `kernels.vetoes` reads."""

import numpy as np

from gpusel.subsets.vetoes import Vetoes


def for_kernel(vetoes: Vetoes | None, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `conflicts`, `bases` and `ledger` of `kernels.vetoes`, for up to `most` columns."""
    lists = () if vetoes is None else vetoes.conflicts
    conflicts = np.zeros((len(lists), 1 + max(map(len, lists), default=0)), dtype=np.int64)
    for row, terms in zip(conflicts, lists, strict=True):  # how many terms, and then those
        row[0] = len(terms)
        row[1 : 1 + len(terms)] = terms
    bases = np.zeros((0, 0, 0))
    if vetoes is not None and vetoes.bases is not None:  # each column ends in its term, or in -1
        tags = np.where(vetoes.bases.any(axis=2), vetoes.owners, -1.0)
        bases = np.concatenate([vetoes.bases, tags[..., None]], axis=2)
    return conflicts, bases, make_ledger(bases, most)


def make_ledger(bases: np.ndarray, most: int) -> np.ndarray:
    """The work array in which a kernel finds the VIFs of models of up to `most` columns.

    Its bookkeeping takes five rows, even where no VIF is needed.
    """
    side = max(min(most, *bases.shape[1:]) + 1, 5)
    return np.zeros((4, side, side))
