"""Columns that no reader takes, judged by their names and values: could one change the score?"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import msgspec
import numpy as np

from groundscore.arrays import Floats, Ints, ints, pick
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances, Task
from groundscore.data.pixels import MASK_SUFFIXES, Pixels
from groundscore.data.predictions import Predictions, Status
from groundscore.data.shapes import is_label_name, is_mask_name, is_score_name
from groundscore.dialects.registry import DIALECTS
from groundscore.dialects.syntaxes import find
from groundscore.errors import BadRows, GroundscoreError, shorten
from groundscore.files.cells import nested
from groundscore.files.tables import Columns, Table
from groundscore.formats.columns import LOCATION_KEYS, ColumnNames, reach
from groundscore.geometry.boxes import Boxes
from groundscore.geometry.segmentations import RunLengths, to_masks
from groundscore.patterns import regex
from groundscore.records import Record
from groundscore.rules.registry import rules_of

SAMPLE_SIZE = 200
_NEARLY_ALL = 0.9
_DEPTH = 3
# Rounding, and Qwen2.5-VL's resize, move a number by less than this share of the photo's side.
_SAME_PLACE = 0.04

_PREDICTION = r"pred|output|respon|answer|generat|completion|reply|result|hypoth"
_TRUTH = r"(?<![a-z])(gt|truth|true|target|gold|label|ann\w*|solution)(?![a-z])"
_ERROR = r"err(or)?(?![a-z])|exception|traceback|fail"
# A file's name, or run lengths or Base64 on their own.
_MASK_TEXT = r"\.(?i:png|npy|npz|pt|tiff?|bmp)$|^[0-o]{12}|^\S{64}"
_COORDINATE = regex(
    r"[xy]_?(?:\d|min|max)|(?<![a-z])(?:c?[xy]|[wh]|left|top|right|bottom|width|height)(?![a-z])"
)
_LITERAL = regex(r"[\[{(]|(array|tensor)\(")
_SYNTAXES = list({dialect.syntax: dialect for dialect in DIALECTS.values()}.values())


class Unread(Record, eq=False):
    """A table's other columns. Row r belongs to the entry `entry_of[r]`, by default entry r.

    `named` is what the user said with `--column`, which settles those keys.
    """

    source: str
    columns: Columns
    named: ColumnNames
    entry_of: Ints | None = None

    def check(
        self, benchmark: Benchmark, queries: Ints, predictions: Predictions, task: Task | None
    ) -> None:
        """Stop at a column that could change the score. `queries` has each entry's, or -1."""
        query_of = queries if self.entry_of is None else queries[self.entry_of]
        found = predictions.instances
        is_empty = np.append(found.counts == 0, False)[query_of]
        for name, values in _flattened(self.columns):
            rows = _filled(values)
            sample = [_parsed(values[row]) for row in rows]
            if not sample:
                continue
            self._check_photos(name, sample, query_of[rows], benchmark)
            if self._may_be_score(name, sample, query_of[rows], benchmark, found):
                self._stop(name, sample, "score", "may be the scores of instances that have none")
            wants_mask = task != "box" and found.masks is None and benchmark.truth.masks is not None
            if (
                wants_mask
                and not re.search(_TRUTH, name)
                and any(_is_mask(name, v) for v in sample)
            ):
                self._stop(name, sample, "segmentation", "holds masks, but boxes would be scored")
            is_none = np.append(predictions.statuses == Status.NONE, False)[query_of[rows]]
            if (
                rules_of(benchmark).wants_all
                and re.search(_ERROR, name)
                and is_none[_true(sample)].any()
            ):
                self._stop(
                    name, sample, "error", 'may mark failures, which pass for "nothing there"'
                )
            is_open = self.named.keys().isdisjoint(LOCATION_KEYS) and not re.search(_TRUTH, name)
            if is_open and is_empty[rows].all() and any(_locations(name, v) for v in sample):
                where = "where the columns that we read are empty"
                raise _rival_error(self.source, name, sample, where)

    def _stop(self, name: str, sample: list[Any], key: str, doubt: str) -> None:
        if key not in self.named:
            raise GroundscoreError(
                f"{self.source}: `{name}` ({_shown(sample)}) {doubt}. Pass --column {key}={name} "
                f"to use it, or --column {key}= to leave it out."
            )

    def _may_be_score(
        self, name: str, sample: list[Any], queries: Ints, benchmark: Benchmark, found: Instances
    ) -> bool:
        if found.total == 0 or (found.scores is not None and not np.isnan(found.scores).any()):
            return False
        counts = np.append(found.counts, 0)[queries].tolist()
        if are_lists := all(isinstance(value, list) for value in sample):
            fitting = sum(len(value) == n for value, n in zip(sample, counts, strict=True))
            if fitting < _NEARLY_ALL * len(sample) and not is_score_name(name):
                return False
            sample = [item for value in sample for item in value]
        per_instance = are_lists or self.entry_of is not None
        if not (rules_of(benchmark).wants_all or (per_instance and found.counts.max() > 1)):
            return False
        numbers = {number for value in sample if (number := _number(value)) is not None}
        if is_score_name(name):
            return bool(numbers) and numbers != {1}
        if is_label_name(name) or _COORDINATE.search(name) or len(numbers) < 2:
            return False
        in_range = per_instance or all(0 <= number <= 1 for number in numbers)
        return in_range and any(number % 1 for number in numbers)

    def _check_photos(
        self, name: str, sample: list[Any], queries: Ints, benchmark: Benchmark
    ) -> None:
        """Ids repeat from split to split, and a counter may start at 0 or 1. Photos tell."""
        if "id" in self.named or not (isinstance(sample[0], str) and "." in sample[0][-5:]):
            return
        names = [photo.rpartition("/")[2] for photo in benchmark.photos]
        known, own = set(names), pick(names, benchmark.photo_of[queries])
        given = [str(value).replace("\\", "/").rpartition("/")[2] for value in sample]
        pairs = [(a, b, q) for a, b, q in zip(given, own, queries, strict=True) if q >= 0]
        strays = [(a, b, q) for a, b, q in pairs if a != b and a in known]
        if len(strays) > len(pairs) / 10:
            photo, expected, query = strays[0]
            raise GroundscoreError(
                f"{self.source}: `{name}` has {photo} for id {benchmark.ids[query]}, which in "
                f"{benchmark.name} is on {expected}. Check the split, and that the ids are the "
                "benchmark's own. If they are, pass --column id=id."
            )

    def rivals(self, read: Columns, rows: Ints, queries: Ints) -> Rivals | None:
        """The columns in these rows, of which `read` are ours, that stand beside another."""
        if not self.named.keys().isdisjoint(set(LOCATION_KEYS) - {"segmentation"}):
            return None
        rest = dict(_flattened({name: pick(v, rows) for name, v in self.columns.items()}))
        rest = _with_coordinates_joined(rest)
        # A row's only location is what was scored.
        rows_read = zip(*read.values(), strict=True)
        has_several = [sum(not _is_blank(value) for value in row) > 1 for row in rows_read]
        for key, values in read.items():
            beside = [
                v if several else None for v, several in zip(values, has_several, strict=True)
            ]
            rest |= {key: beside} if _filled(beside) else {}
        return Rivals(self.source, rest, queries) if rest else None


