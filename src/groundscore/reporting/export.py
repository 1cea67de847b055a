"""`export`: a benchmark or its predictions, in the format that another tool reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from groundscore.benchmarks.family import Split
from groundscore.benchmarks.loading import BenchmarkLike, Store, plan
from groundscore.data.benchmark import Benchmark
from groundscore.data.notes import warn
from groundscore.errors import GroundscoreError, count
from groundscore.files.reading import PathLike, to_path
from groundscore.files.writing import refuse_overwriting, writing
from groundscore.formats.format import Job, Writer
from groundscore.formats.registry import WRITERS
from groundscore.leakage.finding import evaluated_elsewhere
from groundscore.rules.registry import check_rules
from groundscore.scoring.corrections import Corrections, corrected_splits
from groundscore.scoring.options import ScoreOptions, store_for
from groundscore.scoring.result import Result
from groundscore.scoring.score import Reading, Source, score_model
from groundscore.scoring.side_by_side import Parts


@dataclass(frozen=True)
class Exported:
    """Each file with its number of rows. `warnings` say what a format could not hold."""

    files: dict[Path, int]
    warnings: list[str]


def export(
    benchmark: BenchmarkLike,
    predictions: Source | None = None,
    *,
    to: str,
    out: PathLike,
    image_root: str | None = None,
    drop_leaked: bool = False,
    **options: Unpack[ScoreOptions],
) -> Exported:
    """Write a benchmark as `chat`, `locout` or `table`, or predictions as `ref-l4` or `coco`.

    `out` is a file, or for several splits a folder. `image_root` starts the photos' paths in `chat`
    and `locout`. `drop_leaked` leaves out the chat rows whose photos are in another family's
    evaluation split. The other options are those of `score`.
    """
    writer = _writer(to, has_predictions=predictions is not None)
    store = store_for(options, "export")
    parts = plan(benchmark, store)[1]
    paths = _paths(to_path(out), writer, parts)
    refuse_overwriting(
        paths.values(),
        [benchmark, predictions, options.get("corrections"), *store.files_of(parts.values())],
    )
    (reading,) = Reading.each(options | {"task": writer.task or options.get("task")}, 1)
    if writer.for_training and reading.dialect is None:
        raise GroundscoreError(
            f"{to} rows are written in a model's convention. Name it with --dialect; "
            "`groundscore list` shows an example of each."
        )
    if drop_leaked and not writer.for_training:
        raise GroundscoreError("--drop-leaked belongs to --to chat.")
    dialect = reading.resolved(reading.dialect) if reading.dialect else None
    file = options.get("corrections")
    if file and predictions is None:
        splits = {
            key: _load(own, store, options.get("layout"), writer) for key, own in parts.items()
        }
        parts = corrected_splits(file, splits)
    results = _results(benchmark, parts, predictions, store, reading)
    files, warnings = {}, list[str]()
    for key, result in results.items():
        loaded = _load(
            parts[key], store, result.pins["layout"] if result else options.get("layout"), writer
        )
        if file and result and (corrections := Corrections.read(file, loaded)):
            loaded = corrections.corrected(result.task)
        if writer.for_training:
            if chosen := options.get("rules"):
                loaded = replace(loaded, rules=check_rules(chosen, loaded, loaded.name))
            loaded, leaks = _checked_for_leaks(loaded, store, drop=drop_leaked)
            warnings += [f"{loaded.name}: {leak}" for leak in leaks]
        scored = result.scored if result else None
        rendered = writer.render(Job(loaded, paths[key], scored, image_root, dialect, reading.task))
        with writing(paths[key]) as stream:
            stream.write(rendered.content)
        files[paths[key]] = rendered.rows
        warnings += result.warnings if result else []
        warnings += [f"{loaded.name}: {warning}" for warning in rendered.warnings]
    warn(warnings)
    return Exported(files, warnings)


def _checked_for_leaks(
    benchmark: Benchmark, store: Store, *, drop: bool
) -> tuple[Benchmark, list[str]]:
    shared, unchecked = evaluated_elsewhere(benchmark, store)
    notes = []
    if shared:
        leaked = np.logical_or.reduce(list(shared.values()))
        where = ", ".join(f"{name} {queries.sum():,}" for name, queries in shared.items())
        rows = f"{count(leaked.sum(), 'row')} on photos of other evaluation splits ({where})"
        advice = "A score there would be inflated. Pass --drop-leaked to leave them out."
        notes.append(f"left out {rows}." if drop else f"has {rows}. {advice}")
        if drop:
            benchmark = replace(benchmark, counted=benchmark.counted & ~leaked)
        if not benchmark.counted.any():
            raise GroundscoreError(f"{benchmark.name}: has only {rows}. Export a training split.")
    if unchecked:
        notes.append(
            f"may share photos with {', '.join(unchecked)}, which could not be read and so were "
            "not checked. `groundscore fetch` gets their annotations."
        )
    return benchmark, notes


def _writer(name: str, *, has_predictions: bool) -> Writer:
    writer = WRITERS.get(name.lower())
    if writer is None:
        raise GroundscoreError(f"There is no format {name!r}. Choose from {', '.join(WRITERS)}.")
    if writer.of_predictions and not has_predictions:
        raise GroundscoreError(f"{name} is a format of predictions. Give them after the benchmark.")
    if has_predictions and not writer.of_predictions:
        raise GroundscoreError(
            f"{name} is a format of benchmarks. Leave out the predictions, or use "
            f"{' or '.join(known for known, own in WRITERS.items() if own.of_predictions)}."
        )
    return writer


def _paths(out: Path, writer: Writer, parts: Parts) -> dict[str, Path]:
    if len(parts) == 1 and not out.is_dir():
        return dict.fromkeys(parts, out)
    if (
        out.suffix.lower() in (".json", ".jsonl", ".csv", ".parquet", ".locout")
        and not out.is_dir()
    ):
        raise GroundscoreError(
            f"{out}: each of the {len(parts)} splits gets a file of its own. "
            "Give a folder after --out, or name one split."
        )
    return {key: out / writer.file_name(part.name) for key, part in parts.items()}


def _results(
    benchmark: BenchmarkLike, parts: Parts, source: Source | None, store: Store, reading: Reading
) -> Mapping[str, Result | None]:
    """Predictions are written as they were scored, so that the two cannot disagree."""
    if source is None:
        return dict.fromkeys(parts)
    if isinstance(benchmark, Iterator):  # `plan` has used its rows up
        benchmark = next(part for part in parts.values() if isinstance(part, Benchmark))
    result = score_model(benchmark, source, store, reading)
    return result.subsets or dict.fromkeys(parts, result)


def _load(part: Benchmark | Split, store: Store, layout: str | None, writer: Writer) -> Benchmark:
    if isinstance(part, Benchmark):
        return part
    if layout is None and writer.layout in store.layouts(part):
        layout = writer.layout
    return store.load_split(part, layout)
