"""Compile a `cupyx.jit` kernel through the real CuPy and NVRTC, without a device."""

import re
from unittest import mock

ARCHITECTURES = ("80", "90")


def cuda_source(kernel, *arguments):
    """The CUDA source of a kernel for arguments like these NumPy arrays and numbers."""
    import cupy

    with (
        mock.patch.object(cupy._core, "_full_mask", return_value=0xFFFFFFFF),
        mock.patch.object(cupy._core, "_get_warpsize", return_value=32),
    ):
        return kernel.source(*arguments)


def declares_float32(source):
    """Whether a kernel's own code, below the helpers that CuPy adds, names the type float."""
    own = re.findall(r"^(?:__device__|extern) [^\n]*\{\n  .*?^\}", source.code, re.S | re.M)
    assert own
    return any(re.search(r"\bfloat\b", function) for function in own)


def compile_for(source, architecture):
    """Machine code for one architecture."""
    from cupy._core import core
    from cupy.cuda import compiler

    options = core.assemble_cupy_compiler_options(source.options)
    if hasattr(core, "add_cupy_include_dirs"):  # before CuPy 14.3, that was part of assembling
        options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(options))
    headers = "".join(f"#include <{header}>\n" for header in core._cupy_header_list)
    program = compiler._NVRTCProgram(headers + source.code, "kernel.cu", method="cubin")
    return program.compile(
        (*options, "--device-as-default-execution-space", f"-arch=sm_{architecture}")
    )[0]
