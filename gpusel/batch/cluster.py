"""The pieces of a batch on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from gpusel.errors import InputError, optional

Result = TypeVar("Result")

# Problems differ in difficulty, so each of the workers' threads gets several pieces.
_PIECES_PER_THREAD = 4


def piece_size(problems: int, most: int, client: Any) -> int:
    """How many problems a piece should hold, given that memory allows `most`."""
    if client is not None:
        most = min(most, -(-problems // (_PIECES_PER_THREAD * _threads(client))))
    return max(most, 1)


def run_tasks(tasks: Iterable[Callable[[], Result]], client: Any) -> Iterator[tuple[int, Result]]:
    """Each task's number and result, as they finish.

    A task is made only once a thread is free for it. It is pure, so Dask may run it again.
    """
    waiting = enumerate(tasks)
    running: dict[Any, int] = {}
    finished = optional("distributed", "dask").as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for number, task in islice(waiting, count):
            future = client.submit(task, pure=False)
            running[future] = number
            finished.add(future)

    try:
        submit(_threads(client))
        for future in finished:
            submit(1)
            yield running.pop(future), future.result()
    finally:
        if running:
            client.cancel(list(running))


def _threads(client: Any) -> int:
    if not hasattr(client, "nthreads"):
        raise InputError(f"client must be a distributed.Client, not {type(client).__name__}.")
    return max(sum(client.nthreads().values()), 1)
