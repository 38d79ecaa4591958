"""The exact search: a scheduler shares out subproblems among threads, a GPU and Dask workers."""
