"""Compile every kernel to object files: `python -m gpusel.kernels.build [FOLDER]`.

The wheel's build runs this. In a checkout it spares the compilation at each kernel's first call.

1. numba translates a kernel and all its steps into one LLVM module. Left to itself, it would
   optimise each step again inside each caller, which takes far longer.
2. LLVM optimises that module once for each level of CPU, and emits an object file.

The first step uses private parts of numba, so pyproject.toml bounds its version for the build.
"""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba import extending, types
from numba.core import compiler, compiler_lock, registry
from numba.np.arrayobj import populate_array

from gpusel.kernels import objects, simd
from gpusel.kernels.jit import OPTIONS, numba_type
from gpusel.kernels.kernel import all_kernels
from gpusel.kernels.signature import ArrayType, Signature, TupleType, Type
from gpusel.kernels.steps import rebind, steps_of

_CONTEXT = registry.cpu_target.target_context
_WORD = ir.IntType(64)
_STATUS = ir.IntType(32)
_C_FUNCTIONS = {"exp", "exp2", "lgamma", "log", "log1p", "pow", "memcpy", "memmove", "memset"}
"""What a kernel may call. Any process that runs Python has these."""
_ELF_SYMBOL = np.dtype([("name", "<u4"), ("kind", "<u2"), ("section", "<u2"), ("place", "<u8", 2)])


