"""Data frames and arrays of any library, read into one Table of plain columns."""
