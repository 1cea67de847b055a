"""The options under which a table could be read, found by trying its columns on the benchmark.

They are only ever shown: the truth must not steer what is scored.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from groundscore.arrays import Ints, locate, pick
from groundscore.data.benchmark import Benchmark
from groundscore.data.shapes import is_label_name, is_score_name
from groundscore.dialects.fitting import fitting_dialects, looks_like, some_of
from groundscore.dialects.registry import DIALECTS
from groundscore.errors import BadRows, GroundscoreError, NeedsOptions, shorten
from groundscore.files.tables import Columns, Table
from groundscore.formats.columns import LOCATION_KEYS, checked, clues_in
from groundscore.formats.format import Given
from groundscore.formats.matching import FINDING_KEYS, lookup
from groundscore.formats.registry import open_predictions
from groundscore.formats.table import open_rows
from groundscore.formats.unread import every_column, is_truth_name, keys_for, sample_of
from groundscore.patterns import regex
from groundscore.rules.registry import rules_of
from groundscore.scoring.join import refuse_unknown
from groundscore.scoring.judging import judge_all

_MOST = 0.8
_SHOWN_COLUMNS = 40
# Another reading has to overlap the truth by this much more to be preferred to a plainer one.
_CLEAR_GAIN = 0.01
_POOR_OVERLAP = 0.1
# Exact boxes are the truth under such a name, or where there are too many for luck.
_MAY_BE_TRUTH, _NO_CHANCE = ("bbox", "box", "answer"), 20
_ID_NAME = regex(r"id|index|idx|key")
_WAYS_TO_FIND = [
    way.split()
    for way in (
        *("ref_id text", "image text truth", "image text", "truth text", "ref_id sentence"),
        *("image truth", "truth", "ref_id", "text"),
    )
]


@dataclass(frozen=True)
class _Trial:
    """One way to read a column as the prediction, and how well some rows then fit the truth."""

    key: str
    column: str
    dialect: str | None
    overlap: float
    is_truth: bool

    def options(self) -> list[str]:
        dialect = ["--dialect", self.dialect] if self.dialect else []
        return ["--column", f"{self.key}={self.column}", *dialect]


def with_proposal(error: GroundscoreError, given: Given, benchmark: Benchmark) -> GroundscoreError:
    """`error` with the table's columns and, if there are any, the options that would read it."""
    try:
        columns = every_column(given.replace(columns={}).table)
    except GroundscoreError:
        return error
    if not columns:
        return error
    names = [shorten(name, 40) for name in columns if "," not in name][:_SHOWN_COLUMNS]
    message = f"{error} Its columns are {', '.join(names)}."
    finding, positions = _finding(columns, benchmark)
    rest = {name: values for name, values in columns.items() if name not in finding.values()}
    trials = _best_trials(rest, positions, benchmark) if finding else []
    if chosen := [trial for trial in trials if given.columns.get(trial.key) == trial.column]:
        trials = chosen
    if not trials or (finding.get("id") == "" and trials[0].overlap < _POOR_OVERLAP):
        is_lost = not finding and "id" not in columns
        lacking = f" None of them finds all its rows in {benchmark.name}." * is_lost
        return GroundscoreError(message + lacking)
    best = trials[0]
    named = finding | {best.key: best.column} | _score(rest, best, benchmark)
    unsaid = {key: "" for key in given.columns if key in ("id", *FINDING_KEYS, *LOCATION_KEYS)}
    try:
        opened = open_predictions(
            given.replace(columns=checked({**given.columns, **unsaid, **named}), shared={})
        )
        refuse_unknown(benchmark, opened, opened.locate(benchmark))
    except GroundscoreError:  # the fault is in a row, not in the names
        return GroundscoreError(message)
    options = [
        word
        for key, name in (unsaid | named).items()
        if key != name or key in (best.key, *unsaid) or ("id" in columns and key != "id")
        for word in ("--column", f"{key}={name}")
    ]
    options += best.options()[2:]
    is_whole = np.isin(np.flatnonzero(benchmark.counted), positions).all()
    has_failures = best.key == "answer" and None in columns[best.column]
    options += ["--partial"] * (not given.partial and (has_failures or not is_whole))
    if best.is_truth:
        message += f" `{best.column}` equals the truth, and no other column locates anything."
    elif others := [shlex.join(trial.options()) for trial in trials[1:] if not trial.is_truth]:
        message += f" The prediction could also be {' or '.join(others)}."
    proposal = NeedsOptions(
        f"{message}\nBy their values, these options read it. Check that they fit your model:\n"
        f"  {shlex.join(options)}"
    )
    proposal.options = options
    return proposal


