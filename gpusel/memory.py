"""Refusing what cannot fit in memory, before any of it is allocated."""

from contextlib import suppress
from pathlib import Path

from gpusel.errors import InputError

# Up to this many bytes the system is not asked, since that would slow small calls down.
_ALWAYS_FITS = 1 << 28
# By the controllers that /proc/self/cgroup names: where the groups are, and the file of a limit.
_LIMIT_FILES = {
    "": ("sys/fs/cgroup", "memory.max"),  # version 2
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),  # version 1
}


def total_memory() -> int:
    """The machine's bytes or, if less, the container's, or what `ulimit -v` leaves."""
    import psutil

    limits = [psutil.virtual_memory().total]
    limits += cgroup_limits()
    with suppress(AttributeError):  # only Linux and FreeBSD have it
        process = psutil.Process()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space > 0:
            limits.append(max(address_space - process.memory_info().vms, 0))
    return int(min(limits))


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The bytes that Linux allows this process's control group, and each group above it.

    In a container the process's own group may be mounted as the top one, so that its path does not
    exist. The top one is among those read.
    """
    memberships = []
    with suppress(OSError):  # other systems have no control groups
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    limits = []
    for line in memberships:
        _, controllers, group = line.split(":", 2)
        if controllers not in _LIMIT_FILES:
            continue
        mount, name = _LIMIT_FILES[controllers]
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # version 2 says "max" if there is no limit
                limits.append(int((root / mount / folder / name).read_text()))
    return limits


def check_memory(need: float, what: str, advice: str) -> None:
    """Raise an InputError if some work has a `need` of more bytes than there are.

    The message starts with `what`, which names the work, and ends with the `advice`.
    """
    if need <= _ALWAYS_FITS:
        return
    total = total_memory()
    if need > total:
        raise InputError(
            f"{what} needs about {need / 1e9:,.1f} GB of memory, and there are "
            f"{total / 1e9:,.1f} GB. {advice}"
        )


def check_columns(need: float, rows: int, columns: int) -> None:
    """Raise an InputError if work on a block of this shape needs more bytes than there are."""
    if need > _ALWAYS_FITS:
        advice = "Offer fewer candidates. A factor has a column for each level, so pool rare ones."
        check_memory(need, f"A block of {rows:,} rows and {columns:,} columns", advice)


def threads_that_fit(threads: int, need: float) -> int:
    """How many of these threads fit in memory if each needs this many bytes; at least one."""
    if need <= _ALWAYS_FITS:
        return threads
    fitting = int(total_memory() / need)
    return max(min(threads, fitting), 1)
