"""YOLO's layout: a text file of labels for each photo, and the class names in data.yaml."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec import field

from groundscore.arrays import ints, matrix
from groundscore.benchmarks.detections.data_set import YAML_SUFFIXES, YOLO, Detections, id_of_stem
from groundscore.errors import GroundscoreError, shorten
from groundscore.files.reading import decode_text, read_bytes
from groundscore.geometry.segmentations import Segmentation
from groundscore.patterns import regex
from groundscore.progress import track
from groundscore.records import Record

# Where Label Studio, CVAT and Darknet keep the class names, one a line.
NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", "labels/classes.txt")

_PHOTO_NAME = regex(r"(?i)[^.].*\.(avif|bmp|dng|hei[cf]|jp2|jpe?g|mpo|png|tiff?|webp)")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
# Boxes that run over the photo's edge are common. Pixels go far beyond.
_LARGEST_FRACTION = 1.5


class Settings(Record):
    """`splits` has each one's folders or lists of photos, which lie under one of the `roots`."""

    file: Path
    names: dict[int, str]
    splits: dict[str, list[str]] = field(default_factory=dict)
    roots: tuple[Path, ...] = ()
    has_keypoints: bool = False


class _Yaml(msgspec.Struct):
    names: list[str] | dict[int, str]
    path: str = ""
    kpt_shape: list[str] | None = None


def read_settings(file: Path) -> Settings:
    """A data.yaml, or a plain list of class names."""
    text = decode_text(read_bytes(file), file)
    if file.suffix.lower() not in YAML_SUFFIXES:
        return Settings(file, dict(enumerate(map(str.strip, text.strip().splitlines()))))
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)  # all text, so that a class may be called "no"
        own = msgspec.convert(document, _Yaml, strict=False)
        given = {key: document[key] for key in _SPLIT_KEYS if document.get(key)}
        splits = msgspec.convert(given, dict[str, str | list[str]])
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise GroundscoreError(
            f"{file}: not a YOLO data.yaml ({' '.join(str(error).split())}). It needs `names`, "
            "and the photos' folder under `val`, `test` or `train`."
        ) from None
    here = file.absolute().parent
    return Settings(
        file,
        dict(enumerate(own.names) if isinstance(own.names, list) else sorted(own.names.items())),
        {
            key: [v] if isinstance(v, str) else v
            for key, v in splits.items()
            if v not in ("null", "~")
        },
        (here / own.path, here, here / "datasets" / own.path, Path(own.path or here).absolute()),
        own.kpt_shape is not None,
    )


def photos_of(settings: Settings, split: str) -> list[Path]:
    """A split's photos. None are found if its folder is absent."""
    photos = []
    for entry in settings.splits[split]:
        if (place := _found(entry, settings.roots)) is None:
            return []
        is_guess = not any(map(os.path.exists, (root / entry for root in settings.roots)))
        others = {other for own in settings.splits.values() for other in own} - {entry}
        if is_guess and any(_found(other, settings.roots) == place for other in others):
            return []  # `val/images` must not end up at another split's `images`
        if place.is_dir():
            photos += photos_under(place)
            continue
        for line in filter(
            None, map(str.strip, decode_text(read_bytes(place), place).splitlines())
        ):
            if (photo := _found(line, (place.parent, *settings.roots))) is None:
                raise GroundscoreError(f"{place}: lists {shorten(line)}, which is not there.")
            photos.append(photo)
    return photos


def _found(entry: str, roots: Sequence[Path]) -> Path | None:
    """Paths are often another machine's, and Roboflow's start with a `..` too many."""
    from groundscore.data.photo_files import path_parts

    parts = path_parts(entry)
    endings = [entry, *("/".join(parts[start:]) for start in range(len(parts)))]
    paths = (Path(os.path.normpath(root / ending)) for ending in endings for root in roots)
    return next(filter(os.path.exists, paths), None)


def photos_under(folder: Path) -> list[Path]:
    """At any depth, without hidden files."""
    return sorted(
        Path(parent, name)
        for parent, _, names in os.walk(folder.absolute(), followlinks=True)
        for name in names
        if _PHOTO_NAME.fullmatch(name)
    )


