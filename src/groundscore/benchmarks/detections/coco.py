"""COCO's annotation file, as COCO, LVIS, Objects365, Roboflow, CVAT and Label Studio write it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from groundscore.arrays import Bools, Floats, Ints, ints, matrix, pick
from groundscore.benchmarks.detections.data_set import COCO, Detections
from groundscore.benchmarks.family import refuse_repeats
from groundscore.benchmarks.table import sizes_of_photos
from groundscore.data.shapes import are_fractions, mask_column
from groundscore.errors import BadRows, GroundscoreError, naming_rows
from groundscore.files.reading import parse_json, paused_gc, read_bytes, stem_of
from groundscore.geometry.masks import MAX_SIDE
from groundscore.geometry.segmentations import RunLengths, Segmentation
from groundscore.patterns import regex

_BOX_REMEDY = "Write [x, y, width, height] in pixels."
_BATCH_BYTES = 2**18
_BETWEEN_OBJECTS = regex(rb"\}\s*,\s*\{")
_PACKED_BOX = np.dtype([("tag", "u1"), ("numbers", [("tag", "u1"), ("value", ">f8")], 4)])
_LIST_OF_FOUR, _LONGEST_HEADER = 0x94, 5
_decode_outline = msgspec.json.Decoder(RunLengths | list[list[float] | float] | None).decode


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    width: int | None = None
    height: int | None = None
    coco_url: str | None = None
    neg_category_ids: list[int] | None = None
    not_exhaustive_category_ids: tuple[int, ...] = ()


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, ...] | None = None
    iscrowd: bool | None = False
    # Left undecoded, since sampling needs boxes alone.
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


_decode_annotations = msgspec.json.Decoder(list[_Annotation], strict=False).decode


class _Category(msgspec.Struct, gc=False):
    id: int | str
    name: int | str
    supercategory: Any = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: msgspec.Raw
    categories: list[_Category]


def read_coco(path: Path, images: Sequence[Path] | None, *, outlines: bool) -> Detections:
    """`images` are further folders with photos, which are opened only for sizes that it lacks."""
    try:
        with paused_gc():
            return _read(path, _document(path), images, outlines)
    except msgspec.ValidationError as error:
        place = str(error).replace("`$[", "`$.annotations[")
        raise GroundscoreError(
            f"{path}: {place}. Check that the file is a COCO detection data set."
        ) from None


def _document(path: Path) -> _File:
    data = read_bytes(path)
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(data, type=_File, strict=False)
    plain = msgspec.json.encode(parse_json(data, path))  # which names a fault, and takes NaN
    return msgspec.json.decode(plain, type=_File, strict=False)


def _read(path: Path, document: _File, images: Sequence[Path] | None, outlines: bool) -> Detections:
    photos, categories = document.images, document.categories
    names = [p.file_name or (p.coco_url or str(p.id)).rpartition("/")[2] for p in photos]
    folders = _photo_folders(path)
    sizes = _sizes(path, photos, names, None if images is None else [*images, *folders])
    photo_at, class_at = _Places(path, "images", photos), _Places(path, "categories", categories)
    source, parts, shapes = f"{path}, by `image_id`", [], []
    for objects in _batches(document.annotations):
        owners = photo_at.of([each.image_id for each in objects])
        with naming_rows(source, lambda row: objects[row].image_id):  # noqa: B023 (called at once)
            boxes = _boxes(objects, sizes, owners)
            shapes += _outlines(objects, range(len(objects))) if outlines else []
        kinds = class_at.of([each.category_id for each in objects])
        parts.append((owners, kinds, boxes, np.array([each.iscrowd for each in objects], bool)))
    photo_of, class_of, xywh, is_crowd = map(np.concatenate, zip(*parts, strict=True))
    if are_fractions(map(float, xywh.flat), *sizes.T):
        raise GroundscoreError(f"{path}: its boxes look like fractions. {_BOX_REMEDY}")
    is_class = _is_class(categories, class_of)
    classes, class_of = (
        pick(categories, np.flatnonzero(is_class)),
        (is_class.cumsum() - 1)[class_of],
    )
    return Detections(
        source=str(path),
        layout=COCO,
        photos=names,
        photo_ids=photo_at.ids,
        sizes=sizes,
        folders=list(map(str, folders)),
        classes=[str(kind.name) for kind in classes],
        class_ids=[str(kind.id) for kind in classes],
        photo_of=photo_of,
        class_of=class_of,
        xywh=xywh,
        is_crowd=is_crowd,
        outlines=shapes if outlines else None,
        group_ids=pick(class_at.ids, np.flatnonzero(~is_class)),
        checked=_checked(photos, classes, photo_of, class_of),
    )


def _batches(annotations: msgspec.Raw) -> Iterator[list[_Annotation]]:
    """The list in pieces, since a million annotations at once would take more memory than the file.

    A piece that was cut inside an annotation is no valid JSON, and the rest then comes at once.
    """
    text, start, done = memoryview(annotations), 1, 0
    with suppress(msgspec.DecodeError):
        while text[0] == ord("[") and (cut := _BETWEEN_OBJECTS.search(text, start + _BATCH_BYTES)):
            yield (batch := _decode_annotations(b"[" + text[start : cut.start() + 1] + b"]"))
            start, done = cut.end() - 1, done + len(batch)
        if done:
            yield _decode_annotations(b"[" + text[start:])
            return
    yield _decode_annotations(text)[done:]


class _Places:
    """Where each id stands in one of the file's lists. A number may be written as text."""

    def __init__(self, path: Path, key: str, entries: Sequence[_Image | _Category]) -> None:
        self._source, self.ids = f"{path}, `{key}`", [str(entry.id) for entry in entries]
        refuse_repeats(self._source, self.ids)
        self._place_of = {entry.id: place for place, entry in enumerate(entries)}

    @cached_property
    def _place_of_text(self) -> dict[str, int]:
        return {id_: place for place, id_ in enumerate(self.ids)}

    def of(self, given: list[int | str]) -> Ints:
        with suppress(KeyError):
            return ints(map(self._place_of.__getitem__, given))
        try:
            return ints(self._place_of_text[str(id_)] for id_ in given)
        except KeyError as error:
            raise GroundscoreError(
                f"{self._source}: lacks the id {error.args[0]}, which an annotation has. Add it, "
                "or remove the annotation."
            ) from None


