"""The check that no output of a command lands on one of its inputs, or on another output."""

import os
import stat
import sys
from collections.abc import Hashable, Mapping
from typing import Any, TextIO

from gpusel.errors import InputError

# The parameters that name files, in any command.
_INPUTS = {"file": "the data", "covariance": "the covariance matrix", "model": "the saved result"}
_OUTPUTS = ("output", "save", "plot")


def check_paths(values: Mapping[str, Any]) -> None:
    """Refuse a command that would write over a file that it reads, or twice to one file.

    `values` has all of a command's options and arguments.
    """
    inputs = _inputs(values)
    written: dict[Hashable, str] = {}
    for writer, identity in _outputs(values).items():
        if identity is None:
            continue
        if identity in inputs:
            raise InputError(f"{writer} would overwrite {inputs[identity]}. Give another name.")
        if identity in written:
            raise InputError(
                f"{writer} goes to the same file as {written[identity]}. Give each its own."
            )
        written[identity] = writer


def _inputs(values: Mapping[str, Any]) -> dict[Hashable, str]:
    """For each file that the command reads, its `_identity` and what a message calls it.

    `values` has all of the command's options and arguments.
    """
    inputs: dict[Hashable, str] = {}
    for name, content in _INPUTS.items():
        path = values.get(name)
        if name == "file" and path == "-":
            inputs[_identity_of_stream(sys.stdin)] = f"{content} on standard input"
        elif path is not None:
            inputs[_identity(path)] = f"{content} in {os.fspath(path)!r}"
    return inputs


def _outputs(values: Mapping[str, Any]) -> dict[str, Hashable]:
    """For each file that the command writes, the option that names it and its `_identity`.

    `values` has all of the command's options. A path that is a folder, or that lies in none, is
    refused here, before any time is spent.
    """
    outputs: dict[str, Hashable] = {}
    if values.get("output") is None:
        outputs["standard output"] = _identity_of_stream(sys.stdout)
    for name in _OUTPUTS:
        path = values.get(name)
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"--{name} needs a file in a folder that exists, not {str(path)!r}.")
        outputs[f"--{name}"] = _identity(path)
    return outputs


def _identity(path: str | os.PathLike[str]) -> Hashable:
    """A key that is equal for all the names and links of one file, so that clashes are seen.

    It is the device and inode of a file that exists, and the resolved path of one that does not.
    """
    path = os.path.expanduser(path)
    if os.path.exists(path):
        return _identity_of_status(os.stat(path))
    return os.path.realpath(path)


def _identity_of_stream(stream: TextIO | None) -> Hashable:
    """The identity of the file to which a standard stream is redirected, or else None."""
    try:
        return stream and _identity_of_status(os.fstat(stream.fileno()))
    except (OSError, ValueError):  # it is closed, or no file stands behind it
        return None


def _identity_of_status(status: os.stat_result) -> Hashable:
    """A file's device and inode. A pipe or a terminal has nothing to lose, and gets None."""
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
