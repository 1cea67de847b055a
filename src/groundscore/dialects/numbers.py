"""Boxes and points written as numbers: in JSON, in tags or in a sentence."""

from groundscore.dialects.found import (
    FOUR,
    NOTHING,
    NUMBER,
    PAIR,
    TWO,
    UNREADABLE,
    Context,
    Found,
    Numbers,
)
from groundscore.patterns import regex

_BOX = regex(rf"[(\[<{{;]\s*+{FOUR}(?:\s*+,)?+\s*+(?=[)\]>}};])")
_CORNERS = regex(rf"{PAIR}\s*+(?:,|to|->|[-→到至])?+\s*+{PAIR}")
_POINT = regex(PAIR)
_TWO_POINTS = regex(rf"[\s\"']*+{PAIR}\s*+(?:and|[;和])?+\s*+{PAIR}[\s\"'.]*+")
_BARE_BOX = regex(rf"""[\s"'`]*+{FOUR}[\s"'`.,]*+""")
_BARE_POINT = regex(rf"""[\s"'`]*+{TWO}[\s"'`.,]*+""")
_DIGITS = regex(r"[0-9][0-9.]*+")
_LISTED_PAIRS = regex(r"\[\s*+[(\[]")
_TORN_CORNERS = regex(r"[)\]]\s*+,[\s(\[0-9.,]*+\Z")

# After a key, the value runs for as long as it looks like nested lists of numbers.
_VALUE = r"""((?:[-+0-9\s.,;\[\]()]++|(?<=[0-9])[eE]|["'](?![^-0-9\[(,\]]))*+)"""
_END_OF_KEY = r"""(?:_?2[dD])?+["']\s*+:"""
_UNDER_BOX_KEY = regex(rf"ox(?<=[bB]ox)(?:es)?+{_END_OF_KEY}{_VALUE}")
_UNDER_POINT_KEY = regex(rf"oint(?<=[pP]oint)s?+{_END_OF_KEY}{_VALUE}")
_EMPTY_VALUE = regex(rf"(?:box(?:es)?+|points?+){_END_OF_KEY}\s*+(?:\[\[?\s*+\]|null|None)")
_ANSWER_KEY = regex(r'answer"\s*+:')

_IN_BOX_TAG = regex(r"<(?:b?box|\|(?:box_start|begin_of_box|det)\|)>((?:<\d)?+[^<]++)(?=<)")
_IN_DOUBLE_BRACKETS = regex(r"\[\[[-0-9\s.,;\[\]]++")
_IN_POINT_TAG = regex(r"<(?:point|\|point_start\|)>([^<]++)(?=<)")
_POINT_TAG = regex(r'<points?((?:\s++\w++="[^"]*+")++)')
_POINT_ATTRIBUTES = regex(rf'\sx[0-9]*+="\s*+{NUMBER}"\s++y[0-9]*+="\s*+{NUMBER}"')
_MOLMO2_ATTRIBUTE = regex(r'\scoords="([0-9.\s:;,]*+)"')
_MOLMO2_PHOTO = regex(r"[0-9][0-9. ]*+")
_MOLMO_TENTHS = regex(r"(?<=[0-9p])=([0-9]{3}),\s*+([0-9]{3})\b")


def read_numbers(answer: str, question: Context) -> Found:
    """Locations under a key or in a tag that says what they are, else any in brackets."""
    if key := _ANSWER_KEY.search(answer):
        found = _read(answer[key.end() :], question)
        if found.count or found.nothing:
            return found
    return _read(answer, question)


def read_points(answer: str, question: Context) -> Found:
    """Only points, in the ways that Molmo writes them."""
    if points := _marked_points(answer) or _POINT.findall(answer):
        return Found(points=points)
    return Found(points=[(int(x) / 10, int(y) / 10) for x, y in _MOLMO_TENTHS.findall(answer)])


