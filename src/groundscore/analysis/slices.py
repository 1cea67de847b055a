"""Ways to divide a benchmark's queries into groups. None of them looks at a prediction."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from groundscore.arrays import Ints, factorize, ints, locate
from groundscore.data.benchmark import Benchmark
from groundscore.errors import GroundscoreError, did_you_mean
from groundscore.patterns import regex
from groundscore.records import Record
from groundscore.rules.registry import rules_of
from groundscore.rules.rules import SIZES, size_buckets

_AMBIGUITIES = ["neither", "category-implicit", "object-distracting", "both"]
_WORD = regex(r"[^\W\d_]+")
_CLASS_NAME = regex(r"[^\W\d][^\d]*")
_COLOUR = {("orange",)}  # beside another target, this word is rarely the fruit

Phrase = tuple[str, ...]

Labels = tuple[list[str], Ints]

NO_VALUE = "(none)"
_POLARITIES = ("positive", "disputed", "negative")
_TARGETS = ("no target", "one target", "several targets")
_RANKS = {label: rank for rank, label in enumerate([*SIZES, *_POLARITIES, *_TARGETS])}
_NUMBER = regex(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?|^-\d+(?:\.\d+)?(?:e[-+]\d+)?)", re.ASCII)


def _has_class_names(benchmark: Benchmark) -> bool:
    """Whether each query has one target whose class has a name, rather than a number."""
    classes = benchmark.columns.get("class")
    if not classes or rules_of(benchmark).wants_all:
        return False
    return all(isinstance(name, str) and _CLASS_NAME.fullmatch(name) for name in classes)


def _ambiguities(benchmark: Benchmark) -> tuple[list[str], Ints]:
    """An expression is *category-implicit* if it has no word for its target's class, and
    *object-distracting* if it has a word for another class. The data has no labels for these.
    """
    classes = [_words(name) for name in benchmark.columns["class"]]
    vocabulary = _vocabulary(set(classes))
    longest = max(map(len, vocabulary))

    def kind(text: str, own: Phrase) -> int:
        mentions = list(_mentions(_words(text), vocabulary, longest))
        is_implicit = not any(own in meant for meant in mentions)
        return is_implicit + 2 * any(own not in meant and meant != _COLOUR for meant in mentions)

    return _AMBIGUITIES, ints(map(kind, benchmark.texts, classes, strict=True))


def _words(text: str) -> Phrase:
    return tuple(_WORD.findall(text.lower()))


def _vocabulary(classes: Iterable[Phrase]) -> dict[Phrase, set[Phrase]]:
    """The classes that each phrase can mean: COCO's, and the benchmark's own."""
    lines = Path(__file__).with_name("class_words.txt").read_text().splitlines()
    rows = [list(map(_words, line.split(","))) for line in lines if not line.startswith("#")]
    vocabulary: dict[Phrase, set[Phrase]] = {}
    for row in [*rows, *([name] for name in classes if name)]:
        for *start, last in row:
            for form in (last, f"{last}s", f"{last}es"):
                vocabulary.setdefault((*start, form), set()).add(row[0])
    return vocabulary


def _mentions(
    words: Phrase, vocabulary: dict[Phrase, set[Phrase]], longest: int
) -> Iterator[set[Phrase]]:
    """The longest phrase wins, so that a hot dog is no dog."""
    start = 0
    while start < len(words):
        for end in range(min(start + longest, len(words)), start, -1):
            if meant := vocabulary.get(words[start:end]):
                yield meant
                break
        start = end


class _BuiltIn(Record):
    applies: Callable[[Benchmark], bool]
    labels: Callable[[Benchmark], Labels]
    meaning: str


def slice_names(benchmark: Benchmark) -> list[str]:
    """The built-in slices that apply, then the benchmark's columns."""
    built_in = [name for name, rule in _BUILT_IN.items() if rule.applies(benchmark)]
    return list(dict.fromkeys([*built_in, *benchmark.columns]))


def slice_labels(benchmark: Benchmark, name: str) -> Labels:
    """The labels that occur, in display order, and each query's position among them.

    A column takes precedence over a built-in slice of the same name.
    """
    if name in benchmark.columns:
        labels, positions = factorize(list(map(_label, benchmark.columns[name])))
    elif name in slice_names(benchmark):
        labels, positions = _BUILT_IN[name].labels(benchmark)
    else:
        raise _no_such_slice(benchmark, name)
    shown = in_display_order(labels[place] for place in np.unique(positions).tolist())
    return shown, locate(labels, shown)[positions]


