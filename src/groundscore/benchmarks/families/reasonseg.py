"""ReasonSeg: a photo and a file of labelled polygons for each query."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from groundscore.arrays import Bools, Bytes, ints
from groundscore.benchmarks.family import Family, Layout, Official, Split, assemble
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances
from groundscore.errors import GroundscoreError, count, first_few, naming_rows, require_extra
from groundscore.files.reading import paused_gc, read_bytes
from groundscore.geometry.segmentations import RunLengths, to_masks

_DRIVE = "https://drive.google.com/drive/folders/125mewyg5Ao6tZ3ZdJ-1-E3n04LGVELqy"
_TARGET, _IGNORED = 1, 2

_Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
_Polygon = NDArray[np.int32]
_Window = tuple[slice, slice]


class _Shape(msgspec.Struct, gc=False):
    label: str
    points: list[tuple[_Coordinate, _Coordinate]]


class _Labels(msgspec.Struct, gc=False):
    text: Annotated[list[str], msgspec.Meta(min_length=1)]
    is_sentence: bool
    shapes: list[_Shape]


def _named(folder: Path, suffix: str) -> dict[str, Path]:
    """Without the hidden twin that macOS adds to each file of an archive."""
    return {path.stem: path for path in sorted(folder.glob(f"[!.]*{suffix}"))}


def _find(folder: Path, split: Split) -> list[Path]:
    places = [folder / "ReasonSeg" / split.key, folder / split.key, folder]
    for place in places[: 2 + (folder.resolve().name == split.key)]:
        labels = _named(place, ".json")
        if any(path.with_suffix(".jpg").is_file() for path in labels.values()):
            return list(labels.values())
    return []


def _read_labels(path: Path) -> _Labels:
    data = read_bytes(path)
    try:
        text = data.decode()
    except UnicodeDecodeError:  # as some of the authors' files are
        text = data.decode("cp1252", "replace")
    try:
        return msgspec.json.decode(text, type=_Labels)
    except (msgspec.DecodeError, RecursionError) as error:
        raise GroundscoreError(
            f"{path}: {error}. Check that it is one of ReasonSeg's files, as its authors ship it."
        ) from None


def _paint(canvas: Bytes, polygon: _Polygon, value: int) -> None:
    import cv2

    cv2.polylines(canvas, [polygon], isClosed=True, color=value)
    cv2.fillPoly(canvas, [polygon], value)


def _window(points: _Polygon, canvas: Bytes) -> _Window:
    """The part of the canvas that painting these points can touch."""
    size = canvas.shape[::-1]
    left, top = (points.min(axis=0) - 1).clip(0, size).tolist()
    right, bottom = (points.max(axis=0) + 2).clip(0, size).tolist()
    return slice(top, bottom), slice(left, right)


def _area(canvas: Bytes, polygon: _Polygon) -> int:
    """The canvas is blank before and after."""
    _paint(canvas, polygon, 1)
    touched = canvas[_window(polygon, canvas)]
    area = np.count_nonzero(touched)
    touched[:] = 0
    return int(area)


def _run_lengths(is_on: Bools, window: _Window, height: int, width: int) -> RunLengths:
    """The mask of a whole photo that is blank outside the window."""
    changes = np.zeros((len(is_on) + 1, is_on.shape[1]), bool)
    changes[:-1] = is_on
    changes[1:] ^= is_on
    rows, columns = np.divmod(np.flatnonzero(changes), max(is_on.shape[1], 1))
    places = (columns + window[1].start) * height + rows + window[0].start
    # A run that ends a column and one that starts the next are one run.
    edges, uses = np.unique(places, return_counts=True)
    edges = edges[(uses == 1) & (edges < height * width)]
    return RunLengths(np.diff(edges, prepend=0, append=height * width).tolist(), (height, width))


def _masks(shapes: list[_Shape], width: int, height: int) -> dict[int, RunLengths]:
    """The target and any ignored region. Smaller shapes win, and of equal ones the earlier."""
    drawn = [
        (np.array(shape.points).astype(np.int32), _IGNORED if "ignore" in label else _TARGET)
        for shape in shapes
        if (label := shape.label.lower()) != "flag" and shape.points
    ]
    canvas, kinds = np.zeros((height, width), np.uint8), {kind for _, kind in drawn}
    if len(kinds) > 1:
        drawn.sort(key=lambda shape: _area(canvas, shape[0]))
    for polygon, kind in reversed(drawn):
        _paint(canvas, polygon, kind)
    masks = {_TARGET: RunLengths([height * width], (height, width))}
    for kind in kinds:
        window = _window(np.vstack([polygon for polygon, own in drawn if own == kind]), canvas)
        masks[kind] = _run_lengths(canvas[window] == kind, window, height, width)
    return masks


def _read(files: list[Path], _split: Split) -> Benchmark:
    from groundscore.data.photo_files import stored_and_shown_size

    require_extra("reasonseg", "cv2")
    folder, ids = files[0].parent, [path.stem for path in files]
    photos = _named(folder, ".jpg")
    lacking = [f"{id_}.jpg" for id_ in ids if id_ not in photos]
    if lacking := lacking + [f"{id_}.json" for id_ in sorted(photos.keys() - ids)]:
        raise GroundscoreError(
            f"{folder}: lacks {count(len(lacking), 'file')} ({first_few(lacking)}). Each query is "
            "a JSON file beside its photo, which gives the size. Unpack the split again."
        )
    with paused_gc():
        labels = list(map(_read_labels, files))
        sizes = [stored_and_shown_size(photos[id_])[1] for id_ in ids]
        masks = [_masks(own.shapes, *size) for own, size in zip(labels, sizes, strict=True)]
    widths, heights = map(ints, zip(*sizes, strict=True))
    with naming_rows(folder, ids.__getitem__):
        targets = to_masks([own[_TARGET] for own in masks], widths, heights)
        ignored = to_masks([own.get(_IGNORED) for own in masks], widths, heights)
    return assemble(
        folder,
        layout=_LAYOUT.name,
        ids=ids,
        texts=[own.text[0].strip() for own in labels],
        photos=[photos[id_].name for id_ in ids],
        widths=widths,
        heights=heights,
        truth=Instances(np.arange(len(ids) + 1), masks=targets).with_boxes_from_masks(),
        ignored=ignored,
        columns={"query_type": ["long" if own.is_sentence else "short" for own in labels]},
    )


_LAYOUT = Layout(
    "lisa",
    lambda split: f"ReasonSeg/{split.key}/ with NAME.json beside NAME.jpg",
    _find,
    _read,
    photo_sources=lambda files, _split: [files[0].parent],
    is_cached=False,  # the masks also depend on the photos' sizes and on OpenCV's version
)
FAMILY = Family(
    name="reasonseg",
    title="ReasonSeg",
    summary="Queries that take reasoning; masks with ignored regions",
    rules="reasonseg",
    layouts=(_LAYOUT,),
    evaluated={"val": Official(200, 200), "test": Official(779, 779)},
    others={"train": Official(239, 239)},
    licence="None is stated; see https://github.com/dvlab-research/LISA",
    steps=(
        f"open {_DRIVE} in a browser, download the split {{key}}, and unpack it so that "
        "{root}/ReasonSeg/{key}/ has each NAME.json beside its NAME.jpg."
    ),
    photo_advice="They belong beside their JSON files.",
    applies_exif=True,
)
