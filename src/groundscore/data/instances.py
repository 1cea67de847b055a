"""Groups of boxes, masks and points, kept as flat columns with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from groundscore.arrays import Bools, Floats, Ints, offsets_of, owners_of, pick, ranges
from groundscore.geometry.boxes import Boxes
from groundscore.geometry.masks import Masks

Task = Literal["box", "mask", "point"]


@dataclass(frozen=True, eq=False)
class Instances:
    """Group g holds the instances from `offsets[g]` to `offsets[g + 1]`.

    A column is None if no instance has that shape. Within a column, NaN (or a mask of size 0)
    marks an instance that lacks it. `points` is (n, 2) as x, y in pixels.

    Only a truth has `crowds`, which marks COCO's crowds, and `outlines`: the polygons that each
    mask was filled from, as JSON (or empty), for rules that fill them again at another size.
    """

    offsets: Ints
    boxes: Boxes | None = None
    masks: Masks | None = None
    points: Floats | None = None
    scores: Floats | None = None
    crowds: Bools | None = None
    outlines: list[bytes] | None = None

    @classmethod
    def one_each(cls, boxes: Boxes, masks: Masks | None = None) -> Self:
        """One instance in each group."""
        return cls(np.arange(len(boxes) + 1), boxes, masks)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The groups of all parts, in order. A shape that only some parts have is absent."""
        if len(parts) == 1:
            return parts[0]
        filled = [part for part in parts if part.total]
        boxes = [part.boxes for part in filled if part.boxes is not None]
        masks = [part.masks for part in filled if part.masks is not None]

        def column(name: str, *shape: int) -> Floats | None:
            values = [getattr(part, name) for part in filled]
            if all(value is None for value in values):
                return None
            return np.concatenate(
                [
                    np.full((part.total, *shape), np.nan) if value is None else value
                    for part, value in zip(filled, values, strict=True)
                ]
            )

        relative = bool(boxes) and boxes[0].relative
        crowds = outlines = None
        if any(part.crowds is not None for part in filled):
            marks = (np.zeros(p.total, bool) if p.crowds is None else p.crowds for p in filled)
            crowds = np.concatenate(list(marks))
        if any(part.outlines is not None for part in filled):
            outlines = [own for part in filled for own in part.outlines or [b""] * part.total]
        return cls(
            offsets_of(np.concatenate([part.counts for part in parts])),
            Boxes.join([p.boxes or Boxes.absent(p.total, relative=relative) for p in filled])
            if boxes
            else None,
            Masks.join([p.masks or Masks.absent(p.total) for p in filled]) if masks else None,
            column("points", 2),
            column("scores"),
            crowds,
            outlines,
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def total(self) -> int:
        """How many instances there are in all groups."""
        return int(self.offsets[-1])

    @property
    def counts(self) -> Ints:
        """How many instances each group has."""
        return np.diff(self.offsets)

    @property
    def owners(self) -> Ints:
        """The group of each instance."""
        return owners_of(self.offsets)

    def take(self, groups: Ints) -> Self:
        """These groups, in this order; -1 gives an empty group."""
        lengths = np.append(self.counts, 0)[groups]
        return self.regroup(ranges(self.offsets[groups], lengths), offsets_of(lengths))

    def where(self, keep: Bools) -> Self:
        """The same groups with only the marked instances."""
        if keep.all():
            return self
        return self.regroup(np.flatnonzero(keep), offsets_of(keep)[self.offsets])

    def best(self) -> Self:
        """Each group's instance with the highest score, else its first."""
        if self.counts.max(initial=0) <= 1:
            return self
        rows = self.offsets[:-1][self.counts > 0]
        if self.scores is not None:
            rows = np.lexsort((-self.scores, self.owners))[rows]  # stable, with NaN last
        return self.regroup(rows, offsets_of(self.counts > 0))

    def regroup(self, rows: Ints, offsets: Ints) -> Self:
        """The instances at these positions, in new groups."""
        if np.array_equal(rows, np.arange(self.total)):
            return replace(self, offsets=offsets)
        return type(self)(
            offsets,
            None if self.boxes is None else self.boxes.take(rows),
            None if self.masks is None else self.masks.take(rows),
            None if self.points is None else self.points[rows],
            None if self.scores is None else self.scores[rows],
            None if self.crowds is None else self.crowds[rows],
            None if self.outlines is None else pick(self.outlines, rows),
        )

    def has(self, shape: Task) -> Bools:
        """Which instances have this shape."""
        if shape == "point" and self.points is not None:
            return ~np.isnan(self.points[:, 0])
        column = {"box": self.boxes, "mask": self.masks}.get(shape)
        return np.zeros(self.total, bool) if column is None else column.present

    def with_boxes_from_masks(self) -> Self:
        """Give each instance that has only a mask the tight box around it."""
        lacking = self.has("mask") & ~self.has("box")
        if self.masks is None or not lacking.any():
            return self
        boxes = self.boxes or Boxes.absent(self.total)
        sizes = np.maximum(self.masks.widths, 1), np.maximum(self.masks.heights, 1)
        tight = Boxes.from_xyxy(self.masks.extents.astype(float))
        tight = tight.in_unit(*sizes, relative=boxes.relative)
        values = np.where(lacking[:, None], tight.values, boxes.values)
        is_xywh = np.where(lacking, tight.is_xywh, boxes.is_xywh)
        return replace(self, boxes=Boxes(values, is_xywh, boxes.relative))

    def boxes_in(self, widths: Ints, heights: Ints, *, relative: bool = False) -> Boxes:
        """Every instance's box in pixels or fractions, given each group's photo size."""
        boxes = self.with_boxes_from_masks().boxes or Boxes.absent(self.total)
        if boxes.relative == relative:
            return boxes
        owners = self.owners
        return boxes.in_unit(widths[owners], heights[owners], relative=relative)
