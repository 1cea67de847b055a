"""The fairseq log that Kosmos-2's own evaluation script writes, and the prompts that it reads."""

import re
from codecs import BOM_UTF8
from dataclasses import replace
from itertools import chain, repeat
from operator import eq

import numpy as np

from groundscore.arrays import Ints, ints, offsets_of, pick
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances
from groundscore.data.notes import Note
from groundscore.data.predictions import Predictions, Status
from groundscore.dialects.dialect import Dialect
from groundscore.dialects.reading import convert_numbers
from groundscore.dialects.registry import DIALECTS
from groundscore.dialects.tokens import patch_box
from groundscore.errors import GroundscoreError, count, shorten, some_ids
from groundscore.files.reading import decode_text
from groundscore.formats.benchmark_table import with_photos
from groundscore.formats.format import Format, Given, Job, Rendered, Submission, Writer, file_stem
from groundscore.geometry.boxes import Boxes
from groundscore.patterns import regex

KOSMOS = DIALECTS["kosmos-2"]
MOST_OTHER_PHRASES = 0.1
_H = ord("H")  # comparing one byte rules out most lines in half the time
_MOST_DIGITS = 12

_FAIRSEQ_LINE = regex(
    rb"^(?:[HS]-[0-9]++\t[^\n]*<(?:phrase|object)>|[-0-9: ]{19} \| INFO \| fairseq)", re.M
)
_PHRASE = regex(r"<phrase>([^<]*+)</phrase>")
_PAIR = r"<patch_index_[0-9]{1,9}+><patch_index_[0-9]{1,9}+>"
# As strict as the vendor's decoder: no spaces between tokens, and the object must be closed.
_GROUNDED = regex(
    r"<phrase>([^<\n]++)</phrase>"
    rf"<object>({_PAIR}(?:</delimiter_of_multi_objects/>{_PAIR})*+)</object>"
)
_ONLY_DIGITS = str.maketrans(">", " ", "<patch_index_</delimiter_of_multi_objects/")


class KosmosLog(Submission, kw_only=True):
    """The line `H-N` answers the query at position N; the other lines are noise."""

    positions: Ints
    answers: list[str]

    @property
    def has_answers(self) -> bool:
        return True

    def locate(self, benchmark: Benchmark) -> Ints:
        if (last := int(self.positions.max())) >= len(benchmark):
            raise GroundscoreError(
                f"{self.source}: it answers up to H-{last}, but {benchmark.name} has only "
                f"{count(len(benchmark), 'query')}. Check that the log is of this split."
            )
        return self.positions

    def decode(
        self, benchmark: Benchmark, entries: Ints, queries: Ints, dialect: Dialect | None
    ) -> Predictions:
        if dialect is not None and dialect.signature != KOSMOS.signature:
            raise GroundscoreError(
                f"{self.source}: this is a Kosmos-2 log, which {dialect.signature} cannot read. "
                "Leave --dialect out."
            )
        answers = pick(self.answers, entries)
        captions = list(map(str.strip, pick(benchmark.texts, queries)))
        found = _boxes(answers, captions)
        statuses = np.where(found.counts > 0, Status.ANSWERED, Status.UNPARSED)
        written = Predictions(statuses=statuses, instances=found, answers=list(answers))
        predictions = convert_numbers(
            written, KOSMOS, benchmark.widths[queries], benchmark.heights[queries]
        )
        boxless = np.flatnonzero(predictions.instances.counts == 0).tolist()
        others = [row for row in boxless if _echoes_another(answers[row], captions[row])]
        if not others:
            return predictions
        row = others[0]
        fault = (
            f"in {len(others):,} of {count(len(answers), 'answer')} the phrase is "
            f"not the query's (H-{queries[row]} has {shorten(_echo(answers[row]) or '')!r} "
            f"for {shorten(captions[row])!r})."
        )
        if len(others) > MOST_OTHER_PHRASES * len(answers):
            raise GroundscoreError(
                f"{self.source}: {fault} The log is of another split than {benchmark.name}, or in "
                "another order. "
                "Score it against the annotation file that its prompts were made from."
            )
        warning = Note(
            "another phrase", f"{fault} Each is a miss, as in the official script.", self.source
        )
        return replace(predictions, warnings=[warning])


def _boxes(answers: list[str], captions: list[str]) -> Instances:
    """In fractions, the boxes that each answer gives for its own caption."""
    pieces = _GROUNDED.split("\n".join(answers))
    before, phrases, cells = pieces[:-1:3], pieces[1::3], pieces[2::3]
    rows = ints(map(str.count, before, repeat("\n"))).cumsum()
    own = np.flatnonzero(ints(map(eq, map(str.strip, phrases), pick(captions, rows), strict=True)))
    cells = pick(cells, own)
    pairs = ints(map(str.count, cells, repeat("<patch"))) // 2
    offsets = offsets_of(np.bincount(rows[own], pairs, len(answers)))
    numbers = np.fromstring("".join(cells).translate(_ONLY_DIGITS), np.int64, sep=" ")
    corners = np.column_stack(patch_box(numbers[::2], numbers[1::2]))
    return Instances(offsets, Boxes.from_xyxy(corners) if len(corners) else None)


