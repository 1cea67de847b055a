"""One model family's way of writing a location."""

import math
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from groundscore.arrays import Floats, Ints
from groundscore.dialects.built_in import BUILT_IN
from groundscore.dialects.frames import (
    QWEN_MAX_PIXELS,
    QWEN_MIN_PIXELS,
    Projection,
    Ruler,
    padded_sizes,
    resized_sizes,
)
from groundscore.errors import GroundscoreError, did_you_mean, shorten

Syntax = Literal["numbers", "points", "kosmos-2", "florence-2", "paligemma"]
Order = Literal["xyxy", "yxyx", "xywh", "cxcywh"]
Frame = Literal["photo", "padded", "pad-end", "resized"]
Rounding = Literal["none", "centre", "down"]

CHOICES = {"syntax": Syntax, "order": Order, "frame": Frame, "rounding": Rounding}
PROMPTS = ("prompt", "mask_prompt", "point_prompt")
READING = ("syntax", "scale", "order", "frame", "rounding", "min_pixels", "max_pixels")
CUSTOM = "custom"
_MOST_PIXELS = 2**40


@dataclass(frozen=True, init=False)
class Dialect:
    """What to ask a model, and what the numbers of its answer mean.

    The name of a built-in dialect gives that dialect, changed by any settings beside it.

    `scale` is the number that stands for the frame's whole width or height, or a pair with one for
    each; None means pixels. `frame` is the photo, the photo `padded` on both sides to the scale's
    shape (a square, for one number), the same padded at the bottom and right (`pad-end`), or the
    photo `resized` by Qwen2.5-VL's rule between `min_pixels` and `max_pixels`. With the `rounding`
    "centre" a number names a bin and means its middle; "down" drops the fraction of a pixel. In a
    prompt, `{e}` is the expression. `example` is the box (64, 96, 320, 384) in a 640 x 480 photo.

    `input_sizes` is the width and height at which the model saw each photo: (n, 2) with NaN where
    unknown, or one pair. It is the frame of a model's pixels, and means nothing beside a `scale`.
    """

    name: str = CUSTOM
    _: KW_ONLY
    prompt: str | None = None
    mask_prompt: str | None = None
    point_prompt: str | None = None
    syntax: Syntax = "numbers"
    scale: float | tuple[float, float] | None = None
    order: Order = "xyxy"
    frame: Frame = "photo"
    rounding: Rounding = "none"
    min_pixels: int | None = None
    max_pixels: int | None = None
    example: str = field(default="", compare=False, repr=False)
    source: str = field(default="", compare=False, repr=False)

    def __init__(self, name: str = CUSTOM, **settings: Any) -> None:
        built_in = BUILT_IN.get(name.strip().lower(), {})
        if not (built_in or settings or name == CUSTOM):
            raise unknown_dialect_error(name)
        if strays := settings.keys() - {each.name for each in fields(self)}:
            raise TypeError(f"Dialect has no setting {min(strays)!r}")
        for setting, value in ({"name": name} | built_in | settings).items():
            object.__setattr__(self, setting, value)
        if fault := self._fault():
            raise GroundscoreError(f"The dialect {self.name}: {fault}.")

    def _fault(self) -> str | None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in get_args(choices):
                return f"{name} is {value!r}. Choose from {', '.join(get_args(choices))}"
        for name in PROMPTS:
            if (prompt := getattr(self, name)) is not None and "{e}" not in str(prompt):
                return f"its {name} has no place for the expression. Put {{e}} there"
        scale = self.scale
        sides = scale if isinstance(scale, tuple) and len(scale) == 2 else (scale,)
        if scale is not None and not all(map(_is_positive, sides)):
            return f"scale is {scale!r}. Give a positive number or two, such as 1000 or 640x480"
        for name in ("min_pixels", "max_pixels"):
            if (limit := getattr(self, name)) is None:
                continue
            if not isinstance(limit, Integral) or not 0 < int(limit) <= _MOST_PIXELS:
                return f"{name} is {limit!r}. Give a positive whole number, such as 1003520"
            if self.frame != "resized":
                return f"{name} has no effect on it. It belongs to qwen2.5-vl and frame=resized"
        if (self.min_pixels or QWEN_MIN_PIXELS) > (self.max_pixels or QWEN_MAX_PIXELS[0]):
            return "min_pixels is above max_pixels. Give both as the model's processor had them"
        return None

    @property
    def signature(self) -> str:
        """The name, and whatever is read differently from the built-in dialect of that name."""
        return self._described(READING)

    @property
    def spec(self) -> str:
        """The signature and the prompts: text that `resolve_dialect` turns back into this."""
        return self._described((*READING, *PROMPTS))

    def _described(self, names: tuple[str, ...]) -> str:
        base = Dialect(self.name if self.name in BUILT_IN else CUSTOM)
        settings = {n: getattr(self, n) for n in names if getattr(self, n) != getattr(base, n)}
        if self.name in BUILT_IN:
            return ",".join([self.name, *map(_setting, settings.items())])
        named = {} if self.name == CUSTOM else {"name": self.name}
        return ",".join(map(_setting, (named | settings or {"scale": None}).items()))

    def with_settings(self, **settings: Any) -> Self:
        """This dialect with some fields changed. Pixel limits go when the resize does."""
        if settings.get("frame", "resized") != "resized":
            settings = {"min_pixels": None, "max_pixels": None} | settings
        return replace(self, **settings)

    def ask(self, expression: str, task: str | None = None) -> str:
        """The prompt for `expression`; for the task `mask` or `point`, its own if it has one."""
        prompt = {"mask": self.mask_prompt, "point": self.point_prompt}.get(task or "")
        if (prompt := prompt or self.prompt) is None:
            raise GroundscoreError(
                f"The dialect {self.signature} has no prompt. Give one, with {{e}} for the "
                f'expression: --dialect "{self.signature},prompt=Locate {{e}}."'
            )
        return prompt.replace("{e}", expression)

    def to_pixels(
        self,
        values: ArrayLike,
        widths: ArrayLike,
        heights: ArrayLike,
        input_sizes: ArrayLike | None = None,
    ) -> Floats:
        """(n, 4) boxes as the model wrote them, as xyxy in pixels of each one's photo."""
        columns = np.asarray(values, float).reshape(-1, 4).T
        return np.column_stack(self.projection(widths, heights, input_sizes).box(*columns))

    def points_to_pixels(
        self,
        values: ArrayLike,
        widths: ArrayLike,
        heights: ArrayLike,
        input_sizes: ArrayLike | None = None,
    ) -> Floats:
        """(n, 2) points as the model wrote them, as x, y in pixels of each one's photo."""
        columns = np.asarray(values, float).reshape(-1, 2).T
        return np.column_stack(self.projection(widths, heights, input_sizes).point(*columns))

    def projection(
        self, widths: ArrayLike, heights: ArrayLike, input_sizes: ArrayLike | None = None
    ) -> Projection:
        """The way to pixels, for arrays of photo sizes or for one width and height."""
        sizes = _sizes(widths, heights)
        units = self._units(sizes, input_sizes)
        pixels: Any = padded_sizes(sizes, units) if self.frame in ("padded", "pad-end") else sizes
        margins = (pixels - sizes) // 2 * (self.frame == "padded")
        if self.frame != "resized" if self.scale is None else self.rounding == "down":
            # Plain pixels stay exact, and Ferret multiplies by the ratio. Another order of steps
            # rounds some values differently.
            units, pixels = np.ones(sizes.shape), pixels / units
        axes = np.stack([units.T, pixels.T, margins.T], axis=1)
        x, y = axes if np.ndim(widths) else axes[..., 0].tolist()
        rounding = (0.5 if self.rounding == "centre" else 0.0, self.rounding == "down")
        return Projection(self.order, *(Ruler._make([*axis, *rounding]) for axis in (x, y)))

    def _units(self, sizes: Ints, input_sizes: ArrayLike | None) -> Floats:
        """(n, 2) the numbers that the model writes for each frame's width and height."""
        if self.scale is not None:
            return np.full(sizes.shape, self.scale, float)
        units: Any = sizes
        if self.frame == "resized":
            units = resized_sizes(sizes, self.min_pixels, self.max_pixels)
        elif self.frame != "photo":
            units = np.maximum(sizes, sizes[:, ::-1])
        stated = _stated(input_sizes)
        return np.where(np.isnan(stated), units, stated)

    def doubtful_sizes(
        self, widths: ArrayLike, heights: ArrayLike, input_sizes: ArrayLike | None = None
    ) -> Ints:
        """(n, 2) the photo sizes whose resize depends on a `max_pixels` that nobody gave."""
        if self.frame != "resized" or self.scale is not None or self.max_pixels is not None:
            return np.zeros((0, 2), np.int64)
        sizes = _sizes(widths, heights)
        larger, smaller = (resized_sizes(sizes, self.min_pixels, most) for most in QWEN_MAX_PIXELS)
        is_doubtful = (larger != smaller) & np.isnan(_stated(input_sizes))
        return sizes[np.flatnonzero(is_doubtful.any(axis=1))]

    def require_known_resize(
        self, widths: ArrayLike, heights: ArrayLike, input_sizes: ArrayLike | None = None
    ) -> None:
        """Stop if the vendor's two defaults for `max_pixels` differ on one of these photos."""
        if len(sizes := self.doubtful_sizes(widths, heights, input_sizes)):
            width, height = sizes[sizes.prod(axis=1).argmax()]
            raise GroundscoreError(
                f"The dialect {self.signature} gives pixels of the resized photo, and for a photo "
                f"of {width} x {height} that size depends on the model's max_pixels. Pass "
                f"--max-pixels {QWEN_MAX_PIXELS[0]} (the default of qwen-vl-utils), --max-pixels "
                f"{QWEN_MAX_PIXELS[1]} (that of the transformers class) or the value that your "
                "checkpoint or server set; in Python, max_pixels=."
            )


