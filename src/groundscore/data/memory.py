"""Tables that are not lists of rows in a file: in memory, or somewhere in a document."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from groundscore.data.pixels import MASK_SUFFIXES, Pixels, is_pixels, mask_cell
from groundscore.data.shapes import is_mask_name
from groundscore.errors import GroundscoreError, encodable, first_few
from groundscore.files.reading import paused_gc
from groundscore.files.tables import Table, UnfitColumns
from groundscore.patterns import regex

_NUMBERS = {int, float, bool, type(None)}
_PLAIN = {str, *_NUMBERS}
_SHAPES = {"answer", "xyxy", "xywh", "point", "segmentation", "instances"}
_FINDING = {"id", "image_id", "ref_id", "image", "text"}
_COLUMNS = _FINDING | _SHAPES
_MOST_LEVELS = 8
_DIGIT = regex(r"\d")


def table_in_memory(given: Any, source: str) -> Table:
    """Rows (dicts), columns (a dict of lists, arrays or tensors), values by id, or a data frame.

    A `segmentation` that is a plain mask of pixels becomes run lengths.
    """
    if hasattr(given, "to_pydict"):
        given = given.to_pydict()
    elif hasattr(given, "to_dicts"):  # Polars
        given = given.to_dicts()
    elif hasattr(given, "iterrows"):
        has_ids = given.index.name is not None and given.index.name not in given.columns
        given = given.reset_index() if has_ids else given
        given = given.astype(object).where(given.notna(), None).to_dict("list")
    elif hasattr(given, "cast_column") and not isinstance(given, Mapping):
        given = _without_photos(given)
    elif hasattr(given, "to_frame"):  # a Series
        given = given.to_dict()
    elif names := getattr(getattr(given, "dtype", None), "names", None):
        given = {name: given[name] for name in names}
    with paused_gc():
        if isinstance(given, Mapping):
            return Table(source, _rows_in(given, source))
        if not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
            raise GroundscoreError(
                f"{source}: cannot tell what this {type(given).__name__} holds. Pass rows such as "
                '[{"id": 1, "xyxy": box}], or columns such as {"id": ids, "xyxy": boxes}.'
            )
        rows = list(given)
        if rows and all(map(_holds_rows, rows)):  # as gathered from several ranks
            rows = [row for shard in rows for row in shard]
        if rows and isinstance(rows[0], Mapping):
            return Table(source, map(_plain, rows))
        return Table(source, map(_row_of, rows))


def _without_photos(dataset: Any) -> Any:
    """A Hugging Face data set whose photos are only named, since decoding them takes minutes."""
    for name, feature in (dataset.features or {}).items():
        if hasattr(feature, "decode") and not is_mask_name(name):
            dataset = dataset.cast_column(name, type(feature)(decode=False))
    return dataset


def _rows_in(document: Mapping[Any, Any], source: str) -> list[dict[str, Any]]:
    """The rows in columns, by id, or as pandas' `to_json` writes them. Else the object as a row."""
    if (rows := _rows_from_pandas(document)) is not None:
        return rows
    values, names = list(document.values()), {str(name).lower() for name in document}
    if _is_by_id(document):
        return _by_label(document.items())
    if any(map(_holds_rows, values)) and not names & {"id", *_SHAPES}:
        return [{name: _listed(value) for name, value in document.items()}]
    is_column = [hasattr(v, "__len__") and not isinstance(v, str | Mapping) for v in values]
    if any(is_column) and names & _COLUMNS:
        return _rows_of(document, source)
    if all(is_column) and len(set(map(len, values))) == 1:
        may_be_boxes = len(values[0]) == 4 and not hasattr(values[0][0], "__len__")
        if not may_be_boxes or any(name.endswith(("id", "ids")) for name in names):
            return _rows_of(document, source)
    kinds = {type(value) for value in values if value is not None and value is not False}
    if len(kinds) == 1 and not names & _COLUMNS and not any(_lists_in(document)):
        return _by_label(document.items())
    return [_plain(document)]


def _is_by_id(document: Mapping[Any, Any]) -> bool:
    """Ids have digits, but so may the names of models, under which whole tables stand."""
    keys = list(map(str, document))
    if all(map(str.isdecimal, keys)):
        return True
    firsts = (rows[0] for _, rows in _lists_in(document))
    are_instances = all(row.keys() & _SHAPES and not row.keys() & _FINDING for row in firsts)
    return all(map(_DIGIT.search, keys)) and are_instances


def _rows_from_pandas(document: Mapping[Any, Any]) -> list[dict[str, Any]] | None:
    """The orients `split` and `columns`, which pandas writes by default."""
    if "data" in document and {"data"} < document.keys() <= {"index", "data", "columns", "name"}:
        cells, names = document["data"], document.get("columns")
        if isinstance(cells, list) and names and all(isinstance(row, list) for row in cells):
            cells = [dict(zip(names, row, strict=False)) for row in cells]
            if "index" not in document:
                return list(map(_plain, cells))
        if isinstance(cells, list) and isinstance(labels := document.get("index"), list):
            return _by_label(zip(labels, cells, strict=True)) if len(labels) == len(cells) else None
    columns = list(document.values())
    if not columns or not all(isinstance(column, Mapping) for column in columns):
        return None
    if _is_by_id(document) or any(column.keys() != columns[0].keys() for column in columns):
        return None
    if _COLUMNS.isdisjoint(str(name).lower() for name in document) and not _is_by_id(columns[0]):
        return None
    return _by_label((at, {n: v[at] for n, v in document.items()}) for at in columns[0])


