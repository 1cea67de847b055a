"""What a benchmark family is made of, and the checks that all its readers share."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import field

from groundscore.arrays import Bools, Ints, factorize
from groundscore.data.benchmark import Benchmark
from groundscore.data.digest import Hashes, digest_of, hash_texts
from groundscore.data.instances import Instances
from groundscore.errors import GroundscoreError, count, some_ids
from groundscore.fetching.hosts import Archive, HubDataset, PhotoServer
from groundscore.files.reading import existing
from groundscore.records import Record

Side = Annotated[int, msgspec.Meta(gt=0, le=1_000_000)]


class Split(Record):
    """One split of a benchmark family, such as `refcoco+` and `testA`."""

    family: str
    key: str

    @property
    def name(self) -> str:
        """As the command line writes it."""
        return f"{self.family}:{self.key}"


class Layout(Record):
    """`find` gives a split's files under a folder, or none. `wanted` names them for a message.

    A file given by its path is known by the `file_name` that its split has, or else by keys: all of
    `marks`, and then `read_file` reads it. `photo_sources` are places that only this layout has.
    `targets` gives some splits' objects without filling their masks, for a training loader.
    A layout `is_cached` unless what it reads depends on more than its files.
    """

    name: str
    wanted: Callable[[Split], str]
    find: Callable[[Path, Split], list[Path]]
    read: Callable[[list[Path], Split], Benchmark]
    file_name: Callable[[Split], str] | None = None
    marks: tuple[str, ...] = ()
    read_file: Callable[[Path], Benchmark] | None = None
    photo_sources: Callable[[list[Path], Split], list[Path]] = lambda _files, _split: []
    targets: Callable[[list[Path], list[str]], list[list[Any]]] | None = None
    is_cached: bool = True


class Official(Record):
    """A split's published size, and other `statistics` under the names that `info` uses.

    `digest` is the `content_digest` of the real split.
    """

    queries: int
    images: int | None = None
    objects: int | None = None
    digest: str | None = None
    statistics: Mapping[str, float] = field(default_factory=dict)


class Annotations(Record):
    """A split's `files` go from `host` into `folder`. With `keys`, it has only those splits."""

    layout: str
    host: HubDataset | Archive
    folder: str
    files: Callable[[Split], list[str]]
    keys: tuple[str, ...] = ()


class PhotoSource(Record):
    """Photos go from `host` into `folder`: each by its name, or all in the one file `packed`.

    On the hub, single photos lie in the folder `inside`, into which a zip is unpacked too.
    `steps` are for a person: `{root}` is the data folder, and `{example}` a photo's name.
    """

    steps: str
    host: HubDataset | Archive | PhotoServer | None = None
    folder: str = ""
    packed: str = ""
    inside: str = ""


class Review(Record):
    """Published verdicts on a family's evaluation splits: a file for each, at `path` on `host`."""

    host: HubDataset
    licence: str
    path: Callable[[Split], str]
    apply: Callable[[Benchmark, Path], Benchmark]


class Family(Record, kw_only=True):
    """A named benchmark. `title` is how papers print it, and its bare name means `evaluated`.

    Layouts and `annotations` are tried in order. `aliases` are other keys for splits. Unless
    `has_unique_ids`, its splits' ids may collide. With `loads_in_part`, a split can lack files.
    A split with `parts` is those splits together, and its predictions may be a file for each.
    `results_paths` are where its authors' scripts keep a split's predictions, the usual one first.
    `photo_advice` replaces the usual way to get photos. `steps` tell a person how to get a family
    that has no `annotations` to download: `{root}` is the data folder, and `{key}` the split's.
    """

    name: str
    title: str
    summary: str
    rules: str
    layouts: tuple[Layout, ...]
    evaluated: Mapping[str, Official | None]
    others: Mapping[str, Official | None] = field(default_factory=dict)
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    licence: str = ""
    annotations: tuple[Annotations, ...] = ()
    photos: Callable[[Split], PhotoSource] = lambda _split: PhotoSource("")
    photo_advice: str = ""
    steps: str = ""
    applies_exif: bool = False
    has_unique_ids: bool = False
    loads_in_part: bool = False
    review: Review | None = None
    results_paths: Callable[[Split], list[str]] = lambda _split: []

    @property
    def splits(self) -> dict[str, Official | None]:
        """All of its splits, by their keys."""
        return {**self.evaluated, **self.others}

    def adopt(self, benchmark: Benchmark) -> Benchmark:
        """What a layout has read, with this family's rules unless a table has its own."""
        rules = benchmark.rules or self.rules
        return replace(benchmark, rules=rules, applies_exif=self.applies_exif)

    def wanted(self, split: Split) -> str:
        """The files that would do for a split, for a message."""
        return "; or ".join(layout.wanted(split) for layout in self.layouts)


