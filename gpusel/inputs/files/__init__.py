"""Tables in files: delimited text, Parquet and workbooks."""

from gpusel.inputs.files.table import TableFile, read_chunks, read_table

__all__ = ["TableFile", "read_chunks", "read_table"]