def _finding(columns: Columns, benchmark: Benchmark) -> tuple[dict[str, str], Ints]:
    """The columns that find every row's query, by our keys, and those queries."""
    size = len(next(iter(columns.values())))
    sample = sample_of(np.arange(size))
    fitting = {
        key: [name for name, v in columns.items() if _fits(key, name, pick(v, sample), benchmark)]
        for key in FINDING_KEYS
    }
    for name in sorted(columns, key=lambda name: not _ID_NAME.search(name)):
        ids = locate((str(value).removesuffix(".0") for value in columns[name]), benchmark.ids)
        # A counter may pass for ids, but it would not agree with the rows' photos and words.
        if ids.min() >= 0 and len(np.unique(ids)) == size:
            checks = [(key, names) for key, names in fitting.items() if names and key != "sentence"]
            agreed = (
                any(_agrees(key, pick(columns[n], sample), ids[sample], benchmark) for n in names)
                for key, names in checks
                if key != "ref_id" or not _ID_NAME.search(name)
            )
            is_counter = str(columns[name][0]) in ("0", "1")
            if all(agreed) and (checks or _ID_NAME.search(name) or not is_counter):
                return {"id": name}, ids
    for named in _namings(fitting):
        rows = zip(*map(columns.__getitem__, named.values()), strict=True)
        with suppress(GroundscoreError):
            clues = clues_in(Table("", (dict(zip(named, row, strict=True)) for row in rows)), named)
            if clues and (positions := clues.find(benchmark)).min() >= 0:
                return named, positions
    has_only_order = size == len(benchmark) and not any(
        _ID_NAME.search(name) for name in columns if name != "index"
    )
    is_said = fitting["text"] or fitting["image"]
    return {"id": ""} if has_only_order and not is_said else {}, np.arange(size)


def _namings(fitting: dict[str, list[str]]) -> Iterator[dict[str, str]]:
    choices = {key: [(key, name) for name in names[:3]] for key, names in fitting.items()}
    choices["truth"] = choices["truth_xyxy"] + choices["truth_xywh"]
    for way in _WAYS_TO_FIND:
        for pairs in product(*map(choices.__getitem__, way)):
            if len({name for _, name in pairs}) == len(pairs):
                yield dict(pairs)


def _queries(key: str, values: list[Any], benchmark: Benchmark) -> list[Any]:
    """For each value the queries that it fits; none at all if it is not of this key's kind."""
    if key.startswith("truth"):
        with suppress(GroundscoreError):
            clues = clues_in(Table("", ({key: value} for value in values)), {})
            values = list(clues.columns[key]) if clues else []
            return _looked_up(key, values, benchmark) if any(values) else []
        return []
    return _looked_up(key, values, benchmark)


def _looked_up(key: str, values: list[Any], benchmark: Benchmark) -> list[Any]:
    found = lookup(key, values, benchmark)
    return list(map(found[1], found[0])) if found else []


def _fits(key: str, name: str, values: list[Any], benchmark: Benchmark) -> bool:
    is_scalar = isinstance(values[0], str | int | float)
    is_number = str(values[0]).removesuffix(".0").isdecimal()
    is_of_kind = {
        "ref_id": is_number and "ref" in name,
        "sentence": is_number and not is_label_name(re.sub("idx|index|id", "", name)),
        "text": isinstance(values[0], str) and not is_number,
        "image": is_scalar and (not is_number or re.search("im[ag]|photo|file", name)),
    }.get(key, not is_number and not re.search("pred|out", name))
    if key == "sentence" and not re.search("sent|exp|idx|index", name):
        return False
    found = _queries(key, values, benchmark) if is_of_kind else []
    return sum(map(bool, found)) >= _MOST * len(values)


