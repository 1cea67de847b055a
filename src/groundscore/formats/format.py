"""What a format is: how it knows its files, what it opens, and what it writes."""

import io
import os
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from msgspec import field

from groundscore.arrays import Ints, locate
from groundscore.benchmarks.catalog import FAMILIES, SPLITS, split_meant
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Task
from groundscore.data.memory import table_in_memory, unwrapped
from groundscore.data.predictions import Predictions
from groundscore.dialects.dialect import Dialect
from groundscore.errors import GroundscoreError, count
from groundscore.files import saved_arrays
from groundscore.files.parquet import dataset_shards
from groundscore.files.reading import (
    PathLike,
    open_bytes,
    read_bytes,
    suffix_of,
    to_path,
)
from groundscore.files.tables import BINARY_SUFFIXES, Table, open_table, parse_table
from groundscore.formats.columns import LOCATION_KEYS, ColumnNames, renamed, roles_of
from groundscore.formats.mask_reading import MaskReading
from groundscore.formats.matching import FINDING_KEYS, Clues
from groundscore.formats.unread import Rivals, Unread
from groundscore.patterns import regex
from groundscore.records import Record
from groundscore.rules.rules import Scored

PredictionsLike = PathLike | Iterable[Mapping[str, Any]] | Mapping[Any, Any]

# The position of an entry that is knowingly left out. That of an unknown one is -1.
LEFT_OUT = -2

_NUMBER = regex(r"0|-?[1-9][0-9]{0,17}")
_SPLIT_LABEL = regex(
    r"((eval|test|data)_?)?(benchmark|dataset|data|split|subset|set|task)(_?(name|split))?"
)


class NoPredictions(GroundscoreError):
    """A source has nothing for a split, which a partial score of several splits may skip."""


class Submission(Record, eq=False, kw_only=True):
    """Predictions as a file holds them: entries with one id each, which wait for a benchmark.

    A format with a row per instance has `entry_of`, each row's entry. `layout` is the annotation
    layout that the ids belong to, where the format settles it. `cut_off` says that a torn last
    entry was dropped. `dialect` is the one that the file itself declares, and `task` the shape that
    its answers are to be read for, if that is known. Instances that scored under `score_floor` were
    not kept. `unread` has a table's other columns. With `clues`, these find the entries' queries,
    and the ids only count the entries. `masks` reads those that are files or pixels.
    """

    source: str
    ids: list[str]
    entry_of: Ints | None = None
    layout: str | None = None
    cut_off: bool = False
    dialect: Dialect | None = None
    task: Task | None = None
    score_floor: float = 0.0
    unread: Unread | None = None
    clues: Clues | None = None
    masks: MaskReading = field(default_factory=MaskReading)

    @property
    def has_answers(self) -> bool:
        """Whether the entries are raw text, which needs a dialect."""
        return False

    def against(self, benchmark: Benchmark) -> Submission:
        """With the entries that it has for this benchmark, where they depend on it."""
        return self

    def locate(self, benchmark: Benchmark) -> Ints:
        """The position in `benchmark` of each entry's query, or -1, or `LEFT_OUT`."""
        if self.clues:
            return self.clues.find(benchmark)
        is_in_order = self.ids == benchmark.ids
        return np.arange(len(self.ids)) if is_in_order else locate(self.ids, benchmark.ids)

    def rivals(self, positions: Ints) -> Rivals | None:
        """The columns that could each be the prediction, given each entry's query."""
        return None

    @abstractmethod
    def decode(
        self, benchmark: Benchmark, entries: Ints, queries: Ints, dialect: Dialect | None
    ) -> Predictions:
        """One prediction for each of `entries`, which answer these `queries` of `benchmark`.

        May raise `BadRows` with positions in `entries`.
        """


