"""Locations whose words say what each number is: `x1: 64`, `"width": 256`, "top left (64, 96)".

The words hold whatever the dialect's order, so the numbers are put into that order.
"""

from groundscore.dialects.found import (
    FOUR,
    ITEM,
    NUMBER,
    PAIR,
    TWO,
    UNREADABLE,
    Context,
    Found,
    Numbers,
)
from groundscore.patterns import regex

_AXIS = r"(?:[012]|min|max|start|end|cent(?:er|re)|c)"
_NAME = rf"[xy](?:[_ -]?{_AXIS})?|{_AXIS}[_ -]?[xy]|left|top|right|bottom|w(?:idth)?|h(?:eight)?"
_NAMED_NUMBER = regex(
    rf"""(?<![a-z0-9_])(?:b?box_)?+({_NAME})(?: edge| \([a-z -]{{1,20}}+\)|["')])?+"""
    rf"(?:\s*+(?:[:=>|]|is\b)\s*+|(?<=[012nx]) ){ITEM}(?![0-9%])"
)
_AXIS_OF_CORNER = regex(r"(?:(top|upper)[ _-]?left|(?:bottom|lower)[ _-]?right)[ _-]?([xy])\b")
_RANGE = regex(
    rf"(?<![a-z0-9_])([xy])(?:[\s:=]|ranges?|from|between){{1,9}}+"
    rf"{NUMBER}\s*+(?:to|and|-)\s*+(?:\1\s*+=\s*+)?+{NUMBER}"
)
_PARTS = regex(rf"{_AXIS}|[xy]")
_SYNONYMS = {"left": "xmin", "top": "ymin", "right": "xmax", "bottom": "ymax"}
_SYNONYMS |= {"width": "w", "height": "h", "start": "min", "end": "max"}
_SYNONYMS |= {"center": "c", "centre": "c"}
_BOX_NAMES = [
    (names.split(), order)
    for names, order in {
        "x1 y1 x2 y2": "xyxy",
        "x0 y0 x1 y1": "xyxy",
        "xmin ymin xmax ymax": "xyxy",
        "xmin ymin w h": "xywh",
        "x1 y1 w h": "xywh",
        "xc yc w h": "cxcywh",
        "x y w h": "xywh",
    }.items()
]

_CORNER = (
    r"(?:(?:top|upper|bottom|lower)[\s_-]?(?:left|right)|(?:left|right)[\s_-]?(?:top|bottom)"
    r"|[左右][上下]|x_?[012],\s?y_?[012]|x_?m(?:in|ax),\s?y_?m(?:in|ax)|\"(?:tl|br|min|max)\")"
)
_CORNER_NAME = regex(rf"(?<!in the ){_CORNER}")
_CORNER_WITHOUT_BRACKETS = regex(rf"""({_CORNER}(?: corner|角)?+["']?+\s*+[:=])\s*+{TWO}""")
_OF_A_BOX = regex(
    r'corners|opposite|box|rectangle|exten[td]|spans|\bfrom\b|between|ends at|"(?:end|pt?2)"'
    r"|[框从]"
)
_TOP_LEFT = regex(rf"(?:top|upper)[ _-]?left[^(\[\n]{{0,20}}+{PAIR}")
_NOT_A_CORNER = regex(r"(?:cent(?:er|re)|middle|size|resolution|dimension|中心)[^,.;\n]*+\Z")
_LABEL_LENGTH = 40
_PAIR = regex(PAIR)
_XY = regex(
    rf"""(?<![a-z0-9_])x["']?+\s*+[:=]\s*+{ITEM}[\s,"']*+y["']?+\s*+[:=]\s*+{ITEM}(?![0-9%])"""
)
_AFTER_BOX_WORD = regex(
    r"(?:box(?:_2d)?+|coordinates|y_?2|y_?max|坐标|框)(?:[\s:=是为]|is|are|at){1,9}+"
    rf"{FOUR}(?!\s*+,?+\s*+[0-9])"
)
_TABLE_HEAD = regex(r"\|" + rf"\s*+({_NAME})\s*+\|" * 4)
_TABLE_ROW = regex(r"\|" + rf"\s*+{NUMBER}\s*+\|" * 4 + r"(?!\s*+[0-9]++\s*+\|)")


