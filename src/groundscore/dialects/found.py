"""How answers write numbers, and what a syntax finds before scale and frame give it a meaning."""

import re
from collections.abc import Sequence

import msgspec

from groundscore.dialects.frames import Projection
from groundscore.patterns import regex

Numbers = Sequence[str | float]

# At most nine digits and a small exponent, so that no number becomes infinite.
NUMBER = r"(-?(?:[0-9]{1,9}+(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE](?:-[0-9]{1,2}+|\+?0?[0-9]))?+)"
ITEM = rf"""["']?+{NUMBER}["']?+"""
_GAP = r"(?:\s*+[,;]\s*+|\s++)"
TWO = _GAP.join([ITEM] * 2)
FOUR = _GAP.join([ITEM] * 4)
PAIR = rf"[(\[]\s*+{TWO}\s*+[)\]]"

_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_SUBSCRIPTS = {0x2080 + digit: ord("0") + digit for digit in range(10)}
_TO_ASCII = (
    _FULL_WIDTH
    | _SUBSCRIPTS
    | str.maketrans("【】「」\u3014\u3015、。\u2212\u2013\u2019", "[][][],.--'")
)
_LATEX = (
    r"\\(?:(?:begin|end)\{\w++\}|(?:text|math)[a-z]*+|left|right|boxed|q?quad|[,;:! \\()\[\]])|[&~]"
)
_SUBSCRIPT = r"_\{++\s*+\{?+(\w++)\}++"
_BRACED_WORD = r"\{\s*+([\w.-]++)\s*+\}"
_UNIT = r"(?<=[0-9]) ?(?:px|pixels?)\b"
_NUMBER_TOKENS = regex(r"(?:<\|?+(?:[xy]_?+)?+[0-9.]{1,9}+\|?+>,?+ ?+){2,}+")
_DIGITS = regex(r"[0-9.]++")


class Context(msgspec.Struct, frozen=True, gc=False):
    """What is known of the request, where that settles how its answer reads. Never the truth."""

    expression: str | None = None
    task: str | None = None
    order: str = "xyxy"
    cut_off: bool = False


class Found(msgspec.Struct, frozen=True, gc=False):
    """Boxes of four numbers, points of two, and masks as lists of polygons.

    Numbers may still be text, which is quicker to convert for a whole file at once. `nothing`
    is the model's claim that there is no such object. `scores` is empty, or has one per instance,
    NaN where the answer gives none.
    """

    boxes: Sequence[Numbers] = ()
    points: Sequence[Numbers] = ()
    masks: Sequence[Sequence[Numbers]] = ()
    nothing: bool = False
    scores: Sequence[float] = ()

    @property
    def count(self) -> int:
        """How many instances there are. The nth box, point and mask are one instance."""
        return len(self.boxes or self.points or self.masks)

    def suits(self, task: str | None) -> bool:
        """Whether it has a shape that the task scores. With no task, points are not scored."""
        if task == "point":
            return bool(self.points)
        return bool(self.masks or (self.boxes and task != "mask"))

    def masks_in_pixels(self, projection: Projection) -> Found:
        """An outline of absurd length is unreadable, not an error."""
        from groundscore.geometry.segmentations import can_fill  # slow to import, and seldom needed

        masks = [[projection.polygon([*map(float, part)]) for part in mask] for mask in self.masks]
        return Found(masks=masks) if all(map(can_fill, masks)) else UNREADABLE


UNREADABLE = Found()
NOTHING = Found(nothing=True)


def in_plain_notation(text: str) -> str:
    """Without Markdown, LaTeX, units and full-width forms, and with `<1><2>` as `[1,2]`."""
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    if "\\" in text or "_{" in text:
        text = re.sub(_SUBSCRIPT, r"_\1", re.sub(_LATEX, " ", text).replace("\\", ""))
        text = re.sub(_BRACED_WORD, r"\1", text)
    if "px" in text or "pixel" in text:
        text = re.sub(_UNIT, "", text)
    if "<" in text:
        text = _NUMBER_TOKENS.sub(_as_lists, text)
    return text.replace("*", "").replace("__", "").replace("$", "").replace("`", "")


def _as_lists(tokens: re.Match[str]) -> str:
    numbers = _DIGITS.findall(tokens[0])
    size = 4 if len(numbers) > 5 else len(numbers)
    lists = (numbers[start : start + size] for start in range(0, len(numbers) - size + 1, size))
    return "".join(f"[{','.join(each)}]" for each in lists)
