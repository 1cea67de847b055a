"""The prompts of drafting, the expression in a model's answer, and faults in its words."""

import re
from collections import Counter
from collections.abc import Mapping

from groundscore.building.work import Flag, Object, Photo, Target
from groundscore.dialects.marks import with_plain_marks
from groundscore.errors import GroundscoreError, count
from groundscore.patterns import regex

PLAIN, IMPLICIT = "plain", "category-implicit"
# Each is added to the prompts that ask for an expression.
STYLES = {
    PLAIN: "",
    IMPLICIT: 'Do not use the word "{class}" or any other name for this kind of object. Say how '
    "it looks, what it does or what it is for.",
    "object-distracting": "Name at least one other object in the photo, and say how the object "
    "that you describe relates to it. {other_objects}",
}
PROMPTS = {
    "crop": "This picture shows one object of the class {class}. Describe that object in one "
    "sentence: its colour, shape, material and what it is doing.",
    "photo": "The red rectangle marks one object of the class {class}. From close up: "
    "{description}\n{look_alikes}\nA reader must find exactly this object in the photo without "
    "the rectangle, so never mention it. Describe this {class} in one sentence of 8 to 30 words: "
    "how it looks, and where it is.",
    "rewrite": 'Say this in other words: "{e}"\nKeep every fact and add none. {earlier}\n'
    "Answer with the new wording alone.",
}
# Added, with the faulty expression, when a model is asked once more.
CORRECTIONS: dict[Flag, str] = {
    "mentions the mark": 'Do not answer "{faulty}": it mentions a mark that is not in the photo.',
    "names the class": 'Do not answer "{faulty}": it names the class.',
}

_FLAGS = {"crop": "--crop-prompt", "photo": "--prompt", "rewrite": "--rewrite-prompt"}
_OF_A_TARGET = ("class", "look_alikes", "other_objects")
_FIELDS = {
    "crop": _OF_A_TARGET,
    "photo": (*_OF_A_TARGET, "description"),
    "rewrite": (*_OF_A_TARGET, "e", "earlier"),
}
_FIELD = regex(r"\{([a-z_]+)\}")
_MOST_LISTED = 8
_THIRDS = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)
_MARK = regex(
    r"""\b(?:red[\ -](?:\w+[\ -])?(?:box|rectangle|square|circle|outline|frame|border|mark(?:er)?)
        |bounding[\ -]?box|bbox|highlight(?:ed)?|outlined|circled|boxed|annotated|marked|cropped
        |(?:the|a)\ (?:rectangle|outline|mark)|(?:framed|enclosed)\ (?:in|by|with)\ red
    )(?:e?s)?\b""",
    re.I | re.X,
)
_SPECIAL_TOKEN = regex(r"<[^<>\s]{1,40}>")
_LABEL = regex(r"\A(?:(?:the|final|referring|new) )*(?:answer|expression|phrase)\** ?:", re.I)
_QUOTED = regex(r"""["\u201c]([^"\u201c\u201d]*)["\u201d]\.?|'([^']*)'\.?""")
_PLURALS = {"person": "people", "mouse": "mice", "knife": "knives"}


def prompts_for(style: str, own: Mapping[str, str | None]) -> dict[str, str]:
    """The prompts by their names: the user's `own` or ours, with the style's sentences."""
    if style not in STYLES:
        raise GroundscoreError(f"--style is {style!r}. Choose from {', '.join(STYLES)}.")
    prompts = {name: own[name] or prompt for name, prompt in PROMPTS.items()}
    for name, prompt in prompts.items():
        if strays := set(_FIELD.findall(prompt)).difference(_FIELDS[name]):
            known = ", ".join(f"{{{field}}}" for field in _FIELDS[name])
            raise GroundscoreError(f"{_FLAGS[name]} has {{{min(strays)}}}. It may have {known}.")
    if "{e}" not in prompts["rewrite"]:
        raise GroundscoreError("--rewrite-prompt has no {e}. Write it where the expression goes.")
    return {n: p if n == "crop" else f"{p} {STYLES[style]}".strip() for n, p in prompts.items()}


def filled(prompt: str, target: Target, **more: str) -> str:
    """In one pass, so that braces in a class's name or a model's words stay text."""
    kind, objects = target.object.class_name, target.photo.objects
    others = [each for at, each in enumerate(objects) if at != target.position]
    kinds = Counter(each.class_name for each in others if each.class_name != kind)
    listed = ", ".join(name for name, _ in kinds.most_common(_MOST_LISTED))
    fields = {
        "class": kind,
        "look_alikes": _look_alikes(target, [each for each in others if each.class_name == kind]),
        "other_objects": f"The photo also shows: {listed}." if listed else "",
        **more,
    }
    return _FIELD.sub(lambda field: fields[field[1]], prompt).strip()


def _look_alikes(target: Target, same: list[Object]) -> str:
    if not same:
        return "No other object of this class is labelled in the photo."
    places = Counter(_place(each, target.photo) for each in same)
    where = ", ".join(f"{number} at the {place}" for place, number in places.items())
    return (
        f"It is at the {_place(target.object, target.photo)}. The photo has "
        f"{count(len(same), 'other object')} of this class ({where}), which the words must not fit."
    )


def _place(each: Object, photo: Photo) -> str:
    x, y, width, height = each.xywh
    shares = ((y + height / 2) / photo.height, (x + width / 2) / photo.width)
    row, column = (min(max(int(3 * share), 0), 2) for share in shares)
    return _THIRDS[row][column]


def words_in(answer: str) -> str:
    """The answer on one line, without reasoning, special tokens, a label or quotes around it."""
    text = with_plain_marks(answer).rpartition("</think>")[2].partition("<think>")[0]
    text = text.rpartition("<answer>")[2].partition("</answer>")[0]
    text = " ".join(_SPECIAL_TOKEN.sub(" ", text).split()).strip("*` ")
    text = _LABEL.sub("", text).strip("*` ")
    quoted = _QUOTED.fullmatch(text)
    text = (quoted[1] or quoted[2] or "").strip() if quoted else text
    return text if any(map(str.isalnum, text)) else ""


def faults_in(text: str, target: Target, style: str) -> list[Flag]:
    """What the words alone show to be wrong."""
    kind = plain_words(target.object.class_name)
    names = "|".join(map(re.escape, {kind, _PLURALS.get(kind, kind)}))
    names_class = re.search(rf"\b(?:{names})(?:e?s)?\b", plain_words(text))
    found: dict[Flag, object] = {
        "mentions the mark": _MARK.search(text),
        "names the class": style == IMPLICIT and kind and names_class,
    }
    return [flag for flag, is_found in found.items() if is_found]


def plain_words(text: str) -> str:
    """Without letter case, punctuation and articles, which tell no two objects apart."""
    words = re.findall(r"[^\W_]+", text.casefold())
    return " ".join(word for word in words if word not in ("a", "an", "the"))