SETTINGS = tuple(each.name for each in fields(Dialect) if each.compare)


def unknown_dialect_error(name: str) -> GroundscoreError:
    """The error for a name that no built-in dialect has."""
    guess = did_you_mean(name.strip(), BUILT_IN)
    return GroundscoreError(
        f"There is no dialect {shorten(name)!r}.{guess} Choose from {', '.join(BUILT_IN)}, or "
        "define one, as in scale=1000,order=yxyx,frame=padded."
    )


def _is_positive(number: object) -> bool:
    return isinstance(number, Real) and 1e-6 <= float(number) < math.inf


def _stated(input_sizes: ArrayLike | None) -> Floats:
    return np.asarray((np.nan, np.nan) if input_sizes is None else input_sizes, float).reshape(
        -1, 2
    )


def _sizes(widths: ArrayLike, heights: ArrayLike) -> Ints:
    return np.column_stack([widths, heights])


def _setting(item: tuple[str, object]) -> str:
    name, value = item
    if value is None:
        return f"{name}={'pixels' if name == 'scale' else ''}"
    if isinstance(value, str):
        from urllib.parse import quote

        return f"{name}={quote(value, safe=' {}<>|/:.?')}"
    numbers = value if isinstance(value, tuple) else (value,)
    return f"{name}={'x'.join(str(number).removesuffix('.0') for number in numbers)}"
