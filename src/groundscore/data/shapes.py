"""Instances as rows write them: in our tables, and in COCO-style files."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from groundscore.arrays import Floats, Ints, ints, matrix, offsets_of, owners_of
from groundscore.data.instances import Instances
from groundscore.errors import BadRows
from groundscore.geometry.boxes import Boxes, looks_relative
from groundscore.geometry.masks import Masks
from groundscore.geometry.segmentations import Polygons, Segmentation, to_masks

Four = tuple[float, float, float, float]

_SMALLEST_REAL_SIDE = 32
_LARGEST_FRACTION = 1.01  # with rounding
_LABEL_NAME = (
    r"time|sec|laten|durat|elaps|(?<![a-z])(ms|id|idx|index|hw|wh)(?![a-z])|iou|dice|area|ratio"
    r"|temperat|top_[pk]|cost|price|loss|thresh|f1|acc(?!ept)|precision|recall|size|shape|scale"
    r"|resolution|token|label|class|categor|name|phrase|correct|reward"
)
_MASK_NAME = r"mask|seg|poly|rle|contour|outline"
_SCORE_NAME = (
    r"score|conf(?!ig|us)|prob(?!lem)|logit|certain|likelihood|objectness|presence|pred\w*iou"
)


class NotFinite(BadRows):
    """Rows with NaN or infinity, which training may count as misses."""


class Shape(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One instance, in pixels of the original photo. A prediction's mask may be a file's path."""

    xyxy: Four | None = None
    xywh: Four | None = None
    point: tuple[float, float] | None = None
    segmentation: Segmentation | str | None = None
    score: float | None = None

    @property
    def is_placed(self) -> bool:
        """Whether this says where anything is."""
        return bool(self.xyxy or self.xywh or self.point or self.segmentation)


class ShapeRow(Shape, kw_only=True, omit_defaults=True, gc=False):
    """One query's row: a shape of its own, or a list of them."""

    id: int | str
    instances: list[Shape] | None = None


def shapes_of(rows: Sequence[ShapeRow]) -> tuple[list[Shape], Ints]:
    """Every row's shapes in one list, and where each row's start."""
    if all(r.instances is None and (r.xyxy or r.xywh or r.segmentation) for r in rows):
        return list(rows), np.arange(len(rows) + 1)
    groups: list[Sequence[Shape]] = [
        row.instances if row.instances is not None else (row,) if row.is_placed else ()
        for row in rows
    ]
    return list(chain.from_iterable(groups)), offsets_of(ints(map(len, groups)))


def to_instances(
    rows: Sequence[ShapeRow], widths: Ints, heights: Ints, *, any_size: bool = False
) -> Instances:
    """One group per row, given each row's photo size. Raises `BadRows` with the rows at fault.

    With `any_size`, run lengths need not have that size.
    """
    shapes, offsets = shapes_of(rows)
    owners = owners_of(offsets)
    try:
        instances = _gather(shapes, offsets, widths[owners], heights[owners], any_size)
    except BadRows as bad:
        raise type(bad)(np.unique(owners[bad.rows]), bad.cause, bad.remedy) from None
    return instances


def _gather(
    shapes: list[Shape], offsets: Ints, widths: Ints, heights: Ints, any_size: bool
) -> Instances:
    corners = [shape.xyxy for shape in shapes]
    values = finite_column([shape.xyxy or shape.xywh for shape in shapes], 4, "a box")
    instances = Instances(
        offsets,
        None if values is None else Boxes(values, np.array([c is None for c in corners])),
        mask_column([shape.segmentation or None for shape in shapes], widths, heights, any_size),
        finite_column([shape.point for shape in shapes], 2, "a point"),
        score_column([shape.score for shape in shapes]),
    )
    placed = instances.has("box") | instances.has("mask") | instances.has("point")
    if not placed.all():
        raise BadRows(
            np.flatnonzero(~placed),
            "an instance has no `xyxy`, `xywh`, `point` or `segmentation`",
            "Name its shape with one of these keys.",
        )
    return instances


def is_score_name(name: str) -> bool:
    """Whether a key says that it holds a model's confidence."""
    return re.search(_SCORE_NAME, name.lower()) is not None


def is_mask_name(name: str) -> bool:
    """Whether a key says that it holds a mask."""
    return re.search(_MASK_NAME, name.lower()) is not None


def is_label_name(name: str) -> bool:
    """Whether a key says that it only describes a prediction, as a time, a size or a class do."""
    return re.search(_LABEL_NAME, name.lower()) is not None


def leading_outlines(masks: Sequence[object], instances: Instances) -> Floats | None:
    """(groups, 4) the corners around each leading polygon, which filling would clip to the photo.

    `masks` has an entry for each instance. None if there is no polygon, or there are boxes.
    """
    if instances.boxes is not None or list not in map(type, masks):
        return None
    places = np.arange(instances.total, dtype=float)[:, None]
    best = Instances(instances.offsets, points=places, scores=instances.scores).best()
    assert best.points is not None
    corners = np.full((len(instances), 4), np.nan)
    for group, place in zip(best.owners.tolist(), best.points[:, 0].tolist(), strict=True):
        if isinstance(mask := masks[int(place)], list) and (numbers := list(chain(*mask))):
            xs, ys = numbers[::2], numbers[1::2]
            corners[group] = min(xs), min(ys), max(xs), max(ys)
    return corners


