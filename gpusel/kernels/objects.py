"""The machine code that the wheel's build made: which of it fits, and how it is loaded.

`built/` has an object file for each kernel and level of CPU, and a manifest. Code that does not fit
would crash the process, so the manifest says what each file was made from and what it needs.
"""

import ctypes
import hashlib
import json
import platform
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent / "built"
MANIFEST = "manifest.json"
ENTRY = "entry"
TRIPLE = "x86_64-unknown-linux-gnu"

_LEVEL_3 = {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2"}
_LEVEL_4 = _LEVEL_3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
CPUS = {"x86-64-v4": _LEVEL_4, "x86-64-v3": _LEVEL_3}
"""By LLVM's name, best first: the features that each level needs."""
CPU_NAMES = {"x86-64-v4": "AVX-512", "x86-64-v3": "AVX2"}

_engines: list[object] = []  # each owns the memory of a kernel that is in use


class Unusable(Exception):
    """There is no fitting machine code. The message says why."""


def is_supported() -> bool:
    """Whether this is 64-bit Linux on x86-64, the only platform for which machine code is built."""
    # `sys.maxsize` tells a 64-bit Python from a 32-bit one on the same machine.
    return sys.platform == "linux" and platform.machine() == "x86_64" and sys.maxsize > 2**32


@cache
def source_digest() -> str:
    """A hash of all the source that a kernel may be made of, to tell when machine code is stale."""
    package = Path(__file__).parents[1]
    sources = sorted((package / "kernels").rglob("*.py"))
    sources += [package / "rounding.py", package / "states.py"]
    return checksum(b"".join(path.read_bytes() for path in sources))


def checksum(content: bytes) -> str:
    """The SHA-256 of some bytes, by which the manifest tells changed sources and damaged files."""
    return hashlib.sha256(content).hexdigest()


def file_name(kernel: str, cpu: str) -> str:
    """The name of the object file in `built/` that has one kernel's code for one level of CPU."""
    return f"{kernel}.{cpu}.o"


def host_cpu() -> str:
    """The best level of CPU, of those that the kernels are built for, that this machine runs."""
    from llvmlite import binding as llvm

    features = llvm.get_host_cpu_features()
    for cpu, needed in CPUS.items():
        if all(features.get(feature) for feature in needed):
            return cpu
    raise Unusable("this CPU lacks AVX2")


def read(kernel: str) -> tuple[bytes, dict[str, int]]:
    """A kernel's object file for this machine, and the addresses of the C functions that it calls.

    It raises Unusable if there is none, or if the file is stale or damaged.

    `kernel` is its `Kernel.name`, and the addresses are by the functions' names.
    """
    if not is_supported():
        raise Unusable("machine code is built only for Linux on x86-64")
    if not FOLDER.is_dir():
        raise Unusable("this copy of gpusel was not installed from a wheel with machine code")
    try:
        manifest = json.loads((FOLDER / MANIFEST).read_bytes())
        if manifest["sources"] != source_digest():
            raise Unusable("the kernels' sources have changed since the build")
        name = file_name(kernel, host_cpu())
        entry = manifest["objects"][name]
        content = (FOLDER / name).read_bytes()
        # The checksum covers the list of C functions too, as `build` made it.
        if checksum(content + " ".join(entry["needs"]).encode()) != entry["checksum"]:
            raise Unusable(f"{name} is damaged")
        return content, {symbol: _address_of_function(symbol) for symbol in entry["needs"]}
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise Unusable(f"a built file is missing or damaged ({cause})") from error


def _address_of_function(symbol: str) -> int:
    """Where this process has a C function that a kernel calls, such as `exp`.

    A missing one raises Unusable, since LLVM would load the object without it and crash at the
    call.
    """
    # With None for a library, ctypes looks among the symbols that the process has loaded.
    function = getattr(ctypes.CDLL(None), symbol, None)
    if function is None:
        raise Unusable(f"this process lacks the C function {symbol}")
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def load(kernel: str) -> Callable[[int], int]:
    """Link a kernel's object file into this process with LLVM, and return its entry.

    The entry takes the address of a call's words, and returns 0 unless the kernel has raised.
    """
    content, functions = read(kernel)
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for symbol, address in functions.items():
        llvm.add_symbol(symbol, address)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    # LLVM's engine serves only as a linker here, so its own module is empty.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(content))
    engine.finalize_object()
    # The code is freed with its engine, so keep that for as long as the process lives.
    _engines.append((engine, content))
    entry_type = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)  # its calls release the GIL
    return entry_type(engine.get_function_address(ENTRY))
