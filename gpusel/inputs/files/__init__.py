"""Tables in files: delimited text, workbooks, Parquet, and those of Stata, SPSS and SAS."""

from gpusel.inputs.files.table import TableFile, read_chunks, read_table

__all__ = ["TableFile", "read_chunks", "read_table"]
