"""Rows from JSON Lines, JSON, CSV, a workbook, Parquet, Arrow or memory, behind one face."""

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import msgspec

from groundscore.errors import GroundscoreError, count, first_few, shorten
from groundscore.files import workbook
from groundscore.files.parquet import dataset_shards, read_arrow, read_parquet
from groundscore.files.reading import (
    decode_text,
    parse_json,
    paused_gc,
    read_bytes,
    stem_of,
    suffix_of,
)
from groundscore.files.spreadsheet import (
    CUT_OFF_REMEDY,
    USUAL_HEADINGS,
    NoHeader,
    check_width,
    column_name,
    parse_csv,
)
from groundscore.patterns import regex

Record = dict[str, Any]
Columns = dict[str, list[Any]]

BINARY_SUFFIXES = (".parquet", ".arrow", ".feather", *workbook.SUFFIXES)
_SPREAD_COLUMNS = {
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x", "y", "w", "h"): "xywh",
    ("x", "y"): "point",
}
_SPREAD_SIZE = ("input_width", "input_height")
_LOCATIONS = ("xyxy", "xywh", "point", "instances")
_PICTURES = (".jpg", ".png", ".npy")  # a folder may hold very many, and a Path for each is slow
_PEEKED_ROWS = 50
_FIRST_SYMBOL = regex(rb"\s*(\S?)")
_PEEKED_BYTES = 2**16


class UnfitColumns(GroundscoreError):
    """A table cannot be read as it is, and other names for its columns might help."""


class Table:
    """Rows as dicts with lower-case keys, checked against a schema on request."""

    def __init__(self, source: object, rows: Iterable[Any], lines: Sequence[int] = ()) -> None:
        self.source = str(source)
        self.lost_last_line = False
        self._given = (list(rows), lines)

    @cached_property
    def _plain(self) -> tuple[list[Any], Sequence[int]]:
        """The rows as they were written, and their line numbers where there are lines."""
        return self._given

    @cached_property
    def records(self) -> list[Record]:
        """Every row, with `x1, y1, x2, y2` and the like gathered into one value."""
        with paused_gc():
            rows = self._plain[0]
            for position, row in enumerate(rows):
                if type(row) is not dict and not isinstance(row, Mapping):
                    raise UnfitColumns(
                        f"{self.source}, {self.place(position)}: a row must be an object with "
                        'named fields, such as {"id": 1, "xyxy": [0, 0, 5, 5]}.'
                    )
            return _tidy(rows)

    @property
    def first(self) -> Record:
        """The first row, which is empty if there is none."""
        return self.records[0] if self.records else {}

    @property
    def keys(self) -> set[str]:
        """The first row's keys, which tell the formats apart."""
        return set(self.first)

    @property
    def written(self) -> list[Any]:
        """The rows as they were given, which need not be objects."""
        return self._plain[0]

    @property
    def has_objects(self) -> bool:
        """Whether the first row, if there is one, has named fields."""
        return all(isinstance(row, Mapping) for row in self.written[:1])

    def as_written(self, position: int) -> Record:
        """A row with its keys in their own letter case."""
        return dict(self._plain[0][position])

    def column(self, name: str) -> list[Any]:
        """Each row's value, or None."""
        return [record.get(name) for record in self.records]

    def with_records(self, records: Iterable[Record]) -> Table:
        """Other rows that stand in the same places of the same file."""
        return Table(self.source, records, self._plain[1])

    def place(self, position: int) -> str:
        """Where a user finds this row."""
        lines = self._plain[1]
        return f"line {lines[position]}" if lines else f"row {position + 1}"

    def rows[T](self, schema: type[T]) -> list[T]:
        """Every row as `schema`, or an error that counts those which do not fit."""
        return self._converted(schema)

    def rows_and_rest[T](self, schema: type[T]) -> tuple[list[T], Columns]:
        """As `rows`, with every column that the schema lacks.

        A key of the rows' instances is the column `instances.KEY`, with a list in each row.
        """
        rows = self._converted(schema)
        outer, inner = _other_keys(self.records, schema)
        check_width(len(outer) + len(inner), self.source)
        rest = {name: self.column(name) for name in outer}
        groups = self.column("instances") if inner else []
        for name in inner:
            rest[f"instances.{name}"] = [g and [one.get(name) for one in g] for g in groups]
        return rows, rest

    def _converted[T](self, schema: type[T]) -> list[T]:
        with paused_gc(), suppress(msgspec.ValidationError):
            return msgspec.convert(self.records, _list_of(schema), strict=False)
        faults = []
        for position, record in enumerate(self.records):
            try:
                msgspec.convert(record, schema, strict=False)
            except msgspec.ValidationError as error:
                faults.append((position, _explain(error, record)))
        ids = [self.records[position].get("id") for position, _ in faults]
        named = "" if None in ids else f" (id {first_few(ids)})"
        raise UnfitColumns(
            f"{self.source}, {self.place(faults[0][0])}: {faults[0][1]}. "
            f"Correct {count(len(faults), 'row')}{named}; docs/formats.md lists the columns."
        )


