"""Finding the queries of rows that have no id, by what they say about them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from functools import cache, reduce
from itertools import takewhile
from operator import and_, eq
from typing import Any

import numpy as np

from groundscore.arrays import Floats, Ints, pick
from groundscore.benchmarks.other_tools import names_photos, photo_of_object
from groundscore.data.benchmark import Benchmark
from groundscore.errors import count, first_few, shorten
from groundscore.files.tables import UnfitColumns
from groundscore.geometry.boxes import Boxes
from groundscore.patterns import regex
from groundscore.records import Record

FINDING_KEYS = ("ref_id", "sentence", "image", "text", "truth_xyxy", "truth_xywh")

# Copies of one box differ by float32 and by rounding to 0.1 pixels, unless they are coarser still.
_PIXEL_TOLERANCE = 0.11
_FRACTION_TOLERANCE = 1e-4
_LARGEST_FRACTION = 1.01
_OBJECTS_ARE_REFS = ("refer", "huggingface", "table")  # other layouts number their objects anew
_WORD = regex(r"[^\W_]+|&")
_NUMBERED_PHOTO = regex(r"(?:coco_[a-z]+\d{4}_)?0*(\d+)")
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_RESPELLED = {"grey": "gray", "rt": "right", "lt": "left", "&": "and"} | {
    f"{number}{word[-2:]}": word for number, word in enumerate(_ORDINALS.split(), 1)
}
# How alike two spellings must be: where the target is known, where only the photo is and all its
# queries have a row, and otherwise. Another target's expression must be less alike by the margin.
_ALIKE_ON_TARGET, _ALIKE_ON_PHOTO, _ALIKE, _MARGIN = 0.5, 0.7, 0.92, 0.1

Lookup = Callable[[Any], Set[int]]


class Clues(Record, eq=False):
    """Columns under `FINDING_KEYS`, with a value for each row. `place` names a row in messages.

    The one column `position` says that the rows stand in the benchmark's order.
    """

    source: str
    columns: Mapping[str, Sequence[Any]]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"

    def find(self, benchmark: Benchmark) -> Ints:
        """Each row's query, or -1. Repeats pair up in their order, and a real doubt is an error."""
        if "position" not in self.columns:
            return _Search(self, benchmark).run()
        if (rows := len(self.columns["position"])) != len(benchmark):
            raise UnfitColumns(
                f"{self.source}: has {count(rows, 'row')} for the {count(len(benchmark), 'query')} "
                f"of {benchmark.name}, so their order cannot stand in for ids."
            )
        return np.arange(rows)

    def unmatched(self, benchmark: Benchmark, rows: Ints) -> UnfitColumns:
        """The error for rows that found no query."""
        return UnfitColumns(
            f"{self.source}: {benchmark.name} has no query, or none left, for "
            f"{count(len(rows), 'row')} (the first is {self.shown(int(rows[0]))}). Name the split "
            "that the file was made on, and keep one row for each query."
        )

    def shown(self, row: int) -> str:
        """A row's place and what it says."""
        said = (f"{key} {shorten(repr(values[row]))}" for key, values in self.columns.items())
        return f"{self.place(row)}, with {', '.join(said)}"


def lookup(
    key: str, values: Sequence[Any], benchmark: Benchmark
) -> tuple[list[Any], Lookup] | None:
    """The values in a form that compares, and the queries that fit such a value.

    None if the benchmark does not know this about its queries.
    """
    if key == "text":
        known = _index(map(_spelling, benchmark.texts))
        return (_expressions(values, known), known.__getitem__) if any(benchmark.texts) else None
    if key == "image":
        return (
            (list(map(_plain, values)), _by_photo(benchmark)) if names_photos(benchmark) else None
        )
    if key.startswith("truth"):
        return _by_box(values, key == "truth_xywh", benchmark)
    own = "object_id" if benchmark.layout in _OBJECTS_ARE_REFS else "ref_id"
    if not (refs := benchmark.columns.get("ref_id") or benchmark.columns.get(own)):
        return None
    known = _index(map(_plain, refs))
    if key == "sentence":
        places = {q: at for queries in known.values() for at, q in enumerate(sorted(queries))}
        known = _index(str(places[query]) for query in range(len(benchmark)))
    return list(map(_plain, values)), known.__getitem__


