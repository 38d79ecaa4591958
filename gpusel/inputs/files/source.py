"""The bytes of a table: a local file or a stream, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpusel.errors import InputError, listed

# The first bytes tell the format, so a name's ending and its letter case do not matter.
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",  # text may start with PAR1 too
    "workbook": rb"\xd0\xcf\x11\xe0",
    "zip": rb"PK\x03\x04",
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_UNPACK: dict[str, Any] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class Source:
    """A file's path, or else the content of something that can be read only once."""

    name: str
    path: Path | None = None
    content: bytes = field(default=b"", repr=False)
    encoding: str | None = None
    """Known if the content came as text."""

    @classmethod
    def of(cls, source: Any) -> "Source":
        if hasattr(source, "read"):
            content = source.read()
            if isinstance(content, str):
                return cls("the input", content=content.encode(), encoding="utf-8")
            return cls("the input", content=content)
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"Give a file's path or an open file, not {type(source).__name__}.")
        text = os.fsdecode(source)
        name, path = repr(text), Path(os.path.expanduser(text))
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
    def kind(self) -> str:
        """`text`, or a key of `_SIGNATURES`."""
        with self.reading(), self._raw() as stream:
            start = stream.read(8)
            kind = next((k for k, mark in _SIGNATURES.items() if re.match(mark, start)), "text")
            if kind == "zip" and _WORKBOOK_PARTS & set(zipfile.ZipFile(stream).namelist()):
                return "workbook"
        return kind

    def stamp(self) -> tuple[int, ...] | None:
        """What changes when the file does."""
        if self.path is None or not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ino

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The bytes, unpacked."""
        with self.reading(), ExitStack() as stack:
            stream = stack.enter_context(self._raw())
            if self.kind == "zip":
                stream = stack.enter_context(self._only_member(zipfile.ZipFile(stream)))
            elif self.kind in _UNPACK:
                stream = stack.enter_context(_UNPACK[self.kind](stream))
            yield stream

    @contextmanager
    def reading(self, *also: type[Exception]) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (*_DAMAGE, *also) as error:
            cause = getattr(error, "strerror", None) or f"it seems damaged or cut short ({error})"
            raise InputError(f"Cannot read {self.name}: {cause}.") from error

    def _raw(self) -> Any:
        return io.BytesIO(self.content) if self.path is None else self.path.open("rb")

    def _only_member(self, archive: zipfile.ZipFile) -> Any:
        # macOS adds hidden files to every archive.
        names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", n)]
        if len(names) != 1:
            raise InputError(f"{self.name} holds {listed(names)}. Unpack it, and give one file.")
        with self.reading(RuntimeError):  # a password, or an unknown method
            return archive.open(names[0])
