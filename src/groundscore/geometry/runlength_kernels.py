"""Loops over COCO's compressed run-length strings, which never become pixels.

A mask is read down its columns. Its *edges* are the positions at which each run ends, so the
foreground is the spans from edge 0 to edge 1, from edge 2 to edge 3, and so on. Rows of `spans`
are (start, end) in `text`, and rows of `extents` are (x1, y1, x2, y2).
"""

from typing import Any

import numpy as np

from groundscore.geometry.native import kernel

Pointer = Any

CORRUPT = -1
_MAX_BITS = 35
_NO_NUMBER = -(2**62)
_SPANS_AT_ONCE = 8
# With sides up to 2^15, multiplying by a reciprocal of so many bits divides exactly.
_EXACT_BITS = 45


def _signed(symbol: int) -> int:
    return (symbol ^ 16) - 16


def _number(text: Pointer, at: int, end: int) -> tuple[int, int]:
    """The number that starts at `at`, and where the next one does."""
    symbol = text[at] - 48
    if symbol & ~31 == 0:  # most lengths differ little from the last column's
        return _signed(symbol), at + 1
    if symbol & ~31 == 32 and at + 1 < end and (text[at + 1] - 48) & ~31 == 0:
        return symbol & 31 | _signed(text[at + 1] - 48) << 5, at + 2
    number = bits = 0
    while symbol & ~31 == 32 and at + 1 < end and bits + 5 < _MAX_BITS:
        number |= (symbol & 31) << bits
        at, bits = at + 1, bits + 5
        symbol = text[at] - 48
    return _NO_NUMBER if symbol & ~31 else number | _signed(symbol) << bits, at + 1


def _decode(text: Pointer, start: int, end: int, pixels: int, edges: Pointer, at: int) -> int:
    """Write a string's edges from `edges[at]` on, the last one twice. Return their number.

    They need room for one more than the string has characters.
    """
    first, position, inside, outside = at, 0, 0, 0
    if start < end:
        position, start = _number(text, start, end)
        edges[at] = position
        at += 1
    signs = position
    while start < end:
        change, start = _number(text, start, end)
        inside += change
        edges[at] = position = position + inside
        signs |= inside | position
        at += 1
        if start < end:
            change, start = _number(text, start, end)
            outside += change
            edges[at] = position = position + outside
            signs |= outside | position
            at += 1
    edges[at] = position
    return at - first if position == pixels and signs >= 0 else CORRUPT


@kernel
def paint(text: Pointer, start: int, end: int, pixels: int, edges: Pointer, flat: Pointer) -> None:
    """Set one mask's foreground to 1 in `flat`, which starts as zeros."""
    for edge in range(1, _decode(text, start, end, pixels, edges, 0), 2):
        for position in range(edges[edge - 1], edges[edge]):
            flat[position] = 1


@kernel
def measure(
    count: int,
    text: Pointer,
    spans: Pointer,
    widths: Pointer,
    heights: Pointer,
    edges: Pointer,
    areas: Pointer,
    extents: Pointer,
    checksums: Pointer,
) -> None:
    """Fill in each mask's area (or CORRUPT), its tight box, and a checksum of its runs."""
    for mask in range(count):
        height = heights[mask]
        pixels = widths[mask] * height
        runs = _decode(text, spans[2 * mask], spans[2 * mask + 1], pixels, edges, 0)
        area = checksum = bottom = last = 0
        top, first, reciprocal = height, pixels, (1 << _EXACT_BITS) // max(height, 1) + 1
        for span in range(runs >> 1):
            start, end = edges[2 * span], edges[2 * span + 1]
            if start == end:
                continue
            column_start = (start * reciprocal >> _EXACT_BITS) * height
            top, bottom = min(top, start - column_start), max(bottom, end - column_start)
            area += end - start
            checksum = checksum * 31 + start * 7 + end
            first, last = min(first, start), end - 1
        areas[mask] = CORRUPT if runs == CORRUPT else area
        checksums[mask] = checksum
        if bottom > height:  # a span goes on in the next column
            top, bottom = 0, height
        if area > 0:
            extents[4 * mask], extents[4 * mask + 1] = first // height, top
            extents[4 * mask + 2], extents[4 * mask + 3] = last // height + 1, bottom


