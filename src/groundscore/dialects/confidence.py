"""The scores that an answer gives its own locations."""

import math
from collections.abc import Callable

from groundscore.dialects.final_answer import BRACED
from groundscore.dialects.found import NUMBER, Found
from groundscore.patterns import regex

_STEMS = ("conf", "score", "prob", "likel", "certain", "logit", "objectn", "simil", "relev", '"p"')
_NAME = (
    r"(?:conf(?:idence)?|score|prob(?:a|ability|abilities)?|likelihood|(?<!un)certainty|logit"
    r"""|objectness|similarity|relevance|置信度|(?<=")p)s?"""
    r"(?:_(?!thr)\w{1,20}+|[ -]?(?:level|value))?+"
)
_ONE = r"""["']?+[-0-9.e]++ ?+%?+["']?+"""
# In a sentence, a whole number may be the score of a match in the photo.
_SCORE = regex(
    rf"""{_NAME}(?:["']\s*+:\s*+(\[(?:\s*+{_ONE}\s*+,?+)++\]|{_ONE})"""
    r"|(?:[\s:=>]|is|of){1,6}+([01]?\.[0-9]++|[0-9.]++ ?%))"
)
_VALUE = regex(rf"{NUMBER} ?+(%?)")
_OBJECT = regex(BRACED)


def may_have_scores(text: str) -> bool:
    """A quick test, which most answers fail."""
    return any(map(text.lower().__contains__, _STEMS)) or "置信度" in text


def scores_of(answer: str, instances: int, read: Callable[[str], Found]) -> list[float]:
    """One per instance that `read` finds in `answer`, NaN where it has none. Empty if none has."""
    if not (scores := _scores(answer)):
        return []
    # Each object of a JSON list speaks for its own locations, which may have no score or several.
    listed = _OBJECT.findall(answer, max(answer.find("["), 0))
    for objects in (_OBJECT.findall(answer), listed):
        parts = [(_scores(each), read(each).count) for each in objects]
        if sum(count for _, count in parts) == instances and len(parts) > 1:
            own = [score for given, count in parts for score in _spread(given, count)]
            if not all(map(math.isnan, own)):
                return own
    return _spread(scores, instances)


def _scores(text: str) -> list[float]:
    values = (_VALUE.findall(keyed or loose) for keyed, loose in _SCORE.findall(text.lower()))
    return [float(number) / (100 if percent else 1) for each in values for number, percent in each]


def _spread(scores: list[float], count: int) -> list[float]:
    """One score is for all, and of several for each the first counts."""
    if len(scores) == 1:
        return scores * count
    if scores and count and len(scores) % count == 0:
        return scores[:: len(scores) // count]
    return (scores + [math.nan] * count)[:count]