class _Search:
    """One pairing of rows with queries."""

    def __init__(self, clues: Clues, benchmark: Benchmark) -> None:
        self.clues, self.benchmark = clues, benchmark
        found = {key: lookup(key, values, benchmark) for key, values in clues.columns.items()}
        self.usable = {key: pair for key, pair in found.items() if pair}
        if not self.usable:
            raise UnfitColumns(
                f"{clues.source}: finds its queries by {' and '.join(found)}, which "
                f"{benchmark.name} lacks in the {benchmark.layout} layout. Name its ids with "
                "--column id=NAME."
            )
        self.positions = np.full(len(next(iter(clues.columns.values()))), -1)
        self.taken: set[int] = set()
        boxes = map(bytes, _true_corners(benchmark, relative=False))
        self.targets = list(zip(benchmark.photo_of.tolist(), boxes, strict=True))

    def run(self) -> Ints:
        keys = list(self.usable)
        if keys == ["text"] and self.usable["text"][0] == [*map(_spelling, self.benchmark.texts)]:
            return np.arange(len(self.benchmark))
        misspelt: set[int] = set()
        for rows, fitting in self._groups(keys, range(len(self.positions))):
            self._pair(rows, sorted(fitting - self.taken))
            misspelt.update(() if fitting else rows)
        # RefCOCO and RefCOCO+ ask for the same objects, so most of the wording has to agree.
        if "text" in keys and keys[1:] and self.taken:
            keys.remove("text")
            groups = [group for group in self._groups(keys, sorted(misspelt)) if group[1]]
            if sum(len(rows) for rows, _ in groups) <= len(self.taken):
                for rows, fitting in groups:
                    self._pair_by_likeness(rows, fitting)
        return self.positions

    def _groups(self, keys: list[str], rows: Iterable[int]) -> list[tuple[list[int], Set[int]]]:
        """The rows that say the same under `keys`, with the queries that fit them."""
        columns, lookups = zip(*map(self.usable.__getitem__, keys), strict=True)
        said, groups = list(zip(*columns, strict=True)), defaultdict(list)
        for row in rows:
            groups[said[row]].append(row)
        return [
            (alike, reduce(and_, (fit(value) for fit, value in zip(lookups, values, strict=True))))
            for values, alike in groups.items()
        ]

    def _pair(self, rows: list[int], queries: list[int]) -> None:
        texts = self.benchmark.texts
        if len(queries) > 1 and "text" in self.usable and len({texts[q] for q in queries}) > 1:
            written = self.clues.columns["text"]  # "C" and "C++" differ only in their punctuation
            for text in dict.fromkeys(texts[query] for query in queries):
                same = [query for query in queries if texts[query] == text]
                self._pair([row for row in rows if written[row] == text], same)
            rows = [row for row in rows if self.positions[row] < 0]
            queries = [query for query in queries if query not in self.taken]
        if rows and len(queries) > 1 and not self._order_settles(rows, queries):
            raise UnfitColumns(
                f"{self.clues.source}, {self.clues.shown(rows[0])}: fits "
                f"{count(len(queries), 'query')} of {self.benchmark.name} (ids "
                f"{first_few([self.benchmark.ids[query] for query in queries])}). Name a column "
                f"that tells them apart: --column KEY=NAME, for id, {', '.join(FINDING_KEYS)}."
            )
        for row, query in zip(rows, queries, strict=False):
            self._take(row, query)

    def _order_settles(self, rows: list[int], queries: list[int]) -> bool:
        """Whether the queries have one target, or ask the model the same and each have a row."""
        photos, boxes = map(set, zip(*(self.targets[query] for query in queries), strict=True))
        is_whole, has_text = len(rows) >= len(queries), "text" in self.usable
        if any(key.startswith("truth") for key in self.usable):
            sizes = {(self.benchmark.widths[q], self.benchmark.heights[q]) for q in queries}
            return is_whole or len(boxes) == len(sizes) == 1
        if len(photos) == len(boxes) == 1:
            return is_whole or has_text
        return len(photos) == 1 and is_whole and has_text

    def _pair_by_likeness(self, rows: list[int], fitting: Set[int]) -> None:
        """RefCOCO's `sent` is a respelling of what its annotators typed, which many copies keep."""
        from difflib import SequenceMatcher

        free, texts = sorted(fitting - self.taken), self.usable["text"][0]
        floor = _ALIKE_ON_PHOTO if len(rows) == len(free) else _ALIKE
        floor = _ALIKE_ON_TARGET if len({self.targets[query] for query in fitting}) == 1 else floor
        pairs = []
        for row in rows:
            likeness = {
                query: SequenceMatcher(None, texts[row], _spelling(text)).ratio()
                for query, text in zip(
                    free, pick(self.benchmark.texts, np.array(free)), strict=True
                )
            }
            best = max(likeness.values(), default=0)
            close = {self.targets[q] for q, alike in likeness.items() if alike > best - _MARGIN}
            if len(close) == 1:
                pairs += [(-a, row, q) for q, a in likeness.items() if self.targets[q] in close]
        for unlike, row, query in sorted(pairs):
            if -unlike >= floor and self.positions[row] < 0 and query not in self.taken:
                self._take(row, query)

    def _take(self, row: int, query: int) -> None:
        self.positions[row] = query
        self.taken.add(query)


