"""The part of a model's text that counts: no reasoning, no labels, no echo of the question.

Every pattern here and in the syntaxes takes linear time: what a repeat skips over cannot hold the
start of another match, or is consumed by this one.
"""

import re
from collections.abc import Iterator

from groundscore.dialects.marks import TAG, with_plain_marks
from groundscore.patterns import regex

# A string in a list or after a key. After a key, it may run to where the text was cut off.
_STRING = r"""
    (?:(?P<key>Q\s*+:)|[\[,])\s*+Q
    (?P<content>[^Q\\]*+(?:\\.[^Q\\]*+)*+)
    (?:Q(?=\s*+(?:[,}\]Q]|\Z))|(?(key)\Z|(?!)))
"""
_DOUBLE_QUOTED = regex(_STRING.replace("Q", '"'), re.X | re.S)
_SINGLE_QUOTED = regex(_STRING.replace("Q", "'"), re.X | re.S)
_PLACE_KEY = regex(
    r"(?:box(?:es)?|points?|coord(?:inate)?s?|location|position|answer|result|arguments"
    r"|left|right)(?:_?2d)?\Z",
    re.I,
)
_KEY_LENGTH = 16
_ONE_NUMBER = regex(r"[-\d.]++(?:%|px)?+")
_ECHO = regex(r"<(?:ref|\|ref\||\|object_ref_start\|)>[^<]*+(?=<[/|])")
_END_OF_TEXT = regex(r"</?s>|<(?:eos|pad|\|(?:im_end|endoftext|user|end|return|message)\|)>")
_PLAIN_REASONING = regex(r"\s*+<think>([^<]*+)</think>")

BRACED = r"\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\}"  # up to three deep
_UNCLOSED_CALL = regex(rf"[^{{]*+{BRACED}\]?+|.*+", re.S)
# The box in a call to such a tool is where the model wants to look, not what it found.
_LOOKING = regex("zoom|crop|magnif|enlarge|inspect", re.I)

_CUE = "\nFinal answer: "
_CUES = regex(
    r"""(?:\bfinal\ (?:answer|result|output|response|(?:bounding\ |b)?box|coordinates|location)s?+
            (?:\ (?:for|of)\ [a-z\ ]{1,40}?)??
        |\banswer|\bfinal(?=:)|答案|最终(?:结果|回答|坐标))
    [*_\ ]*+
    (?:[:\uff1a\n是为]
        |(?:is|are|(?:would|will|should)\ be|[-=\u2014])?+[*\ ]*+
         (?::|(?=[\s$`]*+(?:[\[({\\0-9]|none\b))))""",
    re.I | re.X,
)
_BOXED = regex(rf"\\(?:boxed|fbox)\s*+({BRACED})")
_BETWEEN_BOXED = regex(r"\}[\s,$]*+(?:and[\s$]++)?+\\boxed\{")
_DOUBT = regex(
    r"\b(?:wait|hmm++|maybe|perhaps|might|could be|candidates?|actually|let(?: me(?! know)|'s)"
    r"|not (?:sure|right|it|that)|wrong|cannot|can't|unable|re-?(?:check|consider|examine)"
    r"|double.check|no(?=[,.!]))\b|等等|也许|可能|让我|不对|无法",
    re.I,
)
_OBJECTION = regex(r"\b(?:but|however|unless)\b|但", re.I)
_SAYS_FINAL = regex(r"final|\\boxed|最终", re.I)
# A location at once, right after its label, or as a block after a line that announces it.
_OPENS_WITH_LOCATION = regex(
    r"\s*+(?:[`\[({<\uff08]|[^\n\[({<`.]{1,100}+(?:(?<!\s)\[\[|<|(?<=:)\s*+(?:```|\[\s*+\{)))"
)
_IN_A_SENTENCE = regex(r"[0-9][\])],? [a-z]")


