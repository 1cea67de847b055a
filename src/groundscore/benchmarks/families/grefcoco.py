"""gRefCOCO: expressions with one target, several or none, on RefCOCO's photos."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path
from threading import Lock

import msgspec
import numpy as np

from groundscore.arrays import factorize, ints, matrix, offsets_of, pick
from groundscore.benchmarks import table
from groundscore.benchmarks.families import mdetr
from groundscore.benchmarks.families.pickles import read_plain_pickle
from groundscore.benchmarks.families.refcoco import COCO_PHOTOS, COCO_TERMS
from groundscore.benchmarks.families.refer_files import (
    Image,
    Sentence,
    expecting_refs,
    read_instances,
)
from groundscore.benchmarks.family import Annotations, Family, Layout, Split, all_or_none, assemble
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances
from groundscore.data.shapes import Four, finite_column
from groundscore.errors import GroundscoreError, count, naming_rows, some_ids
from groundscore.fetching.hosts import HubDataset
from groundscore.files.cache import cached
from groundscore.files.reading import read_json, suffix_of
from groundscore.geometry.boxes import Boxes
from groundscore.geometry.segmentations import Segmentation, to_masks

_NAME = "grefcoco"
_FILES = ("grefs(unc).json", "instances.json")
_EVALUATED = ("val", "testA", "testB")
_NO_TARGET = -1
# Splits load in threads, and the second should find what the first has read.
_reading = Lock()
_decode_outline = msgspec.json.Decoder(Segmentation | None).decode


class _Ref(msgspec.Struct, gc=False):
    ref_id: int
    split: str
    image_id: int
    ann_id: int | list[int]
    sentences: list[Sentence]

    @property
    def targets(self) -> list[int]:
        listed = self.ann_id if isinstance(self.ann_id, list) else [self.ann_id]
        return [] if listed == [_NO_TARGET] else listed


class _Target(msgspec.Struct, array_like=True, gc=False):
    """`outline` is its segmentation, still as JSON."""

    image_id: int
    class_name: str
    bbox: Four
    outline: bytes
    is_crowd: bool


class _Excerpt(msgspec.Struct, gc=False):
    """Some refs in the file's order, with their photos and targets by id."""

    refs: list[_Ref]
    photos: dict[int, Image]
    targets: dict[int, _Target]


def _find(folder: Path, _split: Split) -> list[Path]:
    """The hub has the files without their folder. The official loader prefers the pickle."""
    found = (
        all_or_none([place / refs, place / _FILES[1]])
        for place in (folder / _NAME, folder)
        for refs in ("grefs(unc).p", _FILES[0])
    )
    return next(filter(None, found), [])


def _read(files: list[Path], split: Split) -> Benchmark:
    if split.key not in _EVALUATED:
        excerpt = _read_excerpt(files, (split.key,))
    else:  # they are a small part of the files, so the first to be read keeps them all
        with _reading:
            excerpt = cached("held out", files, _Excerpt, lambda: _read_excerpt(files, _EVALUATED))
    with expecting_refs(files[0]):
        return _build(files[0], [ref for ref in excerpt.refs if ref.split == split.key], excerpt)


def _read_excerpt(files: list[Path], keys: tuple[str, ...]) -> _Excerpt:
    with expecting_refs(files[0]):
        if suffix_of(files[0]) == ".p":
            refs = msgspec.convert(read_plain_pickle(files[0]), list[_Ref])
        else:
            refs = read_json(files[0], list[_Ref], f"gRefCOCO's {_FILES[0]}")
        refs = [ref for ref in refs if ref.split in keys and ref.sentences]
        shown, meant = {ref.image_id for ref in refs}, {n for ref in refs for n in ref.targets}
        document, box = read_instances(files[1]), msgspec.json.Decoder(Four, strict=False).decode
        names = {category.id: category.name for category in document.categories}
        targets = {
            a.id: _Target(
                a.image_id, names[a.category_id], box(a.bbox), bytes(a.segmentation), a.iscrowd
            )
            for a in document.annotations
            if a.id in meant
        }
        return _Excerpt(refs, {i.id: i for i in document.images if i.id in shown}, targets)


