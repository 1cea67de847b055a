"""The built-in dialects, and the text that names one or defines another."""

import re
from typing import Any

from groundscore.dialects.built_in import BUILT_IN
from groundscore.dialects.dialect import PROMPTS, SETTINGS, Dialect, unknown_dialect_error
from groundscore.errors import GroundscoreError, shorten

DIALECTS = {name: Dialect(name) for name in BUILT_IN}

# A prompt may hold commas: it runs up to the next setting that we know.
_PROMPT = rf"\s*+(?:{'|'.join(PROMPTS)})=.*?(?=,\s*+(?:{'|'.join(SETTINGS)})=|\Z)"


def resolve_dialect(
    spec: str | Dialect, *, min_pixels: int | None = None, max_pixels: int | None = None
) -> Dialect:
    """The dialect that a name, `scale=1000,order=yxyx,frame=padded` or `name,settings` means.

    `min_pixels` and `max_pixels` apply to a dialect that resizes; any other has no use for them.
    """
    dialect = spec if isinstance(spec, Dialect) else _from_text(str(spec))
    limits = {"min_pixels": min_pixels, "max_pixels": max_pixels}
    given = {name: limit for name, limit in limits.items() if limit is not None}
    return dialect.with_settings(**given) if given and dialect.frame == "resized" else dialect


def _from_text(spec: str) -> Dialect:
    if spec in DIALECTS:
        return DIALECTS[spec]
    parts = re.findall(f"{_PROMPT}|[^,]+", spec, re.S) or [""]
    base = Dialect() if "=" in parts[0] else _named(parts.pop(0))
    return base.with_settings(**dict(_read_setting(part, spec) for part in parts))


def _named(name: str) -> Dialect:
    if (key := name.strip().lower()) not in DIALECTS:
        raise unknown_dialect_error(name)
    return DIALECTS[key]


def _read_setting(part: str, spec: str) -> tuple[str, Any]:
    name, equals, value = part.partition("=")
    name = name.strip().lower().replace("-", "_")
    if not equals or name not in SETTINGS:
        raise GroundscoreError(
            f"The dialect {shorten(spec)!r}: {shorten(part)!r} is not a setting. "
            f"Write NAME=VALUE with one of {', '.join(SETTINGS)}."
        )
    from urllib.parse import unquote

    if name == "name":
        return name, unquote(value)
    if name in PROMPTS:
        return name, unquote(value) or None
    value = value.strip().lower()
    if name not in ("scale", "min_pixels", "max_pixels"):
        return name, value
    if value in ("", "pixels"):
        return name, None
    try:
        if name != "scale":
            return name, int(value)
        return name, tuple(map(float, value.split("x"))) if "x" in value else float(value)
    except ValueError:
        return name, value  # `Dialect` says what is wrong with it
