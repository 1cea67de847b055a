"""Writing a benchmark as our own table."""

import csv
import io
import json
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from groundscore.benchmarks.catalog import EXAMPLE_SPLIT
from groundscore.benchmarks.other_tools import names_photos
from groundscore.benchmarks.table import add_details
from groundscore.data.benchmark import Benchmark
from groundscore.errors import GroundscoreError, count
from groundscore.files.parquet import arrow_table
from groundscore.files.reading import suffix_of
from groundscore.files.spreadsheet import FORMULA_START
from groundscore.formats.format import Job, Rendered, Writer, as_numbers, file_stem
from groundscore.patterns import regex
from groundscore.rules.registry import FOR_ALL_INSTANCES, FOR_ONE_TARGET, rules_of

Row = dict[str, Any]

_FORMULA = regex(FORMULA_START)


def with_photos(benchmark: Benchmark) -> Benchmark:
    """Stop unless the benchmark names its photos and gives their sizes."""
    if not names_photos(benchmark) or not benchmark.measurable.all():
        raise GroundscoreError(
            f"{benchmark.name}: lacks its photos' names or sizes, which this format needs. "
            f"Export the named split instead, such as {EXAMPLE_SPLIT}."
        )
    return benchmark


def _render(job: Job) -> Rendered:
    """The queries that count, in the container that the file's name asks for."""
    encode = _CONTAINERS.get(suffix_of(job.path) or ".jsonl")
    if encode is None:
        raise GroundscoreError(f"{job.path}: a table's name ends in {', '.join(_CONTAINERS)}.")
    benchmark = with_photos(job.benchmark).take(np.flatnonzero(job.benchmark.counted))
    rows, warnings = _rows(benchmark), _losses(job.benchmark)
    if encode is _csv and (guarded := _guard_formulas(rows)):
        warnings.append(
            f"{count(guarded, 'cell')} that a spreadsheet would run as a formula got an "
            "apostrophe in front. JSON Lines and Parquet keep every text as it is."
        )
    return Rendered(encode(rows), len(rows), warnings)


def _losses(benchmark: Benchmark) -> list[str]:
    losses = []
    if left_out := np.count_nonzero(~benchmark.counted):
        losses.append(f"the table leaves out {count(left_out, 'query')} that the score ignores.")
    if benchmark.annotators > 1:
        losses.append(
            f"a table holds the first of the {benchmark.annotators} annotators, so a score against "
            "it is not the official one."
        )
    return losses


def _rows(benchmark: Benchmark) -> list[Row]:
    """The rules are named where the rows alone would not bring them back."""
    rows = benchmark.rows(corners=False)
    if rules_of(benchmark).united_truth(benchmark[:1]) is not None:
        add_details(rows, benchmark.truth)
    usual = FOR_ALL_INSTANCES if "instances" in next(iter(rows), {}) else FOR_ONE_TARGET
    named = {} if benchmark.rules == usual.name else {"rules": benchmark.rules}
    return [
        row | {"id": id_} | named for row, id_ in zip(rows, as_numbers(benchmark.ids), strict=True)
    ]


def _headings(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _guard_formulas(rows: list[Row]) -> int:
    cells = [
        (row, name)
        for row in rows
        for name, value in row.items()
        if isinstance(value, str) and _FORMULA.match(value)
    ]
    for row, name in cells:
        row[name] = f"'{row[name]}"
    return len(cells)


def _csv(rows: list[Row]) -> bytes:
    stream = io.StringIO()
    writer, headings = csv.writer(stream), _headings(rows)
    writer.writerow(f"'{name}" if _FORMULA.match(name) else name for name in headings)
    for row in rows:
        cells = map(row.get, headings)
        writer.writerow(json.dumps(c) if isinstance(c, list | dict) else c for c in cells)
    return stream.getvalue().encode()


def _parquet(rows: list[Row]) -> bytes:
    from pyarrow.parquet import write_table

    stream = io.BytesIO()
    write_table(arrow_table(rows), stream)
    return stream.getvalue()


_CONTAINERS: dict[str, Callable[[list[Row]], bytes]] = {
    ".jsonl": msgspec.json.Encoder().encode_lines,
    ".json": msgspec.json.encode,
    ".csv": _csv,
    ".parquet": _parquet,
}
WRITER = Writer("table", _render, lambda name: f"{file_stem(name)}.jsonl")
