"""A training file as a stream of rows, and a copy of it that lacks some of them."""

import csv
import gzip
import re
import zlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from groundscore.errors import GroundscoreError
from groundscore.files.reading import suffix_of
from groundscore.files.spreadsheet import SEPARATORS, column_name, find_header
from groundscore.leakage.names import PHOTO_SUFFIXES
from groundscore.leakage.rows import PHOTO_KEYS
from groundscore.leakage.scanner import CHUNK_CHARACTERS, MAX_ROW_CHARACTERS, Scanner, Span
from groundscore.patterns import regex

# The lists of a COCO-style file. The first that it has holds its rows; the others follow those.
_LISTS = ("images", "annotations", "questions", "data")
_HEADER_LINES = 50
_WORD = regex(r"[^\s\"']+")


class Section(NamedTuple):
    """One list of rows. Those that `follow` point to an earlier section's by `image_id`."""

    rows: Iterable[Span]
    has_commas: bool = False
    follow: bool = False
    is_images: bool = False


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        if path.exists() and not path.is_file():
            raise OSError("it is a folder or a pipe, and a file is needed")
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8", newline="") as stream:
            yield stream
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise GroundscoreError(
            f"{path}: cannot be read ({cause}). Check the path, and that the file is whole."
        ) from None
    except UnicodeDecodeError:
        raise GroundscoreError(
            f"{path}: not UTF-8 text. Give JSON, JSON Lines, CSV or a list of names, as UTF-8."
        ) from None
    except RecursionError:
        raise GroundscoreError(
            f"{path}: is nested too deeply. Check that it is the file."
        ) from None


def sections(stream: TextIO, path: Path) -> Iterator[Section]:
    """Those of an `opened` file. Each has to be read to its end before the next."""

    def anew() -> Scanner:
        stream.seek(0)
        return Scanner(stream, path)

    opening, suffix = anew().peek(), suffix_of(path)
    if suffix in (".csv", ".tsv") or (opening not in ("[", "{") and "json" not in suffix):
        stream.seek(0)
        yield Section(_cells(stream, suffix) if suffix in (".csv", ".tsv") else _lines(stream))
    elif opening == "[" and (suffix == ".json" or _is_one_value(anew())):
        scanner = anew()
        yield Section(scanner.items(), has_commas=True)
        scanner.finish()
    elif opening == "{" and (lists := _lists_in(anew())):
        for name in lists:
            follow = name != lists[0] and lists[0] == "images"
            yield Section(_items_of(anew(), name), True, follow, name == "images")
    else:
        yield Section(anew().values())


def _is_one_value(scanner: Scanner) -> bool:
    scanner.skip()
    return not scanner.peek()


def _lists_in(scanner: Scanner) -> list[str]:
    """The lists of objects in a file that is one COCO-style object; none for JSON Lines."""
    found, is_row = set(), False
    for key in scanner.keys():  # noqa: SIM118
        if key in _LISTS and scanner.peek() == "[":
            kinds = {type(item) for _, _, item in scanner.items()}
            found |= {key} if kinds == {dict} else set()
            is_row |= key == "images" and bool(kinds - {dict})
        else:
            is_row |= key in ("image", "file_name", "conversations", "messages")
            scanner.skip()
    return [] if is_row or scanner.peek() else [name for name in _LISTS if name in found]


def _items_of(scanner: Scanner, name: str) -> Iterator[Span]:
    for key in scanner.keys():  # noqa: SIM118
        if key == name:
            yield from scanner.items()
            return
        scanner.skip()


def _placed_lines(stream: TextIO) -> Iterator[tuple[int, int, str]]:
    end = 0
    while line := stream.readline(MAX_ROW_CHARACTERS):
        if len(line) == MAX_ROW_CHARACTERS or "\0" in line:
            raise OSError("it is not text with a row on each line")
        start, end = end + line.startswith("\ufeff"), end + len(line)
        yield start, end, line.removeprefix("\ufeff")


def _lines(stream: TextIO) -> Iterator[Span]:
    """A name or an id on each line, perhaps beside a label or a caption."""
    for start, end, line in _placed_lines(stream):
        text = line.strip().strip("\"',")
        if text and not text.startswith("#"):
            cells = [cell.strip() for cell in re.split(f"[{SEPARATORS}]", text)]
            yield start, end, _photos_among(cells) or _photos_among(_WORD.findall(text)) or text


def _photos_among(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.rstrip().lower().endswith(PHOTO_SUFFIXES)]


def _cells(stream: TextIO, suffix: str) -> Iterator[Span]:
    """Under a header, rows as objects. Without one, the cells that are names of photos."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    head = [line for _, _, line in islice(_placed_lines(stream), _HEADER_LINES)]
    header_line, separator, headings = _header(head, suffix)
    stream.seek(0)
    places: list[int] = []

    def lines() -> Iterator[str]:
        for start, end, line in islice(_placed_lines(stream), header_line, None):
            places.extend((start, end))
            yield line

    # Tab-separated files seldom quote, and there a caption's stray quote would swallow rows.
    quoting = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    options: dict[str, Any] = {"delimiter": separator, "quoting": quoting, "strict": True}
    for quoted in csv.reader(lines(), skipinitialspace=True, **options):
        cells = [cell.strip(' "') for cell in quoted]
        unnamed = cells if len(cells) == 1 else _photos_among(cells)
        if any(cells):
            yield places[0], places[-1], dict(zip(headings, cells, strict=False)) or unnamed
        places.clear()


def _header(head: list[str], suffix: str) -> tuple[int, str, list[str]]:
    """The header's line, the separator and the headings; without a header, line 0 and none."""

    def headings(cells: list[str]) -> list[str]:
        return [column_name(cell).replace(" ", "_") for cell in cells]

    found = find_header(head, lambda c: bool(_photos_among(c) or PHOTO_KEYS & set(headings(c))))
    if found and not _photos_among(found[0]):
        return found[2], found[1], headings(found[0])
    everywhere = (s for s in SEPARATORS[::-1] if all(s in line for line in head if line.strip()))
    return 0, next(everywhere, "\t" if suffix == ".tsv" else ","), []


class Cuts:
    """The stretches of a file that its cleaned copy lacks. The rest is copied as it stands."""

    def __init__(self) -> None:
        self._sections: list[array[int]] = []

    def dropping(self, rows: Iterable[tuple[int, int, bool]], *, has_commas: bool) -> None:
        """Take out each marked row with the comma before it, or if it leads, the one after."""
        places, after_kept, last_end, open_cut = array("q"), False, 0, False
        for start, end, is_dropped in rows:
            if open_cut:
                places[-1] = start
            if is_dropped:
                places.extend((last_end if after_kept and has_commas else start, end))
            open_cut = is_dropped and has_commas and not after_kept
            after_kept, last_end = after_kept or not is_dropped, end
        self._sections += [places] if places else []

    def kept(self, path: Path) -> Iterator[str]:
        """The file's text without them, piece by piece."""
        with opened(path) as stream:
            place, is_kept = 0, True
            for edge in (edge for places in sorted(self._sections) for edge in places):
                while place < edge and (text := stream.read(min(edge - place, CHUNK_CHARACTERS))):
                    place += len(text)
                    yield text if is_kept else ""
                is_kept = not is_kept
            while text := stream.read(CHUNK_CHARACTERS):
                yield text