class Rivals(Record, eq=False):
    """Some rows of the columns that could each be the prediction, and the queries of these rows."""

    source: str
    columns: Columns
    queries: Ints

    def refuse(self, benchmark: Benchmark) -> None:
        """What was scored is the truth itself. Stop if another column holds something else."""
        for name, values in self.columns.items():
            sample = list(map(_parsed, values))
            is_named_so = re.search(_PREDICTION, name) and not is_label_name(name)
            pairs = zip(self.queries.tolist(), sample, strict=True)
            own = {query: value for query, value in pairs if not _is_blank(value)}
            if any(_locations(name, value) for value in own.values()):
                is_rival = not _is_truth(name, own, benchmark)
            else:  # a model that found nothing, or only refused
                is_rival = bool(is_named_so) and all(_number(v) is None for v in own.values())
            if is_rival:
                where = "beside shapes or answers that are the truth itself"
                raise _rival_error(self.source, name, sample, where)


def _with_coordinates_joined(columns: Columns) -> Columns:
    """`px1`, `py1`, `px2` and `py2` become the one column `px1,py1,px2,py2`."""
    rest = dict(columns)
    groups: dict[str, list[str]] = defaultdict(list)
    for name in filter(_COORDINATE.search, sorted(rest.keys() - {"width", "height"})):
        groups[_COORDINATE.sub("", name)].append(name)
    for names in groups.values():
        if len(names) in (2, 4) and re.search("x|left", " ".join(names)):
            names.sort(key=_coordinate_order)
            numbers = zip(*(map(_number, rest.pop(name)) for name in names), strict=True)
            rest[",".join(names)] = [None if None in row else list(row) for row in numbers]
    return rest


