"""Numbers that arrive as text. They are read as numbers or refused, but never become a factor."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.formula.syntax import spell
from gpusel.inputs.table import Labels

MISSING_MARKS = frozenset(["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", ".", "-", "?"])
"""Among numbers these mean a missing cell, in any case. Among categories they are levels."""


def _pattern(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{thousands} \xa0\u202f][0-9]{{3}})+)"
    return re.compile(
        rf"[+-]?(({whole}([{point}][0-9]*)?|[{point}][0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)"
    )


_NOTATIONS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_NUMBER_LIKE = re.compile(r"[<>(]?\s*[+-]?[$€£¥]?\s*[.,]?[0-9][0-9.,'\s]*(e[+-]?[0-9]+)?[%$€£¥)]?")
_WITH_UNIT = re.compile(r"[+-]?[.,]?[0-9][0-9.,]*\s*([^\s0-9.,]+)")

FEW_LEVELS = 10
"""So many values are plausible as categories, whatever they look like: "10 mg", "20 mg", ..."""


def _tidied(labels: Labels) -> list[str]:
    return [level.strip().lower().replace("−", "-") for level in labels.levels]


def looks_numeric(labels: Labels) -> bool:
    """Whether numbers make up half of a text column's filled cells, or of its distinct ones.

    Many different numbers with one unit count too.
    """
    cells, counts = _tidied(labels), labels.counts()
    filled = np.array([cell not in MISSING_MARKS for cell in cells], dtype=bool)
    numeric = np.array([bool(_NUMBER_LIKE.fullmatch(cell)) for cell in cells], dtype=bool)
    units = Counter(found[1] for found in map(_WITH_UNIT.fullmatch, cells) if found)
    measured = max(units.values(), default=0)
    return measured > max(FEW_LEVELS, filled.sum() / 2) or bool(
        2 * numeric.sum() >= filled.sum() or 2 * counts[numeric].sum() >= counts[filled].sum()
    )


def read_numbers(labels: Labels, name: str, row_name: Callable[[int], str]) -> np.ndarray:
    """A column of text as numbers, with a decimal point or a decimal comma throughout."""
    if labels.is_logical:
        return labels.truth_values()
    cells = _tidied(labels)
    unread = {
        point: [cell not in MISSING_MARKS and not pattern.fullmatch(cell) for cell in cells]
        for point, pattern in _NOTATIONS.items()
    }
    point = min(unread, key=lambda point: sum(unread[point]))
    faults, problem = unread[point], "which is not a plain number"
    if not any(unread["."]) and not any(unread[","]):
        faults = ["," in cell for cell in cells]
        problem = "where the comma may mark decimals or thousands"
    faulty = np.array([*faults, False])[labels.codes]
    if faulty.any():
        row = int(faulty.argmax())
        raise InputError(
            f"Column {name!r} should hold numbers, but {row_name(row)} has "
            f"{labels.levels[labels.codes[row]]!r}, {problem}. Correct the cell, or make it "
            f"empty. If it is a predictor with categories, give it a categorical type, or write "
            f"factor({spell(name)}) in a formula; after a dot, . - {spell(name)} + "
            f"factor({spell(name)})."
        )
    plain = str.maketrans({**dict.fromkeys("., \xa0\u202f"), point: "."})
    numbers = [
        np.nan if cell in MISSING_MARKS or fault else float(cell.translate(plain))
        for cell, fault in zip(cells, faults, strict=True)
    ]
    return np.array([*numbers, np.nan])[labels.codes]
