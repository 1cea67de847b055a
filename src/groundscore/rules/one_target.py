"""The rules for queries with one target, as in RefCOCO/+/g, aRefCOCO and Ref-L4."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from groundscore.arrays import Bools, Floats, Ints, pick, ratio
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances, Task
from groundscore.data.predictions import Predictions
from groundscore.data.tally import Matches, Sums, Tally
from groundscore.errors import count, some_ids
from groundscore.geometry.boxes import boxes_contain, corner_iou
from groundscore.geometry.masks import shared_pixels
from groundscore.rules.rules import (
    COMMON_CAUSES,
    SIZES,
    Curve,
    Faults,
    Metric,
    Rules,
    Scored,
    size_buckets,
)
from groundscore.rules.target_faults import TargetFaults

BOX_THRESHOLDS = (np.arange(50, 100, 5) / 100).astype(np.float32)
MASK_THRESHOLDS = np.arange(5, 10) / 10
_BOX_CURVE = Curve("Accuracy", "acc@0.5", BOX_THRESHOLDS.tolist())
_MASK_CURVE = Curve("Precision", "p@0.5", MASK_THRESHOLDS.tolist())
_REACH = "The share of queries whose {} reaches an IoU of {}".format
_GROUPED = {"acc@0.5": "Acc@0.5", "macc": "mAcc"}
_METRICS: dict[Task, list[Metric]] = {
    "box": [
        Metric("acc@0.5", "Acc@0.5", _REACH("box", 0.5), "headline", curve=_BOX_CURVE),
        *(Metric(f"acc@{t}", f"Acc@{t}", _REACH("box", t), "key") for t in (0.75, 0.9)),
        Metric("macc", "mAcc", "Accuracy, as the mean over the IoUs 0.5, 0.55 to 0.95", "key"),
        Metric("miou", "mIoU", "The mean IoU of the boxes", "key"),
        Metric("mean_box_acc@0.5", "Mean-box Acc@0.5", "Accuracy of the mean of an answer's boxes"),
        Metric("any_box_acc@0.5", "Any-box Acc@0.5", "The share of answers with any box that hits"),
        *(
            Metric(f"{size}_{key}", f"{title} {size}", f"{title} on {size} targets", cell=cell)
            for size in SIZES
            for key, title in _GROUPED.items()
            for cell in [("size", size, key)]
        ),
        *(
            Metric(f"class_{key}", f"Class {title}", f"The mean of each class's {title}", cell=cell)
            for key, title in _GROUPED.items()
            for cell in [("class", "mean of classes", key)]
        ),
    ],
    "mask": [
        Metric(
            "oiou",
            "oIoU",
            "All pixels in common over all pixels in either mask; also called cIoU",
            "headline",
            curve=_MASK_CURVE,
            beside="miou",  # papers confuse the two
        ),
        Metric("miou", "mIoU", "The mean IoU of the masks; also called gIoU", "key"),
        *(
            Metric(f"p@{t}", f"P@{t}", _REACH("mask", t), "detail" if at % 2 else "key")
            for at, t in enumerate(MASK_THRESHOLDS)
        ),
    ],
    "point": [Metric("point_acc", "Acc", "The share of points inside the target", "headline")],
}
_CORNERS = ("x1", "y1", "x2", "y2")


class OneTarget(Rules):
    """A box hits above a threshold if `strict`, else from it. No union is below `union_floor`.

    With `prints_groups`, the benchmark's paper gives the scores by size and class too.
    """

    strict: bool = False
    union_floor: float = 0.0
    prints_groups: bool = False

    tasks: ClassVar[tuple[Task, ...]] = ("box", "mask", "point")
    causes = COMMON_CAUSES | {
        "same class": "on another object of the target's class",
        "another class": "on an object of another class",
        "another object": "on another query's target; the data has no classes",
        "background": "on none of the photo's labelled objects",
        "elsewhere": "on no query's target; the data does not list the photo's other objects",
    }

    def metrics(self, benchmark: Benchmark, task: Task) -> Sequence[Metric]:
        if not self.prints_groups:
            return _METRICS[task]
        return [own.replace(role="paper") if own.cell else own for own in _METRICS[task]]

    def judge(
        self, benchmark: Benchmark, predictions: Predictions, task: Task, threshold: float | None
    ) -> tuple[Tally, Matches]:
        if task == "box":
            return _score_boxes(benchmark, predictions.instances, self, predictions.pools_boxes)
        return (_score_masks if task == "mask" else _score_points)(benchmark, predictions.instances)

    def hits(self, scored: Scored) -> Bools:
        return scored.tally.counts["hits"][:, 0]

    def faults(self, scored: Scored) -> Faults:
        return TargetFaults.of(scored)

    def columns(self, scored: Scored) -> dict[str, Any]:
        benchmark, found, counts = scored.benchmark, scored.matches.predicted, scored.tally.counts

        def spread(names: Iterable[str], values: Floats | None, owners: Ints) -> dict[str, Floats]:
            columns = {name: np.full(len(benchmark), np.nan) for name in names}
            for column, own in zip(
                columns.values(), () if values is None else values.T, strict=False
            ):
                column[owners] = own
            return columns

        sizes, truth = (benchmark.widths, benchmark.heights), benchmark.truth
        columns: dict[str, Any] = {
            name: counts[name] for name in ("iou", "intersection", "union") if name in counts
        }
        if scored.task == "point":
            columns |= spread("xy", found.points, found.owners)
        else:
            columns |= spread(_CORNERS, found.boxes_in(*sizes).xyxy(), found.owners)
        names = (f"truth_{corner}" for corner in _CORNERS)
        return columns | spread(names, truth.boxes_in(*sizes).xyxy(), truth.owners)

    def doubts(self, scored: Scored) -> Iterator[str]:
        several = np.flatnonzero(scored.predictions.instances.counts > 1)
        if scored.task == "mask" and len(several):
            yield (
                f"A query has one target, so further masks are ignored in "
                f"{count(len(several), 'answer')} "
                f"({some_ids(pick(scored.benchmark.ids, several))}). "
                "The one with the highest score counts, else the first. If they are parts of one "
                "object, --rules union unites them."
            )


def _box_hits(iou: Floats, rules: OneTarget) -> Bools:
    """(n, 10) verdicts at `BOX_THRESHOLDS`, for IoU in float32."""
    compare = np.greater if rules.strict else np.greater_equal
    return compare(iou.astype(np.float32)[:, None], BOX_THRESHOLDS)


def _score_boxes(
    benchmark: Benchmark, found: Instances, rules: OneTarget, pool: bool
) -> tuple[Tally, Matches]:
    """Judge each query's leading box. `pool` adds Kosmos-2's two metrics over all its boxes."""
    sizes = benchmark.widths, benchmark.heights
    truth, best = benchmark.truth.boxes_in(*sizes), found.best()
    corners = truth.xyxy()
    iou = np.zeros(len(benchmark))
    iou[best.owners] = corner_iou(
        best.boxes_in(*sizes).xyxy(), corners[best.owners], union_floor=rules.union_floor
    )
    hits = _box_hits(iou, rules)
    in_size = size_buckets(truth.xywh())[:, None] == np.arange(len(SIZES))
    in_size &= benchmark.measurable[:, None]
    counts = {
        "queries": np.ones(len(benchmark), bool),
        "iou": iou,
        "hits": hits,
        "size_queries": in_size,
        "size_hits": in_size & hits[:, :1],
        "size_levels": in_size * hits.sum(axis=1, keepdims=True),
    }
    if pool:
        counts |= _pooled_hits(found, found.boxes_in(*sizes).xyxy(), corners, rules)
    labels = benchmark.columns.get("class")
    classes = None if labels is None else list(map(str, labels))
    return Tally(counts, _box_metrics, classes, tuple(_GROUPED)), _matches(best, iou)


def _pooled_hits(
    found: Instances, boxes: Floats, truth: Floats, rules: OneTarget
) -> dict[str, Bools]:
    owners = found.owners
    any_hit = np.zeros(len(found), bool)
    any_hit[owners[_box_hits(corner_iou(boxes, truth[owners]), rules)[:, 0]]] = True
    sums = np.zeros((len(found), 4), np.float32)
    for total, side in zip(sums.T, boxes.T, strict=True):  # `at` is quick only in one dimension
        np.add.at(total, owners, side.astype(np.float32))
    means = sums / np.maximum(found.counts, 1).astype(np.float32)[:, None]
    return {
        "mean_box_hit": _box_hits(corner_iou(means, truth), rules)[:, 0],
        "any_box_hit": any_hit,
    }


def _box_metrics(sums: Sums) -> dict[str, Floats]:
    queries, hits, levels = sums["queries"], sums["hits"], len(BOX_THRESHOLDS)
    metrics = {
        "acc@0.5": ratio(hits[..., 0], queries),
        "acc@0.75": ratio(hits[..., 5], queries),
        "acc@0.9": ratio(hits[..., 8], queries),
        "macc": ratio(hits.sum(axis=-1), queries * levels),
        "miou": ratio(sums["iou"], queries),
    }
    if "any_box_hit" in sums:
        metrics["mean_box_acc@0.5"] = ratio(sums["mean_box_hit"], queries)
        metrics["any_box_acc@0.5"] = ratio(sums["any_box_hit"], queries)
    for place, size in enumerate(SIZES):
        within = sums["size_queries"][..., place]
        metrics[f"{size}_acc@0.5"] = ratio(sums["size_hits"][..., place], within)
        metrics[f"{size}_macc"] = ratio(sums["size_levels"][..., place], within * levels)
    return metrics


def _score_masks(benchmark: Benchmark, found: Instances) -> tuple[Tally, Matches]:
    """Judge each query's leading mask at the photo's own resolution."""
    truth, best = benchmark.truth.masks, found.best()
    assert truth is not None
    shared, union = np.zeros(len(benchmark), np.int64), truth.areas.copy()
    if best.masks is not None:
        # An object's sentences follow one another. As one group, they have its mask decoded once.
        firsts = np.flatnonzero(np.diff(truth.spans, axis=0, prepend=-1).any(axis=1))
        rows, columns = best.offsets[np.append(firsts, len(best))], np.arange(len(firsts) + 1)
        shared[best.owners] = shared_pixels(best.masks, rows, truth.take(firsts), columns)
        union[best.owners] += best.masks.areas
    union -= shared
    iou = shared / np.maximum(union, 1)
    counts = {
        "queries": np.ones(len(benchmark), bool),
        "iou": iou,
        "hits": iou[:, None] >= MASK_THRESHOLDS,
        "intersection": shared,
        "union": union,
    }
    return Tally(counts, _mask_metrics), _matches(best, iou)


def _mask_metrics(sums: Sums) -> dict[str, Floats]:
    return {
        "oiou": ratio(sums["intersection"], sums["union"]),
        "miou": ratio(sums["iou"], sums["queries"]),
        **{
            f"p@{threshold}": ratio(sums["hits"][..., place], sums["queries"])
            for place, threshold in enumerate(MASK_THRESHOLDS)
        },
    }


def points_inside(benchmark: Benchmark, queries: Ints, points: Floats) -> Bools:
    """Whether each point lies in its query's mask, or in its box where there is no mask."""
    truth = benchmark.truth.take(queries)
    boxes = truth.boxes_in(benchmark.widths[queries], benchmark.heights[queries])
    inside = boxes_contain(boxes.xyxy(), points)
    if truth.masks is None:
        return inside
    return np.where(truth.masks.present, truth.masks.contain(points), inside)


def _score_points(benchmark: Benchmark, found: Instances) -> tuple[Tally, Matches]:
    """Judge each query's leading point."""
    best, hit = found.best(), np.zeros(len(benchmark), bool)
    if best.points is not None:
        hit[best.owners] = points_inside(benchmark, best.owners, best.points)
    counts = {"queries": np.ones(len(benchmark), bool), "hits": hit[:, None]}
    return Tally(counts, _point_metrics), _matches(best, hit.astype(float))


def _point_metrics(sums: Sums) -> dict[str, Floats]:
    return {"point_acc": ratio(sums["hits"][..., 0], sums["queries"])}


def _matches(best: Instances, iou: Floats) -> Matches:
    annotators, partners = np.zeros(len(best), np.int64), np.zeros(best.total, np.int64)
    return Matches(best, annotators, partners, iou[best.owners])