def every_column(table: Table) -> Columns:
    """Whatever `--column` could name, with its values."""
    names = list(dict.fromkeys(key for record in table.records for key in record))[:SAMPLE_SIZE]
    columns = dict(_flattened({name: table.column(name) for name in names}))
    for name, values in list(columns.items()):
        first = next((_parsed(values[row]) for row in _filled(values, 20)), None)
        if not isinstance(first, list) or name == "instances":
            continue
        if isinstance(first[0], dict) and "counts" not in first[0]:
            parts = [str(key).lower() for key in first[0]]
        elif name == "value" and len(first) > 1 and len(first) != 4:  # rows without headings
            parts = list(map(str, range(min(len(first), 8))))
        else:
            continue
        parsed = list(map(_parsed, values))
        columns |= {f"{name}.{part}": [reach(v, [part]) for v in parsed] for part in parts}
        if name == "value" and len(first) in (5, 6) and _number(first[-1]) is not None:
            for start in (0, 1):
                joined = ",".join(f"value.{place}" for place in range(start, start + 4))
                columns[joined] = [v and v[start : start + 4] for v in parsed]
    return columns | _with_coordinates_joined(columns)


def is_truth_name(name: str) -> bool:
    """Whether a column's name says that it holds the truth."""
    return re.search(_TRUTH, name) is not None and "pred" not in name


def keys_for(name: str, values: list[Any]) -> list[str]:
    """Our keys under which a column's values would locate something."""
    sample = [_parsed(value) for value in values if not _is_blank(value)]
    if name in LOCATION_KEYS:
        return [name]
    return _keys_for(name, sample) if any(_locations(name, value) for value in sample) else []


def _keys_for(name: str, sample: list[Any]) -> list[str]:
    if name in LOCATION_KEYS:
        return [name]
    if any(_is_mask(name, value) for value in sample):
        return ["segmentation"]
    if any(isinstance(value, str) and value not in ("", "None", "False") for value in sample):
        return ["answer"]
    sizes = {len(at) for value in sample for at in _locations(name, value)}
    return ["point"] if sizes == {2} else ["xyxy", "xywh"]


def _rival_error(source: str, name: str, sample: list[Any], where: str) -> GroundscoreError:
    keys = _keys_for(name, sample)
    options = " or ".join(f"--column {key}={name}" for key in keys)
    return GroundscoreError(
        f"{source}: `{name}` ({_shown(sample)}) could be the prediction, {where}. Say "
        f"which column is the model's: {options}{' with --dialect' * (keys == ['answer'])}."
    )


def _flattened(columns: Columns, depth: int = _DEPTH) -> Iterator[tuple[str, list[Any]]]:
    """Objects give a column for each key, named with a dot. A run-length mask stays whole."""
    for name, values in columns.items():
        sample = [_parsed(values[row]) for row in _filled(values, 20)]
        if depth and sample and all(type(v) is dict and "counts" not in v for v in sample):
            objects = [v if type(v := _parsed(value)) is dict else {} for value in values]
            keys = list(dict.fromkeys(key for one in objects for key in one))[:SAMPLE_SIZE]
            inner = {f"{name}.{key}".lower(): [one.get(key) for one in objects] for key in keys}
            yield from _flattened(inner, depth - 1)
        else:
            yield name, values


def sample_of(positions: Ints) -> Ints:
    """Some of the entries that have a query, from all over the file."""
    entries = np.flatnonzero(positions >= 0)
    return entries[:: len(entries) // SAMPLE_SIZE + 1]


def _filled(values: Sequence[Any], size: int = SAMPLE_SIZE) -> list[int]:
    """Some rows that have a value, from all over the column."""
    step = len(values) // size + 1
    rows = [row for row in range(0, len(values), step) if not _is_blank(values[row])]
    if step > 1 and len(rows) < size // 10:
        rows = [row for row, value in enumerate(values) if not _is_blank(value)][:size]
    return rows


def _is_blank(value: Any) -> bool:
    return value is None or value == "" or value != value or _is_empty_list(value)


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list) and value.count(None) == len(value)


def _true(sample: list[Any]) -> list[bool]:
    return [str(value).lower() not in ("false", "0", "0.0", "none", "no") for value in sample]


def _parsed(value: Any) -> Any:
    """A cell of a CSV file may hold a list or an object."""
    is_literal = isinstance(value, str) and value[-1:] in "]})" and _LITERAL.match(value)
    return msgspec.to_builtins(nested(value), str_keys=False, enc_hook=str) if is_literal else value


