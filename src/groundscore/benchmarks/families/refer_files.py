"""The refer toolkit's two files, cut down to the refs that are wanted."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from groundscore.benchmarks.families.pickles import read_plain_pickle
from groundscore.benchmarks.family import Side
from groundscore.data.shapes import Four
from groundscore.errors import GroundscoreError
from groundscore.files.reading import paused_gc, read_json
from groundscore.processes import elsewhere, never_freed, spare_cores

_BYTES_WORTH_A_WORKER = 2**26


class Thing(msgspec.Struct, array_like=True, gc=False):
    """One of COCO's labelled objects."""

    id: int
    class_name: str
    bbox: Four


class CocoPhoto(msgspec.Struct, array_like=True, gc=False):
    """`things` are all its objects that are not crowds."""

    file_name: str
    width: Side
    height: Side
    things: list[Thing]


class Ref(msgspec.Struct, array_like=True, gc=False):
    """A referred object and what was said of it. `outline` is its segmentation, still as JSON."""

    id: int
    split: str
    image_id: int
    thing: Thing
    outline: bytes
    sentence_ids: list[int | str]
    sentences: list[str]


class Excerpt(msgspec.Struct, gc=False):
    """Some refs in the file's order, and their photos by id. It holds nothing else of the files."""

    refs: list[Ref]
    photos: dict[int, CocoPhoto]


class Image(msgspec.Struct, gc=False):
    """A photo as instances.json lists it."""

    id: int
    file_name: str
    width: Side
    height: Side


class _Annotation(msgspec.Struct, gc=False):
    id: int
    image_id: int
    category_id: int
    # Left undecoded, since a split needs a few percent of the file's numbers.
    bbox: msgspec.Raw
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    iscrowd: bool = False


class _Category(msgspec.Struct, gc=False):
    id: int
    name: str


class InstancesFile(msgspec.Struct):
    """What is used of instances.json."""

    images: list[Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class Sentence(msgspec.Struct, gc=False):
    """`sent` is the respelled text."""

    sent_id: int | str
    sent: str


class _PickledRef(msgspec.Struct, gc=False):
    ref_id: int
    split: str
    image_id: int
    ann_id: int
    sentences: list[Sentence]


@contextmanager
def expecting_refs(path: Path) -> Iterator[None]:
    """Name the file if its refs lack a field, or point to something that is not there."""
    try:
        with paused_gc():
            yield
    except (KeyError, TypeError, AttributeError, msgspec.DecodeError) as error:
        raise GroundscoreError(
            f"{path}: its refs do not fit the refer layout or the instances.json beside it "
            f"({type(error).__name__}: {error}). Take both files from one download."
        ) from None


def read_excerpt(
    files: list[Path], key: str, is_wanted: Callable[[Any], bool], *, scenes: bool = True
) -> Excerpt:
    """The refs of a pickle whose `key` is wanted, with their part of its instances.json.

    `scenes` fills in the `things`. `is_wanted` must be picklable, since a worker may call it.
    """
    with expecting_refs(files[0]), ExitStack() as stack:
        refs: Callable[[], list[_PickledRef]] = partial(_read_refs, files[0], key, is_wanted)
        if spare_cores() and files[1].stat().st_size > _BYTES_WORTH_A_WORKER:
            refs = stack.enter_context(elsewhere(refs))
        document = read_instances(files[1])
        return _cut(document, refs(), scenes)


def _read_refs(path: Path, key: str, is_wanted: Callable[[Any], bool]) -> list[_PickledRef]:
    refs = [ref for ref in never_freed(read_plain_pickle(path)) if is_wanted(ref[key])]
    return msgspec.convert(refs, list[_PickledRef])


def read_instances(path: Path) -> InstancesFile:
    """Every photo, object and class, with the objects' shapes still undecoded."""
    return read_json(path, InstancesFile, "the refer toolkit's instances.json")


def _cut(document: InstancesFile, refs: list[_PickledRef], scenes: bool) -> Excerpt:
    shown, referred = {ref.image_id for ref in refs}, {ref.ann_id for ref in refs}
    photos = {
        image.id: CocoPhoto(image.file_name, image.width, image.height, [])
        for image in document.images
        if image.id in shown
    }
    annotations = {
        a.id: a
        for a in document.annotations
        if a.image_id in shown and (scenes or a.id in referred)
    }
    names = {category.id: category.name for category in document.categories}
    box = msgspec.json.Decoder(Four, strict=False).decode
    things = {a.id: Thing(a.id, names[a.category_id], box(a.bbox)) for a in annotations.values()}
    for annotation in annotations.values():
        if scenes and not annotation.iscrowd:
            photos[annotation.image_id].things.append(things[annotation.id])
    kept = [
        Ref(
            ref.ref_id,
            ref.split,
            ref.image_id,
            things[ref.ann_id],
            bytes(annotations[ref.ann_id].segmentation),
            [sentence.sent_id for sentence in ref.sentences],
            [sentence.sent for sentence in ref.sentences],
        )
        for ref in refs
    ]
    return Excerpt(kept, {ref.image_id: photos[ref.image_id] for ref in refs})
