"""Masks saved one to a file: a folder of files named by id, or a pattern that says their names."""

import os
import re
from collections import defaultdict
from functools import cached_property
from glob import escape, iglob
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from groundscore.arrays import Ints, locate
from groundscore.data.benchmark import Benchmark
from groundscore.data.pixels import MASK_SUFFIXES
from groundscore.errors import GroundscoreError, first_few
from groundscore.files.reading import existing
from groundscore.files.tables import Table
from groundscore.formats.format import Format, Given, NoPredictions, Submission
from groundscore.formats.table import TableSubmission, open_rows
from groundscore.patterns import regex

_FIELD = regex(r"\{([^{}:]*)(:[^{}]*)?\}|\*")
_ANY = r"[^/]+?"
_KEYS = {
    "id": _ANY,
    "ref_id": r"\d+",
    "sentence": r"\d+",
    "image": rf"[^/]*?\d{{6,}}|{_ANY}",  # COCO's names hold "_", which also parts the fields
    "text": _ANY,
    "benchmark": _ANY,
    "split": _ANY,
}


class _Listing(Given, kw_only=True):
    """The files as a table, so that they find their queries as any rows do."""

    listed: list[dict[str, Any]]

    @cached_property
    def whole_table(self) -> Table:
        return Table(self.predictions, self.listed)


class _NamedById(TableSubmission, kw_only=True):
    """Files' names often pad a number with zeros."""

    def locate(self, benchmark: Benchmark) -> Ints:
        places = locate(self.ids, benchmark.ids)
        unpadded = locate([re.sub(r"^0+(?=\d+$)", "", name) for name in self.ids], benchmark.ids)
        return np.where((places < 0) & ~np.isin(unpadded, places), unpadded, places)

    def against(self, benchmark: Benchmark) -> Submission:
        if (self.locate(benchmark) < 0).all():
            raise GroundscoreError(
                f"{self.source}: no file ({first_few(self.ids)}) is named by an id of "
                f"{benchmark.name} ({first_few(benchmark.ids)}). Say what the names hold with a "
                "pattern, such as 'masks/{ref_id}_{sentence}.png'. Its keys are "
                f"{', '.join(_KEYS)}."
            )
        return self


def masks_in(folder: Path) -> list[str]:
    """The names of the files that can be masks. Hidden ones are a system's own."""
    names = os.listdir(folder)  # noqa: PTH208
    return sorted(n for n in names if n.lower().endswith(MASK_SUFFIXES) and not n.startswith("."))


def open_folder(given: Given, folder: Path) -> Submission:
    """Each file's name is its query's id."""
    files, start = defaultdict(list), f"{folder.absolute()}{os.sep}"
    for name in masks_in(folder):
        files[name.rpartition(".")[0]].append(name)
    if twice := next((names for names in files.values() if len(names) > 1), None):
        raise GroundscoreError(
            f"{folder}: has several files for one id ({first_few(twice)}). Say which are the masks "
            f"with a pattern, such as '{folder / '{id}.png'}'."
        )
    return _open(given, [{"id": id_, "segmentation": start + own[0]} for id_, own in files.items()])


def _is_pattern(given: Given) -> bool:
    path = given.path
    if path is None or existing(path) or given.folder:
        return False
    return "{" in str(path) or ("*" in path.name and path.suffix.lower() in MASK_SUFFIXES)


def _open_pattern(given: Given) -> Submission:
    """Files that differ only where the pattern has `*` are instances of one query."""
    assert given.path is not None
    pattern = given.path.as_posix()
    with_keys = pattern if "{" in pattern else "{id}".join(pattern.rsplit("*", 1))
    search, expression, numbers = _translated(with_keys)
    files, here = defaultdict(list), Path.cwd()
    for path in sorted(iglob(search), key=_natural):  # noqa: PTH207
        match = expression.fullmatch(path.replace(os.sep, "/"))
        if match is None:
            continue
        fields = match.groupdict().items()
        keys = tuple((key, int(value) if key in numbers else value) for key, value in fields)
        files[keys].append({"segmentation": os.path.join(here, path)})  # noqa: PTH118
    if not files:
        folder = Path(pattern.partition("{")[0].partition("*")[0] + "_").parent
        there = sorted(iglob("*", root_dir=folder))  # noqa: PTH207
        raise NoPredictions(
            f"{pattern}: matches no file. {folder} has {first_few(there) or 'none'}."
        )
    rows = [dict(k) | (own[0] if len(own) == 1 else {"instances": own}) for k, own in files.items()]
    return _open(given, rows)


def _translated(pattern: str) -> tuple[str, re.Pattern[str], set[str]]:
    """The pattern for `glob`, as a regular expression, and its keys that are whole numbers."""
    search, expression, numbers, end = "", "", set(), 0
    for field in _FIELD.finditer(pattern):
        literal, end, key = pattern[end : field.start()], field.end(), field[1]
        search += escape(literal) + "*"
        expression += re.escape(literal)
        if key is None:
            expression += "[^/]*"
        elif key not in _KEYS:
            raise GroundscoreError(
                f"{pattern}: is no file, and a pattern has no key {{{key}}}. Choose from "
                f"{', '.join(_KEYS)}, or write * for a part that does not matter."
            )
        elif f"(?P<{key}>" in expression:
            expression += f"(?P={key})"
        else:
            is_number = (field[2] or "").endswith("d") or _KEYS[key] == r"\d+"
            numbers |= {key} if is_number else set()
            expression += f"(?P<{key}>{'[0-9]+' if is_number else _KEYS[key]})"
    return (
        search + escape(pattern[end:]),
        re.compile(expression + re.escape(pattern[end:])),
        numbers,
    )


def _natural(path: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]


def _open(given: Given, rows: list[dict[str, Any]]) -> Submission:
    opened = open_rows(_Listing(listed=rows, **structs.asdict(given)))
    return opened if opened.clues else _NamedById(**structs.asdict(opened))


PATTERN = Format(_is_pattern, _open_pattern)