def read_named(answer: str, question: Context) -> Found:
    """Boxes, else points, from words and the numbers beside them."""
    answer = answer.lower()
    if answer.count("{") > answer.count("}"):
        answer = answer.rstrip("0123456789.")  # the text ends inside its last number, perhaps
    values = _values(answer)
    if "w" in values and "x" not in values and (corners := _TOP_LEFT.findall(answer)):
        axes = "yx" if question.order == "yxyx" else "xy"
        values |= zip(axes, map(list, zip(*corners, strict=True)), strict=True)
    for names, order in _BOX_NAMES:
        if all(name in values for name in names):
            if names[0] == "x" and question.task == "point":
                break  # a click, and the size of the screen
            if names[0] == "x" and question.order == "cxcywh":
                order = "cxcywh"
            # A size too many is the photo's, which comes first.
            columns = [values[name] for name in names]
            columns[2:] = [column[-len(columns[0]) :] for column in columns[2:]]
            boxes = zip(*columns, strict=False)
            return Found([_reordered(box, order, question.order) for box in boxes])
    if boxes_in_words := _AFTER_BOX_WORD.findall(answer) or _corners(answer, question):
        return Found(boxes_in_words)
    if "x" in values and "y" in values:
        first, second = "yx" if question.order == "yxyx" else "xy"
        return Found(points=list(zip(values[first], values[second], strict=False)))
    return UNREADABLE


def _values(answer: str) -> dict[str, list[str]]:
    """The numbers under each name, where `X_min`, `minX` and `left` are one name."""
    answer = _AXIS_OF_CORNER.sub(lambda name: name[2] + ("min" if name[1] else "max"), answer)
    named = _NAMED_NUMBER.findall(_RANGE.sub(r"\1min=\2 \1max=\3", answer))
    if "|" in answer and (head := _TABLE_HEAD.search(answer)):
        rows = _TABLE_ROW.findall(answer)
        named = [cell for row in rows for cell in zip(head.groups(), row, strict=True)]
    values: dict[str, list[str]] = {}
    for name, value in named:
        parts = [name] if name in _SYNONYMS else _PARTS.findall(name) or [name]
        parts.sort(key=lambda part: part not in "xy")
        values.setdefault("".join(_SYNONYMS.get(part, part) for part in parts), []).append(value)
    return values


def _corners(answer: str, question: Context) -> list[Numbers]:
    """The boxes around pairs that the words call corners: two each, or all four."""
    corner_names = set(_CORNER_NAME.findall(answer))
    if len(corner_names) < 2 and (question.task == "point" or not _OF_A_BOX.search(answer)):
        return []
    answer = _XY.sub(r"(\2,\1)" if question.order == "yxyx" else r"(\1,\2)", answer)
    pieces = _PAIR.split(_CORNER_WITHOUT_BRACKETS.sub(r"\1(\2,\3)", answer))
    pairs = [
        (float(first), float(second))
        for label, first, second in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False)
        if not _NOT_A_CORNER.search(_CORNER_NAME.split(label[-_LABEL_LENGTH:])[-1])
    ]
    if len(pairs) % 2 or (len(pairs) > 2 and not corner_names and "corners" not in answer):
        return []
    all_four = len(pairs) == 4 and all(len(set(axis)) == 2 for axis in zip(*pairs, strict=True))
    size = 4 if all_four else 2
    boxes = []
    for start in range(0, len(pairs), size):
        firsts, seconds = zip(*pairs[start : start + size], strict=True)
        box = min(firsts), min(seconds), max(firsts), max(seconds)
        boxes.append(box if question.order == "yxyx" else _reordered(box, "xyxy", question.order))
    return boxes


def _reordered(box: Numbers, order: str, wanted: str) -> Numbers:
    if order == wanted:
        return box
    left, top, right, bottom = map(float, box)
    if order == "cxcywh":
        left, top = left - right / 2, top - bottom / 2
    if order != "xyxy":
        right, bottom = left + right, top + bottom
    return {
        "xyxy": (left, top, right, bottom),
        "yxyx": (top, left, bottom, right),
        "xywh": (left, top, right - left, bottom - top),
        "cxcywh": ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top),
    }[wanted]
