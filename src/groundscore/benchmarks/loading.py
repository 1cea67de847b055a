"""From a benchmark's name or path to its queries and truth."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from groundscore.benchmarks.catalog import FAMILIES, SPLITS, resolve
from groundscore.benchmarks.detections.data_set import as_benchmark, is_data_set, path_and_split
from groundscore.benchmarks.family import Layout, Review, Split, departures
from groundscore.benchmarks.table import NeedsPhotos, read_table
from groundscore.data.benchmark import Benchmark, Suite
from groundscore.data.memory import table_in_memory
from groundscore.errors import GroundscoreError, refuse_unknown_keywords
from groundscore.files.cache import cache_folder, cached
from groundscore.files.reading import PathLike, existing, to_path
from groundscore.records import Record

BenchmarkLike = PathLike | Benchmark | Suite | Iterable[Mapping[str, Any]]

# What a finished benchmark's folder calls its table.
TABLE_IN_FOLDER = "benchmark.jsonl"


class DataOptions(TypedDict, total=False):
    """Which files a benchmark is read from. Each is the command line's option of that name."""

    data: PathLike | None
    images: PathLike | Sequence[PathLike]
    reviewed: bool
    layout: str | None


def is_offline() -> bool:
    """Whether `GROUNDSCORE_OFFLINE` forbids downloading data."""
    return os.environ.get("GROUNDSCORE_OFFLINE", "").lower() not in ("", "0", "false")