class Given(Record, eq=False, kw_only=True, dict=True):
    """What the user gave for the benchmark called `name`: a file, a folder, or rows in memory.

    If that is `one_of_several` splits, a single table has to say which split each row is for.
    The splits then pass one `shared` dict, in which that table is kept once it is parsed.
    """

    predictions: PredictionsLike
    name: str
    columns: ColumnNames = field(default_factory=dict)
    partial: bool = False
    one_of_several: bool = False
    shared: dict[tuple[str, object], Any] = field(default_factory=dict)

    @cached_property
    def path(self) -> Path | None:
        """None for what is in memory."""
        given = self.predictions
        return to_path(given) if isinstance(given, str | os.PathLike) else None

    @cached_property
    def folder(self) -> Path | None:
        """The path, if it is a folder's and not a data set's."""
        path = self.path
        return path if path and path.is_dir() and not dataset_shards(path) else None

    @cached_property
    def content(self) -> bytes:
        """The bytes of a file of text; none for anything else."""
        path = self._text_path
        return self._once("content", lambda: read_bytes(path)) if path else b""

    def open(self) -> AbstractContextManager[BinaryIO]:
        """That content as a stream, which may start with a byte-order mark."""
        path = self._text_path
        is_plain = path and path.suffix.lower() != ".gz" and path.is_file()
        return open_bytes(path) if path and is_plain else io.BytesIO(self.content)

    @property
    def _text_path(self) -> Path | None:
        path, binary = self.path, (*BINARY_SUFFIXES, *saved_arrays.SUFFIXES)
        return None if path is None or path.is_dir() or suffix_of(path) in binary else path

    @cached_property
    def whole_table(self) -> Table:
        """The rows as they were saved."""
        table = self._once("saved", self._parse)
        if not table.keys:
            raise GroundscoreError(
                f"{table.source}: has no rows. Check that the job which wrote it ran to its end."
            )
        return table

    def _parse(self) -> Table:
        path, roles = self.path, roles_of(self.columns)
        if path is None:
            return table_in_memory(self.predictions, "the predictions")
        if suffix_of(path) in saved_arrays.SUFFIXES:
            return table_in_memory(saved_arrays.read_saved(path), str(path))
        if path.is_dir() or suffix_of(path) in BINARY_SUFFIXES:
            return open_table(path, roles)
        table = parse_table(path, self.content, roles, allow_cut_off=self.partial)
        return table if table.has_objects else unwrapped(table)

    def _once[T](self, name: str, make: Callable[[], T]) -> T:
        if not self.one_of_several:
            return make()
        key = (name, repr(self.columns))
        if key not in self.shared:
            self.shared[key] = make()
        made: T = self.shared[key]
        return made

    @cached_property
    def rows(self) -> Table:
        """The rows, wherever in a document they stand."""
        named = list(roles_of(self.columns))
        return self._once("rows", lambda: unwrapped(self.whole_table, named, _split_in))

    @cached_property
    def table(self) -> Table:
        """This split's rows, with the columns that the user named under our keys."""
        table, columns = self.rows, self.columns
        is_by_image_id = columns.get("id", "image_id") == "image_id"
        if has_a_row_per_instance(table.keys) and is_by_image_id and not self.names_clues:
            keys = {"id": "image_id", "xywh": "bbox"}
            columns = {keys.get(ours, ours): theirs for ours, theirs in columns.items()}
        return self.of_split(self._once("renamed", lambda: renamed(table, columns)))

    @property
    def names_clues(self) -> bool:
        """Whether the user said how rows find their queries without an id."""
        return any(map(self.columns.get, FINDING_KEYS))

    def of_split(self, table: Table) -> Table:
        """Ids repeat from split to split, so rows that are labelled as another's are left out."""
        if (split := SPLITS.get(self.name)) is None:
            return table
        is_named = not {"benchmark", "split"}.isdisjoint(self.columns)
        keys = [
            k
            for k in table.first
            if _SPLIT_LABEL.fullmatch(k) and (self.columns.get(k) or not is_named)
        ]
        labels = self._once(f"labels of {id(table)}", lambda: _rows_by_label(table, keys))
        meant = {label: split_meant(label, split.family) for label in labels}
        ids_may_collide = not FAMILIES[split.family].has_unique_ids
        if self.one_of_several and ids_may_collide and not any(key for _, key in meant.values()):
            raise GroundscoreError(
                f"{table.source}: is one table for several splits, whose ids may collide. Name one "
                f"split ({split.name}), give a folder with a file for each "
                f"({file_stem(split.name)}.jsonl), or add the columns `benchmark` and `split`."
            )
        fits = {
            label: family in (None, split.family)
            and (key in (None, split.key) or not ids_may_collide)
            for label, (family, key) in meant.items()
        }
        if all(fits.values()):
            return table
        if any(fits.values()):
            rows = sorted(row for label, rows in labels.items() if fits[label] for row in rows)
            source = f"{table.source} (the rows for {split.name})"
            return Table(source, map(table.records.__getitem__, rows))
        first = next(iter(labels))
        said = " and ".join(f"`{key}` {value}" for key, value in zip(keys, first, strict=True))
        raise NoPredictions(
            f"{table.source}: has no rows for {split.name}; its rows have {said}. Name their "
            "split, or if these labels are wrong pass --column split=."
        )