def _agrees(key: str, values: list[Any], queries: Ints, benchmark: Benchmark) -> bool:
    pairs = zip(queries.tolist(), _queries(key, values, benchmark), strict=True)
    return sum(query in fitting for query, fitting in pairs) >= _MOST * len(values)


def _best_trials(columns: Columns, positions: Ints, benchmark: Benchmark) -> list[_Trial]:
    """The best reading of each column that locates something, the likeliest prediction first."""
    rows = sample_of(positions)
    some, trials = benchmark.take(positions[rows]), []
    for name, column in columns.items():
        values, best = pick(column, rows), None
        for key, dialect in _readings(name, values):
            trial = _tried(key, name, dialect, values, some)
            gain = _CLEAR_GAIN if best and best.overlap > _POOR_OVERLAP else _POOR_OVERLAP
            if trial and (best is None or trial.overlap > best.overlap + gain):
                best = trial
        trials += [best] if best else []
    if any(trial.overlap > _POOR_OVERLAP and not trial.is_truth for trial in trials):
        trials = [trial for trial in trials if trial.overlap > _POOR_OVERLAP]
    # A raw answer is what the model said, and numbers beside it are someone's reading of that.
    trials.sort(key=lambda trial: (trial.is_truth, trial.key != "answer", -trial.overlap))
    return [trial for trial in trials if not (trial.is_truth and is_truth_name(trial.column))]


def _readings(name: str, values: list[Any]) -> Iterator[tuple[str, str | None]]:
    """Our keys and dialects that the values could be read by, the plainest first."""
    keys = keys_for(name, values)
    if "answer" in keys:
        texts = some_of([value if isinstance(value, str) else None for value in values])
        fitting = fitting_dialects(texts)
        alike = [d for d in fitting if d.syntax == "numbers" and looks_like(d, texts)]
        yield from (("answer", dialect.name) for dialect in [*fitting[:1], *alike, *fitting[1:]])
        return
    yield from ((key, None) for key in keys)
    scaled = {(d.scale, d.frame, d.order): d.name for d in reversed(DIALECTS.values())}
    for name in reversed(scaled.values()):
        yield from ((key, name) for key in keys if key != "segmentation")


def _tried(
    key: str, name: str, dialect: str | None, values: list[Any], some: Benchmark
) -> _Trial | None:
    rows = [{"id": place, "value": value} for place, value in enumerate(values)]
    every = np.arange(len(rows))
    with suppress(GroundscoreError, BadRows):
        submission = open_rows(Given(predictions=rows, name="", columns={key: "value"}))
        predictions = submission.decode(some, every, every, DIALECTS.get(dialect or ""))
        scored = judge_all(some, predictions, None, None, "")
        overlaps = np.nan_to_num(scored.matches.best_overlaps)[predictions.instances.counts > 0]
        if len(overlaps):
            is_exact = scored.task != "point" and np.mean(overlaps > 0.95) >= 0.95
            is_truth = is_exact and (name in _MAY_BE_TRUTH or len(overlaps) > _NO_CHANCE)
            overlap = float(overlaps.sum()) / len(rows)
            return _Trial(key, name, dialect, overlap, bool(is_truth) or is_truth_name(name))
    # Masks may need their folder or more options, which the command then asks for.
    return _Trial(key, name, None, 0, is_truth_name(name)) if key == "segmentation" else None


def _score(columns: Columns, best: _Trial, benchmark: Benchmark) -> dict[str, str]:
    """The column of confidences, where they count."""
    names = [name for name in columns if is_score_name(name) and not is_truth_name(name)]
    lists = [name for name in names if any(str(value)[:1] == "[" for value in columns[name])]
    names = lists or names * rules_of(benchmark).wants_all
    return {"score": names[0]} if names and best.key not in ("answer", "instances") else {}
