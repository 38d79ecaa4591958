"""Cutting work into pieces of bounded memory.

Array code that handles many items at once, such as models, rows or problems, says how many cells
(float64 numbers) each item needs and how many a piece may hold. That room is one of:

- `SMALL_PIECE`, for work that always runs on the host;
- `Backend.block_cells()`, for work that runs on either back end;
- `large_room()`, where each piece has a fixed cost that only a large one repays.

The cuts never depend on the number of threads, so neither do sums over the pieces.
"""

import sys
from collections.abc import Iterator

SMALL_PIECE = 1 << 18
"""2 MB: it stays in a CPU's cache, and is enough work to hide the cost of Python's calls."""

LARGE_PIECE = 1 << 23
"""64 MB: enough work to keep a GPU, or all the threads of a search, busy."""


def large_room(available: int = sys.maxsize) -> int:
    """The cells of a large piece, or those that are available if they are fewer."""
    return min(available, LARGE_PIECE)


def piece_length(cells_each: int, room: int = SMALL_PIECE, least: int = 1) -> int:
    """How many items of `cells_each` cells fit in the room, but no fewer than `least`."""
    return max(int(room // max(cells_each, 1)), least)


def slices(count: int, length: int) -> Iterator[slice]:
    """Consecutive slices of this length that cover `count` items. The last may be shorter."""
    for start in range(0, count, length):
        yield slice(start, min(start + length, count))


def cut(count: int, cells_each: int, room: int = SMALL_PIECE, least: int = 1) -> Iterator[slice]:
    """Slices that cover `count` items, each as long as `piece_length` allows."""
    return slices(count, piece_length(cells_each, room, least))