def _split_in(path: str) -> str:
    """The parts of a path through a document that name a benchmark or a split."""
    family = next(iter(FAMILIES))
    return " ".join(part for part in re.split("[./]", path) if any(split_meant((part,), family)))


def _rows_by_label(table: Table, keys: list[str]) -> dict[tuple[str, ...], list[int]]:
    rows = defaultdict(list)
    for row, label in enumerate(zip(*(map(str, table.column(key)) for key in keys), strict=True)):
        rows[label].append(row)
    return rows


def has_a_row_per_instance(keys: set[str]) -> bool:
    """As COCO results do. Our own table may have an `image_id` too, but then beside an `id`."""
    has_coco_marks = "id" not in keys or not keys.isdisjoint({"bbox", "category_id"})
    return "image_id" in keys and has_coco_marks and keys & set(LOCATION_KEYS) <= {"segmentation"}


class Job(Record):
    """One whole split to write and, for a format of predictions, its record.

    A format for training writes answers to the `task` in the `dialect`.
    """

    benchmark: Benchmark
    path: Path
    scored: Scored | None = None
    image_root: str | None = None
    dialect: Dialect | None = None
    task: Task | None = None

    def lined_up(self) -> tuple[Predictions, list[str]]:
        """One prediction for each query, whether or not it was scored, and a warning if not."""
        scored, benchmark = self.scored, self.benchmark
        assert scored is not None
        if scored.task == "point":
            raise GroundscoreError(
                f"{benchmark.name}: the predictions are points, and this format holds boxes and "
                "masks."
            )
        predictions = scored.predictions.take(locate(benchmark.ids, scored.benchmark.ids))
        unanswered = np.count_nonzero(benchmark.counted) - len(scored.benchmark)
        warning = (
            f"an empty box stands in for {count(unanswered, 'query')} with no answer. The official "
            "evaluator counts these as wrong, where --partial leaves them out."
        )
        return predictions, [warning] if unanswered else []


class Rendered(Record):
    """A file's content. `warnings` say where its reader will see something else than we do."""

    content: bytes
    rows: int
    warnings: list[str] = field(default_factory=list)


class Writer(Record):
    """`--to NAME`. `file_name` is a split's place in a folder, given its benchmark's name.

    `layout` is preferred where there are several, and `task` is the only one that it can hold.
    Rows `for_training` need a dialect, and are checked for other benchmarks' photos.
    """

    name: str
    render: Callable[[Job], Rendered]
    file_name: Callable[[str], str]
    of_predictions: bool = False
    layout: str | None = None
    task: Task | None = None
    for_training: bool = False


class Format(Record):
    """Whether something given is in this format, how to open it, and what can be written for it."""

    recognises: Callable[[Given], bool]
    open: Callable[[Given], Submission]
    write: Writer | None = None


def file_stem(benchmark_name: str) -> str:
    """The name without its colon, which some systems do not take."""
    return benchmark_name.replace(":", "_")


def as_numbers(ids: list[str]) -> list[int] | list[str]:
    """The ids as whole numbers if all of them are, for formats that compare them so."""
    return list(map(int, ids)) if all(map(_NUMBER.fullmatch, ids)) else ids