def _apart(first: Pointer, i: int, second: Pointer, j: int) -> bool:
    left, right = max(first[4 * i], second[4 * j]), min(first[4 * i + 2], second[4 * j + 2])
    top, bottom = max(first[4 * i + 1], second[4 * j + 1]), min(first[4 * i + 3], second[4 * j + 3])
    return bool(left >= right or top >= bottom)


def _skip(edges: Pointer, first: int, end: int, position: int) -> int:
    """The start of a span, from `first` on, before which none reaches `position`."""
    spans = (end - first) >> 1
    while spans > 1:
        half = spans >> 1
        first += 2 * half * (edges[first + 2 * half] <= position)
        spans -= half
    return first


def _common(edges: Pointer, i: int, j: int) -> Any:
    return max(np.int32(0), np.int32(min(edges[i + 1], edges[j + 1]) - max(edges[i], edges[j])))


def _shared_in_step(edges: Pointer, i: int, j: int) -> Any:
    """What the next spans share pair by pair, or -1 if one also reaches the other mask's next.

    With a fixed count, 32 bits and no branch, the compiler makes vector instructions of this.
    """
    shared = signs = np.int32(0)
    for span in range(_SPANS_AT_ONCE):
        a, b = i + 2 * span, j + 2 * span
        shared = np.int32(shared + _common(edges, a, b))
        signs = np.int32(signs | (edges[b + 2] - edges[a + 1]) | (edges[a + 2] - edges[b + 1]))
    return shared if signs >= 0 else -1


def _shared_pixels(edges: Pointer, i: int, i_end: int, j: int, j_end: int) -> int:
    shared, stride = 0, 2 * _SPANS_AT_ONCE
    i, j = _skip(edges, i, i_end, edges[j]), _skip(edges, j, j_end, edges[i])
    while i + 1 < i_end and j + 1 < j_end:
        some = _shared_in_step(edges, i, j) if min(i_end - i, j_end - j) >= stride else -1
        if some >= 0:
            shared, i, j = shared + some, i + stride, j + stride
            continue
        stop = min(i + stride, i_end)
        while i + 1 < stop and j + 1 < j_end:
            shared += _common(edges, i, j)
            # A span is done once it cannot reach the other mask's next.
            i, j = i + 2 * (edges[i + 1] <= edges[j + 2]), j + 2 * (edges[j + 1] <= edges[i + 2])
    return shared


@kernel
def intersect(
    groups: int,
    pixels: Pointer,
    row_offsets: Pointer,
    row_text: Pointer,
    row_spans: Pointer,
    row_extents: Pointer,
    column_offsets: Pointer,
    column_text: Pointer,
    column_spans: Pointer,
    column_extents: Pointer,
    edges: Pointer,
    decoded: Pointer,
    shared: Pointer,
) -> None:
    """Fill `shared`, which starts as zeros, with each group's matrix of common pixels.

    A mask is decoded at most once, and only if its box touches another's. `decoded` notes the
    start and end of each column's edges; the current row's come first in `edges`.
    """
    cell = 0
    for group in range(groups):
        size, first_column = pixels[group], column_offsets[group]
        columns = column_offsets[group + 1] - first_column
        free = 0
        for row in range(row_offsets[group], row_offsets[group + 1]):
            free = max(free, row_spans[2 * row + 1] - row_spans[2 * row] + 1)
        for slot in range(columns):
            decoded[2 * slot] = -1
        for row in range(row_offsets[group], row_offsets[group + 1]):
            row_end = -1
            for slot in range(columns):
                column = first_column + slot
                if _apart(row_extents, row, column_extents, column):
                    continue
                if row_end < 0:
                    start, end = row_spans[2 * row], row_spans[2 * row + 1]
                    row_end = _decode(row_text, start, end, size, edges, 0)
                if decoded[2 * slot] < 0:
                    start, end = column_spans[2 * column], column_spans[2 * column + 1]
                    decoded[2 * slot] = free
                    free += max(0, _decode(column_text, start, end, size, edges, free))
                    decoded[2 * slot + 1] = free
                    free += 1
                shared[cell + slot] = _shared_pixels(
                    edges, 0, row_end, decoded[2 * slot], decoded[2 * slot + 1]
                )
            cell += columns


