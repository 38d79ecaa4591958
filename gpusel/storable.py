"""The base of every result that can be saved or pickled.

The store knows every kind of result, so it lies above them all. A result therefore names the
store's functions as text, and they are imported only when it is saved or loaded.
"""

import os
from pkgutil import resolve_name
from typing import Any, BinaryIO


class Storable:
    """A result that can be saved and pickled. Its class needs an entry in store/kinds.py."""

    def save(self, path: str | os.PathLike[str] | BinaryIO, rows: bool = False) -> None:
        """Write this result to a file that `gpusel.load` reads.

        Parameters
        ----------
        path
            A file's name, or an open binary file. An earlier file is replaced only on success.
        rows
            Also keep the data. Without it the result still prints, predicts and gives its tables,
            but has no residuals or fitted values. Whatever would give a row away is then left
            out, with a warning, and a result that cannot do without it raises an `InputError`.

        Examples
        --------
        >>> import gpusel
        >>> gpusel.best_model("mpg ~ .", gpusel.example("mtcars")).save("mpg.gpusel")
        """
        save = resolve_name("gpusel.store.archive:save")
        save(self, path, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy a result as its record, which names no class."""
        for_pickle = resolve_name("gpusel.store:for_pickle")
        return for_pickle(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take the state from a pickle of format 1. Later ones come through `store.restore`."""
        convert_in_place = resolve_name("gpusel.store.migration:convert_in_place")
        convert_in_place(self, state)