def has_location(text: str) -> bool:
    """Whether `text` holds numbers in brackets that could pass for a location."""
    return bool(_BOX.search(text) or _POINT.search(text))


def _read(answer: str, question: Context) -> Found:
    if "<box>" in answer and answer.find("<box>") > answer.find("</box>") >= 0:
        answer = f"<box>{answer}"  # Qwen-VL's prompt opens the first tag
    marked = _UNDER_BOX_KEY.findall(answer) or _IN_BOX_TAG.findall(answer)
    boxes = [box for value in marked for box in _boxes(value)]
    points = _marked_points(answer) if "oint" in answer else []
    if boxes and len(boxes) == len(points):
        return Found(boxes, points)
    if points and (question.task == "point" or not boxes):
        return Found(points=points)
    if boxes:
        return Found(boxes)
    if _EMPTY_VALUE.search(answer):
        return NOTHING
    # GLM marks any final answer as a box, and others a point. Where what is marked is garbled,
    # other numbers nearby are no substitute.
    return _unmarked(" ".join(marked).strip() or answer, question)


def _unmarked(answer: str, question: Context) -> Found:
    # Double brackets follow a label without a space, whatever numbers that label has.
    doubled = " ".join(_IN_DOUBLE_BRACKETS.findall(answer))
    answer = doubled if has_location(doubled) else answer
    points = _points(answer)
    is_odd_run = len(points) > 1 and len(points) % 2
    if points and question.task == "point" and (is_odd_run or _LISTED_PAIRS.search(answer)):
        return Found(points=points)
    if boxes := _boxes(answer):
        return Found(boxes)
    if question.task != "point" and (corners := _TWO_POINTS.fullmatch(answer)):
        return Found([corners.groups()])
    if len(_DIGITS.findall(answer)) >= (4 if points else 2):
        from groundscore.dialects.named import read_named  # slow to compile, and seldom needed

        named = read_named(answer, question)
        if named.boxes or not points:
            return named
    return UNREADABLE if _TORN_CORNERS.search(answer) else Found(points=points)


def _boxes(text: str) -> list[Numbers]:
    if boxes := _BOX.findall(text):
        return boxes
    if boxes := _CORNERS.findall(text):
        return _around_four_corners(boxes) or boxes
    return [bare.groups()] if (bare := _BARE_BOX.fullmatch(text)) else []


def _around_four_corners(boxes: list[Numbers]) -> list[Numbers]:
    """Two "boxes" of no area that are opposite sides of a rectangle are that rectangle."""
    if len(boxes) != 2 or (boxes[0][0] != boxes[0][2] and boxes[0][1] != boxes[0][3]):
        return []
    numbers = [float(number) for box in boxes for number in box]
    xs, ys = sorted(set(numbers[::2])), sorted(set(numbers[1::2]))
    return [(xs[0], ys[0], xs[1], ys[1])] if len(xs) == len(ys) == 2 else []


def _points(text: str) -> list[Numbers]:
    if points := _POINT.findall(text):
        return points
    return [bare.groups()] if (bare := _BARE_POINT.fullmatch(text)) else []


def _marked_points(answer: str) -> list[Numbers]:
    if tags := _POINT_TAG.findall(answer):
        return [point for tag in tags for point in _points_of_tag(tag)]
    marked = _UNDER_POINT_KEY.findall(answer) or _IN_POINT_TAG.findall(answer)
    return [point for value in marked for point in _points(value)]


def _points_of_tag(attributes: str) -> list[Numbers]:
    """Molmo names x and y. Molmo2 lists a photo's number, then each point's number, x and y."""
    if coords := _MOLMO2_ATTRIBUTE.search(attributes):
        photos = (photo.split()[1:] for photo in _MOLMO2_PHOTO.findall(coords[1]))
        return [
            point
            for numbers in photos
            for x, y in zip(numbers[1::3], numbers[2::3], strict=False)
            for point in _points(f"{x} {y}")
        ]
    return _POINT_ATTRIBUTES.findall(attributes)
