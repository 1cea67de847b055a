"""Locations written as special tokens: Kosmos-2, Florence-2 and PaliGemma."""

import math
import re
from typing import Any

from groundscore.dialects.found import Context, Found, Numbers
from groundscore.patterns import regex

KOSMOS_GRID = 32

_PATCHES = r"<patch_index_([0-9]{1,9})>\s*+<patch_index_([0-9]{1,9})>"
_PATCH_PAIR = regex(_PATCHES)
_KOSMOS_OBJECT = regex(
    r"(?:<phrase>([^<]*+)</phrase>\s*+)?<object>"
    r"((?:\s*+<(?:patch_index_[0-9]++|/delimiter_of_multi_objects/)>)++)"
)
_KOSMOS_OPENING = regex(r"\s*+(?:<grounding>\s*+)?+")

_FLORENCE_RUN = regex(r"(?:<(?:loc_[0-9]{1,4}|sep|/?poly)>\s*+)++")
_FLORENCE_BIN = regex(r"<loc_([0-9]++)>")

_PALIGEMMA_RUN = regex(r"(?:<loc[0-9]{4}>\s*+){4,}+")
_PALIGEMMA_BIN = regex(r"[0-9]{4}")


def patch_box(first: Any, last: Any) -> tuple[Any, Any, Any, Any]:
    """Two cells' centres as fractions, or their outer edges if they share a row or column.

    The cells are whole numbers, or arrays of them.
    """
    (top, left), (bottom, right) = divmod(first, KOSMOS_GRID), divmod(last, KOSMOS_GRID)
    inset = ((top != bottom) & (left != right)) / 2
    return (
        (left + inset) / KOSMOS_GRID,
        (top + inset) / KOSMOS_GRID,
        (right + 1 - inset) / KOSMOS_GRID,
        (bottom + 1 - inset) / KOSMOS_GRID,
    )


def patches_around(x1: float, y1: float, x2: float, y2: float) -> tuple[int, int]:
    """The first and the last cell that a box in fractions touches."""

    def cells(start: float, end: float) -> tuple[int, int]:
        first = min(max(math.floor(start * KOSMOS_GRID), 0), KOSMOS_GRID - 1)
        return first, min(max(math.ceil(end * KOSMOS_GRID) - 1, first), KOSMOS_GRID - 1)

    (left, right), (top, bottom) = cells(x1, x2), cells(y1, y2)
    return top * KOSMOS_GRID + left, bottom * KOSMOS_GRID + right


def read_kosmos(answer: str, question: Context) -> Found:
    """The boxes of the phrase that was asked for; the model may go on to ground others."""
    answer = answer.rpartition("</image>")[2]
    if "<object>" not in answer:  # a server has stripped the other tags
        cells = [answer]
    else:
        cells = [each[2] for each in _objects_asked_for(answer, question.expression)]
    pairs = [pair for text in cells for pair in _PATCH_PAIR.findall(text)]
    return Found([patch_box(int(first), int(last)) for first, last in pairs])


def _objects_asked_for(answer: str, expression: str | None) -> list[re.Match[str]]:
    objects = list(_KOSMOS_OBJECT.finditer(answer))
    if expression is None or not objects:
        return objects
    expression = expression.strip()
    named = [each for each in objects if each[1] is not None and each[1].strip() == expression]
    # What opens the answer continues the prompt or echoes it, perhaps in another spelling.
    first = objects[0]
    opens = _KOSMOS_OPENING.fullmatch(answer, 0, first.start())
    return [first, *named] if opens and (first[1] is None or not named) else named


def read_florence(answer: str, question: Context) -> Found:
    """Boxes follow a phrase. A polygon stands alone, or has separators."""
    answer = answer.strip()
    boxes: list[Numbers] = []
    masks: list[list[Numbers]] = []
    for run in _FLORENCE_RUN.finditer(answer):
        bins = _FLORENCE_BIN.findall(run[0])
        stands_alone = run.start() == 0 and len(bins) > 4
        if stands_alone or "<sep>" in run[0] or "<poly>" in run[0]:
            masks += filter(None, map(_florence_polygons, run[0].split("<poly>")))
        else:
            boxes += _in_fours(bins)
    return Found(masks=masks) if masks and (question.task == "mask" or not boxes) else Found(boxes)


def _florence_polygons(instance: str) -> list[Numbers]:
    parts = map(_FLORENCE_BIN.findall, instance.split("<sep>"))
    return [bins[: len(bins) // 2 * 2] for bins in parts if len(bins) >= 6]


def read_paligemma(answer: str, question: Context) -> Found:
    """Four location tokens a box."""
    runs = map(_PALIGEMMA_BIN.findall, _PALIGEMMA_RUN.findall(answer))
    return Found([box for bins in runs for box in _in_fours(bins)])


def _in_fours(bins: list[str]) -> list[Numbers]:
    return [bins[start : start + 4] for start in range(0, len(bins) - 3, 4)]
