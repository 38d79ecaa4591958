"""The formats of files, by their first bytes. A name's ending and its letter case do not matter."""

import re
from collections.abc import Collection, Mapping

from gpusel.errors import InputError

START_BYTES = 512
"""How much of a file tells its format."""

TEXT = "text"
WORKBOOK = "workbook"
PARQUET = "Parquet"
STATA = "Stata"
SPSS = "SPSS"
SAS = "SAS"
SAS_TRANSPORT = "SAS transport"
STATISTICAL = (STATA, SPSS, SAS, SAS_TRANSPORT)

_COMPRESSIONS = {
    "zip": rb"PK\x03\x04",
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_READ = {
    PARQUET: rb"PAR1[\x00-\x08\x0e-\x1f]",  # text may start with PAR1 too
    WORKBOOK: rb"\xd0\xcf\x11\xe0|PK\x03\x04",
    STATA: rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",  # the older ones: version, byte order, 1
    SPSS: rb"\$FL[23]@\(#\)",
    SAS: rb"\x00{12}\xc2\xea\x81\x60",
    SAS_TRANSPORT: rb"HEADER RECORD\*{7}LIB",
}
# A zip archive with one of these members is a workbook, and not a compressed table.
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}

_TO_CSV = "Convert it to CSV, with the columns' names in the first line."
_IN_R = "Load it in R and use gpusel's R package, or save the table with write.csv()."
_IN_PYTHON = "Load it in Python and pass the data frame, or save it as CSV or Parquet."
# Each format that is refused: its first bytes, and what to do.
_NOT_READ = {
    "R's RDS format": (rb"X\n\x00{3}[\x02\x03]|B\n[\x02\x03]\x00{3}|A\n[23]\n\d{6}\n", _IN_R),
    "R's RData format": (rb"RD[ABX][23]\n[ABX]\n", _IN_R),
    "SPSS's portable format": (rb".{40}ASCII SPSS PORT FILE", "Save it as a .sav file."),
    "SAS's catalog format": (rb"\x00{12}\xc2\xea\x81\x63", "Give the .sas7bdat file."),
    "SAS's CPORT format": (rb"\*\*COMPRESSED\*\*", "Save it as a .sas7bdat or an .xpt file."),
    "Arrow's Feather format": (rb"ARROW1\x00|FEA1\x00", _IN_PYTHON),
    "NumPy's format": (rb"\x93NUMPY", _IN_PYTHON),
    "Python's pickle format": (rb"\x80[\x02-\x05]", _IN_PYTHON),
    "the HDF5 format": (rb"\x89HDF\r\n", _IN_PYTHON),
    "the netCDF format": (rb"CDF[\x01\x02\x05]", _IN_PYTHON),
    "MATLAB's format": (rb"MATLAB \d\.\d MAT-file", _TO_CSV),
    "SQLite's format": (rb"SQLite format 3\x00", _TO_CSV),
    "the PDF format": (rb"%PDF-\d", _TO_CSV),
    "the JSON format": (rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:', _IN_PYTHON),
    "an XML or HTML format": (rb"\s*<(?i:\?xml|!doctype|html|table)[\s>]", _TO_CSV),
    "the 7z or RAR format": (rb"7z\xbc\xaf|Rar!\x1a", "Unpack it, and give one file."),
    "the tar format": (rb".{257}ustar[ \x00]", "Unpack it, and give one file."),
    # No encoding puts four zero bytes in a row into a line of names.
    "a binary format": (rb"[^\r\n]*\x00{4}", _TO_CSV),
}


def compression_of(start: bytes) -> str | None:
    """The compression of a file whose first bytes are `start`, such as "gzip", or None."""
    return _first_match(_COMPRESSIONS, start)


def is_workbook(members: Collection[str]) -> bool:
    """Whether a zip archive with these members is a workbook."""
    return not _WORKBOOK_PARTS.isdisjoint(members)


def format_of(start: bytes, name: str) -> str:
    """The format of a file whose unpacked bytes start so. One that is not read is refused."""
    found = _first_match(_READ, start)
    if found is not None:
        return found
    for description, (signature, advice) in _NOT_READ.items():
        if re.match(signature, start, re.DOTALL):
            raise not_read(name, description, advice)
    return TEXT


def not_read(name: str, description: str, advice: str = _TO_CSV) -> InputError:
    """The error for the file `name`, whose format, in the words `description`, is not read."""
    return InputError(f"{name} is in {description}, which gpusel does not read. {advice}")


def _first_match(signatures: Mapping[str, bytes], start: bytes) -> str | None:
    """The name of the first of the patterns `signatures` that a file's `start` fits, or None."""
    for name, signature in signatures.items():
        if re.match(signature, start):
            return name
    return None
