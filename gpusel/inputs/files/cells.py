"""Columns of text cells, as the numbers, truth values or levels that they spell."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.inputs.frames.amounts import (
    CURRENCY_SIGNS,
    amount_doubts,
    has_accounting_marks,
    plain_amounts,
    with_three_decimals,
)
from gpusel.inputs.frames.dates import DAY
from gpusel.inputs.frames.notation import (
    MISSING_MARKS,
    SPREADSHEET_ERRORS,
    are_numbers,
    blanked,
    plain_notation,
)
from gpusel.inputs.frames.table import EXACT_INTEGERS

# "None" is a level, and so are "Na" and "Nan", unless they stand among numbers.
_MISSING_WORDS = ("NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "<NA>")
_MISSING_LEVEL = ("", *_MISSING_WORDS, *SPREADSHEET_ERRORS)

_TO_FLOAT = pc.CastOptions.safe(pa.float64())
_TO_INTEGER = pc.CastOptions.safe(pa.int64())
_TRIED_CELLS = 64
_SAMPLED_CELLS = 1000
# A column with more different numbers than this, and than half its rows, holds no codes.
_MOST_CODES = 1000

_PADDING = " \t\r\n\0\ufeff\u200b"
_MAY_BE_VALUE = re.compile(rf"[-+−()0-9.,e\s{CURRENCY_SIGNS}]+|[-+−]?(inf|nan).*|true|false")
_ISO_DAY = re.compile(DAY)

# Whole cells, one on each line. To look for commas, the two marks are swapped in the text.
_WITH_POINT = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)\.\d+(?:[eE][-+]?\d+)?"
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}\.\d{3}"
_DOUBTFUL_POINT = re.compile(f"^{_EITHER_WAY}$", re.MULTILINE)
_DECIMAL_POINT = re.compile(f"^(?!{_EITHER_WAY}$){_WITH_POINT}$", re.MULTILINE)
_BOTH_MARKS = re.compile(r"^[-+\d,]+,\d{3}\.\d+$", re.MULTILINE)
_SWAP_MARKS = str.maketrans(".,", ",.")


def decimal_mark(
    rows: Sequence[Sequence[str]], sep: str | None, name: str, na_values: Collection[str] = ()
) -> str | None:
    """The mark that the first rows prove, if any. One column settles it for the others."""
    if na_values:
        rows = [[cell for cell in row if cell not in na_values] for row in rows]
    text = "\n".join(["\n".join(row) for row in rows])
    has_doubtful_amount = False
    if any(mark in text for mark in (*CURRENCY_SIGNS, "\n(", "-\n")):
        cells = pa.array(text.split("\n"))
        has_doubtful_amount = bool(with_three_decimals(cells).any())
        text = "\n".join(plain_amounts(cells).to_pylist())
    swapped = text.translate(_SWAP_MARKS) if "," in text else ""
    proves_commas = _DECIMAL_POINT.search(swapped)
    if _DECIMAL_POINT.search(text):
        return None if proves_commas else "."

    # Where commas are decimal marks, 1.234 may well be over a thousand. 1.234,5 proves that it is.
    doubtful = _DOUBTFUL_POINT.search(text)
    may_have_commas = proves_commas or sep == ";" or has_doubtful_amount
    if doubtful and may_have_commas and not _BOTH_MARKS.search(swapped):
        raise InputError(
            f"In {name}, {doubtful[0]} may mean {doubtful[0].replace('.', '')}. Give "
            + keyword("decimal", ",")
            + " if points separate thousands, or "
            + keyword("decimal", ".")
            + " if they are decimal points."
        )
    return "," if proves_commas else None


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
        plain = pc.replace_substring(plain, ".", "?")  # a point must not pass as a decimal mark
        plain = pc.replace_substring(plain, ",", ".")
    numbers = _parse_numbers(plain)
    if numbers is not None:
        return numbers

    text = as_text(cells)
    if _starts_as_text(text):
        return text
    lower = blanked(pc.utf8_lower(text))
    only_marks = lower.null_count == len(text) and text.null_count < len(text)
    if only_marks:  # among no numbers, "-" may be a level
        return text
    numbers = _parse_written(lower, decimal)
    if numbers is None and has_accounting_marks(lower) and not any(amount_doubts(text)):
        lower = plain_amounts(lower)
        numbers = _parse_written(lower, decimal)
    if numbers is not None:
        if decimal == ",":
            _refuse_points(lower, column)
        return numbers
    if pc.all(pc.is_in(lower.drop_null(), pa.array(["true", "false"]))).as_py():
        return pc.equal(lower, "true")
    return text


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
    plain = plain_notation(text, decimal or ".")
    plain = pc.replace_substring_regex(plain, r"(\d)\.0$", r"\1")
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

    `cells` and `values` are of one length. `filled` is how many of the column's rows have a value.
    """
    if not filled or values.type not in (pa.int64(), pa.float64()):
        return False
    present = values.drop_null() if values.null_count else values
    numbers = np.sort(present.to_numpy())
    number_count = 1 + int(np.count_nonzero(numbers[1:] != numbers[:-1]))
    if number_count > max(filled // 2, _MOST_CODES):
        return False

    spellings = cells.filter(values.is_valid()) if values.null_count else cells
    if len(spellings) == filled:  # otherwise `distinct_cells` has done this
        spellings = spellings.unique()
    rounded = numbers[-1] >= EXACT_INTEGERS and values.type == pa.float64()
    if rounded and pc.all(pc.ascii_is_decimal(spellings)).as_py():
        return True

    expected_spellings = number_count
    if _has_both_zeros(present.to_numpy()):
        expected_spellings += 1
    if len(spellings) <= expected_spellings:
        return False
    return _count_codes(spellings, decimal) > number_count


def are_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")


def tidy(cell: str) -> str:
    """One cell without its padding, and with each accent in its usual form."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip().strip(_PADDING)


def _starts_as_text(text: pa.Array) -> bool:
    """Whether the first filled cell already shows that a column is neither numbers nor truths."""
    filled = text.drop_null() if text.null_count else text
    if not len(filled):
        return False
    first = filled[0].as_py().lower()
    if _ISO_DAY.match(first):
        return True
    return first not in MISSING_MARKS and not _MAY_BE_VALUE.fullmatch(first)


def _has_both_zeros(numbers: np.ndarray) -> bool:
    """A small negative number is rounded to -0.0, which is no code."""
    negative = np.signbit(numbers[numbers == 0])
    return bool(negative.any() and not negative.all())


def _count_codes(spellings: pa.Array, decimal: str | None) -> int:
    """How many codes these distinct spellings are. Only those that share a value need a look."""
    values = as_values(spellings, decimal, "").to_numpy(zero_copy_only=False)
    _, value_of_spelling, counts = np.unique(values, return_inverse=True, return_counts=True)
    sharing = spellings.filter(counts[value_of_spelling] > 1)
    alone_count = len(spellings) - len(sharing)
    return alone_count + len(pc.unique(as_codes(sharing, decimal)))


def _parse_written(cells: pa.Array, decimal: str | None) -> pa.Array | None:
    """Once the decimal mark is known, the numbers may have separators of thousands."""
    return _parse_numbers(cells if decimal is None else plain_notation(cells, decimal))


def _parse_numbers(cells: pa.Array) -> pa.Array | None:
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
            "commas. Use one mark throughout, or give " + keyword("decimal", ".") + "."
        )
