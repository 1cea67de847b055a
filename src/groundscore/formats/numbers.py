"""Shapes that a file gives as numbers, in pixels of their photos."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from groundscore.arrays import Floats, Ints
from groundscore.data.predictions import Predictions
from groundscore.data.shapes import (
    CocoShape,
    Shape,
    ShapeRow,
    leading_outlines,
    shapes_of,
    to_instances,
)
from groundscore.dialects.dialect import Dialect
from groundscore.dialects.frames import Projection
from groundscore.dialects.reading import convert_numbers


def in_pixels(
    rows: Sequence[ShapeRow],
    dialect: Dialect | None,
    widths: Ints,
    heights: Ints,
    input_sizes: Floats | None = None,
) -> Predictions:
    """Without a dialect the numbers are pixels: of the `input_sizes`, or else of the photos."""
    if dialect is None and input_sizes is None:
        predictions = Predictions.found(to_instances(rows, widths, heights, any_size=True))
    else:
        reading = dialect or Dialect("pixels")
        frames = np.full((len(rows), 2), np.nan) if input_sizes is None else input_sizes
        moved = list(rows)
        for at, row in enumerate(rows):
            if any(isinstance(shape.segmentation, list) for shape in row.instances or (row,)):
                projection = reading.projection(int(widths[at]), int(heights[at]), frames[at])
                listed = row.instances and [with_outline(s, projection) for s in row.instances]
                moved[at] = structs.replace(with_outline(row, projection), instances=listed)
        found = Predictions.found(to_instances(moved, widths, heights, any_size=True))
        predictions = convert_numbers(found, reading, widths, heights, input_sizes)
    if predictions.instances.masks is None:
        return predictions
    return with_written_outlines(predictions, [s.segmentation for s in shapes_of(rows)[0]])


def with_outline[Outlined: Shape | CocoShape](shape: Outlined, projection: Projection) -> Outlined:
    """The shape with its polygons in pixels. Run lengths have a size of their own."""
    polygons = shape.segmentation
    if not isinstance(polygons, list) or any(len(part) % 2 for part in polygons):
        return shape
    return structs.replace(shape, segmentation=list(map(projection.polygon, polygons)))


def with_written_outlines(predictions: Predictions, masks: Sequence[object]) -> Predictions:
    """With the polygons' corners as they were written, by which a wrong frame shows."""
    corners = leading_outlines(masks, predictions.instances)
    return predictions if corners is None else replace(predictions, written=corners)
