"""The last levels of the enumeration."""

NEGLIGIBLE = 1e-100
"""A length that counts as 0. The square of a greater one does not underflow."""
