"""Each way of loading a compiled loop."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

from groundscore.arrays import ints
from groundscore.geometry import bare_code, native
from groundscore.geometry.segmentations import to_masks

on_x86_linux = pytest.mark.skipif(not bare_code.instruction_sets(), reason="links with LLVM here")
SQUARE = [[[1, 1, 5, 1, 5, 4, 1, 4]]]
SCALED = """
define double @entry(double %x) {
  %y = call double @CALLED(double %x)
  ret double %y
}
define double @own(double %x) noinline {
  %y = fmul double %x, 2.5
  ret double %y
}
declare double @cbrt(double)
"""


def bare(called):
    module = native._llvm().parse_assembly(SCALED.replace("CALLED", called))
    return bare_code.make_bare(module, native._target_machine("pic", "small"), "entry")


@on_x86_linux
def test_bare_code_finds_its_functions_and_constants():
    address, _memory = bare_code.map_bare(bare("own"))
    assert ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)(3) == 7.5


@on_x86_linux
def test_code_that_calls_a_library_is_left_to_the_linker():
    assert bare("cbrt") is None


@on_x86_linux
def test_compiled_loops_run_again_without_llvm():
    script = f"""
import sys, numpy
from groundscore.geometry.segmentations import to_masks
side = numpy.array([8])
print(to_masks({SQUARE}, side, side).areas, "llvmlite.binding" in sys.modules)
"""
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[12] False\n", done.stderr


def test_other_systems_link_the_loops(monkeypatch, tmp_path):
    monkeypatch.setenv("GROUNDSCORE_CACHE", str(tmp_path))
    monkeypatch.setattr(native, "instruction_sets", lambda: None)
    monkeypatch.setattr(native, "map_bare", None)
    for _compiled_then_stored in range(2):
        native._load.cache_clear()
        masks = to_masks(SQUARE, ints([8]), ints([8]))
        assert np.array_equal(masks.extents, [[1, 1, 5, 4]])
        monkeypatch.setattr(native, "_compile", None)
