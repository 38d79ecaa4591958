"""The Design and its parts: the terms, the rows, and the coding of a table into columns."""
