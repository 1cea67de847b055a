"""Which dialects could have written some answers, and how to name one. The truth plays no part."""

from collections.abc import Sequence

from groundscore.dialects.dialect import READING, Dialect
from groundscore.dialects.found import Found
from groundscore.dialects.registry import DIALECTS
from groundscore.dialects.syntaxes import find
from groundscore.errors import GroundscoreError, shorten
from groundscore.patterns import regex

_SAMPLE = 200
_MARK = regex(r'"\w++":|<[|/a-z_]++|\[\[|\),\(')
_OVERSHOOT = 1.1

_SCALES: dict[object, str] = {
    None: "pixels",
    1: "fractions",
    100: "percentages",
    1000: "thousandths",
}
_FRAMES = {
    "photo": "the photo",
    "padded": "the photo padded on both sides",
    "pad-end": "the photo padded at the bottom and right",
    "resized": "Qwen2.5-VL's resized photo",
}
_ORDERS = {
    "xyxy": "",
    "yxyx": ", with y first",
    "xywh": ", as x, y, width and height",
    "cxcywh": ", as centre, width and height",
}


def needs_dialect_error(source: object, answers: Sequence[str | None]) -> GroundscoreError:
    """The error for raw answers whose dialect nobody gave."""
    texts = some_of(answers)
    fitting = fitting_dialects(texts)
    alike = [dialect.name for dialect in fitting if looks_like(dialect, texts)]
    others = [dialect.name for dialect in fitting if dialect.name not in alike]
    if alike:
        advice = f"They are written like those of {' or '.join(alike)}."
        advice += f" Their numbers also fit {', '.join(others)}." if others else ""
    elif others:
        advice = f"They fit {', '.join(others)}."
    else:
        such_as = f", such as {shorten(texts[0])!r}" if texts else ""
        advice = f"No built-in dialect reads these{such_as}."
    return GroundscoreError(
        f"{source}: the answers are raw text, so say which convention the model follows with "
        f"--dialect NAME. {advice} `groundscore list` shows an example of each dialect."
    )


def some_of(answers: Sequence[str | None]) -> list[str]:
    """Enough of the answers to tell how they are written."""
    return [answer for answer in answers[:: len(answers) // _SAMPLE + 1] if answer]


def fitting_dialects(texts: Sequence[str]) -> list[Dialect]:
    """Those that read about as many of the texts as any does, with numbers in their range."""
    readers = {dialect.syntax: dialect for dialect in DIALECTS.values()}
    found = {syntax: [find(text, reader) for text in texts] for syntax, reader in readers.items()}
    reaches = {
        syntax: sorted(_reach(each) for each in all_found if each.count)
        for syntax, all_found in found.items()
    }
    enough = max(1, max(map(len, reaches.values())) / 2)
    return [
        dialect
        for dialect in DIALECTS.values()
        if len(reach := reaches[dialect.syntax]) >= enough
        and in_range(dialect.scale, reach[len(reach) * 9 // 10])
    ]


def looks_like(dialect: Dialect, texts: Sequence[str]) -> bool:
    """Whether most texts have the key or tag that opens the dialect's example."""
    mark = _MARK.search(dialect.example)
    return mark is not None and 2 * sum(mark[0] in text for text in texts) > len(texts)


def _reach(found: Found) -> float:
    numbers = (found.boxes or found.points or found.masks[0])[0]
    return max(map(float, numbers))


def in_range(scale: float | tuple[float, float] | None, reach: float) -> bool:
    """Whether a scale suits answers whose largest numbers mostly stay below `reach`."""
    if isinstance(scale, tuple):
        scale = max(scale)
    if scale == 1:
        return reach <= _OVERSHOOT
    return reach > _OVERSHOOT and (scale is None or reach <= scale * _OVERSHOOT)


def simplest_name(dialect: Dialect, answers: Sequence[str]) -> Dialect:
    """The built-in dialect that reads like this one and is written like the answers, if any."""
    limits = {"min_pixels": dialect.min_pixels, "max_pixels": dialect.max_pixels}
    reading = {name: getattr(dialect, name) for name in READING if name not in limits}
    same = [
        known
        for known in DIALECTS.values()
        if all(getattr(known, name) == value for name, value in reading.items())
    ]
    if same:
        return max(same, key=lambda known: looks_like(known, answers)).with_settings(**limits)
    if dialect.syntax == "numbers":
        return Dialect(**reading).with_settings(**limits)
    return dialect


def options_for(dialect: Dialect) -> str:
    """The command-line options that give this dialect."""
    options = f"--dialect {dialect.with_settings(min_pixels=None, max_pixels=None).signature}"
    options += f" --min-pixels {dialect.min_pixels}" if dialect.min_pixels else ""
    return options + (f" --max-pixels {dialect.max_pixels}" if dialect.max_pixels else "")


def describe(dialect: Dialect) -> str:
    """What the dialect's numbers are, in words."""
    frame, order = _FRAMES[dialect.frame], _ORDERS[dialect.order]
    if (scale := dialect.scale) in _SCALES:
        return f"{_SCALES[scale]} of {frame}{order}"
    width, height = scale if isinstance(scale, tuple) else (scale, scale)
    return f"pixels of {frame}, resized to {width:g} x {height:g}{order}"
