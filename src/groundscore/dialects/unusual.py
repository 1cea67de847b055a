"""Reading any answer, however it is written."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from groundscore.dialects.confidence import may_have_scores, scores_of
from groundscore.dialects.denials import denies, has_trace_of_location
from groundscore.dialects.dialect import Dialect
from groundscore.dialects.final_answer import Turn
from groundscore.dialects.found import NOTHING, UNREADABLE, Context, Found, in_plain_notation
from groundscore.dialects.numbers import has_location, read_numbers, read_points
from groundscore.dialects.tokens import read_florence, read_kosmos, read_paligemma
from groundscore.patterns import regex

_NUMBER_READERS = {"numbers": read_numbers, "points": read_points}
_TOKEN_READERS = {
    "kosmos-2": read_kosmos,
    "florence-2": read_florence,
    "paligemma": read_paligemma,
}
# Labels and location tokens, with nothing that could be a mark or a JSON string.
_ONLY_TOKENS = regex(
    r"(?:[^<\[\"'◁:]++|</?(?:(?:loc|seg|patch_index)[_0-9]++|phrase|object|grounding|sep|poly)>)++"
)
_TEXT_ENDS = regex(r"</?s>|<(?:eos|pad)>")


def find_unusual(text: str, dialect: Dialect, question: Context) -> Found:
    """What the final answer in `text` says."""
    expression, has_tokens = question.expression, dialect.syntax in _TOKEN_READERS
    read = (_TOKEN_READERS if has_tokens else _NUMBER_READERS)[dialect.syntax]
    if has_tokens and _ONLY_TOKENS.fullmatch(tokens := _TEXT_ENDS.sub("", text)):
        found = read(tokens, question)
        if found.count:
            return found
    turn = Turn(text)
    # The models that write tokens do not reason, so they leave no drafts.
    for answer in turn.final_answers(question.cut_off and not has_tokens):
        if answer.strip() == expression:
            return UNREADABLE
        if not has_tokens:
            if expression and expression in answer and has_location(expression):
                answer = answer.replace(expression, " ", 1)
            answer = in_plain_notation(answer)
        found = read(answer, question)
        if found.count and may_have_scores(text):
            return _with_scores(found, answer, turn, partial(read, question=question))
        if found.count:
            return found
        if found.nothing or denies(answer, expression):
            return NOTHING
        if has_trace_of_location(answer):
            break  # an earlier draft is no substitute for a garbled answer
    return UNREADABLE


def _with_scores(found: Found, answer: str, turn: Turn, read: Callable[[str], Found]) -> Found:
    """A score beside the final answer is its own, unless there are other locations to own it."""
    scores = scores_of(answer, found.count, read)
    if not scores:
        around = in_plain_notation(turn.outside_reasoning)
        scores = scores_of(around, found.count, read) if read(around).count == found.count else []
    return replace(found, scores=scores)
