"""RefCOCO, RefCOCO+ and RefCOCOg as the refer toolkit lays them out."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import ne
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from groundscore.arrays import Ints, factorize, ints, matrix, offsets_of, pick
from groundscore.benchmarks.families.refer_files import (
    CocoPhoto,
    Excerpt,
    Ref,
    expecting_refs,
    read_excerpt,
)
from groundscore.benchmarks.family import Layout, Split, all_or_none, assemble
from groundscore.data.benchmark import Benchmark, Scene
from groundscore.data.instances import Instances
from groundscore.data.shapes import Four
from groundscore.errors import naming_rows
from groundscore.files.cache import cached
from groundscore.geometry.boxes import Boxes
from groundscore.geometry.masks import Masks
from groundscore.geometry.segmentations import Segmentation, to_masks

_PARTITIONS = {
    "refcoco": ("refcoco", "unc"),
    "refcoco+": ("refcoco+", "unc"),
    "refcocog": ("refcocog", "umd"),
    "refcoco-google": ("refcoco", "google"),
    "refcocog-google": ("refcocog", "google"),
}
_decode_outline = msgspec.json.Decoder(Segmentation | None).decode


class Referent(NamedTuple):
    """One referred object, under the id and with the sentences that a benchmark gives it."""

    object_id: int
    query_ids: Sequence[int | str]
    sentences: list[str]
    ref: Ref
    photo: CocoPhoto


def files_in(folder: Path, family: str) -> list[Path]:
    """Where a family's refs and instances would lie."""
    name, partition = _PARTITIONS[family]
    return [folder / name / f"refs({partition}).p", folder / name / "instances.json"]


def fill(outlines: Sequence[bytes], widths: Ints, heights: Ints) -> Masks | None:
    """Masks from `Ref.outline`s, or None if none has one. Raises `BadRows`."""
    shapes = [_decode_outline(outline) or None for outline in outlines]
    return to_masks(shapes, widths, heights, drop_overlap=True) if any(shapes) else None


def build(source: Path, targets: list[Referent]) -> Benchmark:
    """A benchmark with one query per sentence, each mask filled once."""
    targets = [target for target in targets if target.sentences]
    of_query = np.repeat(np.arange(len(targets)), ints(len(t.sentences) for t in targets))
    widths, heights = ints(t.photo.width for t in targets), ints(t.photo.height for t in targets)
    with expecting_refs(source), naming_rows(source, lambda row: targets[row].ref.thing.id):
        masks = fill([target.ref.outline for target in targets], widths, heights)
    boxes = Boxes.from_xywh(matrix((target.ref.thing.bbox for target in targets), 4))
    return assemble(
        source,
        layout="refer",
        ids=(id_ for target in targets for id_ in target.query_ids),
        texts=[text for target in targets for text in target.sentences],
        photos=pick([target.photo.file_name for target in targets], of_query),
        widths=widths[of_query],
        heights=heights[of_query],
        truth=Instances.one_each(boxes, masks).take(of_query),
        columns={
            "class": pick([target.ref.thing.class_name for target in targets], of_query),
            "object_id": pick([target.object_id for target in targets], of_query),
        },
        scene=_scene(targets, of_query),
    )


def _scene(targets: list[Referent], of_query: Ints) -> Scene:
    photos: dict[str, dict[tuple[int, Four], str]] = defaultdict(dict)
    for target in targets:
        objects = photos[target.photo.file_name]
        for thing in [*([] if objects else target.photo.things), target.ref.thing]:
            objects[thing.id, thing.bbox] = thing.class_name
    keys = [(photo, key) for photo, objects in photos.items() for key in objects]
    wanted = [(t.photo.file_name, (t.ref.thing.id, t.ref.thing.bbox)) for t in targets]
    return Scene(
        offsets_of([len(objects) for objects in photos.values()]),
        matrix((bbox for _, (_, bbox) in keys), 4),
        [name for objects in photos.values() for name in objects.values()],
        factorize([*keys, *wanted])[1][len(keys) :][of_query],
    )


def _in_split(ref_split: str, key: str) -> bool:
    """The toolkit's rule: `testAB` belongs to testA and to testB, and all of them to `test`."""
    if key in ("testA", "testB"):
        return key[-1] in ref_split
    return "test" in ref_split if key == "test" else ref_split == key


def _in_any(keys: list[str], ref_split: str) -> bool:
    return any(_in_split(ref_split, key) for key in keys)


def _targets(excerpt: Excerpt, key: str) -> list[Referent]:
    return [
        Referent(ref.id, ref.sentence_ids, ref.sentences, ref, excerpt.photos[ref.image_id])
        for ref in excerpt.refs
        if _in_split(ref.split, key)
    ]


def read_targets(
    files: list[Path], keys: list[str], *, scenes: bool = True
) -> list[list[Referent]]:
    """Each split's objects, from one reading of the files."""
    excerpt = read_excerpt(files, "split", partial(_in_any, keys), scenes=scenes)
    return [_targets(excerpt, key) for key in keys]


def _read(files: list[Path], split: Split) -> Benchmark:
    if split.key == "train":
        return build(files[0], read_targets(files, ["train"])[0])
    # The evaluation splits are a small key of the files, so the first to be read keeps them all.
    held_out = cached(
        "held out", files, Excerpt, lambda: read_excerpt(files, "split", partial(ne, "train"))
    )
    return build(files[0], _targets(held_out, split.key))


LAYOUT = Layout(
    "refer",
    lambda split: " with ".join(map(str, files_in(Path(), split.family))),
    lambda folder, split: all_or_none(files_in(folder, split.family)),
    _read,
    targets=partial(read_targets, scenes=False),
)