def read_yolo(settings: Settings, photos: list[Path], *, outlines: bool) -> Detections:
    """A photo with no label file shows none of the classes, as in Ultralytics."""
    from groundscore.data.photo_files import stored_and_shown_size

    photos = list(dict.fromkeys(photos))
    files = [_label_file(photo, settings) for photo in photos]
    if not any(files):
        raise GroundscoreError(
            f"{settings.file}: none of its photos has a label file. For {photos[0]} that is "
            f"{photos[0].stem}.txt, with `labels` in the place of the folder `images`."
        )
    place_of = {index: place for place, index in enumerate(settings.names)}
    sizes, owners, classes, boxes = [], [], [], []
    shapes: list[Segmentation | None] = []
    for photo, file in enumerate(track(files, "Reading labels", len(files))):
        width, height = size = stored_and_shown_size(photos[photo])[1]
        sizes.append(size)
        for index, numbers in _labels(file, settings) if file else ():
            xs, ys = [x * width for x in numbers[::2]], [y * height for y in numbers[1::2]]
            owners.append(photo)
            classes.append(place_of[index])
            if len(numbers) == 4:
                boxes.append((xs[0] - xs[1] / 2, ys[0] - ys[1] / 2, xs[1], ys[1]))
            else:
                boxes.append((min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)))
            is_kept = outlines and len(numbers) > 4
            shapes.append([[n for xy in zip(xs, ys, strict=True) for n in xy]] if is_kept else None)
    root = Path(os.path.commonpath([photo.parent for photo in photos]))
    names = [photo.relative_to(root).as_posix() for photo in photos]
    ids = [id_of_stem(photo.stem) for photo in photos]
    uses = Counter(ids)
    return Detections(
        source=str(settings.file),
        layout=YOLO,
        photos=names,
        photo_ids=[id_ if uses[id_] == 1 else name for id_, name in zip(ids, names, strict=True)],
        sizes=np.array(sizes, np.int64),
        folders=[str(root)],
        classes=list(settings.names.values()),
        class_ids=list(map(str, settings.names)),
        photo_of=ints(owners),
        class_of=ints(classes),
        xywh=matrix(boxes, 4),
        is_crowd=np.zeros(len(boxes), bool),
        outlines=shapes,
    )


def _label_file(photo: Path, settings: Settings) -> Path | None:
    before, is_parted, after = photo.with_suffix(".txt").as_posix().rpartition("/images/")
    apart = [Path(before, "labels", after)] if is_parted else []
    flat = [] if settings.splits else [settings.file.parent / "labels" / f"{photo.stem}.txt"]
    return next(filter(os.path.isfile, [*apart, photo.with_suffix(".txt"), *flat]), None)


def _labels(file: Path, settings: Settings) -> Iterator[tuple[int, tuple[float, ...]]]:
    """Each class with its box or polygon. A repeated line counts once, as in Ultralytics."""
    seen = set()
    for number, line in enumerate(decode_text(read_bytes(file), file).splitlines(), 1):
        try:
            row = tuple(map(float, line.split()[: 5 if settings.has_keypoints else None]))
        except ValueError:
            row = (np.nan,)
        if not row or row in seen:
            continue
        seen.add(row)
        if len(row) < 5 or len(row) % 2 == 0:
            fault = "Write a class and its box (centre x, centre y, width, height) or polygon"
        elif row[0] not in settings.names:
            fault = f"{settings.file.name} has no class {row[0]:g}. Add its name there"
        elif not all(abs(value) <= _LARGEST_FRACTION for value in row[1:]):
            fault = "Divide the numbers by the photo's width and height"
        elif len(row) == 5 and min(row[3:]) < 0:
            fault = "Give the box a positive width and height"
        else:
            yield int(row[0]), row[1:]
            continue
        raise GroundscoreError(f"{file}, line {number}: cannot use {shorten(line)!r}. {fault}.")