class Store(Record, kw_only=True):
    """Where annotations and photos lie. Without `data`, they are downloaded into the cache."""

    data: Path | None = None
    images: tuple[Path, ...] = ()
    reviewed: bool = False

    @classmethod
    def at(
        cls,
        data: PathLike | None = None,
        images: PathLike | Sequence[PathLike] = (),
        *,
        reviewed: bool = False,
    ) -> Store:
        """The store that a user's options and `GROUNDSCORE_DATA` describe."""
        data = data or os.environ.get("GROUNDSCORE_DATA")
        listed = [images] if isinstance(images, str | os.PathLike) else images
        folders = tuple(to_path(folder) for folder in listed)
        if absent := [folder for folder in folders if not folder.exists()]:
            raise GroundscoreError(f"{absent[0]}: no such folder. Check the path after --images.")
        return cls(data=to_path(data) if data else None, images=folders, reviewed=reviewed)

    @classmethod
    def of(cls, options: DataOptions, function: str, more: Iterable[str] = ()) -> Store:
        """The store for the keywords that `function` was given. It also takes `more`."""
        known = dict.fromkeys([*more, *DataOptions.__annotations__])
        refuse_unknown_keywords(function, options, known)
        reviewed = options.get("reviewed", False)
        return cls.at(options.get("data"), options.get("images") or (), reviewed=reviewed)

    @property
    def root(self) -> Path:
        """The folder with the files as their authors ship them."""
        return self.data or cache_folder() / "data"

    @property
    def downloads(self) -> bool:
        """Whether what is lacking is fetched unasked. A user's own folder is only read."""
        return self.data is None and not is_offline()

    def folders(self) -> list[Path]:
        """The root and the folders directly in it, since archives unpack into one of their own."""
        with suppress(OSError), os.scandir(self.root) as entries:
            return [self.root, *sorted(Path(entry.path) for entry in entries if entry.is_dir())]
        return [self.root]

    def find(self, split: Split) -> dict[str, tuple[Layout, list[Path]]]:
        """The layouts in which a split is there, by name, each with its files."""
        found = {}
        folders = self.folders()
        for layout in FAMILIES[split.family].layouts:
            for folder in folders:
                with suppress(OSError):  # a folder that is not ours to read, such as lost+found
                    if files := layout.find(folder, split):
                        found[layout.name] = (layout, files)
                        break
        return found

    def layouts(
        self, split: Split, layout: str | None = None
    ) -> dict[str, tuple[Layout, list[Path]]]:
        """As `find`, but absent data is fetched, in `layout` if one is named, or is an error."""
        found = self.find(split)
        if self.downloads and (layout not in found if layout else not found):
            from groundscore.benchmarks.supply import supply_annotations

            supply_annotations(split, self.root, layout)
            found = self.find(split)
        if found:
            return found
        wanted = FAMILIES[split.family].wanted(split)
        raise GroundscoreError(
            f"{self.root}: {'has no' if self.root.is_dir() else 'no such folder, so no'} "
            f"annotations for {split.name}. It needs {wanted}. Give the right folder with --data, "
            f"or run `groundscore fetch {split.name}`."
        )

    def load_split(self, split: Split, layout: str | None = None) -> Benchmark:
        """One split, in the layout named or else the first that is there."""
        review = review_of(split) if self.reviewed else None
        found = self.layouts(split, layout)
        if layout is not None and layout not in found:
            raise GroundscoreError(
                f"{self.root}: has {split.name} only in the layout {' and '.join(found)}, "
                f"not {layout}. Pass one of these to --layout."
            )
        reader, files = found[layout or next(iter(found))]
        benchmark = _read(split, reader, files)
        if review is not None:
            benchmark = review.apply(benchmark, self.review_file(split, fetch=self.downloads))
        beside = [files[0].parent, files[0].parent.parent] if files[0].parent != self.root else []
        near = [self.root, *beside] if FAMILIES[split.family].annotations else []
        return _sized(self.placed(benchmark, split.name, near + reader.photo_sources(files, split)))

    def load(self, part: Benchmark | Split, layout: str | None) -> Benchmark:
        """A part that `plan` gave, which may be loaded already."""
        return self.load_split(part, layout) if isinstance(part, Split) else part

    def review_file(self, split: Split, *, fetch: bool) -> Path:
        """The verdicts on a split, which are downloaded first with `fetch`."""
        review = review_of(split)
        path = Path(review.path(split))
        places = (folder / end for folder in self.folders() for end in (path.name, path))
        if found := next(filter(None, map(existing, places)), None):
            return found
        if not fetch:
            raise GroundscoreError(
                f"{self.root}: has no {path}. Get it with `groundscore fetch {split.name} "
                f"--reviewed`, or from {review.host.page}."
            )
        from groundscore.benchmarks.supply import supply_review

        supply_review(split, review, self.root)
        return self.root / path

    def files_of(self, splits: Iterable[Benchmark | Split]) -> list[Path]:
        """The annotation files of those that are not loaded yet, in every layout."""
        found = (self.find(split).values() for split in splits if isinstance(split, Split))
        return [file for layouts in found for _, files in layouts for file in files]

    def fetch_photos(self, benchmark: Benchmark) -> None:
        """Download the photos that these queries lack, if their split came from the cache."""
        if self.downloads and str(self.root.absolute()) in benchmark.photo_sources:
            from groundscore.benchmarks.supply import supply_photos

            if split := SPLITS.get(benchmark.name):
                supply_photos(benchmark, split, self.root, need_all=False)

    def load_file(self, path: Path) -> Benchmark:
        """The benchmark in one annotation file, or in a detection data set."""
        from groundscore.benchmarks.annotation_files import read_annotation_file, split_of_file
        from groundscore.benchmarks.detections.finding import read_detections

        if self.reviewed:
            review_of(None)
        path, split = path_and_split(existing(path / TABLE_IN_FOLDER) or path)
        if is_data_set(path):
            benchmark = as_benchmark(read_detections(path, split, self.images, to_score=True))
            name = path.resolve().name + (f":{split}" if split else "")
            return self.placed(benchmark, name, [])
        named, near = split_of_file(path), [path.parent, *filter(None, [self.data])]
        if named and (files := named[1].find(path.parent, named[0])):
            benchmark = _read(*named, files)
        else:
            try:
                benchmark = cached("file", [path], Benchmark, lambda: read_annotation_file(path))
            except NeedsPhotos:  # which may change while the file does not, so nothing is cached
                benchmark = read_annotation_file(path, [*self.images, *near])
        return _sized(self.placed(benchmark, path.name, near))

    def placed(self, benchmark: Benchmark, name: str, near: list[Path]) -> Benchmark:
        """`benchmark` with its name, and with `near` among the places that may hold its photos."""
        sources = dict.fromkeys(str(path.absolute()) for path in (*self.images, *near))
        return benchmark.relabelled(
            name=name,
            photo_sources=[*sources, *benchmark.photo_sources],
            photo_advice=photo_advice(name),
        )


