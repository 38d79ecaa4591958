"""Tables in files: delimited text, Parquet and workbooks."""

from gpusel.inputs.files.table import TableFile, open_table, read_chunks, read_table

__all__ = ["TableFile", "open_table", "read_chunks", "read_table"]
