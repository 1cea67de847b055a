"""Matching every predicted instance of a query to the truths: at best, or greedily."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from groundscore.arrays import Floats, Ints, offsets_of
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances, Task
from groundscore.data.tally import Matches
from groundscore.errors import BadRows
from groundscore.geometry.assignment import assign
from groundscore.geometry.boxes import coco_iou, corner_iou
from groundscore.geometry.masks import shared_pixels
from groundscore.rules.rules import batches_of_queries

MAX_INSTANCES = 5_000
# Matching takes cubic time where all instances overlap: a few seconds at this limit.
MAX_PAIRS = 2_000_000
_CELLS_AT_ONCE = 2**18
_BOXES_AT_ONCE = 2**13  # what the processor's cache holds

# The queries' IoU matrices, flattened and joined, from their row and column offsets.
Overlap = Callable[[Ints, Ints], Floats]

_LEAST_GENERALISED_IOU = 0.5


def match_all(benchmark: Benchmark, found: Instances, task: Task) -> tuple[Ints, Floats]:
    """Per instance and annotator, its partner's position in the truth (or -1) and their IoU."""
    truth, annotators = benchmark.truth, benchmark.annotators
    check_limits(found.counts, truth.counts.reshape(-1, annotators).max(axis=1))
    overlap = overlap_of(benchmark, found, task)
    column_offsets = truth.offsets[::annotators]
    cells = offsets_of(found.counts * np.diff(column_offsets))
    cuts = np.flatnonzero(np.diff(cells[:-1] // _CELLS_AT_ONCE)) + 1
    parts = []
    for start, end in pairwise([0, *cuts.tolist(), len(found)]):
        rows = found.offsets[start : end + 1]
        iou = overlap(rows, column_offsets[start : end + 1])
        blocks = truth.offsets[start * annotators : end * annotators + 1]
        parts.append(assign(iou, np.diff(rows), blocks, annotators))
    partners, overlaps = zip(*parts, strict=True)
    return np.concatenate(partners), np.concatenate(overlaps)


def check_limits(predicted: Ints, truths: Ints) -> None:
    """Raises `BadRows` with the queries that have too many instances to match."""
    is_over = (np.maximum(predicted, truths) > MAX_INSTANCES) | (predicted * truths > MAX_PAIRS)
    if is_over.any():
        raise BadRows(
            np.flatnonzero(is_over),
            f"a query has more than the limit of {MAX_INSTANCES:,} instances that count, or of "
            f"{MAX_PAIRS:,} pairs of a prediction and a truth,",
            "Give the instances scores, or keep only the best.",
        )


def overlap_of(benchmark: Benchmark, found: Instances, task: Task) -> Overlap:
    """IoU as pycocotools finds it. Boxes are compared in the truth's own unit."""
    truth = benchmark.truth
    if task == "mask":
        return lambda rows, columns: _mask_iou(found, rows, truth, columns)
    relative = truth.boxes is not None and truth.boxes.relative
    sizes = benchmark.widths, benchmark.heights
    ours = found.boxes_in(*sizes, relative=relative).xywh()
    per_group = (side.repeat(benchmark.annotators) for side in sizes)
    theirs = truth.boxes_in(*per_group, relative=relative).xywh()

    def box_iou(rows: Ints, columns: Ints) -> Floats:
        row_of, column_of = cell_owners(rows, columns)
        iou = np.empty(len(row_of))
        for start in range(0, len(iou), _BOXES_AT_ONCE):
            some = slice(start, start + _BOXES_AT_ONCE)
            iou[some] = coco_iou(ours.take(row_of[some], 0), theirs.take(column_of[some], 0))
        return iou

    return box_iou


def _mask_iou(found: Instances, rows: Ints, truth: Instances, columns: Ints) -> Floats:
    if found.masks is None or truth.masks is None:
        return np.zeros(0)
    shared = shared_pixels(found.masks, rows, truth.masks, columns)
    touching, iou = np.flatnonzero(shared), np.zeros(len(shared))
    row_of, column_of = cell_owners(rows, columns, touching)
    both = shared[touching]
    iou[touching] = both / (found.masks.areas[row_of] + truth.masks.areas[column_of] - both)
    return iou


def cell_owners(
    row_offsets: Ints, column_offsets: Ints, cells: Ints | None = None
) -> tuple[Ints, Ints]:
    """The row and the column of each cell of the groups' matrices, or of some in order."""
    heights = np.diff(row_offsets)
    counts = np.diff(column_offsets).repeat(heights)
    starts = offsets_of(counts)
    if cells is None:
        cells = np.arange(starts[-1])
    else:
        counts = np.diff(cells.searchsorted(starts))
    shifts = column_offsets[:-1].repeat(heights) - starts[:-1]
    return np.arange(row_offsets[0], row_offsets[-1]).repeat(counts), cells + shifts.repeat(counts)


def match_greedily(benchmark: Benchmark, found: Instances) -> Matches:
    """GREC's matching of boxes: the best remaining pair, for as long as it overlaps enough.

    A box's overlap is its plain IoU with its partner, or else with the truth it fits best.
    """
    truth, sizes = benchmark.truth, (benchmark.widths, benchmark.heights)
    check_limits(found.counts, truth.counts)
    ours, theirs = found.boxes_in(*sizes).xyxy(), truth.boxes_in(*sizes).xyxy()
    scores = np.ones(found.total) if found.scores is None else np.nan_to_num(found.scores, nan=1)
    partners, overlaps = np.full(found.total, -1), np.zeros(found.total)
    for queries in batches_of_queries(found.counts * truth.counts):
        ends = slice(queries[0], queries[-1] + 2)
        rows, columns = cell_owners(found.offsets[ends], truth.offsets[ends])
        iou = corner_iou(ours[rows], theirs[columns])
        np.maximum.at(overlaps, rows, iou)
        generalised = iou - _empty_share(ours[rows], theirs[columns])
        near = np.flatnonzero((iou > 0) & (generalised >= _LEAST_GENERALISED_IOU))
        # Of equal pairs the first wins, with boxes in descending order of score and then corners.
        keys = (*ours[rows[near]].T[::-1], scores[rows[near]], generalised[near])
        near = near[np.lexsort(-np.array(keys))]
        taken = near[_first_come(rows[near], columns[near])]
        partners[rows[taken]], overlaps[rows[taken]] = columns[taken], iou[taken]
    places = np.maximum(partners - truth.offsets[found.owners], -1)
    return Matches(found, np.zeros(len(found), np.int64), places, overlaps)


@np.errstate(all="ignore")
def _empty_share(first: Floats, second: Floats) -> Floats:
    """How much of the box around both is in neither: in float32, step for step as MDETR has it."""
    a, b = first.astype(np.float32), second.astype(np.float32)

    def area(start: Floats, end: Floats) -> Floats:
        sides = np.maximum(end - start, 0)
        return sides[:, 0] * sides[:, 1]

    shared = area(np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:]))
    union = area(a[:, :2], a[:, 2:]) + area(b[:, :2], b[:, 2:]) - shared
    around = area(np.minimum(a[:, :2], b[:, :2]), np.maximum(a[:, 2:], b[:, 2:]))
    return (around - union) / around


def _first_come(rows: Ints, columns: Ints) -> list[int]:
    """The positions of the pairs whose row and column no earlier one of them has taken."""
    taken, used_rows, used_columns = [], set(), set()
    for position, (row, column) in enumerate(zip(rows.tolist(), columns.tolist(), strict=True)):
        if row not in used_rows and column not in used_columns:
            taken.append(position)
            used_rows.add(row)
            used_columns.add(column)
    return taken
