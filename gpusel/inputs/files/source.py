"""The bytes of a table: a local file or a stream, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from gpusel.errors import InputError, listed
from gpusel.inputs.files import formats

PathOrFile: TypeAlias = str | os.PathLike | IO | io.IOBase

# How to unpack each compression but zip, whose archive may hold several files.
_UNPACK: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
# Folders, and the hidden files that macOS adds to every archive.
_NO_DATA = re.compile(r"/$|(^|/)\.[^/]*$")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class Source:
    """A file's path, or else the content of something that can be read only once."""

    name: str
    """What messages call it."""
    path: Path | None = None
    content: bytes = field(default=b"", repr=False)
    encoding: str | None = None
    """Known if the content came as text."""

    @classmethod
    def of(cls, source: PathOrFile) -> "Source":
        """The Source of a path or an open file. What can be read only once is read now."""
        if hasattr(source, "read"):
            content = source.read()
            if isinstance(content, str):
                return cls("the input", content=content.encode(), encoding="utf-8")
            return cls("the input", content=content)
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"Give a file's path or an open file, not {type(source).__name__}.")
        text = os.fsdecode(source)
        name = repr(text)
        path = Path(os.path.expanduser(text))
        if os.path.isfile(path):
            return cls(name, path.absolute())
        if re.match(r"\w+://", text):
            raise InputError(f"{name} is not a local file. Download it, and give its path.")
        if os.path.isdir(path):
            raise InputError(f"{name} is a folder. Give one file, or open its files with Dask.")
        if not os.path.exists(path):
            raise InputError(f"There is no file {name}. Check its name and folder.")
        with cls(name).reading():
            return cls(name, content=path.read_bytes())  # a pipe

    @cached_property
    def compression(self) -> str | None:
        """The compression, such as "gzip", or None. A workbook's own zip counts as none."""
        with self.reading(), self._raw() as stream:
            found = formats.compression_of(stream.read(formats.START_BYTES))
            if found == "zip" and formats.is_workbook(zipfile.ZipFile(stream).namelist()):
                return None
        return found

    @cached_property
    def format(self) -> str:
        """One of `formats`. A format that gpusel does not read is refused."""
        with self.open() as stream:
            start = stream.read(formats.START_BYTES)
        return formats.format_of(start, self.name)

    def stamp(self) -> tuple[int, ...] | None:
        """The file's size, time and inode, which show whether it has changed between passes.

        It is None for content in memory, and for a file that is gone.
        """
        if self.path is None or not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ino

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """A stream of the file's bytes, unpacked if it is compressed."""
        with self.reading(), ExitStack() as stack:
            stream = stack.enter_context(self._raw())
            if self.compression == "zip":
                stream = stack.enter_context(self._only_member(zipfile.ZipFile(stream)))
            elif self.compression is not None:
                stream = stack.enter_context(_UNPACK[self.compression](stream))
            yield stream

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """As `open`, for a reader that jumps about. Compressed bytes are unpacked into memory."""
        with self.open() as stream:
            yield stream if self.compression is None else io.BytesIO(stream.read())

    @contextmanager
    def reading(self, *also: type[Exception]) -> Iterator[None]:
        """Turn the errors of a damaged file, and those of the types `also`, into a message."""
        try:
            yield
        except MemoryError:
            # Arrow's lack of memory is also an ArrowException, but is no damage to the file.
            raise
        except (*_DAMAGE, *also) as error:
            cause = getattr(error, "strerror", None) or f"it seems damaged or cut short ({error})"
            raise InputError(f"Cannot read {self.name}: {cause}.") from error

    def _raw(self) -> IO[bytes]:
        """A stream of the bytes as they are stored, which may be compressed."""
        return io.BytesIO(self.content) if self.path is None else self.path.open("rb")

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        """Open the one file in a zip archive, apart from hidden ones. Refuse any other number."""
        names = [name for name in archive.namelist() if not _NO_DATA.search(name)]
        if len(names) != 1:
            raise InputError(f"{self.name} holds {listed(names)}. Unpack it, and give one file.")
        with self.reading(RuntimeError):  # a password, or an unknown method
            return archive.open(names[0])
