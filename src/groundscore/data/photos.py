"""Finding a benchmark's photos, and opening them in the frame that its annotations use."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL.Image import Image

from groundscore.data.benchmark import UNKNOWN_SIDE, Benchmark
from groundscore.data.photo_files import (
    is_plain,
    open_photo,
    path_parts,
    plain_size,
    stored_and_shown_size,
    unpacked,
)
from groundscore.errors import GroundscoreError, first_few
from groundscore.files.parquet import SHARD_SUFFIXES
from groundscore.patterns import regex

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
_ROBOFLOW_NAME = regex(r"(.+)_(\w+)\.rf\.\w+\.\w+")  # a.jpeg as a_jpeg.rf.HASH.jpg
_ROBOFLOW_FOLDERS = ("", "test", "valid", "train")
_USUAL_FOLDERS = (
    "",
    "train2014",
    "images",
    "images/train2014",
    "images/mscoco/images/train2014",
    "coco/train2014",
)


class Photos:
    """A benchmark's photos by their position in `Benchmark.photos`. It can be pickled."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.names = benchmark.photos
        self._benchmark_name = benchmark.name
        self._sources = [Path(source) for source in benchmark.photo_sources]
        self._places = benchmark.photo_places
        looked = f"Looked under {first_few(self._sources)}. " if self._sources else ""
        self._advice = looked + benchmark.photo_advice
        self._used = np.unique(benchmark.photo_of)
        self._applies_exif = benchmark.applies_exif
        self._sizes = benchmark.photo_sizes.copy()
        self._sizes[benchmark.photo_of] = np.column_stack([benchmark.widths, benchmark.heights])

    def path(self, photo: int) -> Path | None:
        """The photo's file as it is stored, if there is one. Only `open` gives the right frame."""
        name = self.names[photo].replace("\\", "/")
        return (
            _first_file(self._folders, [name])
            or _first_file(self._folders, self._endings(name))
            or self._in_archives(name)
            or next(filter(None, map(self._renamed.get, self._endings(name))), None)
        )

    def _endings(self, name: str) -> Iterator[str]:
        """The name with ever fewer folders, while it stays unique (00000.jpg of two videos)."""
        return (end for end in _endings_of(name) if self._names_ending_in[end] == 1)

    @cached_property
    def _names_ending_in(self) -> Counter[str]:
        return Counter(ending for name in self.names for ending in _endings_of(name))

    @cached_property
    def _folders(self) -> list[Path]:
        return self._usual_folders(self._sources)

    def _usual_folders(self, sources: list[Path]) -> list[Path]:
        folders = (source / own for source in sources for own in (*_USUAL_FOLDERS, *self._places))
        return list(filter(Path.is_dir, dict.fromkeys(folders)))

    def _in_archives(self, name: str) -> Path | None:
        folders, files = self._unpacked
        if exact := _first_file(folders, ["/".join(path_parts(name))]):
            return exact
        found = next((files[end] for end in self._endings(name) if end in files), [])
        if len(found) > 1:
            raise GroundscoreError(
                f"{name}: the archive has {len(found)} photos of this name ({first_few(found)}). "
                "Write each photo's folder into its name, or give one folder to --images."
            )
        return found[0] if found else None

    @cached_property
    def _unpacked(self) -> tuple[list[Path], dict[str, list[Path]]]:
        """The archives' folders, and their files by each ending of the path.

        Archives are unpacked only when a photo is in no folder.
        """
        places = [source / place for source in self._sources for place in ("", *self._places)]
        packed = [path for path in places if path.name.endswith((*_TAR_SUFFIXES, *SHARD_SUFFIXES))]
        roots, files = [], defaultdict(list)
        for folder in map(unpacked, filter(Path.is_file, dict.fromkeys(packed))):
            top = list(folder.iterdir())
            roots += [folder, *top] if len(top) == 1 else [folder]
            for path in filter(Path.is_file, sorted(folder.rglob("*"))):
                for ending in _endings_of(path.relative_to(folder).as_posix()):
                    files[ending].append(path)
        return self._usual_folders(roots), files

    @cached_property
    def _renamed(self) -> dict[str, Path]:
        """The photos of a Roboflow export, by the bare names that they had before it."""
        parts = (folder / part for folder in self._folders for part in _ROBOFLOW_FOLDERS)
        files = sorted(file for part in filter(Path.is_dir, parts) for file in part.glob("*.rf.*"))
        return {f"{m[1]}.{m[2]}": f for f in files if (m := _ROBOFLOW_NAME.fullmatch(f.name))}

    def plain_file(self, photo: int) -> Path | None:
        """The photo's file, if any decoder shows it as `open` does."""
        path = self.path(photo)
        return path if path and is_plain(path) else None

    def size(self, photo: int) -> tuple[int, int]:
        """The (width, height) that the annotations give it."""
        width, height = self._sizes[photo].tolist()
        return width, height

    def require(self) -> None:
        """Stop if not a single photo can be found."""
        if not any(map(self.path, self._used)):
            raise GroundscoreError(
                f"Found none of the photos of {self._benchmark_name}, such as "
                f"{self.names[self._used[0]]}. {self._advice}"
            )

    def open(self, photo: int) -> Image:
        """The photo in the annotations' frame, as RGB with no tags."""
        path = self.path(photo)
        if path is None:
            raise GroundscoreError(f"{self.names[photo]}: not found. {self._advice}")
        return open_photo(path, self.size(photo), lambda: self._is_as_shown(path))

    def _is_as_shown(self, path: Path) -> bool:
        """The benchmark's EXIF rule, for a tagged photo whose own size fits either way."""
        if not self._applies_exif:
            return False
        as_stored, as_shown = self._proofs
        if as_stored and as_shown:
            raise GroundscoreError(
                f"{path}: cannot tell whether its EXIF orientation applies, since "
                f"{self._benchmark_name} gives {as_stored[0]} its size as stored, but "
                f"{as_shown[0]} its size as shown. Annotate all photos in one way."
            )
        return not as_stored

    @cached_property
    def _proofs(self) -> tuple[list[str], list[str]]:
        """The photos that have their annotated size only as stored, and only as shown."""
        as_stored, as_shown = [], []
        for photo, name in enumerate(self.names):
            with suppress(GroundscoreError):  # whoever opens that photo is told
                if path := self.path(photo):
                    stored, shown = stored_and_shown_size(path)
                    if self.size(photo) == stored != shown:
                        as_stored.append(name)
                    elif self.size(photo) == shown != stored:
                        as_shown.append(name)
        return as_stored, as_shown


def _endings_of(name: str) -> list[str]:
    """`a/b/c.jpg`, `b/c.jpg` and `c.jpg`."""
    parts = path_parts(name)
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _first_file(folders: list[Path], names: Iterable[str]) -> Path | None:
    paths = (os.path.join(folder, name) for name in names for folder in folders)  # noqa: PTH118
    return next(map(Path, filter(os.path.isfile, paths)), None)


def with_sizes_from_photos(benchmark: Benchmark) -> Benchmark:
    """`benchmark` with the sizes that it lacks, for as many photos as can be found."""
    lacking = benchmark.lacks_size
    if not lacking.any():
        return benchmark

    photos = Photos(benchmark)
    sizes = np.full((len(photos.names), 2), UNKNOWN_SIDE)
    for photo in np.unique(benchmark.photo_of[lacking]).tolist():
        if path := photos.path(photo):
            sizes[photo] = (
                stored_and_shown_size(path)[1] if benchmark.applies_exif else plain_size(path)
            )
    widths, heights = sizes[benchmark.photo_of].T
    return replace(
        benchmark,
        widths=np.where(lacking, widths, benchmark.widths),
        heights=np.where(lacking, heights, benchmark.heights),
    )