class CsvTable(Table):
    """Columns, which become rows only once their spread boxes are gathered."""

    def __init__(self, source: object, columns: Columns, lines: Sequence[int]) -> None:
        super().__init__(source, (), lines)
        self._columns = columns

    @cached_property
    def records(self) -> list[Record]:
        columns = dict(self._columns)
        for parts, shape in _SPREAD_COLUMNS.items():
            is_whole = all(part in columns and None not in columns[part] for part in parts)
            if is_whole and columns.keys().isdisjoint(_LOCATIONS):
                columns[shape] = list(map(list, zip(*map(columns.pop, parts), strict=True)))
            elif columns.keys() >= set(parts):
                break
        with paused_gc():
            rows = list(
                map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))
            )
            return _tidy(rows, columns)

    def as_written(self, position: int) -> Record:
        return {name: values[position] for name, values in self._columns.items()}


class JsonTable(Table):
    """JSON Lines or a JSON list, decoded straight into a schema where the file allows it."""

    def __init__(self, source: object, data: bytes, *, allow_cut_off: bool) -> None:
        super().__init__(source, ())
        self._data = data
        self._is_list = _first_symbol(data) == b"["
        self._allow_cut_off = allow_cut_off

    @cached_property
    def _plain(self) -> tuple[list[Any], Sequence[int]]:
        if self._is_list:
            with suppress(ValueError, RecursionError, TypeError):  # `cat` may have joined several
                lists = msgspec.json.Decoder(list).decode_lines(self._data.replace(BOM_UTF8, b""))
                return list(chain.from_iterable(lists)), ()
            return parse_json(self._data, self.source), ()
        lines = [line.removeprefix(BOM_UTF8) for line in self._data.splitlines()]
        numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
        with suppress(ValueError, RecursionError):
            rows = msgspec.json.Decoder().decode_lines(self._data)
            return rows, numbers if len(rows) == len(numbers) else ()
        if lines[numbers[0] - 1].strip() == b"{":  # one document, indented
            return [parse_json(self._data, self.source)], ()
        rows = [parse_json(lines[number - 1], self.source, number) for number in numbers[:-1]]
        try:
            rows.append(parse_json(lines[numbers[-1] - 1], self.source, numbers[-1]))
        except GroundscoreError as error:
            if not self._allow_cut_off:
                raise GroundscoreError(f"{error} {CUT_OFF_REMEDY}") from None
            self.lost_last_line = True
        return rows, numbers

    @cached_property
    def _head(self) -> list[Record]:
        """The first few rows, if they are near the top and need no tidying."""
        text, rows = self._data[:_PEEKED_BYTES].decode(errors="replace").lstrip("[ \t\r\n"), []
        with suppress(ValueError, RecursionError):
            for _ in range(_PEEKED_ROWS):
                row, end = json.JSONDecoder().raw_decode(text)
                rows.append(row)
                text = text[end:].lstrip(", \t\r\n")
        return rows if {dict}.issuperset(map(type, rows)) and _tidy(rows) is rows else []

    @property
    def first(self) -> Record:
        return self._head[0] if self._head else super().first

    @property
    def has_objects(self) -> bool:
        return bool(self._head) or super().has_objects

    def _decoded[T](self, schema: type[T]) -> list[T] | None:
        with paused_gc(), suppress(ValueError, RecursionError):
            if self._head and self._is_list:
                return msgspec.json.decode(self._data, type=_list_of(schema), strict=False)
            if self._head:
                return msgspec.json.Decoder(schema, strict=False).decode_lines(self._data)
        return None

    def column(self, name: str) -> list[Any]:
        rows = None if "records" in vars(self) else self._decoded(_extended(None, [name]))
        return super().column(name) if rows is None else [row.other_0 for row in rows]

    def rows[T](self, schema: type[T]) -> list[T]:
        return self._decoded(schema) or super().rows(schema)

    def rows_and_rest[T](self, schema: type[T]) -> tuple[list[T], Columns]:
        """Quick where no key stands further down that the first rows lack."""
        outer, inner = _other_keys(self._head, schema)
        check_width(len(outer) + len(inner), self.source)
        instance = _instance_schema(schema)
        rows = None
        with suppress(ValueError):  # a key with a quote in it, say, cannot be a field
            rows = self._decoded(_extended(schema, outer, instance and _extended(instance, inner)))
        if rows is None:
            return super().rows_and_rest(schema)
        rest = {name: list(map(attrgetter(f"other_{at}"), rows)) for at, name in enumerate(outer)}
        for at, name in enumerate(inner):
            value = attrgetter(f"other_{at}")
            rest[f"instances.{name}"] = [
                r.instances and list(map(value, r.instances)) for r in rows
            ]
        return rows, rest