def build(folder: Path) -> None:
    """Compile every kernel for every level of CPU, on all cores, into files in `folder`."""
    kernels = all_kernels()
    # The largest goes first, so that the others are done beside it.
    names = sorted(kernels, key=lambda name: -len(steps_of(kernels[name].function)))
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # Each kernel is translated once, and then emitted once for each level of CPU.
        translations = {pool.submit(translate, name): name for name in names}
        emissions = {}
        for translation in as_completed(translations):
            kernel = kernels[translations[translation]]
            for cpu in objects.CPUS:
                emission = pool.submit(emit, translation.result(), cpu, kernel.vectorise)
                emissions[objects.file_name(kernel.name, cpu)] = emission
    _write(folder, {name: emission.result() for name, emission in sorted(emissions.items())})


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Write the object files, and the manifest by which `objects` later tells whether they fit.

    It refuses an object that calls anything but the C functions that every Python process has.

    `files` has the content of each object file, by its name.
    """
    folder.mkdir(parents=True, exist_ok=True)
    entries = {}
    for name, content in files.items():
        needs = undefined_symbols(content)
        if unknown := set(needs) - _C_FUNCTIONS:
            raise RuntimeError(f"{name} calls {sorted(unknown)}, which only numba may provide.")
        (folder / name).write_bytes(content)
        # The list of C functions is hashed too, since loading with a damaged one would crash.
        checksum = objects.checksum(content + " ".join(needs).encode())
        entries[name] = {"checksum": checksum, "needs": needs}
    manifest = {"sources": objects.source_digest(), "objects": entries}
    (folder / objects.MANIFEST).write_text(json.dumps(manifest, indent=1))


def translate(name: str) -> bytes:
    """Have numba translate the kernel of this name into LLVM bitcode, which is not yet optimised.

    The kernel, all its steps and its entry go into one module, so that LLVM can inline them freely.
    """
    kernel = all_kernels()[name]
    with compiler_lock.global_compiler_lock:
        library = _CONTEXT.codegen().create_library(name)
        lower = _lowering_into(library)
        function = rebind(kernel.function, simd.PRIMITIVES, lambda step: _as_call(step, lower))
        arguments = tuple(map(numba_type, kernel.signature.arguments.values()))
        lowered = lower(function, arguments, numba_type(kernel.signature.result))
        module = library.create_ir_module(objects.ENTRY)
        _add_entry(module, kernel.signature, lowered)
        library.add_ir_module(module)
        # Link in, once each, the modules that hold numba's own functions, such as min and max.
        for helper in dict.fromkeys(library._linking_libraries):
            library._final_module.link_in(helper._get_module_for_linking(), preserve=True)
        return library._final_module.as_bitcode()


def _lowering_into(library: Any) -> Callable[..., Any]:
    """A function that translates a step into the library's LLVM code, once for each signature.

    `library` is numba's collection of the LLVM code of one kernel. To lower is numba's word for
    translating typed Python into such code.
    """
    flags = compiler.Flags()
    registry.cpu_target.options.parse_as_flags(flags, {**OPTIONS, "nopython": True})
    # Only the LLVM code is wanted: no machine code yet, no wrappers for calls from Python or C, and
    # none of numba's rewrites of array expressions.
    flags.no_compile = True
    flags.no_cpython_wrapper = True
    flags.no_cfunc_wrapper = True
    flags.no_rewrites = True

    @cache
    def lower(step: Any, arguments: tuple[Any, ...], result: Any = None) -> Any:
        """Translate a step, for arguments of these numba types, into the library's LLVM code.

        `result` is the type that it must return, or None to let numba infer that.
        """
        typing = _CONTEXT.typing_context
        return compiler.compile_extra(typing, _CONTEXT, step, arguments, result, flags, {}, library)

    return lower


def _as_call(step: Callable[..., Any], lower: Callable[..., Any]) -> Any:
    """What numba sees in place of a step: a plain call to a function of the same LLVM module.

    `lower` translates the step. An ordinary jitted function would be optimised again in each
    caller.
    """

    def typer(_: object, *arguments: types.Type) -> Any:
        """Translate the step for the types of one call's `arguments`, when numba types that call.

        Returns the call's signature, and the function that emits its code.
        """
        lowered = lower(step, tuple(map(types.unliteral, arguments)))

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            """Emit the LLVM instruction that calls the translated step.

            `values` are the LLVM values of the call's arguments, and `builder` is at the call's
            place.
            """
            return context.call_internal(builder, lowered.fndesc, signature, values)

        return lowered.signature, generate

    # numba matches a call's arguments by the typer's signature, after its first parameter.
    first = inspect.Parameter("_", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    own = inspect.signature(step).parameters.values()
    typer.__signature__ = inspect.Signature([first, *own])  # type: ignore[attr-defined]
    return extending.intrinsic(typer)


def _add_entry(module: ir.Module, signature: Signature, lowered: Any) -> None:
    """Add the C function by which Python calls a kernel's machine code.

    It reads the arguments from the words of `Signature.pack`, calls the `lowered` kernel, and puts
    the result in the first word. It returns 0 unless the kernel has raised.

    `module` gets the function, and `lowered` is numba's result of translating the kernel.
    """
    entry = ir.Function(module, ir.FunctionType(_STATUS, [_WORD.as_pointer()]), objects.ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    (first,) = entry.args
    # Each time that a word is asked for, this emits the load of the next one.
    words = (builder.load(builder.gep(first, [_WORD(place)])) for place in count())
    values = [_read(builder, kind, words) for kind in signature.arguments.values()]
    status, result = _CONTEXT.call_internal_no_propagate(
        builder, lowered.fndesc, lowered.signature, values
    )
    # The result goes back as a word: a float by its bits, and an integer or a flag padded with
    # zeros.
    if signature.result is float:
        builder.store(builder.bitcast(result, _WORD), first)
    elif signature.result is not type(None):
        builder.store(builder.zext(result, _WORD), first)
    builder.ret(builder.zext(status.is_error, _STATUS))


def _read(builder: ir.IRBuilder, kind: Type, words: Iterator[ir.Value]) -> ir.Value:
    """Emit the code that turns the next of a call's words into one argument, in numba's own form.

    An array takes its address and its shape, from which the strides follow, as it is C-contiguous.

    `kind` is the argument's Type. `words` yields the call's words in turn, as LLVM's 64-bit
    integers, and `builder` emits the code.
    """
    numba_kind = numba_type(kind)
    if isinstance(kind, TupleType):
        fields = [_read(builder, field, words) for field in kind.fields.values()]
        return _CONTEXT.make_tuple(builder, numba_kind, fields)
    if isinstance(kind, ArrayType):
        array = _CONTEXT.make_array(numba_kind)(_CONTEXT, builder)
        data = builder.inttoptr(next(words), array.data.type)
        shape = [next(words) for _ in range(kind.ndim)]
        # From the last axis back, each stride is the next one times that axis' length.
        strides = [_WORD(kind.dtype.itemsize)]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        return populate_array(array, data, shape, strides, kind.dtype.itemsize, None)._getvalue()
    if kind is float:
        return builder.bitcast(next(words), ir.DoubleType())
    # An integer is the word itself, and a flag is its lowest bit.
    return builder.trunc(next(words), _CONTEXT.get_value_type(numba_kind))


def emit(bitcode: bytes, cpu: str, vectorise: bool) -> bytes:
    """Optimise a kernel's LLVM bitcode for one level of CPU, and return the object file.

    `cpu` is LLVM's name for that level. `vectorise` lets LLVM vectorise and unroll plain loops.
    """
    module = llvm.parse_bitcode(bitcode)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != objects.ENTRY:
            value.linkage = "internal"  # so that it can be inlined, and then dropped
    target = llvm.Target.from_triple(objects.TRIPLE)
    # The 3, here and on the next line, is LLVM's highest level of optimisation.
    machine = target.create_target_machine(cpu=cpu, opt=3, jit=True)
    tuning = llvm.create_pipeline_tuning_options(3)
    tuning.loop_vectorization = vectorise
    tuning.loop_unrolling = vectorise
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def undefined_symbols(content: bytes) -> list[str]:
    """The names of the functions that an ELF object file calls, and leaves to its loader to find.

    They are read from the file itself, since LLVM's code generation adds some, such as `memcpy`.
    """
    sections = {
        section.name(): section.data()
        for section in llvm.ObjectFileRef.from_data(content).sections()
        if section.name() in (b".symtab", b".strtab")
    }
    symbols = np.frombuffer(sections[b".symtab"], _ELF_SYMBOL)[1:]  # the first is a blank
    # ELF gives the section 0 to a symbol that the file does not define.
    is_undefined = symbols["section"] == 0
    names = []
    for start in symbols["name"][is_undefined]:  # each name ends in a zero byte
        name, _, _ = sections[b".strtab"][start:].partition(b"\0")
        names.append(name.decode())
    return sorted(names)


if __name__ == "__main__":
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else objects.FOLDER)