def all_or_none(paths: Iterable[Path]) -> list[Path]:
    """These files, gzipped or not, if every one of them is there."""
    found = list(map(existing, paths))
    return [] if None in found else list(filter(None, found))


def assemble(
    source: object,
    *,
    layout: str,
    ids: Iterable[int | str],
    texts: list[str],
    photos: Sequence[str],
    widths: Sequence[int] | Ints,
    heights: Sequence[int] | Ints,
    truth: Instances,
    rules: str = "",
    counted: Bools | None = None,
    **rest: Any,
) -> Benchmark:
    """A benchmark from per-query columns. The loader adds its name and its family's rules."""
    names = list(map(str, ids))
    if not names:
        raise GroundscoreError(f"{source}: has no queries. Check the file and the split's name.")
    refuse_repeats(source, names)
    distinct_photos, photo_of = factorize(photos)
    return Benchmark(
        name="",
        layout=layout,
        rules=rules,
        ids=names,
        texts=texts,
        photos=distinct_photos,
        photo_of=photo_of,
        widths=np.array(widths, np.int64),
        heights=np.array(heights, np.int64),
        truth=truth,
        counted=np.ones(len(names), bool) if counted is None else counted,
        **rest,
    )


def refuse_repeats(source: object, ids: Sequence[str]) -> None:
    """Stop if an id stands more than once."""
    if len(set(ids)) < len(ids):
        repeated = [name for name, uses in Counter(ids).items() if uses > 1]
        raise GroundscoreError(
            f"{source}: repeats {count(len(repeated), 'id')} ({some_ids(repeated)}). "
            "Keep one row for each query."
        )


def content_columns(benchmark: Benchmark) -> list[Hashes | Ints]:
    """Per query what every layout agrees on: photo, expression, and box to 0.01 pixels."""
    names = (photo.rpartition("/")[2] for photo in benchmark.photos)
    boxes = benchmark.truth.boxes_in(benchmark.widths, benchmark.heights)
    return [
        hash_texts(names)[benchmark.photo_of],
        hash_texts(" ".join(text.split()) for text in benchmark.texts),
        *np.rint(boxes.xywh() * 100).astype(np.int64).T,
    ]


def content_digest(benchmark: Benchmark) -> str:
    """A digest of a single-target split that is the same in every layout and order."""
    return digest_of(*content_columns(benchmark))


def departures(benchmark: Benchmark, split: Split, official: Official | None) -> list[str]:
    """How `benchmark` differs from the official split, as deviations."""
    if official is None:
        return []
    prefix = f"not the official {split.name}"
    # Papers do not always say whether they count the queries that the score leaves out.
    if official.queries not in (len(benchmark), benchmark.counted.sum()):
        return [f"{prefix}: {len(benchmark):,} queries instead of {official.queries:,}"]
    if official.images not in (None, len(benchmark.photos)):
        return [f"{prefix}: {len(benchmark.photos):,} photos instead of {official.images:,}"]
    if official.digest and (
        (benchmark.truth.counts != 1).any() or official.digest != content_digest(benchmark)
    ):
        return [f"{prefix}: the counts agree, but photos, expressions or boxes differ"]
    return []
