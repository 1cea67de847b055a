"""Machine code that runs from any address, so that nothing has to link it.

Loading LLVM to link a kernel takes longer than a small job's own work. On x86-64, a kernel finds
its constants relative to itself, so once they share a section its bytes need only be mapped.
"""

import ctypes
import mmap
import re
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

# What the assembler would leave to a linker: other sections, exported names, and calls to them.
_FOR_A_LINKER = r"(?m)^\t\.(section|globl)\t.*$|@PLT$"


@cache
def instruction_sets() -> str | None:
    """What this processor can run, as Linux lists it for x86. None anywhere else."""
    with suppress(OSError), Path("/proc/cpuinfo").open("rb") as lines:
        for line in takewhile(bytes.strip, lines):
            if line.startswith(b"flags") and b" sse2" in line:
                return line.decode()
    return None


def make_bare(module: Any, machine: Any, entry_point: str) -> bytes | None:
    """Code that starts at its first byte, or None if the module needs a library's function."""
    from llvmlite import binding as llvm

    llvm.initialize_native_asmparser()
    assembly = f"jmp {entry_point}\n" + re.sub(_FOR_A_LINKER, "", machine.emit_assembly(module))
    escaped = "".join(f"\\{byte:02X}" for byte in assembly.encode())
    assembled = machine.emit_object(llvm.parse_assembly(f'module asm "{escaped}"'))
    object_file = llvm.ObjectFileRef.from_data(assembled)
    sections = {section.name(): section.data() for section in object_file.sections()}
    return None if b".rela.text" in sections else sections[b".text"]


def map_bare(code: bytes | memoryview) -> tuple[int, object]:
    """The address at which the code can be called, and the object that keeps it there."""
    memory = mmap.mmap(-1, len(code), mmap.MAP_PRIVATE)
    memory.write(code)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    place = ctypes.c_void_p(address), ctypes.c_size_t(len(code))
    if ctypes.CDLL(None, use_errno=True).mprotect(*place, mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "this system forbids running compiled loops")
    return address, memory
