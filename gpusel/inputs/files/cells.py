"""Columns of text cells, as the numbers, truth values or levels that they spell."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gpusel.errors import InputError
from gpusel.inputs.text import MISSING_MARKS

# "None" is a level, and so are "Na" and "Nan", unless they stand among numbers.
_MISSING = ("", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "#N/A", "<NA>")
_MISSING_NUMBER = sorted(MISSING_MARKS)

_PADDING = " \t\r\n\0\ufeff\u200b"
_NUMBER = re.compile(r"[-+−]?[\d., ]*\d[.,]?(?:[eE][-+]?\d+)?")
_WITH_POINT = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)\.\d+(?:[eE][-+]?\d+)?"
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}\.\d{3}"


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, under either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.lower() not in _MISSING_NUMBER and not is_number(cell)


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


class Column:
    """One column, chunk after chunk. A level must be spelt alike in all of them."""

    def __init__(self, name: str, decimal: str | None) -> None:
        self.name, self.decimal = name, decimal
        self.began_as_text: bool | None = None

    def read(self, cells: pa.Array) -> pa.Array:
        values = _as_text(cells) if self.began_as_text else typed(cells, self.decimal, self.name)
        is_text = pa.types.is_string(values.type)
        if self.began_as_text is None and values.null_count < len(values):
            self.began_as_text = is_text
        if is_text and not self.began_as_text:  # 007 and 7.0 have been 7 until now
            return pc.replace_substring_regex(values, r"^0*(\d+?)(\.0)?$", r"\1")
        return values


def typed(cells: pa.Array, decimal: str | None, column: str) -> pa.Array:
    """Numbers if every cell is one, else truth values, else the text without its padding."""
    numbers = _numbers(_blanked(cells, ("", "NA"))) if decimal != "," else None
    if numbers is not None:
        return numbers
    cells = _as_text(cells)
    lower = _blanked(pc.utf8_lower(cells), _MISSING_NUMBER)
    if cells.null_count < lower.null_count == len(cells):  # among no numbers, "-" may be a level
        return cells
    numbers = _numbers(_with_points(lower, decimal))
    if numbers is not None:
        if decimal == ",":
            _refuse_points(lower, column)
        return numbers
    if pc.all(pc.is_in(lower.drop_null(), pa.array(["true", "false"]))).as_py():
        return pc.equal(lower, "true")
    return cells


def _as_text(cells: pa.Array) -> pa.Array:
    return _blanked(_tidied(cells), _MISSING)


def _tidied(cells: pa.Array) -> pa.Array:
    """Without the differences that cannot be seen, and would split a level in two."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        distinct = pc.unique(cells)
        plain = pa.array(map(tidy, distinct.to_pylist()), pa.string())
        return plain.take(pc.index_in(cells, distinct))
    return pc.utf8_trim(cells, _PADDING)


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip().strip(_PADDING)


def _blanked(cells: pa.Array, markers: Sequence[str]) -> pa.Array:
    missing = pc.is_in(cells, pa.array(markers))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


def _numbers(cells: pa.Array) -> pa.Array | None:
    """Arrow's parser gives the nearest double."""
    try:
        start = cells[:64].cast(pa.float64())  # a failing cast is slow, so fail on a few
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if cells.null_count == 0 and start.equals(pc.floor(start)):
        with suppress(pa.ArrowInvalid):  # codes keep their spelling, and long ones their digits
            cells[:64].cast(pa.int64())
            return cells.cast(pa.int64())
    return numbers


def _with_points(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Under a known decimal mark, the other one separates thousands."""
    cells = pc.replace_substring(cells, "−", "-")
    if decimal is None:
        return cells
    other = "," if decimal == "." else "."
    if pc.any(pc.match_substring(cells, other)).as_py():
        cells = pc.if_else(
            _is_grouped(cells, decimal), pc.replace_substring(cells, other, ""), cells
        )
    return pc.replace_substring(cells, decimal, ".")


def _is_grouped(cells: pa.Array, decimal: str) -> pa.Array:
    other = "," if decimal == "." else "."
    pattern = rf"^[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{decimal}]\d*)?$"
    return pc.match_substring_regex(cells, pattern)


def _refuse_points(cells: pa.Array, column: str) -> None:
    dotted = cells.filter(pc.match_substring(cells, "."))
    wrong = dotted.filter(pc.invert(_is_grouped(dotted, ",")))
    if len(wrong):
        raise InputError(
            f"Column {column!r} holds {wrong[0].as_py()}, but the file is read with decimal "
            "commas. Use one mark throughout, or give decimal='.'."
        )
