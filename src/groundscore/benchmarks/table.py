"""Our own benchmark table: one row per query."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from groundscore.arrays import Ints, ints, pick
from groundscore.benchmarks.family import Layout, Side, Split, assemble
from groundscore.data.benchmark import UNKNOWN_SIDE, Benchmark
from groundscore.data.instances import Instances
from groundscore.data.shapes import Shape, ShapeRow, are_fractions, mask_column, to_instances
from groundscore.errors import BadRows, GroundscoreError, count, first_few, naming_rows
from groundscore.files.reading import paused_gc
from groundscore.files.spreadsheet import check_width
from groundscore.files.tables import Table, files_named, open_table
from groundscore.geometry.segmentations import Polygons, Segmentation
from groundscore.rules.registry import (
    FOR_ALL_INSTANCES,
    FOR_IGNORED_REGIONS,
    FOR_ONE_TARGET,
    check_rules,
)


class _Instance(Shape, kw_only=True, gc=False):
    """One of a row's `instances`. `polygons` are what a run-length mask was filled from."""

    iscrowd: bool | None = None
    polygons: Polygons | None = None


def _with_details(truth: Instances, rows: Sequence[Any]) -> Instances:
    """The truth of these rows, with its `crowds` and `outlines`."""
    if truth.masks is None:
        return truth
    targets = [t for row in rows for t in ([row] if row.instances is None else row.instances)]
    crowds = np.array([bool(getattr(target, "iscrowd", None)) for target in targets], bool)
    return replace(truth, crowds=crowds, outlines=list(map(_outline, targets)))


def _outline(target: Shape) -> bytes:
    parts = target.segmentation
    if not isinstance(parts, list):
        parts = getattr(target, "polygons", None)
    if not parts:
        return b""
    are_points = all(len(part) == 2 for part in parts)
    return msgspec.json.encode([list(chain(*parts))] if are_points else parts)


def add_details(rows: list[dict[str, Any]], truth: Instances) -> None:
    """Write what `_with_details` reads into these rows of `Benchmark.rows`."""
    if truth.crowds is None or truth.outlines is None:
        return
    for row in rows:
        if "instances" not in row:
            keys = [key for key in Shape.__struct_fields__ if key in row]
            row["instances"] = [{key: row.pop(key) for key in keys}]
    targets = (target for row in rows for target in row["instances"])
    for target, is_crowd, outline in zip(targets, truth.crowds, truth.outlines, strict=True):
        if is_crowd:
            target["iscrowd"] = True
        if outline:
            target["polygons"] = msgspec.json.decode(outline)


class NeedsPhotos(GroundscoreError):
    """Annotations lack sizes, and their reader was given no place to look for photos."""


class _Row(ShapeRow, kw_only=True, gc=False):
    id: int | str = ""
    image: int | str
    width: Side | None = None
    height: Side | None = None
    text: int | str
    rules: str | None = None
    ignored_region: Segmentation | None = None
    instances: list[_Instance] | None = None  # type: ignore[assignment]