def _extended(schema: Any, names: Sequence[str], instance: Any = None) -> Any:
    """`schema` with these keys as `other_0` and so on, which refuses any key beyond them."""
    fields: list[Any] = [(f"other_{place}", Any, None) for place in range(len(names))]
    if instance is not None:
        fields.append(("instances", list[instance] | None, None))
    return msgspec.defstruct(
        "Row",
        fields,
        bases=schema and (schema,),
        rename={f"other_{place}": name for place, name in enumerate(names)},
        forbid_unknown_fields=schema is not None,
        kw_only=True,
        gc=False,
    )


def _instance_schema(schema: Any) -> Any:
    """The `Shape` in a field `instances: list[Shape] | None`."""
    listed = (field.type for field in msgspec.structs.fields(schema) if field.name == "instances")
    return next((get_args(get_args(kind)[0])[0] for kind in listed), None)


def _other_keys(records: list[Record], schema: Any) -> tuple[list[str], list[str]]:
    """The keys of the rows, and those of their instances, that the schema lacks."""
    outer = set().union(*records).difference(schema.__struct_fields__)
    if (instance := _instance_schema(schema)) is None:
        return sorted(outer), []
    inner = set().union(*_instances_in(records)).difference(instance.__struct_fields__)
    return sorted(outer), sorted(inner)


def _instances_in(records: list[Record]) -> list[Record]:
    groups = (group for record in records if type(group := record.get("instances")) is list)
    return [one for group in groups for one in group if type(one) is dict]


def open_table(path: Path, roles: Mapping[str, str] | None = None) -> Table:
    """The table in a file, or in the folder of a Hugging Face data set."""
    suffix = suffix_of(path)
    if path.is_dir() and (shards := dataset_shards(path)):
        return Table(path, (row for shard in shards for row in _rows_of_shard(shard, path)))
    if suffix in workbook.SUFFIXES:
        return _open_workbook(path, roles or {})
    if suffix in BINARY_SUFFIXES:
        return Table(
            path, _plain_rows((read_parquet if suffix == ".parquet" else read_arrow)(path))
        )
    return parse_table(path, read_bytes(path), roles)


def _rows_of_shard(shard: Path, folder: Path) -> list[Record]:
    """With the name of their split, which only the shard's path has."""
    split = shard.name.partition("-")[0] if shard.suffix == ".parquet" else shard.parent.name
    label = {} if shard.parent == folder else {"split": split}
    return [label | row for row in open_table(shard).records]


def _open_workbook(path: Path, roles: Mapping[str, str]) -> Table:
    """Several sheets are one table, each labelled as a `split`. Notes and totals are left out."""
    sheets, tables = workbook.sheets_as_csv(path), {}
    for name, text in sheets.items():
        source = f"{path}, sheet {name}" if len(sheets) > 1 else path
        with suppress(*[NoHeader] * (len(sheets) > 1)), paused_gc():
            tables[name] = CsvTable(source, *parse_csv(text, source, roles)[:2])
    wanted = {*USUAL_HEADINGS, *roles, "id"}
    tables = {name: table for name, table in tables.items() if table.keys & wanted} or tables
    if len(tables) == 1:
        return next(iter(tables.values()))
    return Table(path, ({"split": name} | row for name, t in tables.items() for row in t.records))


def parse_table(
    path: Path, data: bytes, roles: Mapping[str, str] | None = None, *, allow_cut_off: bool = False
) -> Table:
    """The table in a text file's content. `allow_cut_off` drops a torn last line.

    `roles` says what the columns of a CSV file hold, where their names do not.
    """
    if b"\0" in data[:_PEEKED_BYTES]:  # as a whole, since a line on its own may pass for text
        decode_text(data, path)
    is_json = suffix_of(path) in (".json", ".jsonl", ".ndjson") or _first_symbol(data) in b"[{"
    if is_json and suffix_of(path) not in (".csv", ".tsv"):
        return JsonTable(path, data, allow_cut_off=allow_cut_off)
    with paused_gc():
        text = decode_text(data, path)
        columns, lines, is_torn = parse_csv(text, path, roles or {}, allow_cut_off=allow_cut_off)
    table = CsvTable(path, columns, lines)
    table.lost_last_line = is_torn
    return table