def _index(values: Iterable[Hashable]) -> dict[Any, set[int]]:
    places = defaultdict(set)
    for place, value in enumerate(values):
        places[value].add(place)
    return places


def _plain(value: Any) -> str:
    """pandas makes `17.0` of a number that has been through a column of floats."""
    return str(value).strip().removesuffix(".0")


def _spelling(text: str) -> str:
    words = _WORD.findall(text.casefold())
    return "".join(map(_RESPELLED.get, words, words, strict=True))


def _expressions(values: Sequence[Any], known: Mapping[str, Set[int]]) -> list[str]:
    """Without the prompt that stands around every one of them, if there is one."""
    texts = [_spelling("" if value is None else str(value)) for value in values]
    start = _shared_start(texts)
    end = _shared_start([text[start:][::-1] for text in texts])
    cuts = dict.fromkeys([(0, 0), (start, 0), (0, end), (start, end)])
    readings = ([text[a : len(text) - b] for text in texts] for a, b in cuts)
    return max(readings, key=lambda reading: sum(map(known.__contains__, reading)))


def _shared_start(texts: list[str]) -> int:
    """How many characters all texts begin with."""
    alike = map(eq, min(texts, default=""), max(texts, default=""), strict=False)
    return sum(takewhile(bool, alike))


def _by_photo(benchmark: Benchmark) -> Lookup:
    queries_of = _index(benchmark.photo_of.tolist())
    known: dict[str, set[int]] = defaultdict(set)
    for photo, path in enumerate(benchmark.photos):
        for name in _photo_names(path):
            known[name] |= queries_of[photo]
    return cache(lambda path: next(filter(None, map(known.get, _photo_names(path))), set()))


def _photo_names(path: str) -> list[str]:
    """From the most telling to the least: the ends of its path, its stem, and its COCO number."""
    parts = photo_of_object(path).replace("\\", "/").split("/")
    stem = (parts[-1].rpartition(".")[0] or parts[-1]).lower()
    number = _NUMBERED_PHOTO.fullmatch(stem)
    return [
        *("/".join(parts[at:]) for at in range(len(parts))),
        stem,
        number[1] if number else stem,
    ]


def _true_corners(benchmark: Benchmark, *, relative: bool) -> Floats:
    """(queries, 4) the last target's corners, and NaN where there is none."""
    truth = benchmark.truth_of(np.arange(len(benchmark)))
    boxes = truth.boxes_in(benchmark.widths, benchmark.heights, relative=relative)
    corners = np.full((len(benchmark), 4), np.nan)
    corners[truth.owners] = boxes.xyxy()
    return corners


def _by_box(values: Sequence[Any], is_xywh: bool, benchmark: Benchmark) -> tuple[list[Any], Lookup]:
    written = np.array([value or (np.nan,) * 4 for value in values], float)
    numbers = written[np.isfinite(written)]
    relative = bool(numbers.max(initial=0) <= _LARGEST_FRACTION)
    # Cutting off decimals moves a corner by up to one step, and by two if it is a sum.
    steps = (10.0**-d for d in range(5) if np.array_equal(numbers, numbers.round(d)))
    tolerance = max(
        next(steps, 0) * (1 + is_xywh) * 0.999 if not relative or (numbers % 1).any() else 0,
        _FRACTION_TOLERANCE if relative else _PIXEL_TOLERANCE,
    )
    corners = _true_corners(benchmark, relative=relative)
    known = _index(map(tuple, np.nan_to_num(corners, nan=-1e9).tolist()))
    boxes = sorted(known, key=sum)
    sums = list(map(sum, boxes))

    @cache
    def near(box: tuple[float, ...]) -> Set[int]:
        if box in known and not relative:
            return known[box]
        total, slack = sum(box), 4 * tolerance
        window = boxes[bisect_left(sums, total - slack) : bisect_right(sums, total + slack)]
        close = (
            b for b in window if all(abs(p - q) <= tolerance for p, q in zip(box, b, strict=True))
        )
        return set().union(*map(known.__getitem__, close))

    asked = (Boxes.from_xywh if is_xywh else Boxes.from_xyxy)(np.nan_to_num(written, nan=-1e9))
    return list(map(tuple, asked.xyxy().tolist())), near
