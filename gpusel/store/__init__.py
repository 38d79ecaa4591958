"""Stored results. Files, pickles, copies and R all hold one record, which names no class.

`import gpusel` imports this module, so the others wait until they are needed.
"""

import os
from typing import Any, BinaryIO


class Storable:
    """A result that can be saved and pickled. Its class needs an entry in `kinds.KINDS`."""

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
        from gpusel.store.archive import save

        save(self, path, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        from gpusel.store.record import Writer

        return restore, Writer(nested=False).record(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only pickles of format 1 come this way."""
        from gpusel.store.migration import convert_in_place

        convert_in_place(self, state)


def restore(record: dict[str, Any], arrays: dict[str, Any]) -> Any:
    """The result of a record. Pickles name this function, so it must keep its name and place."""
    from gpusel.store.record import Reader

    return Reader(arrays).result(record)