@kernel
def cover(
    count: int,
    text: Pointer,
    spans: Pointer,
    pixels: Pointer,
    positions: Pointer,
    edges: Pointer,
    covered: Pointer,
) -> None:
    """Mark in `covered`, which starts as zeros, each mask whose foreground holds its position."""
    for mask in range(count):
        runs = _decode(text, spans[2 * mask], spans[2 * mask + 1], pixels[mask], edges, 0)
        for edge in range(1, runs, 2):
            if edges[edge - 1] <= positions[mask] < edges[edge]:
                covered[mask] = 1


def _add_span(edges: Pointer, first: int, at: int, start: int, end: int) -> int:
    """Append a span to the mask from `edges[first]` on, joined to the last if they touch."""
    if at > first and start <= edges[at - 1]:
        edges[at - 1] = max(edges[at - 1], end)
    elif start < end:
        edges[at], edges[at + 1] = start, end
        at += 2
    return at


def _close(edges: Pointer, first: int, at: int, pixels: int) -> int:
    if at == first or edges[at - 1] < pixels:
        edges[at] = pixels
        at += 1
    return at


@kernel
def resample(
    masks: int,
    text: Pointer,
    spans: Pointer,
    width: int,
    height: int,
    edges: Pointer,
    new_width: int,
    new_height: int,
    columns: Pointer,
    rows_before: Pointer,
    new_edges: Pointer,
    new_offsets: Pointer,
) -> None:
    """Write the edges of masks of one size at another, and where each mask's end.

    New column x shows `columns[x]`, and `rows_before[y]` new rows show a row above y.
    """
    for mask in range(masks):
        runs = _decode(text, spans[2 * mask], spans[2 * mask + 1], width * height, edges, 0)
        first, at = 1, new_offsets[mask]
        for x in range(new_width):
            top = columns[x] * height
            while first < runs and edges[first] <= top:
                first += 2
            edge = first
            while edge < runs and edges[edge - 1] < top + height:
                start = x * new_height + rows_before[max(edges[edge - 1] - top, 0)]
                end = x * new_height + rows_before[min(edges[edge] - top, height)]
                at = _add_span(new_edges, new_offsets[mask], at, start, end)
                edge += 2
        new_offsets[mask + 1] = _close(new_edges, new_offsets[mask], at, new_width * new_height)


@kernel
def merge(
    groups: int,
    offsets: Pointer,
    text: Pointer,
    spans: Pointer,
    pixels: Pointer,
    scratch: Pointer,
    edges: Pointer,
    edge_offsets: Pointer,
) -> None:
    """Write the edges of each group's union. `scratch` holds the union so far and the next mask."""
    for group in range(groups):
        first = at = edge_offsets[group]
        for mask in range(offsets[group], offsets[group + 1]):
            held = at - first
            for place in range(held):
                scratch[place] = edges[first + place]
            start, end = spans[2 * mask], spans[2 * mask + 1]
            stop = held + _decode(text, start, end, pixels[group], scratch, held)
            i, j, at = 0, held, first
            while i < held or j + 1 < stop:
                if j + 1 >= stop or (i < held and scratch[i] <= scratch[j]):
                    at = _add_span(edges, first, at, scratch[i], scratch[i + 1])
                    i += 2
                else:
                    at = _add_span(edges, first, at, scratch[j], scratch[j + 1])
                    j += 2
        edge_offsets[group + 1] = _close(edges, first, at, pixels[group])
