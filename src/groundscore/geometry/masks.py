"""Many run-length masks in a few arrays."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from groundscore.arrays import Bools, Bytes, Floats, Ints, ints, offsets_of
from groundscore.errors import BadRows
from groundscore.geometry import runlength_kernels as kernels
from groundscore.records import Record
from groundscore.threads import on_all_cores

MAX_SIDE = 32_768
_CHARACTERS_PER_THREAD = 2**20
_STRINGS_AT_ONCE = 128


class Masks(Record, eq=False):
    """Checked COCO run-length strings. An instance with no mask has an empty string and size 0.

    `spans` (n, 2) locates each string in `text`, which selections share rather than copy.
    `extents` (n, 4) is the tight box as xyxy, all zeros for an empty mask.
    """

    text: Bytes
    spans: Ints
    widths: Ints
    heights: Ints
    areas: Ints
    extents: Ints
    checksums: Ints

    @classmethod
    def from_strings(cls, strings: Sequence[str], widths: Ints, heights: Ints) -> Self:
        """Check and measure the strings. Raises `BadRows` for any that is corrupt."""
        count = len(strings)
        too_large = np.maximum(widths, heights) > MAX_SIDE
        if too_large.any():
            cause = f"a mask is larger than the limit of {MAX_SIDE:,} pixels a side"
            raise BadRows(np.flatnonzero(too_large), cause, "Check the photo's width and height.")
        offsets = offsets_of(ints(map(len, strings), count))
        text = np.empty(offsets[-1], np.uint8)
        spans = np.column_stack([offsets[:-1], offsets[1:]])
        areas, checksums = np.zeros((2, count), np.int64)
        extents = np.zeros((count, 4), np.int64)

        def measure(own: slice) -> None:
            _join(strings[own], offsets[own], text)
            given = spans[own], widths[own], heights[own], _edge_buffer(spans[own])
            kernels.measure(len(given[0]), text, *given, areas[own], extents[own], checksums[own])

        on_all_cores(measure, count, len(text) // _CHARACTERS_PER_THREAD)
        if (areas == kernels.CORRUPT).any():
            raise BadRows(
                np.flatnonzero(areas == kernels.CORRUPT),
                "a run-length string is corrupt or does not add up to the mask's size",
                "Encode masks with pycocotools.mask.encode and store counts.decode().",
            )
        return cls(text, spans, widths, heights, areas, extents, checksums)

    @classmethod
    def absent(cls, count: int) -> Self:
        """Rows for instances that have no mask."""
        return cls.from_strings([""] * count, *np.zeros((2, count), np.int64))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The masks of all parts, in order."""
        shifts = offsets_of([len(part.text) for part in parts])
        return cls(
            np.concatenate([part.text for part in parts]),
            np.concatenate(
                [part.spans + shift for part, shift in zip(parts, shifts, strict=False)]
            ),
            np.concatenate([part.widths for part in parts]),
            np.concatenate([part.heights for part in parts]),
            np.concatenate([part.areas for part in parts]),
            np.concatenate([part.extents for part in parts]),
            np.concatenate([part.checksums for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.areas)

    @property
    def present(self) -> Bools:
        """Which instances have a mask, even an empty one."""
        return self.heights > 0

    def take(self, rows: Ints) -> Self:
        """The masks at these positions."""
        columns = (self.spans, self.widths, self.heights, self.areas, self.extents, self.checksums)
        return type(self)(self.text, *(column.take(rows, axis=0) for column in columns))

    def rle(self, row: int) -> dict[str, Any]:
        """One mask as COCO writes it in JSON."""
        start, end = self.spans[row]
        size = [int(self.heights[row]), int(self.widths[row])]
        return {"size": size, "counts": self.text[start:end].tobytes().decode()}

    def pixels(self, row: int) -> Bytes:
        """One mask as a (height, width) array of 0 and 1, for drawing and training."""
        columns = np.zeros((self.widths[row], self.heights[row]), np.uint8)
        start, end = self.spans[row]
        kernels.paint(self.text, start, end, columns.size, _edge_buffer(self.spans[[row]]), columns)
        return columns.T

    def contain(self, points: Floats) -> Bools:
        """Whether the pixel under each (x, y) belongs to the mask in the same row."""
        x, y = points.T
        inside = (x >= 0) & (x < self.widths) & (y >= 0) & (y < self.heights)
        column, row = np.where(inside, points.T, 0).astype(np.int64)
        positions = np.where(inside, column * self.heights + row, -1)
        covered = np.zeros(len(self), np.uint8)
        pixels, edges = self.widths * self.heights, _edge_buffer(self.spans)
        kernels.cover(len(self), self.text, self.spans, pixels, positions, edges, covered)
        return covered.astype(bool)


def _join(strings: Sequence[str], offsets: Ints, text: Bytes) -> None:
    """In small steps, which stay in the processor's cache. "!" is outside the alphabet."""
    for start in range(0, len(strings), _STRINGS_AT_ONCE):
        some = strings[start : start + _STRINGS_AT_ONCE]
        if not (joined := "".join(some)).isascii():
            joined = "".join(string if string.isascii() else "!" * len(string) for string in some)
        text.data[offsets[start] : offsets[start] + len(joined)] = joined.encode()


def shared_pixels(rows: Masks, row_offsets: Ints, columns: Masks, column_offsets: Ints) -> Ints:
    """Each group's rows x columns matrix of common pixels, flattened and joined.

    The masks of one group have one size. The offsets may cover only a stretch of the masks.
    """

    def share(groups: slice) -> Ints:
        own = slice(groups.start, groups.stop + 1)
        return _shared_pixels(rows, row_offsets[own], columns, column_offsets[own])

    characters = _room(rows.spans[row_offsets[0] : row_offsets[-1]]).sum()
    threads = int(characters) // _CHARACTERS_PER_THREAD
    return np.concatenate(on_all_cores(share, len(row_offsets) - 1, threads))


def _shared_pixels(rows: Masks, row_offsets: Ints, columns: Masks, column_offsets: Ints) -> Ints:
    heights, widths = np.diff(row_offsets), np.diff(column_offsets)
    shared = np.zeros(int(heights @ widths), np.int64)
    if len(shared) == 0:
        return shared
    first_column = np.minimum(column_offsets[:-1], len(columns) - 1)
    characters = offsets_of(_room(columns.spans[column_offsets[0] : column_offsets[-1]]))
    room = np.diff(characters[column_offsets - column_offsets[0]]).max()
    room += _room(rows.spans[row_offsets[0] : row_offsets[-1]]).max()
    kernels.intersect(
        len(heights),
        columns.widths[first_column] * columns.heights[first_column],
        np.ascontiguousarray(row_offsets),
        rows.text,
        rows.spans,
        rows.extents,
        np.ascontiguousarray(column_offsets),
        columns.text,
        columns.spans,
        columns.extents,
        np.empty(room, np.int32),
        np.empty(2 * widths.max(), np.int64),
        shared,
    )
    return shared


def _edge_buffer(spans: Ints) -> Any:
    return np.empty(_room(spans).max(initial=0), np.int32)


def _room(spans: Ints) -> Ints:
    """The most edges that decoding each string can write."""
    return spans[:, 1] - spans[:, 0] + 1