def read_table(
    table: Table, folders: Sequence[Path] | None = None, *, allow_fractions: bool = False
) -> Benchmark:
    """Unless its column `rules` names them, they go by its `instances` and `ignored_region`.

    Without ids, rows are numbered from 0. Sizes that it lacks are those of the photos in `folders`.
    """
    with paused_gc():
        rows, records = table.rows(_Row), table.records
    _number(table, rows)
    photos = [str(row.image) for row in rows]
    if "" in photos:
        raise GroundscoreError(
            f"{table.source}, {table.place(photos.index(''))}: has no `image`. Name its photo, or "
            "remove the row if it is no query."
        )
    widths, heights = ints(row.width or 0 for row in rows), ints(row.height or 0 for row in rows)
    if len(unsized := np.flatnonzero(widths * heights == 0)):
        sizes = sizes_of_photos(table.source, pick(photos, unsized), folders)
        widths[unsized], heights[unsized] = sizes.T
    with naming_rows(table.source, lambda position: rows[position].id):
        truth = to_instances(rows, widths, heights)
        regions = [row.ignored_region or None for row in rows]
        ignored = mask_column(regions, widths, heights, any_size=False)
        usable = truth.where(truth.has("box") | truth.has("mask")).counts
        listed = np.array([row.instances is not None for row in rows], bool)
        lacking = (usable < truth.counts) | ((usable == 0) & ~listed)
        if lacking.any():
            raise BadRows(
                np.flatnonzero(lacking),
                "there is no truth",
                "Give `xyxy`, `xywh` or `segmentation`, or `instances` ([] for a negative).",
            )
        if truth.boxes is not None and (inverted := (truth.boxes.xywh()[:, 2:] < 0).any(1)).any():
            raise BadRows(
                np.unique(truth.owners[inverted]),
                "a box has a negative width or height",
                "If the numbers are x, y, width, height, name the column `xywh`.",
            )
    numbers = map(float, truth.boxes.values.flat if truth.boxes else ())
    if not allow_fractions and are_fractions(numbers, widths, heights):
        raise GroundscoreError(
            f"{table.source}: no box reaches past the photo's first pixel, so they look like "
            "fractions. Multiply them by `width` and `height`."
        )
    if listed.any() or any(row.rules for row in rows):
        truth = _with_details(truth, rows)
    own = {field.name for field in msgspec.structs.fields(_Row)}
    extra = sorted(set().union(*records) - own)
    check_width(len(extra), table.source)
    benchmark = assemble(
        table.source,
        layout="table",
        rules=(FOR_ALL_INSTANCES if listed.any() else FOR_ONE_TARGET).name,
        ids=[row.id for row in rows],
        texts=[str(row.text) for row in rows],
        photos=photos,
        widths=widths,
        heights=heights,
        truth=truth,
        ignored=ignored,
        applies_exif=True,
        columns={name: [record.get(name) for record in records] for name in extra},
    )
    named = sorted({row.rules for row in rows if row.rules})
    if len(named) > 1:
        raise GroundscoreError(
            f"{table.source}: its column `rules` varies ({first_few(named)}). Write a table for "
            "each, or if the column means something else, rename it."
        )
    if benchmark.has_ignored and not named:
        rules = check_rules(FOR_IGNORED_REGIONS.name, benchmark, table.source)
        return replace(benchmark, rules=rules)
    source = f"{table.source}, column `rules`"
    return (
        replace(benchmark, rules=check_rules(named[0], benchmark, source)) if named else benchmark
    )


def _number(table: Table, rows: list[_Row]) -> None:
    nameless = [position for position, row in enumerate(rows) if row.id == ""]
    if 0 < len(nameless) < len(rows):
        raise GroundscoreError(
            f"{table.source}, {table.place(nameless[0])}: has no `id`, though other rows do. "
            "Give every row one, or none."
        )
    for position in nameless:
        rows[position].id = position


def sizes_of_photos(source: object, names: list[str], folders: Sequence[Path] | None) -> Ints:
    """(n, 2) the width and height of each photo as a viewer shows it."""
    lack = f"{source}: gives no `width` and `height` for"
    if folders is None:
        raise NeedsPhotos(f"{lack} {names[0]}. Add them.")
    from groundscore.data.photos import with_sizes_from_photos

    unknown = [UNKNOWN_SIDE] * len(names)
    unsized = assemble(
        source,
        layout="",
        ids=range(len(names)),
        texts=names,
        photos=names,
        widths=unknown,
        heights=unknown,
        truth=Instances(np.zeros(len(names) + 1, np.int64)),
        photo_sources=list(map(str, folders)),
        applies_exif=True,
    )
    sized = with_sizes_from_photos(unsized)
    if absent := list(dict.fromkeys(pick(names, np.flatnonzero(sized.lacks_size)))):
        raise GroundscoreError(
            f"{lack} {count(len(absent), 'photo')} that cannot be found ({first_few(absent)}). "
            "Give their folder with --images, or add the sizes."
        )
    return np.column_stack([sized.widths, sized.heights])


def _find(folder: Path, split: Split) -> list[Path]:
    return files_named(folder, [f"{split.family}_{split.key}"])[:1]


LAYOUT = Layout(
    "table",
    lambda split: f"a benchmark table {split.family}_{split.key}.jsonl",
    _find,
    lambda files, _split: read_table(open_table(files[0])),
)
