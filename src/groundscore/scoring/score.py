"""`score`: from a benchmark and predictions to a result."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from msgspec import field

from groundscore.arrays import Ints
from groundscore.benchmarks.family import Split
from groundscore.benchmarks.loading import BenchmarkLike, Store, plan
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Task
from groundscore.data.notes import Note, as_notes, warn
from groundscore.data.pixels import is_pixels, mask_cell
from groundscore.data.predictions import Predictions, Status
from groundscore.dialects.dialect import Dialect
from groundscore.dialects.registry import resolve_dialect
from groundscore.errors import GroundscoreError, naming_rows
from groundscore.files.reading import paused_gc, to_path
from groundscore.files.tables import UnfitColumns
from groundscore.formats.columns import checked
from groundscore.formats.format import Given, NoPredictions, PredictionsLike, Submission
from groundscore.formats.mask_reading import MaskReading
from groundscore.formats.registry import open_predictions
from groundscore.records import Record
from groundscore.rules.registry import check_rules, rules_of
from groundscore.rules.rules import Scored
from groundscore.scoring.diagnosis import diagnose
from groundscore.scoring.join import join, load_for
from groundscore.scoring.judging import check_task, check_threshold, judge_all
from groundscore.scoring.options import ScoreOptions, for_each, store_for
from groundscore.scoring.result import Result
from groundscore.scoring.side_by_side import Parts, each_split

SPLITS_LEFT_OUT = "splits left out"

Source = PredictionsLike | Predictions


class Reading(Record, kw_only=True):
    """One model's options. With `dialect_for_text_only`, a file of numbers is taken as pixels."""

    options: ScoreOptions
    task: Task | None
    dialect: str | Dialect | None
    threshold: float | None
    dialect_for_text_only: bool = False
    shared: dict[Any, Any] = field(default_factory=dict)  # a table of several splits, once parsed

    @classmethod
    def each(cls, options: ScoreOptions, models: int) -> list[Reading]:
        """Where one dialect is given for several models, it is meant for their raw answers."""
        given = options.get("dialect")
        is_shared = models > 1 and not (isinstance(given, list | tuple) and len(given) > 1)
        own = (for_each(options, key, models) for key in ("dialect", "threshold"))
        return [
            cls(
                options=options,
                task=options.get("task"),
                dialect=dialect,
                threshold=threshold,
                dialect_for_text_only=is_shared,
            )
            for dialect, threshold in zip(*own, strict=True)
        ]

    def resolved(self, spec: str | Dialect) -> Dialect:
        """The dialect with the limits of its resize."""
        low, high = self.options.get("min_pixels"), self.options.get("max_pixels")
        return resolve_dialect(spec, min_pixels=low, max_pixels=high)


def score(benchmark: BenchmarkLike, predictions: Source, **options: Unpack[ScoreOptions]) -> Result:
    """Score predictions by the benchmark's official rules.

    `benchmark` is what `load` takes or returns. `predictions` is a path, rows (dicts), columns (a
    dict of lists, arrays or tensors), or for several splits a dict of these by split.
    `ScoreOptions` explains the options. Raises `GroundscoreError` for bad input.
    """
    store = store_for(options, "score")
    result = score_model(benchmark, predictions, store, *Reading.each(options, 1))
    warn(result.warnings)
    return result


def score_model(benchmark: BenchmarkLike, source: Source, store: Store, reading: Reading) -> Result:
    """One model's result on every split of the benchmark."""
    result = _score_splits(benchmark, source, store, reading)
    if file := reading.options.get("corrections"):
        from groundscore.scoring.corrections import require_applied

        require_applied(file, result)
    return result


def _score_splits(
    benchmark: BenchmarkLike, source: Source, store: Store, reading: Reading
) -> Result:
    with paused_gc():
        name, parts = plan(benchmark, store)
        if isinstance(source, Iterator):
            source = list(map(_with_mask_encoded, source))
        if len(parts) == 1:
            return _score_or_propose(next(iter(parts.values())), source, store, reading, False)
        subsets = _score_parts(parts, source, store, reading.replace(shared={}))
    skipped = [key for key in parts if key not in subsets]
    deviations = (
        [Note(SPLITS_LEFT_OUT, f"partial: the mean leaves out {', '.join(skipped)}")]
        if skipped
        else []
    )
    return Result.mean_of(name, subsets, deviations)


def _with_mask_encoded(row: Any) -> Any:
    """So that the pixels which a generator yields need not all be held."""
    has_pixels = isinstance(row, Mapping) and is_pixels(row.get("segmentation"))
    return {**row, "segmentation": mask_cell(row["segmentation"])} if has_pixels else row