def _listed(value: Any) -> Any:
    return list(map(_plain, value)) if _holds_rows(value) else _plain(value)


def _by_label(labelled: Iterable[tuple[Any, Any]]) -> list[dict[str, Any]]:
    """A label is the row's id, unless it only counts rows that say what they were asked."""
    pairs = [(_plain(label), _row_of(value)) for label, value in labelled]
    only_counts = all(str(label) == str(place) for place, (label, _) in enumerate(pairs))
    if only_counts and pairs and not {"ref_id", "text", "image_id"}.isdisjoint(pairs[0][1]):
        return [row for _, row in pairs]
    blank = {"answer": None} if any("answer" in row for _, row in pairs) else {}
    return [{"id": label} | (row or blank) for label, row in pairs]


def _row_of(value: Any) -> dict[str, Any]:
    """A value on its own. Four numbers do not say what box they are, so they are only a `value`."""
    if isinstance(value, str) and not value.lower().endswith(tuple(MASK_SUFFIXES)):
        return {"answer": _plain(value)}
    is_encoded = isinstance(value, Mapping) and "counts" in value
    if isinstance(value, str) or is_pixels(value) or is_encoded:
        return {"segmentation": _mask(value)}
    if value is None or value is False:
        return {}
    if isinstance(plain := _plain(value), dict):
        return plain
    return {"instances" if _holds_rows(plain) else "value": plain}


def _rows_of(columns: Mapping[str, Any], source: str) -> list[dict[str, Any]]:
    lengths = {name: len(v) if hasattr(v, "__len__") else None for name, v in columns.items()}
    if None in lengths.values() or len(set(lengths.values())) != 1:
        raise GroundscoreError(
            f"{source}: its columns need one value per query each, but their lengths are {lengths}."
        )
    plain = [
        list(map(_mask, values))
        if name == "segmentation"
        else _plain(list(values) if is_pixels(values) else values)
        for name, values in columns.items()
    ]
    return [dict(zip(columns, values, strict=True)) for values in zip(*plain, strict=True)]


def _plain(value: Any) -> Any:
    if type(value) in _PLAIN:
        return encodable(value) if type(value) is str else value
    if isinstance(value, list | tuple | range):
        return value if _NUMBERS.issuperset(map(type, value)) else list(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _mask(v) if key == "segmentation" else _plain(v) for key, v in value.items()}
    if isinstance(value, bytes):  # pycocotools' `counts`
        return value.decode("latin-1")
    if isinstance(value, PurePath):
        return str(value)
    if is_pixels(value):  # a photo, or a mask that --column may yet name
        return Pixels(value)
    if hasattr(value, "tolist"):
        listed = value.tolist()
        return _plain(listed) if getattr(value, "dtype", None) == np.dtype(object) else listed
    return value


def _mask(value: Any) -> Any:
    return mask_cell(value) if getattr(value, "ndim", 0) >= 2 or is_pixels(value) else _plain(value)


def unwrapped(
    table: Table, named: Collection[str] = (), split_in: Callable[[str], str] = lambda _: ""
) -> Table:
    """The rows that one document holds, however deep, or else `table`.

    Several lists are labelled with the `split_in` their paths, if each has its own. Else the one
    counts that has a column of ours, or one `named` by the user.
    """
    if not table.has_objects:
        return table_in_memory(table.written, table.source)
    first = table.first
    has_id = isinstance(first.get("id", first.get("image_id")), int | float | str)
    if (has_id and not any(_lists_in(first))) or (has_id and first.keys() & _SHAPES):
        return table
    if len(table.records) != 1:
        return table
    is_row = has_id or any(isinstance(first.get(key), int | str) for key in (*_COLUMNS, *named))
    shapes = (first.get(key) for key in ("xyxy", "xywh", "point"))
    is_row |= any(type(s) is list and {int, float} & set(map(type, s)) for s in shapes)
    if is_row and (first.keys() & {*_SHAPES, *named} or not any(_lists_in(first))):
        return table
    document = table.as_written(0)
    if "schema" in document and _holds_rows(document.get("data")):  # pandas' orient="table"
        return Table(table.source, document["data"])
    if not is_row and (rows := _rows_in(document, table.source)) != [document]:
        return Table(table.source, rows)
    lists = dict(_lists_in(document))
    if len(lists) > 1 and len(set(map(split_in, lists)) - {""}) == len(lists):
        labels = {path: {"split": split_in(path)} for path in lists}
        rows = [labels[path] | row for path, rows in lists.items() for row in rows]
        return Table(table.source, rows)
    wanted = {name.partition(".")[0] for name in named} or _COLUMNS
    fitting = [rows for rows in lists.values() if wanted & {str(key).lower() for key in rows[0]}]
    if len(lists) == 1 or len(fitting) == 1:
        return Table(table.source, (fitting or list(lists.values()))[0])
    if lists:
        raise UnfitColumns(
            f"{table.source}: has several lists of rows ({first_few(list(lists))}). Save the one "
            "to score on its own, or name a column that only it has with --column."
        )
    return table


def _lists_in(document: Mapping[Any, Any], path: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if _holds_rows(value):
            yield f"{path}{key}", value
        elif isinstance(value, Mapping) and path.count(".") < _MOST_LEVELS:
            yield from _lists_in(value, f"{path}{key}.")


def _holds_rows(value: Any) -> bool:
    if hasattr(value, "cast_column"):
        return True
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)
