"""aRefCOCO: its JSON, which points into the refer layout, and its Hugging Face form."""

import io
from functools import partial
from operator import contains
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from groundscore.arrays import Floats, ints, matrix, offsets_of, owners_of, pick
from groundscore.benchmarks.families import refcoco, refer
from groundscore.benchmarks.families.refer_files import read_excerpt
from groundscore.benchmarks.family import (
    Annotations,
    Family,
    Layout,
    Official,
    Split,
    all_or_none,
    assemble,
)
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances
from groundscore.errors import GroundscoreError, count, naming_rows, some_ids
from groundscore.fetching.hosts import HubDataset
from groundscore.files.parquet import find_shards, photo_name, read_shard
from groundscore.files.reading import read_json
from groundscore.geometry.boxes import Boxes, corner_iou
from groundscore.geometry.segmentations import RunLengths, encode_pixels, to_masks
from groundscore.progress import track
from groundscore.records import Record

_FILE = "arefcoco/arefcoco.json"

_COLUMNS = ("image", "mask", "descriptions", "entity_id", "category_name", "bbox")
_GOOD_FIT = 0.8


class _Entity(msgspec.Struct, eq=False, gc=False):
    entity_id: int
    split: str
    ref_id: int
    original_dataset: str
    descriptions: list[str]


class _Document(msgspec.Struct):
    annotations: list[_Entity]


def _find(folder: Path, _split: Split) -> list[Path]:
    sources = (*refer.files_in(folder, "refcoco"), *refer.files_in(folder, "refcocog"))
    return all_or_none([folder / _FILE, *sources])


def _targets(entities: list[_Entity], files: list[Path], scenes: bool) -> list[refer.Referent]:
    wanted = {entity.ref_id for entity in entities}
    excerpt = read_excerpt(files, "ref_id", partial(contains, wanted), scenes=scenes)
    refs = {ref.id: ref for ref in excerpt.refs}
    if unknown := [entity.ref_id for entity in entities if entity.ref_id not in refs]:
        raise GroundscoreError(
            f"{files[0]}: lacks {count(len(unknown), 'ref')} that aRefCOCO points to "
            f"({some_ids(unknown)}). Use the refer toolkit's original files."
        )
    return [
        refer.Referent(
            entity.entity_id,
            [f"{entity.entity_id}_{index}" for index in range(len(entity.descriptions))],
            entity.descriptions,
            refs[entity.ref_id],
            excerpt.photos[refs[entity.ref_id].image_id],
        )
        for entity in entities
    ]


def read_targets(
    files: list[Path], keys: list[str], *, scenes: bool = True
) -> list[list[refer.Referent]]:
    """Each split's objects, from one reading of the files."""
    document = read_json(files[0], _Document, "aRefCOCO's arefcoco.json")
    entities = [entity for entity in document.annotations if entity.split in keys]
    from_refcoco = [entity for entity in entities if entity.original_dataset == "refcoco"]
    from_refcocog = [entity for entity in entities if entity.original_dataset != "refcoco"]
    target_of = dict(zip(from_refcoco, _targets(from_refcoco, files[1:3], scenes), strict=True))
    target_of |= zip(from_refcocog, _targets(from_refcocog, files[3:5], scenes), strict=True)
    return [[target_of[entity] for entity in entities if entity.split == key] for key in keys]


def _read(files: list[Path], split: Split) -> Benchmark:
    return refer.build(files[0], read_targets(files, [split.key])[0])


_REFER = Layout(
    "refer",
    lambda _split: f"{_FILE} with refcoco/ and refcocog/ in the refer layout",
    _find,
    _read,
    targets=partial(read_targets, scenes=False),
)


class _Row(Record):
    id: int | str
    photo: str
    mask: RunLengths
    bbox: tuple[float, ...]
    category: str
    descriptions: list[str]


def _row(row: dict[str, Any], shard: Path) -> _Row:
    from PIL import Image

    try:
        pixels = np.asarray(Image.open(io.BytesIO(row["mask"]["bytes"])))
        x1, y1, x2, y2 = map(float, row["bbox"])
        return _Row(
            row["entity_id"],
            photo_name(row["image"]),
            encode_pixels(pixels if pixels.ndim == 2 else pixels[..., 0]),
            (x1, y1, x2, y2),
            row["category_name"],
            list(row["descriptions"]),
        )
    except (OSError, TypeError, ValueError) as error:
        raise GroundscoreError(
            f"{shard}: the row of entity {row['entity_id']} has no readable photo, mask or box "
            f"({error}). Download the data set again."
        ) from None


def _boxes(given: Floats, around_masks: Floats) -> Boxes:
    """The data set does not say how it writes boxes, so its masks decide."""
    readings = [Boxes.from_xywh(given), Boxes.from_xyxy(given)]
    fits = [corner_iou(boxes.xyxy(), around_masks).mean() for boxes in readings]
    return readings[np.argmax(fits)] if max(fits) >= _GOOD_FIT else Boxes.from_xyxy(around_masks)


def _read_shards(files: list[Path], _split: Split) -> Benchmark:
    entities = [
        _row(row, shard)
        for shard in track(files, "Reading masks", len(files))
        for row in read_shard(shard, _COLUMNS)
    ]
    heights, widths = (ints(entity.mask.size[axis] for entity in entities) for axis in (0, 1))
    with naming_rows(files[0], lambda row: entities[row].id):
        masks = to_masks([entity.mask for entity in entities], widths, heights)
    boxes = _boxes(matrix([entity.bbox for entity in entities], 4), masks.extents.astype(float))
    of_query = owners_of(offsets_of([len(entity.descriptions) for entity in entities]))
    asked = pick(entities, of_query)
    return assemble(
        files[0],
        layout="huggingface",
        ids=[f"{e.id}_{index}" for e in entities for index in range(len(e.descriptions))],
        texts=[text for entity in entities for text in entity.descriptions],
        photos=[entity.photo for entity in asked],
        widths=widths[of_query],
        heights=heights[of_query],
        truth=Instances.one_each(boxes, masks).take(of_query),
        columns={"class": [e.category for e in asked], "object_id": [e.id for e in asked]},
    )


_HUB = Layout(
    "huggingface",
    lambda split: f"data/{split.key}-*.parquet or a `save_to_disk` folder {split.key}/",
    lambda folder, split: find_shards(folder, split.key),
    _read_shards,
    photo_sources=lambda files, _split: files,
)
FAMILY = Family(
    name="arefcoco",
    title="aRefCOCO",
    summary="Ambiguous expressions for RefCOCO's objects; masks and boxes",
    rules="refcoco",
    layouts=(_REFER, _HUB),
    evaluated={
        "test": Official(7_050, 2_213, 4_112, None, {"mean_words": 12.6, "mean_distractors": 3.1})
    },
    others={"train": Official(110_818, 18_496, 41_417)},
    licence=refcoco.CC_BY,
    annotations=(
        # Its authors do not say whether the hub has Parquet shards or `save_to_disk` folders.
        Annotations(
            "huggingface",
            HubDataset("zhenjiemao/aRefCOCO"),
            "aRefCOCO",
            lambda s: [f"*{s.key}[-/]*"],
        ),
    ),
    photos=lambda _: refcoco.COCO_PHOTOS,
)
