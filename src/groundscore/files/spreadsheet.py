"""CSV as spreadsheets and people write it."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

from msgspec import Struct, field

from groundscore.errors import GroundscoreError, first_few
from groundscore.files.cells import parse_columns
from groundscore.patterns import regex

MAX_COLUMNS = 256
# A spreadsheet takes a cell that begins like this for a formula.
FORMULA_START = r"^([\t\r]|\s*[=+\-@])"
CUT_OFF_REMEDY = "For predictions, --partial scores the lines before this last one."
SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_MAX_CELL_CHARACTERS = 2**28
USUAL_HEADINGS = {"image", "text", "ref_id", "answer", "xyxy", "xywh", "bbox", "x1", "question"}
_CASES = (str, str.upper, str.title)
_VALUE = regex(r"\s*[-\d\[({]")  # no heading starts like this


class NoHeader(GroundscoreError):
    """No line of the text names columns."""


def column_name(heading: str) -> str:
    """Headings are matched without regard to letter case or padding."""
    return heading.strip().lower()


def check_width(columns: int, source: object) -> None:
    """Each row takes memory for every column, however little of the file it fills."""
    if columns > MAX_COLUMNS:
        raise GroundscoreError(
            f"{source}: has {columns:,} columns, and the limit is {MAX_COLUMNS}. Remove those that "
            "you will not slice by."
        )


def parse_csv(
    text: str, source: object, roles: Mapping[str, str], *, allow_cut_off: bool = False
) -> tuple[dict[str, list[Any]], list[int], bool]:
    """The columns under the header, the line on which each row ends, and if a torn one was lost.

    `roles` says what the columns with names of the user's own hold. Files that were joined have a
    header each, which holds for the rows under it.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    stream = io.StringIO(text.replace("\ufeff", ""), newline="")
    keys = {"id", "image_id", *(name for name, role in roles.items() if role == "id")}
    head = list(islice(stream, _MAX_LINES_ABOVE_HEADER))
    found = _header_among(head, keys, {*USUAL_HEADINGS, *roles})
    if found is None:
        raise NoHeader(
            f"{source}: found no header. Add a line that names the columns, such as `id` and "
            "`xyxy`, separated by commas, semicolons or tabs."
        )
    header, separator, header_line = found
    stream.seek(sum(map(len, head[:header_line])))
    written_keys = {
        form(cell) for cell in (*keys, *header) for form in _CASES if _is_in(cell, keys)
    }
    has_id = any(_is_in(cell, keys) for cell in header)
    rows, ends, is_torn = _rows(stream, separator, header_line, source, allow_cut_off)
    shards = [_Shard(_names(header, source, header_line))]
    if not has_id and not header[0] and "index" not in shards[0].names:
        shards[0].names[0] = "index"  # pandas leaves it unnamed, and it may hold the ids
    marks = written_keys if has_id else set(filter(None, header))
    if _are_plain(rows, len(shards[0].names), marks):
        shards[0].rows, shards[0].lines = rows, list(ends)
    else:
        for line, cells in zip(ends, rows, strict=True):
            is_marked = not marks.isdisjoint(cells) if has_id else marks.issubset(cells)
            if is_marked and not any(map(_VALUE.match, cells)):
                shards.append(_Shard(_names(cells, source, line)))
            elif "".join(cells).strip():
                shards[-1].add(cells, line, source, separator)
    last = shards[-1]
    # People leave out empty cells at a row's end, but not only in a last row that has no end.
    if last.lines[1:] and last.short == last.lines[-1:] and not (is_torn or text[-1] in "\r\n"):
        if not allow_cut_off:
            raise GroundscoreError(
                f"{source}, line {last.lines[-1]}: this last row is shorter than the others, as if "
                f"cut off. If it is whole, end it with a line break. {CUT_OFF_REMEDY}"
            )
        del last.rows[-1], last.lines[-1]
        is_torn = True
    lines = list(chain(*(shard.lines for shard in shards)))
    names = dict.fromkeys(name for shard in shards for name in shard.names if name)
    check_width(len(names), source)
    written = {name: list(chain(*(shard.column(name) for shard in shards))) for name in names}
    columns = parse_columns(written, roles, separator, lambda row: f"{source}, line {lines[row]}")
    return columns, lines, is_torn