def _build(source: Path, refs: list[_Ref], excerpt: _Excerpt) -> Benchmark:
    """One query per sentence. An object is filled once, however many refs name it."""
    meant, photos, targets = [ref.targets for ref in refs], excerpt.photos, excerpt.targets
    pairs = [(id_, ref.image_id) for ref, own in zip(refs, meant, strict=True) for id_ in own]
    distinct, rows = factorize(pairs)
    if strays := [id_ for id_, photo in distinct if targets[id_].image_id != photo]:
        raise GroundscoreError(
            f"{source}: the instances.json beside it has {count(len(strays), 'target')} "
            f"({some_ids(strays)}) on another photo. Take both files from one download."
        )
    with naming_rows(source, lambda row: distinct[row][0]):
        objects = _objects([targets[id_] for id_, _ in distinct], photos)
    of_query = np.repeat(np.arange(len(refs)), ints(len(ref.sentences) for ref in refs))
    shown = pick([photos[ref.image_id] for ref in refs], of_query)
    classes = [_one_class({targets[id_].class_name for id_ in own}) for own in meant]
    return assemble(
        source,
        layout="refer",
        ids=(sentence.sent_id for ref in refs for sentence in ref.sentences),
        texts=[sentence.sent for ref in refs for sentence in ref.sentences],
        photos=[photo.file_name for photo in shown],
        widths=[photo.width for photo in shown],
        heights=[photo.height for photo in shown],
        truth=objects.regroup(rows, offsets_of(ints(map(len, meant)))).take(of_query),
        columns={
            "class": pick(classes, of_query),
            "object_id": pick([ref.ref_id for ref in refs], of_query),
        },
    )


def _objects(targets: list[_Target], photos: dict[int, Image]) -> Instances:
    shapes, outlines = [], []
    for target in targets:
        shape, outline = _decode_outline(target.outline), target.outline
        if isinstance(shape, list) and any(len(part) % 2 for part in shape):
            shape = [part for part in shape if len(part) % 2 == 0]  # as the official loader does
            outline = msgspec.json.encode(shape)
        shapes.append(shape)
        outlines.append(outline if isinstance(shape, list) else b"")
    widths = ints(photos[target.image_id].width for target in targets)
    heights = ints(photos[target.image_id].height for target in targets)
    return Instances(
        np.array([0, len(targets)]),
        Boxes.from_xywh(matrix((target.bbox for target in targets), 4)),
        to_masks(shapes, widths, heights),
        crowds=np.array([target.is_crowd for target in targets], bool),
        outlines=outlines,
    )


def _one_class(classes: set[str]) -> str | None:
    return next(iter(classes)) if len(classes) == 1 else None


def _read_mdetr(files: list[Path], _split: Split) -> Benchmark:
    """An `images` entry per expression, and an annotation per target or one of the class -1."""
    path = files[0]
    document = read_json(path, mdetr.Document, f"one of the finetune_{_NAME}_*.json files")
    ids = [str(entry.id) for entry in document.images]
    by_entry = defaultdict(list)
    for annotation in document.annotations:
        by_entry[str(annotation.image_id)].append(annotation)
    if unpaired := sorted(by_entry.keys() ^ set(ids)):
        raise GroundscoreError(
            f"{path}: {count(len(unpaired), 'id')} ({some_ids(unpaired)}) should have both an "
            "expression and an annotation. Make the file again."
        )
    targets = [[a for a in by_entry[id_] if a.category_id != _NO_TARGET] for id_ in ids]
    truth = Instances(offsets_of(ints(map(len, targets))))
    with naming_rows(path, lambda row: ids[truth.owners[row]]):
        xywh = finite_column([target.bbox for target in chain(*targets)], 4, "a box")
    names: dict[int | None, str] = {c.id: c.name for c in document.categories}
    classes = [{names.get(a.category_id, str(a.category_id)) for a in own} for own in targets]
    return document.as_benchmark(
        path,
        truth=replace(truth, boxes=None if xywh is None else Boxes.from_xywh(xywh)),
        columns={"class": list(map(_one_class, classes))},
    )


FAMILY = Family(
    name=_NAME,
    title="gRefCOCO",
    summary="Expressions with one target, several or none (unc partition); masks and boxes",
    rules=_NAME,
    layouts=(
        Layout("refer", lambda _: " with ".join(f"{_NAME}/{n}" for n in _FILES), _find, _read),
        mdetr.LAYOUT.replace(read=_read_mdetr, marks=(), read_file=None),
        table.LAYOUT,
    ),
    evaluated=dict.fromkeys(_EVALUATED),
    others={"train": None},
    licence=f"None is stated for the expressions; {COCO_TERMS}",
    annotations=(
        Annotations("refer", HubDataset("FudanCVL/gRefCOCO"), _NAME, lambda _: list(_FILES)),
    ),
    photos=lambda _: COCO_PHOTOS,
)