def _score_parts(parts: Parts, source: Source, store: Store, reading: Reading) -> dict[str, Result]:
    """The results of the splits that have predictions, all on the first one's task."""
    job = partial(_score_one, parts, source, store)
    done = each_split(partial(job, reading), parts, source, store)
    results = {key: result for key in parts if isinstance(result := done[key], Result)}
    if not results:
        raise GroundscoreError(str(done[next(iter(parts))]))
    task = next(iter(results.values())).task
    again = {k: job(reading.replace(task=task), k) for k, r in results.items() if r.task != task}
    return results | {key: result for key, result in again.items() if isinstance(result, Result)}


def _score_one(
    parts: Parts, source: Source, store: Store, reading: Reading, key: str
) -> Result | NoPredictions:
    try:
        own, several = source_of(source, key, parts[key], parts)
        return _score_or_propose(parts[key], own, store, reading, several)
    except NoPredictions as absent:
        if reading.options.get("partial"):
            return absent
        raise GroundscoreError(
            f"{absent} Add it, or pass --partial to score the splits that are there."
        ) from None


def source_of(
    source: Source, key: str, part: Benchmark | Split, parts: Parts
) -> tuple[Source, bool]:
    """The split's own predictions, and whether they hold other splits' too."""
    names = {*parts, *(other.name for other in parts.values())}
    if not isinstance(source, Mapping) or names.isdisjoint(source):
        return source, True
    if key not in source and part.name not in source:
        raise NoPredictions(f"The predictions have no key {key!r}.")
    return source.get(key, source.get(part.name)), False


def open_split(
    part: Benchmark | Split, source: Source, store: Store, reading: Reading, *, several: bool
) -> tuple[Benchmark, Submission, Dialect | None, str]:
    """The split under the chosen rules, its predictions and their dialect, and its own rules."""
    options = reading.options
    benchmark, submission = _open(part, source, store, reading, several)
    submission, own_rules = submission.against(benchmark), benchmark.rules
    if chosen := options.get("rules"):
        benchmark = replace(benchmark, rules=check_rules(chosen, benchmark, benchmark.name))
    task = reading.task or submission.task or rules_of(benchmark).only_task
    masks = _mask_reading(benchmark, source, task, options)
    submission = submission.replace(task=task, masks=masks)
    dialect = _dialect_of(submission, reading)
    check_threshold(benchmark, reading.threshold, submission.score_floor)
    if task is not None:
        check_task(benchmark, task)
    return benchmark, submission, dialect, own_rules


def _score_or_propose(
    part: Benchmark | Split, source: Source, store: Store, reading: Reading, several: bool
) -> Result:
    try:
        return score_split(part, source, store, reading, several=several)
    except UnfitColumns as error:
        from groundscore.scoring.proposal import with_proposal

        part = store.load(part, reading.options.get("layout"))
        raise with_proposal(error, _given(part.name, source, reading, several), part) from None


def score_split(
    part: Benchmark | Split, source: Source, store: Store, reading: Reading, *, several: bool
) -> Result:
    """The result of one split. With `several`, the source holds other splits' predictions too."""
    benchmark, submission, dialect, own_rules = open_split(
        part, source, store, reading, several=several
    )
    options, task = reading.options, submission.task
    corrections = None
    if file := options.get("corrections"):
        from groundscore.scoring.corrections import Corrections

        corrections = Corrections.read(file, benchmark)
        benchmark = corrections.asked(submission.ids) if corrections else benchmark
    origin, masks = submission.source, submission.masks
    is_partial, as_is = options.get("partial", False), options.get("as_is", False)
    predictions, positions = join(benchmark, submission, dialect, partial=is_partial, as_is=as_is)
    with naming_rows(origin, benchmark.ids.__getitem__):
        predictions = masks.fitted(predictions, benchmark)
    rivals = submission.rivals(positions)
    del submission  # its rows take more memory than all that follows
    joined = benchmark

    def judge(benchmark: Benchmark, predictions: Predictions, task: Task | None) -> Result:
        statuses = np.bincount(predictions.statuses[benchmark.counted], minlength=len(Status))
        queries = np.flatnonzero(benchmark.counted & (predictions.statuses < Status.FAILED))
        some = (benchmark, predictions)
        if len(queries) < len(benchmark):
            some = (benchmark.take(queries), predictions.take(queries))
        scored = judge_all(*some, task, reading.threshold, origin, benchmark)
        if rivals is not None and _is_the_truth(scored):
            rivals.refuse(joined)
        statuses[: Status.FAILED] = np.bincount(
            scored.predictions.statuses, minlength=Status.FAILED
        )
        pins, changed_rules = _pins(benchmark, scored, own_rules)
        if predictions.instances.masks is not None:
            pins |= masks.pins
        return Result(
            benchmark=benchmark.name,
            task=scored.task,
            statuses={status.label: int(statuses[status]) for status in Status},
            pins=pins | {"partial": "yes"} if statuses[Status.FAILED :].any() else pins,
            deviations=as_notes("data", benchmark.deviations + predictions.deviations)
            + changed_rules,
            warnings=[
                *as_notes("reading", predictions.warnings),
                *as_notes("hint", diagnose(scored.benchmark, scored.predictions, dialect)),
                *as_notes("rules", scored.rules.doubts(scored)),
            ],
            prices=options.get("prices"),
            scored=scored if options.get("keep_shapes", True) else scored.without_shapes(),
        )

    if corrections:
        return corrections.score(benchmark, predictions, task, judge, partial=is_partial)
    return judge(benchmark, predictions, task)