def _are_plain(rows: list[list[str]], width: int, marks: Set[str]) -> bool:
    """Whether no row is short, long, empty or another header."""
    if not ({width}.issuperset(map(len, rows)) and marks.isdisjoint(chain.from_iterable(rows))):
        return False
    return all(map(str.strip, map(itemgetter(0), rows)))


class _Shard(Struct):
    """A header and the rows under it. `short` has the lines of the rows that end early."""

    names: list[str]
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    short: list[int] = field(default_factory=list)

    def add(self, cells: list[str], line: int, source: object, separator: str) -> None:
        width = len(self.names)
        if len(cells) < width:
            self.short.append(line)
            cells += [""] * (width - len(cells))
        elif len(cells) > width and "".join(cells[width:]).strip():
            raise GroundscoreError(
                f"{source}, line {line}: {len(cells)} cells under {width} headings. "
                f"Put quotes around any cell that contains {separator!r}."
            )
        self.rows.append(cells if len(cells) == width else cells[:width])
        self.lines.append(line)

    def column(self, name: str) -> Iterable[str]:
        if name not in self.names:
            return repeat("", len(self.rows))
        return map(itemgetter(self.names.index(name)), self.rows)


def find_header(
    lines: Iterable[str], is_header: Callable[[list[str]], bool]
) -> tuple[list[str], str, int] | None:
    """The cells, separator and number of the first line that `is_header` with some separator."""
    return next((reading for reading in _readings(lines) if is_header(reading[0])), None)


def _readings(lines: Iterable[str]) -> Iterator[tuple[list[str], str, int]]:
    for number, line in enumerate(islice(lines, _MAX_LINES_ABOVE_HEADER), 1):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                yield cells, separator, number


def _header_among(
    lines: list[str], ids: Set[str], usual: Set[str]
) -> tuple[list[str], str, int] | None:
    """The first line with a name that we know, or else the line with the most names."""

    def names(cells: list[str]) -> int:
        return 0 if any(map(_VALUE.match, cells)) else sum(map(bool, cells))

    def has(cells: list[str], known: Set[str]) -> bool:
        return len(cells) > 1 and any(_is_in(cell, known) for cell in cells)

    most = max([2, *(names(cells) for cells, _, _ in _readings(lines))])
    return (
        find_header(lines, lambda cells: has(cells, ids) and names(cells) > 0)
        or find_header(
            lines, lambda cells: has(cells, usual | ids) and names(cells) > bool(cells[0])
        )
        or find_header(lines, lambda cells: has(cells, ids))
        or find_header(lines, lambda cells: names(cells) == most)
    )


def _is_in(heading: str, names: Set[str]) -> bool:
    return column_name(heading) in names


def _names(header: list[str], source: object, line: int) -> list[str]:
    names = list(map(column_name, header))
    while not names[-1]:  # a spreadsheet may end each line in thousands of empty cells
        names.pop()
    check_width(len(names), source)
    if repeated := [name for name, uses in Counter(names).items() if name and uses > 1]:
        raise GroundscoreError(
            f"{source}, line {line}: the heading {first_few(repeated)} stands twice. Rename or "
            "remove one of the columns."
        )
    return names


def _rows(
    stream: io.StringIO, separator: str, lines_read: int, source: object, allow_cut_off: bool
) -> tuple[list[list[str]], Sequence[int], bool]:
    """The rows, the line on which each ends, and whether a last one ended inside its quotes."""
    start = stream.tell()
    read = partial(csv.reader, stream, delimiter=separator, skipinitialspace=True, strict=True)
    with suppress(csv.Error):  # usually a row is a line, and need not be counted
        if len(rows := list(reader := read())) == reader.line_num:
            return rows, range(lines_read + 1, lines_read + 1 + len(rows)), False
    stream.seek(start)
    rows, ends, reader = [], [], read()
    try:
        for cells in reader:
            rows.append(cells)
            ends.append(lines_read + reader.line_num)
    except csv.Error as error:
        if not (allow_cut_off and "end of data" in str(error)):
            raise GroundscoreError(
                f"{source}, line {lines_read + reader.line_num}: not valid CSV ({error}). "
                "Check its quotes, and that the file was not cut off."
            ) from None
        return rows, ends, True
    return rows, ends, False