def _number(value: Any) -> float | None:
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            return float(value.replace(",", ".").removesuffix("%"))
        if type(value) in (int, float) and value == value:
            return float(value)
    return None


def _shown(sample: list[Any]) -> str:
    return next((f"such as {shorten(repr(v), 40)}" for v in sample if not _is_blank(v)), "empty")


def _coordinate_order(name: str) -> tuple[bool, str, bool]:
    part = _COORDINATE.findall(name)[0]
    is_second = part in ("w", "h", "width", "height", "right", "bottom") or "max" in part
    return is_second, part[-1] * part[-1].isdigit(), "y" in part or part[0] in "htb"


def _is_mask(name: str, value: Any) -> bool:
    if isinstance(value, list) and value:
        if _number(value[0]) is not None:
            return len(value) >= 6 and not (is_label_name(name) or is_score_name(name))
        is_listed_pairs = isinstance(value[0], list) and len(value) > 2 and is_mask_name(name)
        return bool(is_listed_pairs) or _is_mask(name, value[0])
    if isinstance(value, str):
        is_named = is_mask_name(name) or (name.startswith("pred") and value.endswith(MASK_SUFFIXES))
        return bool(is_named and (isinstance(value, Pixels) or re.search(_MASK_TEXT, value)))
    return isinstance(value, dict) and "counts" in value


def _locations(name: str, value: Any) -> list[Sequence[float]]:
    """The boxes and points in a value, as written. A mask gives the box around it."""
    if isinstance(value, str):
        found = (find(value, dialect) for dialect in _SYNTAXES)
        written = next((f.boxes or f.points for f in found if f.boxes or f.points), ())
        return [list(map(float, each)) for each in written] or [(-1, -1)] * _is_mask(name, value)
    if isinstance(value, dict):
        if "counts" in value:
            return [_extent(value)]
        return [at for key, item in value.items() for at in _locations(str(key), item)]
    if not isinstance(value, list | tuple):
        return []
    numbers = [number for item in value if (number := _number(item)) is not None]
    if len(numbers) < len(value) or is_score_name(name):
        return [at for item in value if _number(item) is None for at in _locations(name, item)]
    if len(numbers) >= 6:
        xs, ys = numbers[::2], numbers[1::2]
        return [] if is_label_name(name) else [(min(xs), min(ys), max(xs), max(ys))]
    return (
        [numbers[:4]]
        if len(numbers) >= 4 or (len(numbers) == 2 and not is_label_name(name))
        else []
    )


def _extent(mask: dict[str, Any]) -> Sequence[float]:
    with suppress(msgspec.ValidationError, BadRows):
        lengths = msgspec.convert(mask, RunLengths)
        extents = to_masks([lengths], ints(lengths.size[1:]), ints(lengths.size[:1])).extents
        return list(map(float, extents[0]))
    return (-1, -1)


def _is_truth(name: str, by_query: dict[int, Any], benchmark: Benchmark) -> bool:
    """Whether the values say where their queries' truths are, in any usual order and unit."""
    verdicts = []
    for query, value in by_query.items():
        if query < 0 or (truth := benchmark.truth_of(ints([query]))).total == 0:
            continue
        sizes = benchmark.widths[[query]], benchmark.heights[[query]]
        corners = truth.boxes_in(*sizes).xyxy()
        if truth.masks is not None:
            corners = np.vstack([corners, truth.masks.extents])
        leading = _locations(name, value)[:1]
        verdicts.append(any(_is_among(at, corners, np.concatenate(sizes)) for at in leading))
    return sum(verdicts) >= _NEARLY_ALL * len(verdicts)


def _is_among(numbers: Sequence[float], corners: Floats, size: Ints) -> bool:
    sides = np.tile(size, 2)
    xywh = Boxes.from_xyxy(corners / sides).xywh()
    centres = np.hstack([xywh[:, :2] + xywh[:, 2:] / 2, xywh[:, 2:]])
    forms = (corners / sides, xywh, centres) if len(numbers) == 4 else (centres,)
    turned = np.array(numbers)[[1, 0, 3, 2][: len(numbers)]]
    return any(
        (np.abs(form - np.resize(written, 4) / unit)[:, : len(numbers)] < _SAME_PLACE).all(1).any()
        for form, written, unit in product(forms, (numbers, turned), (sides, 1, 100, 1000))
    )