def slice_meaning(benchmark: Benchmark, name: str) -> str:
    """What a built-in slice's labels stand for; nothing for a column."""
    return "" if name in benchmark.columns else _BUILT_IN[name].meaning


def in_display_order(labels: Iterable[str]) -> list[str]:
    """Distinct labels: sizes from small to large, numbers by value, words by the alphabet."""

    def key(label: str) -> tuple[bool, int, list[str | float], str]:
        parts = _NUMBER.split(label.casefold())
        natural = [float(part) if place % 2 else part for place, part in enumerate(parts)]
        return label == NO_VALUE, _RANKS.get(label, len(_RANKS)), natural, label

    return sorted(set(labels), key=key)


def _label(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = "" if value is None or value != value else str(value)  # NaN differs from itself
    return text.strip() or NO_VALUE


def _no_such_slice(benchmark: Benchmark, name: str) -> GroundscoreError:
    names = slice_names(benchmark)
    hint = did_you_mean(name, names)
    return GroundscoreError(
        f"{benchmark.name}: cannot be sliced by {name!r}.{_NEEDS.get(name, hint)} "
        f"Its slices are {', '.join(names)}."
    )


def _binned(values: Ints, starts: Sequence[int]) -> Labels:
    ends = [start - 1 for start in starts[1:]]
    labels = [str(a) if a == b else f"{a} to {b}" for a, b in zip(starts, ends, strict=False)]
    return [*labels, f"{starts[-1]} or more"], np.digitize(values, starts[1:])


def _sizes(benchmark: Benchmark) -> Labels:
    """Of several instances the middle one counts. Only a query that is surely positive has one."""
    sides = (side.repeat(benchmark.annotators) for side in (benchmark.widths, benchmark.heights))
    truth = benchmark.truth
    buckets = size_buckets(truth.boxes_in(*sides).xywh())
    ranked = buckets[np.lexsort((buckets, truth.owners // benchmark.annotators))]
    offsets = truth.offsets[:: benchmark.annotators]
    is_positive = truth.counts.reshape(-1, benchmark.annotators).all(axis=1)
    is_positive &= benchmark.measurable
    middle = np.where(is_positive, (offsets[:-1] + offsets[1:] - 1) // 2, -1)
    return [*SIZES, NO_VALUE], np.append(ranked, len(SIZES))[middle]


def _lengths(benchmark: Benchmark) -> Labels:
    return _binned(ints(len(text.split()) for text in benchmark.texts), [0, 1, 3, 6, 11, 21, 41])


def _distractors(benchmark: Benchmark) -> Labels:
    assert benchmark.scene is not None
    return _binned(benchmark.scene.look_alikes, [0, 1, 2, 3, 4, 5, 10])


def _polarities(benchmark: Benchmark) -> Labels:
    marked = benchmark.truth.counts.reshape(-1, benchmark.annotators) > 0
    return list(_POLARITIES), np.select([marked.all(axis=1), marked.any(axis=1)], [0, 1], 2)


def _targets(benchmark: Benchmark) -> Labels:
    return list(_TARGETS), np.minimum(benchmark.truth.counts, 2)


_BUILT_IN = {
    "size": _BuiltIn(
        lambda _: True,
        _sizes,
        "the root of the truth box's area: small below 128 pixels, large above 256",
    ),
    "length": _BuiltIn(lambda _: True, _lengths, "words in the expression"),
    "distractors": _BuiltIn(
        lambda benchmark: benchmark.scene is not None,
        _distractors,
        "other objects of the target's class on the photo",
    ),
    "ambiguity": _BuiltIn(
        _has_class_names,
        _ambiguities,
        "a heuristic word rule for two kinds of hard expression, not anyone's labels",
    ),
    "polarity": _BuiltIn(
        lambda benchmark: rules_of(benchmark).wants_all,
        _polarities,
        "whether all, some or none of the annotators marked an instance",
    ),
    "targets": _BuiltIn(
        lambda benchmark: rules_of(benchmark).wants_all and benchmark.annotators == 1,
        _targets,
        "how many objects the expression means",
    ),
}
_NEEDS = {
    "distractors": " That needs every object of each photo, which the refer layout has.",
    "ambiguity": " That needs a `class` column with the name of each target's class.",
}
