"""Compiles hot loops with Numba once, and loads their machine code without Numba afterwards.

Numba's own cache needs Numba to read it, which costs half a second a process: more than most
jobs take. llvmlite alone links the same code in a tenth of that, and `bare_code` needs neither. In
return a kernel takes only whole numbers and contiguous arrays (which it sees as flat pointers),
allocates nothing, raises nothing and returns nothing. It runs without the GIL.
"""

import ctypes
import inspect
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from groundscore.files.cache import content_stamp, read_entry, write_entry
from groundscore.geometry.bare_code import instruction_sets, make_bare, map_bare
from groundscore.progress import announce

_COUNT = "count"
_ENTRY_POINT = "groundscore_kernel"
_BARE, _TO_LINK = b"b", b"l"
_llvm_lock = threading.Lock()


def kernel[**P](function: Callable[P, None]) -> Callable[P, None]:
    """Run `function` as machine code. It may call the private functions of its own module."""

    @wraps(function)
    def call(*arguments: Any) -> None:
        kinds = tuple(map(_kind_of, arguments))
        with _llvm_lock:
            compiled, _owner = _load(function, kinds)
        compiled(*(a.ctypes.data if isinstance(a, np.ndarray) else int(a) for a in arguments))

    return call  # type: ignore[return-value]


def _kind_of(argument: Any) -> str:
    if not isinstance(argument, np.ndarray):
        return _COUNT
    if not (argument.flags.c_contiguous and argument.flags.aligned):
        raise ValueError("a kernel takes contiguous arrays")
    return str(argument.dtype.char)


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def _processor() -> tuple[str, str, str]:
    """This machine's triple, processor and features, for which Numba optimises."""
    llvm = _llvm()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _target_machine(reloc: str = "default", codemodel: str = "jitdefault") -> Any:
    """Never a generic one: LLVM aborts if it lacks what the code was optimised for, such as SVE."""
    triple, name, features = _processor()
    target = _llvm().Target.from_triple(triple)
    return target.create_target_machine(name, features, 3, reloc, codemodel, jit=True)


@cache
def _load(function: Callable[..., None], kinds: tuple[str, ...]) -> tuple[Any, object]:
    """The callable machine code, and the object that keeps it in memory."""
    import llvmlite

    prototype = ctypes.CFUNCTYPE(
        None, *(ctypes.c_int64 if kind == _COUNT else ctypes.c_void_p for kind in kinds)
    )
    processor = instruction_sets() or repr(_processor())
    # Nodes of different kinds may share the cache.
    name = f"kernels/{xxh3_64_hexdigest(processor.encode())}-{function.__name__}"
    stamp = repr((kinds, processor, llvmlite.__version__)).encode()
    stamp += content_stamp([inspect.getfile(function), inspect.getfile(make_bare), __file__])
    code: bytes | memoryview | None = read_entry(name, stamp)
    if code is None:
        compiled = _compile(function, kinds)
        if (module := _standalone_module(compiled)) is None:
            return prototype(compiled.address), compiled
        code = _machine_code(module)
        write_entry(name, stamp, code)
    address, owner = (map_bare if code[:1] == _BARE else _link)(code[1:])
    return prototype(address), owner


def _machine_code(module: Any) -> bytes:
    """One byte for how to load it, and then the code."""
    if instruction_sets() and (
        bare := make_bare(module.clone(), _target_machine("pic", "small"), _ENTRY_POINT)
    ):
        return _BARE + bare
    return _TO_LINK + bytes(_target_machine().emit_object(module))


def _link(code: bytes | memoryview) -> tuple[int, object]:
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(bytes(code)))
    engine.finalize_object()
    return engine.get_function_address(_ENTRY_POINT), engine


def _compile(function: Callable[..., None], kinds: tuple[str, ...]) -> Any:
    import numba

    announce("Compiling loops for their first use...")
    _register_helpers(inspect.getmodule(function))
    types = [
        numba.int64 if kind == _COUNT else numba.types.CPointer(numba.from_dtype(np.dtype(kind)))
        for kind in kinds
    ]
    return numba.cfunc(numba.void(*types), error_model="numpy", forceinline=True)(function)


@cache
def _register_helpers(module: object) -> None:
    from numba.extending import register_jitable

    for name, helper in inspect.getmembers(module, inspect.isfunction):
        if name.startswith("_"):
            register_jitable(error_model="numpy", forceinline=True)(helper)


def _standalone_module(compiled: Any) -> Any:
    """The kernel's LLVM module, or None if it calls into Numba's runtime and so needs Numba."""
    module = _llvm().parse_assembly(compiled.inspect_llvm())
    if any(f.is_declaration and not f.name.startswith("llvm.") for f in module.functions):
        return None
    module.get_function(compiled.native_name).name = _ENTRY_POINT
    return module
