"""Stored results. Files, pickles, copies and R all hold one record, which names no class.

`import gpusel` imports this module, so the others wait until they are needed.
"""

from typing import Any

from gpusel.storable import Storable


def for_pickle(result: Storable) -> tuple[Any, ...]:
    """What `__reduce__` returns: the function that restores a result, and its arguments."""
    from gpusel.store.record import Writer

    return restore, Writer(nested=False).record(result)


def restore(record: dict[str, Any], arrays: dict[str, Any]) -> Any:
    """The result of a record. Pickles name this function, so it must keep its name and place."""
    from gpusel.store.record import Reader

    return Reader(arrays).result(record)