def _sized(benchmark: Benchmark) -> Benchmark:
    if not benchmark.lacks_size.any():
        return benchmark
    from groundscore.data.photos import with_sizes_from_photos

    return with_sizes_from_photos(benchmark)


def photo_advice(name: str) -> str:
    """The remedy for absent photos of the benchmark with this name."""
    family = FAMILIES.get(re.split("[:,]", name)[0])
    if family is None:
        return "Give their folder with --images."
    usual = f"Give their folder with --images, or run `groundscore fetch {name} --photos`."
    return family.photo_advice or usual


def review_of(split: Split | None) -> Review:
    """Stop unless a review of this split exists."""
    family = split and FAMILIES[split.family]
    if split and family and family.review and split.key in family.evaluated:
        return family.review
    reviewed = ", ".join(name for name, known in FAMILIES.items() if known.review)
    raise GroundscoreError(
        f"--reviewed applies only to the val and test splits of {reviewed}, given by name."
    )


def _read(split: Split, layout: Layout, files: list[Path]) -> Benchmark:
    family = FAMILIES[split.family]

    def read() -> Benchmark:
        benchmark = family.adopt(layout.read(files, split))
        found = departures(benchmark, split, family.splits[split.key])
        return replace(benchmark, deviations=found + benchmark.deviations)

    if not layout.is_cached:
        return read()
    key, schema = f"{split.name} {layout.name}", tuple[Benchmark, str]
    benchmark, digest = cached(key, files, schema, lambda: (own := read(), own.digest))
    vars(benchmark)["digest"] = digest
    return benchmark


def own_files(spec: PathLike) -> tuple[Path, str | None] | None:
    """The path and any split that `spec` gives. A folder never hides a benchmark of its name."""
    path, split = path_and_split(spec)
    is_name = path.is_dir() and re.split("[:,]", os.fspath(spec))[0].lower() in FAMILIES
    return (path, split) if path.exists() and not is_name else None


def plan(spec: BenchmarkLike, store: Store) -> tuple[str, Mapping[str, Benchmark | Split]]:
    """The name of `spec`, and its parts by key. Named splits wait, so one is loaded at a time."""
    if isinstance(spec, Benchmark | Suite):
        if store.reviewed:
            raise GroundscoreError("Pass reviewed=True to `load`, where the benchmark is read.")
        return spec.name, spec if isinstance(spec, Suite) else {spec.name: spec}
    if not isinstance(spec, str | os.PathLike):
        rows = read_table(table_in_memory(spec, "the benchmark's rows"), [*store.images, Path()])
        return "table", {"table": store.placed(rows, "table", [Path()])}
    if own_files(spec):
        benchmark = store.load_file(to_path(spec))
        return benchmark.name, {benchmark.name: benchmark}
    splits = resolve(os.fspath(spec))
    if len({split.family for split in splits}) > 1:
        return os.fspath(spec), {split.name: split for split in splits}
    name = splits[0].name if len(splits) == 1 else os.fspath(spec)
    return name, {split.key: split for split in splits}


def load(benchmark: BenchmarkLike, **options: Unpack[DataOptions]) -> Benchmark | Suite:
    """Load `name:split`, an annotation file, a detection data set, or rows of a benchmark table.

    A bare name with several splits, or a comma list, gives a `Suite`: a mapping of benchmarks.
    """
    store = Store.of(options, "load")
    name, parts = plan(benchmark, store)
    loaded = {key: store.load(part, options.get("layout")) for key, part in parts.items()}
    return Suite(name, loaded) if len(loaded) > 1 else next(iter(loaded.values()))


def splits_of(loaded: Benchmark | Suite) -> list[Benchmark]:
    """What `load` gave, as a list."""
    return list(loaded.values()) if isinstance(loaded, Suite) else [loaded]