def files_named(folder: Path, stems: Iterable[str], suffixes: Iterable[str] = ()) -> list[Path]:
    """The tables in `folder` with one of these names, in any letter case and with `-` for `_`."""
    wanted = {stem.lower().replace("-", "_") for stem in stems}
    kinds = {".jsonl", ".ndjson", ".json", ".csv", ".tsv", *BINARY_SUFFIXES, *suffixes}
    names = (name for name in os.listdir(folder) if not name.endswith(_PICTURES))  # noqa: PTH208
    return sorted(
        path
        for path in map(folder.joinpath, names)
        if suffix_of(path) in kinds and stem_of(path).lower().replace("-", "_") in wanted
    )


def _plain_rows(table: Any) -> list[Record]:
    """Dates and decimals become text, as in the other containers, and so do run lengths."""
    import pyarrow as pa

    def textual(kind: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct(field.with_type(textual(field.type)) for field in kind)
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return pa.large_list(textual(kind.value_type))
        return pa.large_string() if kind in (pa.binary(), pa.large_binary()) else kind

    for place, field in enumerate(table.schema):
        kind = field.type
        if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
            kind = pa.large_string()
        elif column_name(field.name) in ("segmentation", "instances") and "binary" in str(kind):
            kind = textual(kind)
        with suppress(pa.ArrowException):  # the schema names what stays unusable
            table = table.set_column(place, field.name, table.column(place).cast(kind))
    rows: list[Record] = table.to_pylist()
    return rows


def _explain(error: msgspec.ValidationError, record: Record) -> str:
    """msgspec's message, with the value that it is about."""
    message = str(error).replace("`$.", "`")
    at = re.search(r" - at `(\w+)", message)
    return f"{message} ({at[1]} is {shorten(repr(record.get(at[1])))})" if at else message


def _first_symbol(data: bytes) -> bytes:
    match = _FIRST_SYMBOL.match(data)
    return match[1] if match else b""


def _list_of[T](schema: type[T]) -> type[list[T]]:
    return list[schema]  # type: ignore[valid-type]


def _tidy(rows: list[Any], keys: Iterable[str] = ()) -> list[Record]:
    """The very same list, if there is nothing to tidy. `keys` spares looking for them."""
    names = {key: column_name(str(key)) for key in keys or set().union(*rows)}
    if any(key != name for key, name in names.items()):
        rows = [{names[key]: value for key, value in row.items()} for row in rows]
    present = set(names.values())
    if "instances" in present:
        rows = _with_tidy_instances(rows)
    for parts, shape in _SPREAD_COLUMNS.items():
        if present.issuperset(parts):
            rows = [_gather(row, shape, parts, _LOCATIONS) for row in rows]
    if present.issuperset(_SPREAD_SIZE):
        rows = [_gather(row, "input_size", _SPREAD_SIZE, ["input_size"]) for row in rows]
    return rows


def gathered(parts: Record) -> Record:
    """An object such as `{"x1": 0, "y1": 0, "x2": 5, "y2": 5}`, with its shape under our key."""
    short = {"width": "w", "height": "h"}
    return _tidy([{short.get(key, key): value for key, value in parts.items()}])[0]


def _with_tidy_instances(rows: list[Record]) -> list[Record]:
    if all(key == column_name(str(key)) for key in set().union(*_instances_in(rows))):
        return rows

    def lowered(one: Any) -> Any:
        return {column_name(str(k)): v for k, v in one.items()} if type(one) is dict else one

    return [
        row | {"instances": list(map(lowered, group))}
        if type(group := row.get("instances")) is list
        else row
        for row in rows
    ]


def _gather(row: Record, key: str, parts: Sequence[str], rivals: Sequence[str]) -> Record:
    """The `parts` as one value. Beside a rival they stay columns of their own, as labels."""
    if parts[0] not in row:
        return row
    record = dict(row)
    values = [record.pop(part, None) for part in parts]
    if values.count(None) == len(values):
        record.setdefault(key, None)
        return record
    for rival in rivals:
        if record.get(rival) is not None:
            return row
    record[key] = values
    return record
