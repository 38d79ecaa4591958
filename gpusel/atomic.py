"""Writing a file so that a failure leaves the earlier one as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a new file, which takes the place of `path` once all of it is on the disk."""
    is_open = os.fspath(path).startswith(("/dev/std", "/dev/fd/"))  # the shell may write to it too
    if is_open or (os.path.exists(path) and not os.path.isfile(path)):  # or a pipe or a device
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # a link keeps pointing to it
    draft = target.with_name(f".gpusel-{os.urandom(8).hex()}")
    try:
        if target.exists():
            target.open("ab").close()  # renaming would ignore that it is read-only
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