def _echo(answer: str) -> str | None:
    return phrase[1].strip() if (phrase := _PHRASE.search(answer)) else None


def _echoes_another(answer: str, caption: str) -> bool:
    return _echo(answer) not in (None, caption)


def _is_log(given: Given) -> bool:
    with given.open() as stream:
        return _FAIRSEQ_LINE.search(stream.read(2**16).removeprefix(BOM_UTF8)) is not None


def _open(given: Given) -> KosmosLog:
    path = given.path
    if given.one_of_several:
        raise GroundscoreError(
            f"{path}: a Kosmos-2 log answers one split. Name that split ({given.name}), or give a "
            f"folder with a log for each ({file_stem(given.name)}.locout)."
        )
    numbers, texts, line = [], [], b""
    with given.open() as stream:
        for line in chain(filter(None, [stream.readline().removeprefix(BOM_UTF8)]), stream):
            if line[0] == _H:
                name, tab, text = line.partition(b"\t")
                number = name.removeprefix(b"H-")
                if tab and number.isdigit() and len(number) <= _MOST_DIGITS:
                    numbers.append(number)
                    texts.append(text.rpartition(b"</image>")[2].rstrip(b"\r\n"))
    is_whole = line.endswith(b"\n") or line.rstrip().endswith(b"</object>")
    is_torn = line.startswith(b"H-") and not is_whole
    if is_torn and not given.partial:
        raise GroundscoreError(
            f"{path}: the last line is cut off, so the job did not finish. "
            "Run it again, or pass --partial to score the answers before that line."
        )
    if is_torn and numbers and line.startswith(b"H-%b\t" % numbers[-1]):
        del numbers[-1], texts[-1]
    if not numbers:
        raise GroundscoreError(
            f"{path}: this log has no answer, that is no line that starts with H-0, H-1 and "
            "so on. Check that the job ran."
        )
    positions, answers = np.fromstring(b" ".join(numbers), np.int64, sep=" "), b"\n".join(texts)
    return KosmosLog(
        source=str(path),
        ids=list(map(str, positions.tolist())),
        positions=positions,
        answers=decode_text(answers, f"{path}, among its H- lines").split("\n"),
        layout="mdetr",
        dialect=KOSMOS,
        cut_off=is_torn,
    )


def _prompts(job: Job) -> Rendered:
    """One prompt per query. A log's line `H-N` answers line N, so none is left out."""
    benchmark = with_photos(job.benchmark)
    places = [_place(benchmark, name) for name in benchmark.photos]
    root = _image_root(benchmark, places) if job.image_root is None else job.image_root
    lines = [
        f"[image]{root}/{place}<tab><grounding><phrase>{text}</phrase>\n"
        for place, text in zip(pick(places, benchmark.photo_of), benchmark.texts, strict=True)
    ]
    broken = [
        id_
        for id_, line in zip(benchmark.ids, lines, strict=True)
        if line.count("\n") > 1 or "\r" in line or line.count("<tab>") > 1
    ]
    if broken:
        raise GroundscoreError(
            f"{benchmark.name}: a line break or `<tab>` would split the prompt of "
            f"{count(len(broken), 'query')} ({some_ids(broken)}). Take it out of the text."
        )
    return Rendered("".join(lines).encode(errors="replace"), len(lines))


def _place(benchmark: Benchmark, name: str) -> str:
    """The vendor's rule for COCO's two folders. Other benchmarks keep their photos' names."""
    if benchmark.layout == "mdetr" or (name.startswith("COCO_") and not benchmark.photo_places):
        return f"{'train2014' if 'train2014' in name else 'val2014'}/{name}"
    return name


def _image_root(benchmark: Benchmark, places: list[str]) -> str:
    """The folder under which the first photo is found, or else the first that may hold photos."""
    from groundscore.data.photos import Photos

    first = benchmark.photo_of[0]
    path, ending = Photos(benchmark).path(first), f"/{places[first]}"
    if path is not None and path.as_posix().endswith(ending):
        return path.as_posix().removesuffix(ending)
    return next(iter(benchmark.photo_sources), ".")


FORMAT = Format(
    _is_log,
    _open,
    Writer("locout", _prompts, lambda n: f"finetune_{file_stem(n)}.json.locout", layout="mdetr"),
)
