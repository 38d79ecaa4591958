"""The clock of time limits. It stands still while a kernel is being compiled."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_changing = threading.RLock()
_seconds_stopped = 0.0
_stopped_at = 0.0
_stoppers = 0


def now() -> float:
    """Seconds from an arbitrary start, less those in which the clock was `stopped`."""
    with _changing:
        return (_stopped_at if _stoppers else time.monotonic()) - _seconds_stopped


@contextmanager
def stopped() -> Iterator[None]:
    """Stop the clock within this block. It goes on once the last thread has left one."""
    global _seconds_stopped, _stopped_at, _stoppers
    with _changing:
        if not _stoppers:
            _stopped_at = time.monotonic()
        _stoppers += 1
    try:
        yield
    finally:
        with _changing:
            _stoppers -= 1
            if not _stoppers:
                _seconds_stopped += time.monotonic() - _stopped_at
