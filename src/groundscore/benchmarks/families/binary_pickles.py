"""One pass over a pickle before it is loaded, which makes that safer and quicker."""

import io
import pickle
from typing import Any

import numpy as np

from groundscore.geometry.native import kernel

Pointer = Any

_STOP, _PUT, _LONG_PUT = pickle.STOP + pickle.PUT + pickle.LONG_BINPUT
_QUOTED_TEXT, _SHORT_TEXT = pickle.STRING + pickle.SHORT_BINUNICODE
_NEWLINE, _ZERO, _QUOTE, _BACKSLASH = b"\n0'\\"
# For an opcode that takes a line, those that take one byte and four.
_BINARY_FORMS = {
    pickle.PUT: pickle.BINPUT + pickle.LONG_BINPUT,
    pickle.GET: pickle.BINGET + pickle.LONG_BINGET,
    pickle.INT: pickle.BININT1 + pickle.BININT,
    pickle.STRING: pickle.SHORT_BINUNICODE,
    pickle.UNICODE: pickle.SHORT_BINUNICODE,
}
_TOO_LARGE = 2**31
# An opcode's argument has a fixed width, or runs to the line's end, or starts with its length.
_LINE = -1


def in_binary(data: bytes) -> io.BytesIO | None:
    """The same pickle with Python 2's lines as binary opcodes, which load twice as fast.

    None if it names a slot or length beyond its own size. The unpickler would fill memory up to
    there: 64 GB for one bad byte.
    """
    import pickletools

    width_of_length = {
        pickletools.TAKEN_FROM_ARGUMENT1: 1,
        pickletools.TAKEN_FROM_ARGUMENT4: 4,
        pickletools.TAKEN_FROM_ARGUMENT4U: 4,
        pickletools.TAKEN_FROM_ARGUMENT8U: 8,
    }
    widths, is_length, short, long = np.zeros((4, 256), np.int64)
    for opcode in pickletools.opcodes:
        code, width = ord(opcode.code), opcode.arg.n if opcode.arg else 0
        widths[code], is_length[code] = width_of_length.get(width, width), width in width_of_length
    for line, forms in _BINARY_FORMS.items():
        short[ord(line)], long[ord(line)] = forms[0], forms[-1]
    binary, length = io.BytesIO(bytes(len(data))), np.array([-1])
    with binary.getbuffer() as room:
        given, tables = np.frombuffer(data, np.uint8), (widths, is_length, short, long)
        rewrite(given, len(data), *tables, np.frombuffer(room, np.uint8), length)
    if length[0] < 0:
        return None
    binary.truncate(length[0])
    return binary


def _copy(data: Pointer, start: int, end: int, binary: Pointer, to: int) -> int:
    while start < end:
        binary[to] = data[start]
        start, to = start + 1, to + 1
    return to


def _text_line(data: Pointer, start: int, size: int, binary: Pointer, to: int) -> tuple[int, int]:
    """Where the next opcode starts, and where the binary form ends: at `to` if there is none."""
    end, is_plain = start, True
    while end < size and data[end] != _NEWLINE:
        is_plain &= (data[end] != _BACKSLASH) & (data[end] < 128)
        end += 1
    quotes = int(data[start - 1] == _QUOTED_TEXT)
    if end == size or end - start > 255 or not is_plain:
        return end + 1, to
    if quotes and not (end - start >= 2 and data[start] == data[end - 1] == _QUOTE):
        return end + 1, to
    binary[to], binary[to + 1] = _SHORT_TEXT, end - start - 2 * quotes
    return end + 1, _copy(data, start + quotes, end - quotes, binary, to + 2)


def _number_line(data: Pointer, start: int, size: int) -> tuple[int, int, bool]:
    """Where the next opcode starts, what the digits say, and whether they say it plainly."""
    end, number, is_plain = start, 0, True
    while end < size and data[end] != _NEWLINE:
        if _ZERO <= data[end] <= _ZERO + 9:
            number = min(number * 10 + (data[end] - _ZERO), _TOO_LARGE)
        else:
            is_plain = False
        end += 1
    # With a zero in front, it stands for a bool.
    is_plain = is_plain and start < end < size and (data[start] != _ZERO or end == start + 1)
    return end + 1, number, is_plain and number < _TOO_LARGE


def _write_number(opcode: int, number: int, width: int, binary: Pointer, to: int) -> int:
    binary[to] = opcode
    for byte in range(width):
        binary[to + 1 + byte] = number >> 8 * byte
    return to + 1 + width


@kernel
def rewrite(
    data: Pointer,
    size: int,
    widths: Pointer,
    is_length: Pointer,
    short: Pointer,
    long: Pointer,
    binary: Pointer,
    length: Pointer,
) -> None:
    """Write the pickle to `binary`, in which it never grows. Set `length[0]` unless it is damaged.

    Only plain digits, and short ASCII with no escapes, are rewritten. All else is copied.
    """
    at = to = 0
    while at < size and data[at] != _STOP:
        opcode, number, written = data[at], 0, to
        end = at + 1 + widths[opcode]
        if short[opcode] == _SHORT_TEXT:
            end, written = _text_line(data, at + 1, size, binary, to)
        elif widths[opcode] == _LINE:
            end, number, is_plain = _number_line(data, at + 1, size)
            if is_plain and short[opcode] and number < 256:
                written = _write_number(short[opcode], number, 1, binary, to)
            elif is_plain and long[opcode]:
                written = _write_number(long[opcode], number, 4, binary, to)
            number *= opcode == _PUT
        elif opcode == _LONG_PUT or is_length[opcode]:
            for place in range(min(end, size) - 1, at, -1):
                number = min(number * 256 + data[place], size + 1)
            end += number * is_length[opcode]
        if number > size:
            return
        to = written if written > to else _copy(data, at, min(end, size), binary, to)
        at = end
    length[0] = _copy(data, at, min(at + 1, size), binary, to)
