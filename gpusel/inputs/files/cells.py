"""Columns of text cells, as the numbers, truth values or levels that they spell."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.errors import InputError
from gpusel.inputs.frames.table import EXACT_INTEGERS
from gpusel.inputs.frames.text import MISSING_MARKS, are_numbers, blanked, plain_notation

# "None" is a level, and so are "Na" and "Nan", unless they stand among numbers.
_MISSING_LEVEL = ("", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "#N/A", "<NA>")

_TO_FLOAT, _TO_INTEGER = pc.CastOptions.safe(pa.float64()), pc.CastOptions.safe(pa.int64())
_TRIED_CELLS, _SAMPLED_CELLS = 64, 1000

_PADDING = " \t\r\n\0\ufeff\u200b"
_WITH_POINT = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)\.\d+(?:[eE][-+]?\d+)?"
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}\.\d{3}"


def decimal_mark(rows: Sequence[Sequence[str]], sep: str | None, name: str) -> str | None:
    """The mark that the first rows prove, if any. One column settles it for the others."""
    text = "\n".join(["\n".join(row) for row in rows])
    swapped = text.translate(str.maketrans(".,", ",."))

    def first(pattern: str, cells: str) -> str | None:
        match = re.search(f"(?m)^{pattern}$", cells)
        return match and match[0]

    decisive = f"(?!{_EITHER_WAY}$){_WITH_POINT}"
    if first(decisive, text):
        return None if first(decisive, swapped) else "."
    commas, doubtful = first(decisive, swapped), first(_EITHER_WAY, text)
    # Where commas are decimal marks, 1.234 may well be over a thousand.
    if doubtful and (commas or sep == ";") and not first(r"[-+\d,]+,\d{3}\.\d+", swapped):
        raise InputError(
            f"In {name}, {doubtful} may mean {doubtful.replace('.', '')}. Give decimal=',' if "
            "points separate thousands, or decimal='.' if they are decimal points."
        )
    return "," if commas else None


def distinct_cells(cells: pa.ChunkedArray) -> tuple[pa.Array, pa.Array | None]:
    """Each spelling once, and each row's place among them; or, if few repeat, the cells alone."""
    sample = cells.slice(0, _SAMPLED_CELLS)
    if len(sample) == len(cells) or len(sample.unique()) > 0.95 * len(sample):
        return cells, None
    encoded = cells.dictionary_encode().combine_chunks()
    return encoded.dictionary, encoded.indices


def as_values(cells: pa.Array, decimal: str | None, column: str) -> pa.Array:
    """Numbers if every cell is one, else truth values, else text."""
    plain = blanked(cells, ("", "NA"))  # most columns need no more than this
    if decimal == ",":
        plain = pc.replace_substring(pc.replace_substring(plain, ".", "?"), ",", ".")
    if (numbers := _numbers(plain)) is not None:
        return numbers
    cells = as_text(cells)
    lower = blanked(pc.utf8_lower(cells))
    if cells.null_count < lower.null_count == len(cells):  # among no numbers, "-" may be a level
        return cells
    numbers = _numbers(lower if decimal is None else plain_notation(lower, decimal))
    if numbers is not None:
        if decimal == ",":
            _refuse_points(lower, column)
        return numbers
    if pc.all(pc.is_in(lower.drop_null(), pa.array(["true", "false"]))).as_py():
        return pc.equal(lower, "true")
    return cells


def as_text(cells: pa.Array) -> pa.Array:
    """Without the differences that cannot be seen, and would split a level in two."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return blanked(pc.utf8_trim(cells, _PADDING), _MISSING_LEVEL)
    distinct = pc.unique(cells)
    plain = pa.array(map(tidy, distinct.to_pylist()), pa.string())
    return blanked(plain, _MISSING_LEVEL).take(pc.index_in(cells, distinct))


def as_codes(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers as text with all their digits, so that 01 is not 1, and 1.10 is not 1.1.

    But 4.0 is 4, as pandas writes it in a column with gaps; +4 is 4, and a rounded -0 is 0.
    """
    text = as_text(cells)
    plain = pc.replace_substring_regex(plain_notation(text, decimal or "."), r"(\d)\.0$", r"\1")
    plain = pc.replace_substring_regex(plain, r"^\+|^-([0.]+)$", r"\1")
    codes = pc.if_else(are_numbers(text, decimal or "."), plain, text)
    missing = pc.is_in(pc.utf8_lower(text), pa.array(MISSING_MARKS))
    return pc.if_else(missing, None, codes)


def as_copy(cells: pa.Array, decimal: str | None) -> pa.Array:
    """As they are written, except that a decimal comma becomes a point."""
    cells = blanked(pc.utf8_trim(cells, _PADDING), ("",))
    if decimal != ",":
        return cells
    fractions = pc.and_(are_numbers(cells, ","), pc.match_substring(cells, ","))
    return pc.if_else(fractions, plain_notation(cells, ","), cells)


def loses_codes(cells: pa.Array, values: pa.Array, filled: int, decimal: str | None) -> bool:
    """Whether these may be codes that their `values` no longer tell apart or spell in full.

    `filled` is how many of the column's rows have a value.
    """
    if values.type not in (pa.int64(), pa.float64()):
        return False
    present = (values.drop_null() if values.null_count else values).to_numpy()
    numbers = np.sort(present)
    distinct = 1 + int(np.count_nonzero(numbers[1:] != numbers[:-1]))
    if not filled or distinct > max(filled // 2, 1000):  # codes repeat
        return False
    rounded = numbers[-1] >= EXACT_INTEGERS and values.type == pa.float64()
    spellings = cells.filter(values.is_valid()) if values.null_count else cells
    if len(spellings) == filled:  # otherwise `distinct_cells` has done this
        spellings = spellings.unique()
    if rounded and pc.all(pc.ascii_is_decimal(spellings)).as_py():
        return True
    signs = np.signbit(present[present == 0])
    if len(spellings) <= distinct + (signs.any() and not signs.all()):  # -0.0 is a rounded number
        return False
    # Only the spellings that share a value need a closer look.
    spelt = as_values(spellings, decimal, "").to_numpy(zero_copy_only=False)
    _, value, counts = np.unique(spelt, return_inverse=True, return_counts=True)
    rivals = spellings.filter(counts[value] > 1)
    return len(spellings) - len(rivals) + len(pc.unique(as_codes(rivals, decimal))) > distinct


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip().strip(_PADDING)


def _numbers(cells: pa.Array) -> pa.Array | None:
    """Arrow's parser gives the nearest double. Whole numbers keep all their digits."""
    try:
        numbers = _cast(cells, _TO_FLOAT)
    except pa.ArrowInvalid:
        return None
    start = numbers.slice(0, _TRIED_CELLS)
    if start.equals(pc.floor(start)):
        with suppress(pa.ArrowInvalid):
            return _cast(cells, _TO_INTEGER)
    return numbers


def _cast(cells: pa.Array, to: pc.CastOptions) -> pa.Array:
    if len(cells) > _TRIED_CELLS:  # a failing cast is slow, so fail on a few
        pc.cast(cells.slice(0, _TRIED_CELLS), options=to)
    return pc.cast(cells, options=to)


def _refuse_points(cells: pa.Array, column: str) -> None:
    dotted = cells.filter(pc.match_substring(cells, "."))
    wrong = dotted.filter(pc.invert(are_numbers(dotted, ",")))
    if len(wrong):
        raise InputError(
            f"Column {column!r} holds {wrong[0].as_py()}, but the file is read with decimal "
            "commas. Use one mark throughout, or give decimal='.'."
        )
