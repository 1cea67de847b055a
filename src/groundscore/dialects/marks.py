"""The marks that vendors put around reasoning, tool calls and answers, in one spelling.

A mark is known by the word in it. Its brackets, letter case and way of saying "end" do not matter,
so `◁/think▷`, `[/THINK]`, `</seed:think>` and `<|END_THINKING|>` all become `</think>`.
"""

import re
from functools import lru_cache

from groundscore.patterns import regex

# `final` ends the reasoning and introduces the answer. `result` is what a tool sent back.
TAG = regex(r"<(/?(?:think|answer|final|call|result))>")

_WORDS = {
    "think": "reason reflection analysis scratchpad channel",
    "answer": "answer finalanswer",
    "final": "final response solution conclusion output result",
    "call": "call toolcall toolcalls tooluse toolcode function functioncall functioncalls invoke "
    "action pythontag code",
    "result": "toolresponse toolresult toolresults tooloutput tooloutputs functionresults "
    "observation",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_THINKING = regex("think|thought|reasoning")  # in any compound, such as <grounding_think>
_AFFIXES = {"begin", "start", "end", "of", "section"}
_MARK = regex(
    r"""[<\[◁](?!/?(?:think|answer)>)[|\uff5c/]{0,2}+(?:[a-z]{1,12}+:)?+
    (?P<words>[A-Za-z][A-Za-z_▁ -]{2,30}+)(?:(?<=_used_)\w{32})?+
    (?:=(?P<tool>"?[\w.-]{1,60}+"?))?+[|\uff5c]?+[>\]▷]""",
    re.X,
)
_WORD = regex("[a-z]+")
# In square brackets, other words are headings of ordinary prose.
_IN_SQUARE_BRACKETS = ("think", "toolcalls", "toolresults")
# Marks with no telling word: Harmony's (also stripped), MedGemma's, Apertus's, Granite's, Apriel's
# and those of Ollama's command line.
_PHRASES = {
    "<|channel|>analysis": "<think>",
    "<|channel|>commentary": "</think><call>",
    "<|call|>": "</call>",
    "<|channel|>final": "</think>",
    "assistantfinal": "</think>",
    "<unused94>": "<think>",
    "<unused95>": "</think>",
    "<|inner_prefix|>": "<think>",
    "<|inner_suffix|>": "</think>",
    "Here is my response:": "</think>",
    "[BEGIN FINAL RESPONSE]": "</think>",
    "...done thinking.": "</think>",
}
# What is left of a call when a server strips its marks.
_BARE_CALL = regex(r'\{(?=\s*+"name":\s*+"[\w.-]++",\s*+"(?:arguments|parameters)":)')
_FENCED_CALL = regex(r"```tool_(?:code|call)([^`]*+)```")


def with_plain_marks(text: str) -> str:
    """`text` with each mark that we know as one of `TAG`."""
    for phrase in filter(text.__contains__, _PHRASES):
        text = text.replace(phrase, _PHRASES[phrase])
    if "```tool_" in text:
        text = _FENCED_CALL.sub(r"<call>\1</call>", text)
    if '"name"' in text:
        text = _BARE_CALL.sub("<call>{", text)
    return _MARK.sub(lambda mark: _plain(mark[0], mark["words"], mark["tool"]), text)


@lru_cache(maxsize=256)
def _plain(mark: str, name: str, tool: str | None) -> str:
    words = _WORD.findall(name.lower().removesuffix(" name"))
    word = "".join(word for word in words if word not in _AFFIXES)
    kind = "think" if _THINKING.search(word) else _KINDS.get(word)
    if kind is None or (mark[0] == "[" and word not in _IN_SQUARE_BRACKETS):
        return mark
    # Gemma opens with <|name> and closes with <name|>.
    closes = "/" in mark or "end" in words or (mark[-2] == "|" and mark[1] != "|")
    return f"</{kind}>" if closes else f"<{kind}>{tool or ''}"
