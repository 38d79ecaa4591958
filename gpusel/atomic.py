"""Writing a file so that a failure leaves the earlier one as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a new file, which takes the place of `path` once all of it is on the disk.

    It is written as a hidden draft in the same folder, with the earlier file's permissions, and
    then renamed. If the `with` block fails, the draft is removed and `path` is left as it was.
    """
    # A stream that the shell has opened, a pipe or a device cannot be replaced, only written to.
    is_stream = os.fspath(path).startswith(("/dev/std", "/dev/fd/"))
    is_pipe_or_device = os.path.exists(path) and not os.path.isfile(path)
    if is_stream or is_pipe_or_device:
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
        # The message should name the caller's path, and not the draft.
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