class Turn:
    """A model's text, sorted by the marks in it."""

    def __init__(self, text: str) -> None:
        self.answer = ""  # the last <answer> outside the reasoning
        self.draft = ""  # the last whole <answer> in reasoning that is still open
        self.reasoning: list[str] = []
        self.calls: list[str] = []
        self.prose_is_last = True
        self.thinking = self.answering = self.has_reasoned = False
        text = with_plain_marks(text)
        if reasoning := _PLAIN_REASONING.match(text):
            # Taken out before its stray quotes can pass for JSON.
            self.reasoning, self.has_reasoned, text = [reasoning[1]], True, text[reasoning.end() :]
        text = _without_labels(text)
        pieces = TAG.split(_END_OF_TEXT.sub("", _ECHO.sub(" ", text))) if "<" in text else [text]
        self.prose = pieces[:1]  # the last text outside all marks
        if len(pieces) > 1:
            self._sort(pieces[1:])

    def _sort(self, pieces: list[str]) -> None:
        tags = pieces[::2]
        call = ""
        for tag, text, next_tag in zip(tags, pieces[1::2], [*tags[1:], ""], strict=False):
            if tag == "think":
                self.thinking, self.reasoning, self.draft = True, [], ""
            elif tag == "/think":
                if not (self.thinking or self.answering):  # the chat template opened it
                    self.reasoning = [*self.prose, _CUE + self.answer if self.answer else ""]
                    self.prose, self.calls, self.answer = [], [], ""
                self.thinking, self.has_reasoned, self.draft = False, True, ""
            elif tag == "final":
                self.thinking = False
            elif self.thinking:
                if (tag, next_tag) == ("answer", "/answer"):
                    self.draft, text = text.strip(), _CUE + text
            elif tag in ("answer", "/answer"):
                self.answering = tag == "answer"
            elif tag == "result":
                self.calls, text = [], ""  # a call that got a reply was a step on the way
            elif tag == "call":
                name, call = call, text
                if next_tag == "call" and "{" not in text:
                    continue  # the arguments have a mark of their own
                if next_tag != "/call" and (unclosed := _UNCLOSED_CALL.match(text)):
                    call = unclosed[0]
                if not _LOOKING.search(name + call):
                    self.calls.append(call)
                call, text, self.prose_is_last = "", text[len(call) :], False
            if text.strip():
                self._add(tag, text)

    def _add(self, tag: str, text: str) -> None:
        if self.thinking:
            self.reasoning.append(text)
        elif self.answering:
            self.answer = text
        elif tag in ("final", "/final"):
            self.prose.append(_CUE + text if tag == "final" else text)
            self.prose_is_last = True
        else:
            self.prose, self.prose_is_last = [text], True

    @property
    def outside_reasoning(self) -> str:
        """The answer and the prose beside it."""
        return " ".join([self.answer, *self.prose])

    def final_answers(self, cut_off: bool) -> Iterator[str]:
        """The passages that may hold the answer, with labels blanked, the most final first."""
        for passage in self._before_the_cut() if cut_off else self._passages():
            yield passage
            if _DOUBT.search(passage):
                return  # the model has taken back whatever it wrote before

    def _passages(self) -> Iterator[str]:
        if answer := self.draft or self.answer:
            said = [answer]
        else:
            prose, calls = " ".join(self.prose), " ".join(self.calls)
            said = [prose, calls] if self.prose_is_last else [calls, prose]
        for passage in filter(None, said):
            yield from _announced(passage)
            yield passage
        reasoning = _without_labels(" ".join(self.reasoning))
        if _is_settled(reasoning):
            yield from _announced(reasoning)

    def _before_the_cut(self) -> Iterator[str]:
        """Only text that is plainly past the reasoning, whose marks a server may have dropped."""
        if self.thinking:
            return
        passage = self.answer or " ".join(self.prose if self.prose_is_last else self.calls)
        is_whole = bool(self.answer) and not self.answering
        if not is_whole:
            passage = passage.rstrip("0123456789.")  # its last number may lack digits
        if self.answer or self.has_reasoned:
            if is_whole or not _DOUBT.search(_after_last_cue(passage) or passage):
                yield from [*_announced(passage), passage]
        elif _SAYS_FINAL.search(passage):
            if _is_settled(passage):
                yield from _announced(passage)
        elif _OPENS_WITH_LOCATION.match(passage) and not (
            _DOUBT.search(passage) or _IN_A_SENTENCE.search(passage)
        ):
            yield passage


def _announced(passage: str) -> list[str]:
    """What is in the last `\\boxed{}`, and what follows the last "Final answer:"."""
    after_cue = _after_last_cue(passage)
    if "\\" not in passage:
        return [after_cue] if after_cue else []
    return list(filter(None, [_last_boxed(after_cue), after_cue, _last_boxed(passage)]))


def _last_boxed(text: str) -> str:
    boxed = _BOXED.findall(_BETWEEN_BOXED.sub(", ", text))
    return boxed[-1][1:-1] if boxed else ""


def _after_last_cue(passage: str) -> str:
    lower = passage.lower()
    # A JSON key is no cue, and searching for one is slow.
    if "answer" in lower.replace('"answer"', "") or "final" in lower or not passage.isascii():
        _, *parts = _CUES.split(passage)
        return next(filter(str.strip, reversed(parts)), "")
    return ""


def _is_settled(reasoning: str) -> bool:
    """Whether it announces an answer, with no second thoughts from that sentence on."""
    after_cue = _after_last_cue(reasoning)
    start = reasoning.rfind(after_cue or "\\boxed")
    if start < 0:
        return False
    start = max(reasoning.rfind(". ", 0, start), reasoning.rfind("\n", 0, start), 0)
    return not (_DOUBT.search(reasoning, start) or _OBJECTION.search(reasoning, start))


def _without_labels(text: str) -> str:
    if '":' in text or '["' in text or '" :' in text:
        text = _DOUBLE_QUOTED.sub(_blanked, text)
    return _SINGLE_QUOTED.sub(_blanked, text) if "':" in text else text


def _blanked(string: re.Match[str]) -> str:
    """Keeps only a quoted number or location, such as `"answer": "[0, 35, 102, 209]"`."""
    text, start, content = string.string, string.start(), string["content"]
    if _ONE_NUMBER.fullmatch(content):
        return string[0]
    if string["key"] is None:
        return string[0][0]
    if text.endswith(("name", "action"), 0, start) and _LOOKING.search(content):
        return '": "zoom"'
    if _PLACE_KEY.search(text, max(start - _KEY_LENGTH, 0), start):
        return '": "' + TAG.sub(" ", content).replace('\\"', '"').replace("\\n", " ") + '"'
    return '": ""'
