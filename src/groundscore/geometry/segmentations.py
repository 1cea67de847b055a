"""Masks as files and models give them: run lengths, polygons or pixels."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Annotated, Any

import msgspec
import numpy as np

from groundscore.arrays import Bytes, Floats, Ints, ints, offsets_of, ranges
from groundscore.errors import BadRows
from groundscore.geometry import encoding_kernels as kernels
from groundscore.geometry.masks import MAX_SIDE, Masks
from groundscore.geometry.runlength_kernels import merge
from groundscore.threads import cores, in_order

MAX_OUTLINE_PIXELS = 2_000_000
_OUTLINE_AT_ONCE = _EDGES_AT_ONCE = 2**18
_USUAL_RUNS = 2**12

_Length = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class RunLengths(msgspec.Struct, gc=False):
    """COCO's run-length mask, compressed or as a list. `size` is (height, width)."""

    counts: str | list[int]
    size: tuple[_Length, _Length]


Polygons = list[list[float]]
Segmentation = RunLengths | Polygons

_ABSENT = RunLengths("", (0, 0))


def to_masks(
    segmentations: Sequence[Segmentation | None],
    widths: Ints,
    heights: Ints,
    *,
    drop_overlap: bool = False,
    any_size: bool = False,
) -> Masks:
    """One mask per segmentation, checked against its photo's size. Raises `BadRows`.

    `drop_overlap` leaves out pixels that two polygons of one mask share, as the refer loader does.
    With `any_size`, run lengths keep their own size, for the caller to check.
    """
    with suppress(AttributeError, TypeError):  # a look at each mask's type would take as long
        return _from_compressed(segmentations, widths, heights, any_size)
    outlined = {row: mask for row, mask in enumerate(segmentations) if isinstance(mask, list)}
    filled = _fill(outlined, np.column_stack([heights, widths]), drop_overlap)
    encoded = [
        next(filled) if isinstance(mask, list) else _compressed(mask) for mask in segmentations
    ]
    present = np.array([mask is not _ABSENT for mask in encoded], bool)
    return _from_compressed(encoded, widths * present, heights * present, any_size)


def _from_compressed(encoded: Sequence[Any], widths: Ints, heights: Ints, any_size: bool) -> Masks:
    """Raises `AttributeError` or `TypeError` unless all are run lengths with a string."""
    strings = [mask.counts for mask in encoded]
    sides = chain.from_iterable([mask.size for mask in encoded])
    sizes = ints(sides, 2 * len(encoded)).reshape(-1, 2)
    if any_size:
        is_sized = sizes.all(axis=1)
        heights, widths = np.where(is_sized, sizes.T, [heights, widths]).copy()
    _check_sizes(sizes, widths, heights)
    return Masks.from_strings(strings, widths, heights)


def _compressed(given: RunLengths | None) -> RunLengths:
    if given is None:
        return _ABSENT
    lengths, size = given.counts, given.size
    if isinstance(lengths, str):
        return given
    in_range = min(size) > 0 and max(size) <= MAX_SIDE and min(lengths, default=-1) >= 0
    if not in_range or sum(lengths) != size[0] * size[1]:
        return RunLengths("!", size)  # corrupt, and reported with the other corrupt strings
    return RunLengths(to_string(ints(lengths).cumsum()), size)


def _check_sizes(sizes: Ints, widths: Ints, heights: Ints) -> None:
    expected = np.column_stack([heights, widths])
    wrong = np.flatnonzero((sizes != expected).any(axis=1))
    if len(wrong):
        raise BadRows(
            wrong,
            f"a mask has the size {sizes[wrong[0]].tolist()} where its photo has "
            f"{expected[wrong[0]].tolist()} (height, width)",
            "Resize each mask to its original photo.",
        )


