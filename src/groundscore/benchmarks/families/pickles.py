"""Pickles that hold only plain data."""

import io
import pickle
from pathlib import Path
from typing import Any, NoReturn

from groundscore.benchmarks.families.binary_pickles import in_binary
from groundscore.errors import GroundscoreError
from groundscore.files.reading import paused_gc, read_bytes


class _PlainUnpickler(pickle.Unpickler):
    """A pickle runs code only through the classes and functions it names, so allow none."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def read_plain_pickle(path: Path) -> Any:
    """Lists, dicts, strings and numbers, as written by Python 2 or 3."""
    if (binary := in_binary(read_bytes(path))) is None:
        raise GroundscoreError(f"{path}: this pickle is damaged or cut off. Download it again.")
    # A buffered stream lets the unpickler read ahead, where a bare one costs a call per opcode.
    stream = io.BufferedReader(binary, 2**20)
    try:
        with paused_gc():
            return _PlainUnpickler(stream, encoding="utf-8", errors="replace").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise GroundscoreError(
            f"{path}: not a pickle of plain lists and dicts ({error}). Download it again."
        ) from None