def are_fractions(numbers: Iterable[float], widths: Ints, heights: Ints) -> bool:
    """Whether all lie within the first pixel, as real shapes do only on toy photos."""
    if (np.minimum(widths, heights) < _SMALLEST_REAL_SIDE).any():
        return False
    has_decimals = False
    for number in numbers:
        if number > _LARGEST_FRACTION:
            return False
        has_decimals |= number % 1 > 0
    return has_decimals


def mask_column(given: list[Any], widths: Ints, heights: Ints, any_size: bool) -> Masks | None:
    """A mask for each photo size, or None if none is given. Raises `BadRows`."""
    if not any(given):
        return None
    kinds = set(map(type, given))
    if any(issubclass(kind, str) for kind in kinds):
        raise BadRows(
            (row for row, mask in enumerate(given) if isinstance(mask, str)),
            "a mask is text, or an array with other values than 0 and 1,",
            "Give run lengths, polygons, or a (height, width) array of 0 and 1.",
        )
    if list in kinds:
        outlined = {row: mask for row, mask in enumerate(given) if isinstance(mask, list)}
        _refuse_other_lists(outlined, widths, heights)
        given = [_joined_pairs(mask) if isinstance(mask, list) else mask for mask in given]
    return to_masks(given, widths, heights, any_size=any_size)


def _refuse_other_lists(outlined: dict[int, Polygons], widths: Ints, heights: Ints) -> None:
    """Rows of pixels and fractions both pass for polygons, and would score 0."""
    sizes = list(zip(heights.tolist(), widths.tolist(), strict=True))
    if dense := [
        row
        for row, parts in outlined.items()
        if (len(parts), len(parts[0])) == sizes[row] and len(set(chain(*parts))) <= 2
    ]:
        raise BadRows(
            dense, "a mask is a list of pixels", "Encode it with pycocotools.mask.encode."
        )
    numbers = (number for parts in outlined.values() for part in parts for number in part)
    if are_fractions(numbers, widths, heights):
        remedy = "Multiply them by the photo's width and height."
        raise BadRows(outlined, "the polygons look like fractions", remedy)


def _joined_pairs(parts: Polygons) -> Polygons:
    """`[[x, y], [x, y], ...]` is one polygon, as OpenCV and LabelMe write it."""
    return [list(chain(*parts))] if all(len(part) == 2 for part in parts) else parts


def score_column(scores: list[float | None]) -> Floats | None:
    """As `finite_column`, for single numbers."""
    absent = scores.count(None)
    if absent == len(scores):
        return None
    column = np.array(scores, float)
    if np.count_nonzero(~np.isfinite(column)) > absent:
        finite_column([None if score is None else (score,) for score in scores], 1, "a score")
    return column


def finite_column(
    values: Sequence[Iterable[float] | None], length: int, what: str
) -> Floats | None:
    """(n, length) numbers with NaN for None, or None if all are. Raises `BadRows` for real NaN."""
    if not any(values):
        return None
    blank = (np.nan,) * length
    column = matrix([value or blank for value in values], length)
    doubtful = dict.fromkeys((np.flatnonzero(~np.isfinite(column)) // length).tolist())
    if bad := [row for row in doubtful if values[row]]:
        raise NotFinite(
            bad,
            f"{what} holds NaN or infinity",
            "Write finite numbers, or leave the instance out where the model found nothing.",
        )
    return column


class CocoShape(msgspec.Struct, kw_only=True, gc=False):
    """`bbox` is xywh, in pixels or as fractions. An empty list stands for no shape."""

    image_id: int | str
    bbox: tuple[float, ...] | None = None
    segmentation: Segmentation | str | None = None
    score: float | None = None
    iscrowd: bool = False


def group_shapes(
    shapes: Sequence[CocoShape],
    owners: Ints,
    widths: Ints,
    heights: Ints,
    *,
    any_size: bool = False,
) -> Instances:
    """One group per photo size given, each in the file's order. Raises `BadRows` with groups."""
    try:
        flat = _flat_instances(shapes, widths[owners], heights[owners], any_size)
    except BadRows as bad:
        raise type(bad)(owners[bad.rows], bad.cause, bad.remedy) from None
    offsets = offsets_of(np.bincount(owners, minlength=len(widths)))
    return flat.regroup(np.argsort(owners, kind="stable"), offsets)


def _flat_instances(
    shapes: Sequence[CocoShape], widths: Ints, heights: Ints, any_size: bool
) -> Instances:
    boxes = [shape.bbox for shape in shapes]
    if not {4}.issuperset(map(len, filter(None, boxes))):
        bad = [row for row, box in enumerate(boxes) if box and len(box) != 4]
        raise BadRows(bad, "`bbox` does not hold four numbers", "Write [x, y, width, height].")
    xywh = finite_column(boxes, 4, "a box")
    instances = Instances(
        np.array([0, len(shapes)]),
        None if xywh is None else Boxes.from_xywh(xywh, relative=looks_relative(xywh)),
        mask_column([shape.segmentation or None for shape in shapes], widths, heights, any_size),
        scores=score_column([shape.score for shape in shapes]),
    )
    placed = instances.has("box") | instances.has("mask")
    if not placed.all():
        cause = "there is neither `bbox` nor `segmentation`"
        raise BadRows(np.flatnonzero(~placed), cause, "Add one, or remove the row.")
    return instances