def _is_the_truth(scored: Scored) -> bool:
    """No model comes this close on nearly every query. For a point, the truth is the centre."""
    benchmark, found = scored.benchmark, scored.matches.predicted
    overlaps = scored.matches.best_overlaps[benchmark.truth.counts[:: benchmark.annotators] > 0]
    if scored.task == "point" and found.points is not None:
        corners = benchmark.truth.boxes_in(benchmark.widths, benchmark.heights).xyxy()[found.owners]
        distances = np.abs((corners[:, :2] + corners[:, 2:]) / 2 - found.points).max(axis=1)
        overlaps = np.where(distances <= 1, 1.0, 0.0)
    return len(overlaps) > 0 and bool(np.mean(overlaps > 0.9) >= 0.95)


class _LinedUp(Submission, kw_only=True):
    """A `Predictions` object, which runs over the benchmark's queries already."""

    predictions: Predictions

    def decode(
        self, benchmark: Benchmark, entries: Ints, queries: Ints, dialect: Dialect | None
    ) -> Predictions:
        if len(self.predictions) != len(benchmark):
            raise GroundscoreError(
                f"These predictions are for {len(self.predictions):,} queries, and "
                f"{benchmark.name} has {len(benchmark):,}. Score them against the benchmark that "
                "they were made for."
            )
        return self.predictions.take(entries)


def _given(name: str, source: Any, reading: Reading, several: bool) -> Given:
    return Given(
        predictions=source,
        name=name,
        columns=checked(reading.options.get("columns")),
        partial=reading.options.get("partial", False),
        one_of_several=several,
        shared=reading.shared,
    )


def _open(
    part: Benchmark | Split, source: Source, store: Store, reading: Reading, several: bool
) -> tuple[Benchmark, Submission]:
    layout = reading.options.get("layout")
    if isinstance(source, Predictions):
        benchmark = store.load(part, layout)
        return benchmark, _LinedUp(source="the predictions", ids=benchmark.ids, predictions=source)
    if isinstance(part, Split) and len(store.find(part)) == 1:
        # First, since two decoded files at once would raise the peak of memory.
        part = store.load_split(part, layout)
    opened = open_predictions(_given(part.name, source, reading, several))
    if not isinstance(part, Split):
        return part, opened
    return store.load_split(part, layout) if layout else load_for(store, part, opened), opened


def _mask_reading(
    benchmark: Benchmark, source: Source, task: Task | None, options: ScoreOptions
) -> MaskReading:
    path = to_path(source) if isinstance(source, str | os.PathLike) else None
    return MaskReading.under(
        rules_of(benchmark),
        task,
        resize=options.get("resize_masks"),
        threshold=options.get("mask_threshold"),
        folder=path and (path if path.is_dir() else path.parent),
    )


def _dialect_of(submission: Submission, reading: Reading) -> Dialect | None:
    given = reading.dialect
    if reading.dialect_for_text_only and (submission.dialect or not submission.has_answers):
        given = None
    if spec := given or submission.dialect:
        return reading.resolved(spec)
    has_limits = reading.options.get("min_pixels") or reading.options.get("max_pixels")
    if has_limits and not reading.dialect_for_text_only:
        raise GroundscoreError("--min-pixels and --max-pixels need --dialect qwen2.5-vl.")
    return None


def _pins(
    benchmark: Benchmark, scored: Scored, own_rules: str
) -> tuple[dict[str, str], list[Note]]:
    """The signature's parts, and the deviations of other rules or another threshold."""
    pins = {
        "layout": benchmark.layout,
        "data": benchmark.digest,
        "rules": benchmark.rules,
        "dialect": scored.predictions.dialect or "none",
        **scored.rules.pins(scored),
    }
    changes = [f"the rules {benchmark.rules} instead of {own_rules}"] * (
        benchmark.rules != own_rules
    )
    if scored.threshold != (official := scored.rules.score_threshold):
        pins["threshold"] = f"{scored.threshold:g}"
        changes.append(f"score threshold {scored.threshold:g} instead of {official:g}")
    return pins, as_notes("rules", changes)