def encode_dense(mask: Any) -> RunLengths:
    """A user's array or tensor of 0 and 1, or of 0 and 255. Raises `ValueError` for any other."""
    pixels = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
    is_off = pixels == 0
    for level in (1, 255):
        is_on = pixels == level
        if pixels.ndim == 2 and (is_on | is_off).all():
            return encode_pixels(is_on.cpu().numpy() if hasattr(is_on, "cpu") else is_on)
    raise ValueError(
        f"A dense mask must be (height, width) with only 0 and 1; one has the shape "
        f"{tuple(mask.shape)} and values from {float(mask.min()):g} to {float(mask.max()):g}. "
        "Threshold it first, such as `logits > 0`."
    )


def encode_pixels(pixels: Any) -> RunLengths:
    """A (height, width) array, whose non-zero entries are the mask, as run lengths."""
    return encode_two_levels(np.asarray(pixels) != 0)[0]


def encode_two_levels(values: Any) -> tuple[RunLengths, float]:
    """An array of 0 and one other value as run lengths, and that value: NaN if it has several."""
    if values.dtype not in (np.uint8, bool):
        is_on = values != 0
        level = float(values.flat[is_on.argmax()])
        if math.isnan(level) or (is_on & (values != level)).any():
            return _ABSENT, math.nan
        return encode_pixels(is_on), level
    # Turning an array takes longer than all the rest. One that lies by columns is one long column.
    rows = values.T.reshape(-1, 1) if values.flags.f_contiguous else np.ascontiguousarray(values)
    rows, width = rows.view(np.uint8), rows.shape[1]
    is_change = (rows[1:] != rows[:-1]).ravel().view(np.uint8)
    given = len(rows), width, rows, is_change, is_change[: len(is_change) // 8 * 8].view(np.int64)
    found, room = np.zeros(3, np.int64), _USUAL_RUNS
    while not found[2]:
        changes, edges = np.empty((2, room + width + 1), np.int64)
        text = np.empty(kernels.MAX_CHARACTERS_PER_RUN * len(edges), np.uint8)
        kernels.scan(*given, room, changes, np.zeros(width + 1, np.int64), edges, text, found)
        room, level, end = found.tolist()
        if level < 0:
            return _ABSENT, math.nan
    return RunLengths(text[:end].tobytes().decode(), values.shape), level


def is_blank(mask: RunLengths) -> bool:
    """Whether a mask that was encoded here has no pixel."""
    return mask.counts == to_string(ints([math.prod(mask.size)]))


def united(masks: Masks, offsets: Ints) -> Masks:
    """One mask for each group that has any: all of its masks, which are of one size, together."""
    counts = np.diff(offsets)
    firsts, counts = offsets[:-1][counts > 0], counts[counts > 0]
    several, strings = np.flatnonzero(counts > 1), []
    if len(several) == 0:
        return masks.take(firsts)
    before = offsets_of(masks.spans[:, 1] - masks.spans[:, 0] + 1)
    room = before[firsts + counts] - before[firsts]
    cuts = np.flatnonzero(np.diff(room[several].cumsum() // _EDGES_AT_ONCE)) + 1
    for some in np.split(several, cuts):
        spans = masks.spans[ranges(firsts[some], counts[some])]
        pixels = masks.widths[firsts[some]] * masks.heights[firsts[some]]
        scratch, edges = np.empty((2, room[some].sum()), np.int64)
        groups, found = offsets_of(counts[some]), np.zeros(len(some) + 1, np.int64)
        merge(len(some), groups, masks.text, spans, pixels, scratch, edges, found)
        strings += to_strings(edges, found)
    made = Masks.from_strings(
        strings, masks.widths[firsts[several]], masks.heights[firsts[several]]
    )
    firsts[several] = len(masks) + np.arange(len(several))
    return Masks.join([masks, made]).take(firsts)


def to_string(edges: Ints) -> str:
    """COCO's string for runs that end at these positions."""
    return to_strings(edges, np.array([0, len(edges)]))[0]


def to_strings(edges: Ints, offsets: Ints) -> list[str]:
    """As `to_string`, for the edges of several masks."""
    text = np.empty(kernels.MAX_CHARACTERS_PER_RUN * offsets[-1], np.uint8)
    written = np.zeros(len(offsets), np.int64)
    kernels.compress(len(offsets) - 1, edges, offsets, text, written)
    return _cut(text, written)


def _cut(text: Bytes, offsets: Ints) -> list[str]:
    whole = text[: offsets[-1]].tobytes().decode()
    return [whole[start:end] for start, end in pairwise(offsets.tolist())]


def can_fill(polygons: Polygons) -> bool:
    """Whether these are finite x, y pairs with an outline within the limit."""
    return bool(_outlines(*_flattened([polygons]))[0] <= MAX_OUTLINE_PIXELS)


def _flattened(masks: list[Polygons]) -> tuple[Ints, Ints, Floats]:
    """Where each mask's polygons start, where each polygon's numbers do, and all the numbers."""
    polygons = list(chain.from_iterable(masks))
    starts = offsets_of(ints(map(len, polygons)))
    xy = np.fromiter(chain.from_iterable(polygons), float, starts[-1])
    return offsets_of(ints(map(len, masks))), starts, xy


def _outlines(polygon_offsets: Ints, xy_offsets: Ints, xy: Floats) -> Floats:
    """Starting from the origin also bounds how far away a small polygon may lie."""
    lengths = np.zeros(len(polygon_offsets) - 1)
    kernels.measure_outlines(len(lengths), polygon_offsets, xy_offsets, xy, lengths)
    return lengths


def _fill(outlined: dict[int, Polygons], sizes: Ints, drop_overlap: bool) -> Iterator[RunLengths]:
    """The masks of these rows, made on all cores in batches of a bounded outline."""
    rows = ints(outlined)
    polygon_offsets, xy_offsets, xy = _flattened(list(outlined.values()))
    sizes, outlines = sizes[rows], _outlines(polygon_offsets, xy_offsets, xy)
    is_fit = (outlines <= MAX_OUTLINE_PIXELS) & (sizes.max(axis=1) <= MAX_SIDE)
    if not is_fit.all():
        raise BadRows(
            rows[~is_fit],
            "a polygon is not a list of finite x, y pairs within the size limits",
            "Write it as [x1, y1, x2, y2, ...] in pixels of the photo.",
        )

    def fill_some(batch: tuple[int, int]) -> list[str]:
        start, end = batch
        own, outline = polygon_offsets[start : end + 1], float(outlines[start:end].sum())
        return _fill_batch(own, xy_offsets, xy, sizes[start:end], outline, drop_overlap)

    cuts = (np.flatnonzero(np.diff(outlines.cumsum() // _OUTLINE_AT_ONCE)) + 1).tolist()
    strings = chain.from_iterable(
        in_order(fill_some, list(pairwise([0, *cuts, len(rows)])), cores())
    )
    return map(RunLengths, strings, map(tuple, sizes.tolist()), strict=True)


def _fill_batch(
    polygon_offsets: Ints,
    xy_offsets: Ints,
    xy: Floats,
    sizes: Ints,
    outline: float,
    drop_overlap: bool,
) -> list[str]:
    masks, (first, last) = len(sizes), polygon_offsets[[0, -1]]
    # The sides that close the polygons may double the outline, and each side may round up.
    crossings = np.empty(int(2 * outline) + xy_offsets[last] - xy_offsets[first], np.int64)
    found, written = np.zeros((2, masks + 1), np.int64)
    kernels.trace(masks, sizes, polygon_offsets - first, xy_offsets[first:], xy, crossings, found)
    for start, end in pairwise(found.tolist()):
        crossings[start:end].sort()
    scratch = np.zeros(last - first, np.int64), np.empty(found[-1] + 1, np.int64)
    text = np.empty(kernels.MAX_CHARACTERS_PER_RUN * (found[-1] + masks), np.uint8)
    kernels.unite(masks, sizes, drop_overlap, crossings, found, *scratch, text, written)
    return _cut(text, written)
