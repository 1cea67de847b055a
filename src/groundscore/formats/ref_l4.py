"""Ref-L4's prediction format: `id`, `pred_bbox` and its `format`."""

from typing import Literal

import msgspec
import numpy as np

from groundscore.arrays import Ints, pick
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances
from groundscore.data.predictions import Predictions
from groundscore.data.shapes import Four, finite_column
from groundscore.dialects.dialect import Dialect
from groundscore.dialects.reading import convert_numbers
from groundscore.errors import GroundscoreError
from groundscore.formats.format import (
    Format,
    Given,
    Job,
    Rendered,
    Submission,
    Writer,
    as_numbers,
    file_stem,
)
from groundscore.formats.unread import Rivals, Unread, sample_of
from groundscore.geometry.boxes import Boxes
from groundscore.rules.registry import rules_of


class _Row(msgspec.Struct, gc=False):
    id: int | str
    pred_bbox: Four | None
    format: Literal["xyxy", "xywh"]


class _OneBoxEach(Submission, kw_only=True):
    rows: list[_Row]

    def rivals(self, positions: Ints) -> Rivals | None:
        entries = sample_of(positions)
        return self.unread.rivals({}, entries, positions[entries]) if self.unread else None

    def decode(
        self, benchmark: Benchmark, entries: Ints, queries: Ints, dialect: Dialect | None
    ) -> Predictions:
        rows = pick(self.rows, entries)
        values = finite_column([row.pred_bbox for row in rows], 4, "a box")
        is_xywh = np.array([row.format == "xywh" for row in rows], bool)
        boxes = Boxes.absent(len(rows)) if values is None else Boxes(values, is_xywh)
        found = Predictions.found(Instances.one_each(boxes).where(boxes.present))
        sizes = benchmark.widths[queries], benchmark.heights[queries]
        return found if dialect is None else convert_numbers(found, dialect, *sizes)


def _open(given: Given) -> Submission:
    rows, rest = given.table.rows_and_rest(_Row)
    return _OneBoxEach(
        source=given.table.source,
        ids=[str(row.id) for row in rows],
        rows=rows,
        unread=Unread(given.table.source, rest, given.columns),
        cut_off=given.whole_table.lost_last_line,
    )


def _render(job: Job) -> Rendered:
    """The leading box of every query, in the form it came in. An empty one is no answer."""
    benchmark = job.benchmark
    if rules_of(benchmark).wants_all:
        raise GroundscoreError(
            f"{benchmark.name} asks for every instance, and Ref-L4's format holds one box a query. "
            "Use --to coco."
        )
    predictions, warnings = job.lined_up()
    best = predictions.instances.best()
    boxes = best.boxes_in(benchmark.widths, benchmark.heights)
    rows = [
        {"id": id_, "pred_bbox": (0.0,) * 4, "format": "xyxy"} for id_ in as_numbers(benchmark.ids)
    ]
    for query, box, is_xywh in zip(best.owners, boxes.values.tolist(), boxes.is_xywh, strict=True):
        rows[query] |= {"pred_bbox": box, "format": "xywh" if is_xywh else "xyxy"}
    if benchmark.rules != "ref-l4":
        warnings.append("Ref-L4's evaluator takes an IoU on the threshold for a miss, unlike ours.")
    return Rendered(msgspec.json.encode(rows), len(rows), warnings)


FORMAT = Format(
    lambda given: {"id", "pred_bbox", "format"} <= given.table.keys,
    _open,
    Writer("ref-l4", _render, lambda name: f"{file_stem(name)}.json", True, task="box"),
)
