"""Amounts as accounts write them: $3603.15, 12,50 €, and (10.2) or 10.2- for a negative one.

Every function takes one column's cells as text, in which the missing ones may be null.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.inputs.frames.notation import Doubt, as_flags, matching

CURRENCY_SIGNS = "$€£¥₹₩₽₺₪"
_CURRENCY = f"[{CURRENCY_SIGNS}]"
_SPACES = "[ \xa0\u202f]*"
_DIGITS = "[0-9.,][0-9., \xa0\u202f]*"

_LEADING_CURRENCY = f"^([-+−(]?){_SPACES}{_CURRENCY}{_SPACES}"
_TRAILING_CURRENCY = f"{_SPACES}{_CURRENCY}([-)]?)$"
_IN_BRACKETS = rf"^\(({_DIGITS})\)$"
_TRAILING_MINUS = f"^({_DIGITS})-$"

_WITH_MINUS = "Write negative numbers with a minus sign in front."


def has_accounting_marks(cells: pa.Array) -> bool:
    """Whether any cell has a currency sign, brackets or a trailing minus."""
    return bool(matching(cells, f"{_CURRENCY}|{_IN_BRACKETS}|{_TRAILING_MINUS}").any())


def plain_amounts(cells: pa.Array) -> pa.Array:
    """The cells without currency signs, and with (10.2) and 10.2- written as -10.2.

    `amount_doubts` says whether that reading may be wrong.
    """
    cells = _without_currency(cells)
    cells = pc.replace_substring_regex(cells, _IN_BRACKETS, r"-\1")
    return pc.replace_substring_regex(cells, _TRAILING_MINUS, r"-\1")


def with_three_decimals(cells: pa.Array) -> np.ndarray:
    """True for amounts such as 2.500 €. Money seldom has three decimals, so that may be 2500."""
    either_way = matching(plain_amounts(cells), r"^[-+−]?[1-9][0-9]{0,2}\.[0-9]{3}$")
    return either_way & matching(cells, _CURRENCY)


def amount_doubts(cells: pa.Array) -> Iterator[Doubt]:
    """The reasons not to trust `plain_amounts`. The cells must still hold their lone dashes."""
    signs = pc.struct_field(pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})"), "sign")
    currencies = pc.unique(signs.drop_null())
    if len(currencies) > 1:
        foreign = as_flags(pc.not_equal(signs, currencies[0]))
        problem = f"though other cells are in {currencies[0].as_py()}"
        yield Doubt(foreign, problem, "Convert them to one currency.")

    dashes = matching(cells, "^-$")
    if dashes.any():
        remedy = "Write 0 or, if it is missing, leave the cell empty."
        yield Doubt(dashes, "which in accounts may be zero or missing", remedy)

    bare = _without_currency(cells)
    in_brackets = matching(bare, _IN_BRACKETS)
    marked = in_brackets | matching(bare, _TRAILING_MINUS)
    if marked.any() and matching(bare, "^[-−].").any():
        problem = "which may not be negative, since other cells start with a minus sign"
        yield Doubt(marked, problem, _WITH_MINUS)

    # Without a currency, brackets and trailing dashes may have other meanings.
    if marked.any() and len(currencies) == 0:
        has_unmarked = matching(bare, f"^{_DIGITS}$").any()  # standard errors are all in brackets
        if not has_unmarked or _ends_in_open_bands(bare):
            yield Doubt(marked, "which may or may not be a negative number", _WITH_MINUS)


def _ends_in_open_bands(cells: pa.Array) -> bool:
    """Whether a trailing minus may mean "or more", as in the counts 0, 1, 2, 3-."""
    distinct = pc.unique(cells.drop_null()).to_pylist()
    counts = [int(cell) for cell in distinct if cell.isdecimal()]
    bands = [int(cell[:-1]) for cell in distinct if cell.endswith("-") and cell[:-1].isdecimal()]
    # "Or more" would mark a number above all the plain ones.
    return bool(counts and bands) and max(bands) > max(counts)


def _without_currency(cells: pa.Array) -> pa.Array:
    """The cells without a currency sign before or after the number. Signs and brackets stay."""
    cells = pc.replace_substring_regex(cells, _LEADING_CURRENCY, r"\1")
    return pc.replace_substring_regex(cells, _TRAILING_CURRENCY, r"\1")
