"""Whether an answer with no location claims that nothing is there.

That claim earns credit on a negative query, so an answer in doubt stays unparsed.
"""

import re

from groundscore.patterns import regex

_PHOTO = r"(?:image|photo(?:graph)?|picture|scene|screenshot|frame)"
_NOT = r"(?: not|n't|not)"
_SEEM = r"(?:appear|seem)s? to"
# Not to find one of these is an inability or a figure of speech, and says nothing of the object.
_NO_OBJECT = (
    r"(?! (?:(?:an?|any|the|your|this|that) )?(?:(?:attached|uploaded|provided) )?"
    r"(?:way|doubt|need|other|question|reason|problem|issue|why|how|what|where|which|whether"
    r"|enough|exact|precise|it (?:hard|difficult)|(?:image|photo|picture|attachment)s?(?! of))\b)"
)
_FIND = (
    r"(?:see|seen|seeing|find|found|finding|locate|detect|spot|observe|notice|come across"
    r"|identify (?:an?|any)|(?:think|believe) there(?: is| are|'s))\b(?! (?:objects|things|people))"
)
_DENIAL = regex(
    rf"\bthere(?: is| are|'s| was| were| {_SEEM} be) no(?:ne|thing)?\b{_NO_OBJECT}"
    rf"|\bthere (?:(?:is|are){_NOT}|do(?:es)?{_NOT} {_SEEM} be) (?:an?|any)\b{_NO_OBJECT}"
    rf"|\b(?:is|are|was|were){_NOT} (?:present|visible|found|detected|shown|pictured"
    rf"|in th(?:e|is) {_PHOTO})\b|\b(?:is|are) (?:absent|nowhere)\b"
    rf"|\b(?:can|could){_NOT} be found\b|\bcan't be found\b"
    rf"|\bdo(?:es)?{_NOT} (?:exist|appear (?:anywhere|in))\b"
    rf"|\b{_PHOTO} (?:does{_NOT} (?:{_SEEM} )?(?:contain|show|include|depict|have)"
    rf"|(?:contains|shows|has) no)\b{_NO_OBJECT}"
    # In the first person, which may be left out.
    rf"|(?:\b(?:I|we|and)\b|\A(?:sorry\W++)?)"
    r"(?:[ ']?(?:am|m|was|were|have|ve|really|still|simply) )*+ ?"
    rf"(?:(?:do|did|could|can|have){_NOT}|can't|not|unable to|failed to|(?:was{_NOT}|not) able to)"
    rf" (?:(?:seem|manage) to |actually )?{_FIND}{_NO_OBJECT}"
    rf"|\b(?:I|we) (?:can |could )?(?:see|saw|find|found|detected) no(?:ne|thing)?\b{_NO_OBJECT}"
    r"|\A\W*+(?:none|null|nothing(?: found| here| there)?|absent|not (?:found|present|visible)"
    r"|no (?:objects?|targets?)|(?:object|target) not found|无|没有)\W*+\Z"
    r"|\A\W*+(?:no (?:such|match)|nothing (?:here |in the \w++ )?matches"
    r"|none of the (?:\w++ ){1,5}(?:match|is an?\b)"
    rf"|no\b{_NO_OBJECT} (?:\w++ ){{1,7}}"
    rf"(?:found|detected|present|visible|seen|here|appears|exists|match(?:es)?"
    rf"|in th(?:e|is) {_PHOTO})\b)"
    r"|(?:(?:没有?|未能?|无法)(?:找到|发现|看到|看见|检测到)|找不到|看不到|不存在"
    r"|(?:图[片像]?|照片|画面)[中里上]?并?(?:没有|不包含|未包含))(?!图[片像](?![中里])|其他|[准精]确)",
    re.I,
)
_RESERVATION = regex(
    r"\b(?:but|however|although|though|except|if|unless|clearly|well|precisely|exactly|on it)\b"
    r"|但|不过|如果|除了",
    re.I,
)
_OFFER_OF_HELP = regex(
    r"\b(?:If you|(?:Please l|L)et me know|Feel free|Could you|Would you)\b[^.!?\n]*+"
    r"|如果[你您][^.!?\n]*+"
)
_TRACE = regex(r"[0-9]\s*+,\s*+[0-9]|[\[(]\s*+[0-9]|<(?:loc|patch_index|seg|points? |[0-9])")
_MARKUP = regex(r'<[|/\w]{1,30}+>|(?:```|\b)json\b|```|"\w++"\s*+:')
_SENTENCE = regex(r"\w[^.!?\n]*+")
_EMPTY_LIST_AT_END = regex(r"\[\][\]}.]{0,3}\Z")


def has_trace_of_location(answer: str) -> bool:
    """Whether `answer` holds what is left of a location that could not be read."""
    return bool(_TRACE.search(answer))


def denies(answer: str, expression: str | None) -> bool:
    """True for an empty list, and for a plain denial in the first or the last sentence."""
    if expression and expression in answer and _DENIAL.search(expression):
        answer = answer.replace(expression, " ")
    if has_trace_of_location(answer):
        return False
    answer = _OFFER_OF_HELP.sub(" ", _MARKUP.sub(" ", answer))
    if _EMPTY_LIST_AT_END.search("".join(answer.split())):
        return True
    sentences = list(_SENTENCE.finditer(answer))
    for sentence in sentences[:1] + sentences[-1:]:
        denial = _DENIAL.search(sentence[0])
        if denial and not _RESERVATION.search(answer, sentence.start() + denial.start()):
            return True
    return False
