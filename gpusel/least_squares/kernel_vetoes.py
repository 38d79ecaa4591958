"""A Problem's vetoes, as the arrays that `kernels.vetoes` reads."""

import numpy as np

from gpusel.subsets.vetoes import Vetoes


def for_kernel(vetoes: Vetoes | None, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three arrays with which a kernel tests the vetoes on models of up to `most` columns.

    conflicts  a row for each list of conflicting terms: its length, and then those terms
    bases      `Vetoes.bases`, with each column's term as one more entry, or -1 if it is all 0
    ledger     a work array

    The first two are empty where no such rule applies.
    """
    lists = () if vetoes is None else vetoes.conflicts
    longest = max(map(len, lists), default=0)
    conflicts = np.zeros((len(lists), 1 + longest), dtype=np.int64)
    for row, terms in zip(conflicts, lists, strict=True):
        row[0] = len(terms)
        row[1 : 1 + len(terms)] = terms
    bases = np.zeros((0, 0, 0))
    if vetoes is not None and vetoes.bases is not None:
        terms_of_columns = np.where(vetoes.bases.any(axis=2), vetoes.owners, -1.0)
        bases = np.concatenate([vetoes.bases, terms_of_columns[..., None]], axis=2)
    return conflicts, bases, make_ledger(bases, most)


def make_ledger(bases: np.ndarray, most: int) -> np.ndarray:
    """The work array in which a kernel finds the VIFs of models of up to `most` columns.

    Its bookkeeping takes five rows, even where no VIF is needed.
    """
    # The side is one more than the most independent columns that a model can have. `kernels.vetoes`
    # says what each of the four squares holds.
    side = max(min(most, *bases.shape[1:]) + 1, 5)
    return np.zeros((4, side, side))
