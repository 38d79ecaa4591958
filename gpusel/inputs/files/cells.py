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
    """The decimal mark that a file's first `rows` prove: ".", "," or None if it is still open.

    One column settles it for the others. A number such as 1.234 proves nothing, and is refused if
    the other cells, or a semicolon as the separator `sep`, suggest decimal commas. Cells among the
    `na_values` are ignored. `name` is what messages call the file.
    """
    if na_values:
        rows = [[cell for cell in row if cell not in na_values] for row in rows]
    text = "\n".join(["\n".join(row) for row in rows])
    has_doubtful_amount = False
    # Each cell is on a line of its own, so "\n(" starts one like (10.2), and "-\n" ends 10.2-.
    if any(mark in text for mark in (*CURRENCY_SIGNS, "\n(", "-\n")):
        cells = pa.array(text.split("\n"))
        has_doubtful_amount = bool(with_three_decimals(cells).any())
        text = "\n".join(plain_amounts(cells).to_pylist())
    # With the two marks swapped, the patterns for decimal points find decimal commas.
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
    """A column's distinct spellings and each row's index into them, to convert each once.

    If the column is short, or its first cells seldom repeat, that saves nothing, and the result is
    the cells themselves and None.
    """
    sample = cells.slice(0, _SAMPLED_CELLS)
    # If over 95% of the sample's cells differ, they seldom repeat.
    if len(sample) == len(cells) or len(sample.unique()) > 0.95 * len(sample):
        return cells, None
    encoded = cells.dictionary_encode().combine_chunks()
    return encoded.dictionary, encoded.indices


def as_values(cells: pa.Array, decimal: str | None, column: str) -> pa.Array:
    """A column of text as numbers if every cell is one, else as truth values, else as text.

    Missing cells become nulls. `decimal` is the file's decimal mark, if it is known, and `column`
    is the column's name, for messages. The cheapest readings are tried first, and amounts such as
    $1,200 last.
    """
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
    """The cells as tidy text, with nulls for those that mean missing, such as "" and "NA".

    Padding and unusual forms of accents go, since they cannot be seen and would split a level.
    """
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
    # Drop a leading plus, or the minus of a zero.
    plain = pc.replace_substring_regex(plain, r"^\+|^-([0.]+)$", r"\1")
    codes = pc.if_else(are_numbers(text, decimal or "."), plain, text)
    missing = pc.is_in(pc.utf8_lower(text), pa.array(MISSING_MARKS))
    return pc.if_else(missing, None, codes)


def as_copy(cells: pa.Array, decimal: str | None) -> pa.Array:
    """The cells as they are written, for a column that is only copied to the output.

    Only padding goes, an empty cell is null, and a decimal comma becomes a point.
    """
    cells = blanked(pc.utf8_trim(cells, _PADDING), ("",))
    if decimal != ",":
        return cells
    fractions = pc.and_(are_numbers(cells, ","), pc.match_substring(cells, ","))
    return pc.if_else(fractions, plain_notation(cells, ","), cells)


def loses_codes(cells: pa.Array, values: pa.Array, filled: int, decimal: str | None) -> bool:
    """Whether a column may hold codes that would be merged or rounded if read as numbers.

    That is so if it has both 01 and 1, or whole numbers too long for a float. The caller then keeps
    it as text. `cells` has the spellings and `values` the number of each. `filled` is how many of
    the column's rows have a value, and `decimal` is the file's decimal mark.
    """
    if not filled or values.type not in (pa.int64(), pa.float64()):
        return False
    present = values.drop_null() if values.null_count else values
    numbers = np.sort(present.to_numpy())
    number_count = 1 + int(np.count_nonzero(numbers[1:] != numbers[:-1]))
    # So many different numbers are measurements, and no codes.
    if number_count > max(filled // 2, _MOST_CODES):
        return False

    spellings = cells.filter(values.is_valid()) if values.null_count else cells
    if len(spellings) == filled:  # otherwise `distinct_cells` has done this
        spellings = spellings.unique()
    # The numbers are sorted, so the last is the largest.
    rounded = numbers[-1] >= EXACT_INTEGERS and values.type == pa.float64()
    if rounded and pc.all(pc.ascii_is_decimal(spellings)).as_py():
        return True

    expected_spellings = number_count
    if _has_both_zeros(present.to_numpy()):
        expected_spellings += 1
    # With no more spellings than numbers, no two codes can have merged.
    if len(spellings) <= expected_spellings:
        return False
    return _count_codes(spellings, decimal) > number_count


def are_blank(cells: pa.Array) -> pa.Array:
    """For each cell, whether it is empty or only white space."""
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
    """Whether both 0.0 and -0.0 occur, as when a small negative number was rounded.

    They are two spellings of one number, but no sign that the column holds codes.
    """
    negative = np.signbit(numbers[numbers == 0])
    return bool(negative.any() and not negative.all())


def _count_codes(spellings: pa.Array, decimal: str | None) -> int:
    """How many different codes these distinct spellings are, as `as_codes` writes them.

    A spelling whose number no other has is a code of its own, so only the rest are converted.
    """
    values = as_values(spellings, decimal, "").to_numpy(zero_copy_only=False)
    _, value_of_spelling, counts = np.unique(values, return_inverse=True, return_counts=True)
    sharing = spellings.filter(counts[value_of_spelling] > 1)
    alone_count = len(spellings) - len(sharing)
    return alone_count + len(pc.unique(as_codes(sharing, decimal)))


def _parse_written(cells: pa.Array, decimal: str | None) -> pa.Array | None:
    """The cells as numbers, or None if one is no number.

    If the `decimal` mark is known, they may have separators of thousands.
    """
    return _parse_numbers(cells if decimal is None else plain_notation(cells, decimal))


def _parse_numbers(cells: pa.Array) -> pa.Array | None:
    """The cells as integers if all are, else as the nearest floats, or None if one is neither.

    Integers keep digits that a float would lose. They are tried only if the first cells are whole.
    """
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
    """Convert text to the type in `to`, or raise ArrowInvalid."""
    if len(cells) > _TRIED_CELLS:  # a failing cast is slow, so fail on a few
        pc.cast(cells.slice(0, _TRIED_CELLS), options=to)
    return pc.cast(cells, options=to)


def _refuse_points(cells: pa.Array, column: str) -> None:
    """Refuse a point that separates no thousands, in a file that is read with decimal commas."""
    dotted = cells.filter(pc.match_substring(cells, "."))
    wrong = dotted.filter(pc.invert(are_numbers(dotted, ",")))
    if len(wrong):
        raise InputError(
            f"Column {column!r} holds {wrong[0].as_py()}, but the file is read with decimal "
            "commas. Use one mark throughout, or give " + keyword("decimal", ".") + "."
        )