def _is_class(categories: list[_Category], class_of: Ints) -> Bools:
    """Roboflow lists the project itself as a category, with no object and above all others."""
    groups = {str(kind.supercategory) for kind in categories}
    is_group = [kind.supercategory == "none" and kind.name in groups for kind in categories]
    is_used = np.bincount(class_of, minlength=len(categories)) > 0
    is_class: Bools = is_used | ~np.array(is_group, bool)
    return is_class


def _photo_folders(path: Path) -> list[Path]:
    """Beside the file or its `annotations` folder, maybe under the split that its name ends in."""
    here, split = path.absolute().parent, stem_of(path).rpartition("_")[2]
    roots = [here, here.parent] if here.name.lower().startswith("annot") else [here]
    return [root / own for own in (split, f"images/{split}", "", "data") for root in roots]


def _sizes(path: Path, photos: list[_Image], names: list[str], folders: list[Path] | None) -> Ints:
    given = [(photo.width or 0, photo.height or 0) for photo in photos]
    sizes = matrix(given, 2).clip(0, MAX_SIDE + 1).astype(np.int64)
    if huge := pick(names, np.flatnonzero(sizes.max(axis=1) > MAX_SIDE)):
        raise GroundscoreError(
            f"{path}: gives {huge[0]} a side over the limit of {MAX_SIDE:,} pixels. Correct it."
        )
    if len(lacking := np.flatnonzero(sizes.min(axis=1) == 0)):
        sizes[lacking] = sizes_of_photos(path, pick(names, lacking), folders)
    return sizes


def _boxes(objects: list[_Annotation], sizes: Ints, photo_of: Ints) -> Floats:
    """An object with only a mask gets the box around it."""
    boxes: list[Any] = [each.bbox for each in objects]
    if not all(boxes):
        rows = [row for row, box in enumerate(boxes) if not box]
        widths, heights = sizes[photo_of[rows]].T
        masks = mask_column(_outlines(objects, rows), widths, heights, any_size=False)
        if masks is None or not masks.present.all():
            rows = rows if masks is None else pick(rows, np.flatnonzero(~masks.present))
            raise BadRows(rows, "there is neither `bbox` nor `segmentation`", "Add one.")
        for row, (left, top, right, bottom) in zip(
            rows, masks.extents.astype(float).tolist(), strict=True
        ):
            boxes[row] = left, top, right - left, bottom - top
    if (xywh := _as_matrix(boxes)) is None:
        rows = [row for row, box in enumerate(boxes) if len(box) != 4]
        raise BadRows(rows, "`bbox` does not hold four numbers", _BOX_REMEDY)
    if not np.isfinite(xywh).all() or (xywh[:, 2:] < 0).any():
        is_bad = ~np.isfinite(xywh).all(axis=1) | (xywh[:, 2:] < 0).any(axis=1)
        raise BadRows(np.flatnonzero(is_bad), "`bbox` has NaN or a negative side", _BOX_REMEDY)
    return xywh


def _as_matrix(boxes: list[tuple[float, ...]]) -> Floats | None:
    """None unless each box has four floats. MessagePack lays them out in one pass of C."""
    packed, size = msgspec.msgpack.encode(boxes), _PACKED_BOX.itemsize * len(boxes)
    if len(packed) < size:
        return None
    rows = np.frombuffer(packed, _PACKED_BOX, offset=len(packed) - size)
    is_regular = len(packed) - size <= _LONGEST_HEADER and (rows["tag"] == _LIST_OF_FOUR).all()
    return rows["numbers"]["value"].astype(float) if is_regular else None


def _outlines(objects: list[_Annotation], rows: Sequence[int]) -> list[Segmentation | None]:
    outlines = []
    for row in rows:
        try:
            outline = _decode_outline(objects[row].segmentation)
            if isinstance(outline, list) and not {list}.issuperset(map(type, outline)):
                outline = [msgspec.convert(outline, list[float])]  # one polygon, not in a list
        except msgspec.DecodeError, TypeError:
            cause = "`segmentation` is neither polygons nor run lengths"
            raise BadRows([row], cause, "Correct it, or remove it.") from None
        outlines.append(None if outline in ([], [[]]) else outline)
    return outlines


def _checked(
    photos: list[_Image], classes: list[_Category], photo_of: Ints, class_of: Ints
) -> list[tuple[int, int]] | None:
    """LVIS looks for only some classes on each photo, and says which."""
    if all(photo.neg_category_ids is None for photo in photos):
        return None
    place = {kind.id: at for at, kind in enumerate(classes)}

    def pairs(key: str) -> set[tuple[int, int]]:
        listed = enumerate(map(attrgetter(key), photos))
        return {(photo, place[id_]) for photo, ids in listed for id_ in ids or () if id_ in place}

    present = set(zip(photo_of.tolist(), class_of.tolist(), strict=True))
    return list((present | pairs("neg_category_ids")) - pairs("not_exhaustive_category_ids"))
