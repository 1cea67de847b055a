"""Which photo a name, a path or an address stands for."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from groundscore.files.reading import read_json
from groundscore.patterns import regex

# A photo of a known collection, such as ("coco", 309). The collection "" holds plain file names.
Key = tuple[str, int | str]

COCO, VISUAL_GENOME, OTHER = "coco", "visual-genome", "other"
LAST_COCO_ID = 581_929
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif")

_COCO_DIGITS = 12
_COCO_NAME = regex(r"coco_(?:train|val|test)201[45]_([0-9]{12})(?![0-9])|^coco_([0-9]{1,12})$")
_OTHER_NAMES = regex(r"objects365_v[12]_[0-9]{8}(?![0-9])|^sa_[0-9]+$|^metaclip_.+")
_NUMBER = regex(r"[0-9]{1,18}")
# Folders that say nothing about whose photos they hold.
_NEUTRAL = regex(r"\.*|(?:jpeg)?im(?:age|g)s?|data|all|train|val|test|trainval")
_COCO_SPLIT = regex(r"(?:train|val|test|unlabeled)[-_]?201[457]")
_COCO_ITSELF = regex(r"(?:ms[-_]?)?coco(?:[-_]?201[457])?|refcoco[+g]?")
_COCO_MENTIONED = regex(r"(?<![a-z])(?:ms|ref)?coco(?:g|dataset)?(?![a-z])|^lvis$")
_GENOME = regex(r"vg(?:_100k(?:_2)?)?|visual[-_ ]?genome|gqa")


class _GenomeImage(msgspec.Struct, gc=False):
    coco_id: int | None
    image_id: int | None = None
    id: int | None = None


def read_visual_genome(path: Path) -> dict[int | None, int | None]:
    """Each of its photos' COCO id, or None. Its first release says `id` for `image_id`."""
    images = read_json(path, list[_GenomeImage], "Visual Genome's image_data.json")
    return {image.image_id or image.id: image.coco_id for image in images}


def split_name(name: str) -> tuple[str, str]:
    """The folder and the stem, in lower case, with no extension and no query string."""
    path = name.strip().lower().replace("\\", "/")
    folder, _, base = (path.partition("?")[0] if "://" in path else path).rpartition("/")
    return folder, base.rpartition(".")[0] if base.endswith(PHOTO_SUFFIXES) else base


def is_number(name: str) -> bool:
    """Whether this is digits alone, too few to be COCO's way of writing an id."""
    return len(name) < _COCO_DIGITS and _NUMBER.fullmatch(name) is not None


class Identifier:
    """`ids` is the collection of the numbered photos whose folder does not name one."""

    def __init__(
        self, genome: Mapping[int | None, int | None] | None = None, ids: str | None = None
    ) -> None:
        self._genome, self._ids = genome or {}, ids

    def identify(self, folder: str, stem: str) -> Key | None:
        """The photo's place in a known collection. For Visual Genome, COCO's where it has one."""
        if not _NUMBER.fullmatch(stem):
            if coco := _COCO_NAME.search(stem):
                return COCO, int(coco[1] or coco[2])
            return ("named", other[0]) if (other := _OTHER_NAMES.search(stem)) else None
        collection = _collection(folder, len(stem) == _COCO_DIGITS, stem[0] == "0", self._ids)
        number = int(stem)
        if collection == VISUAL_GENOME:
            coco_id = self._genome.get(number)
            return (VISUAL_GENOME, number) if coco_id is None else (COCO, coco_id)
        return (COCO, number) if collection == COCO and number <= LAST_COCO_ID else None

    def settles(self, key: Key) -> bool:
        """Half of Visual Genome is COCO under other numbers, which only its own list can tell."""
        return key[0] != VISUAL_GENOME or key[1] in self._genome


@lru_cache(maxsize=4096)
def _collection(folder: str, has_coco_digits: bool, is_padded: bool, ids: str | None) -> str | None:
    """The nearest folder that says anything decides, and else `ids`."""
    telling = [name for name in reversed(folder.split("/")) if not _NEUTRAL.fullmatch(name)]
    if not telling:
        return COCO if has_coco_digits and ids != OTHER else ids
    if _GENOME.fullmatch(telling[0]):
        return VISUAL_GENOME
    if has_coco_digits:
        return COCO if _COCO_SPLIT.search(telling[0]) or _COCO_MENTIONED.search(telling[0]) else ids
    # Data sets of one's own often borrow COCO's folders, but number their photos in another way.
    owner = next((name for name in telling if not _COCO_SPLIT.fullmatch(name)), "")
    return COCO if _COCO_ITSELF.fullmatch(owner) and not is_padded else ids


def keys_of(photos: Iterable[str], identifier: Identifier) -> dict[Key, str]:
    """A benchmark's photos, by the keys that a training file's names for them lead to."""
    parts = {name: split_name(name) for name in photos}
    stems_differ = len({stem for _, stem in parts.values()}) == len(parts)
    keys = {}
    for name, (folder, stem) in parts.items():
        # A name such as 00000.jpg needs its folder to mean anything.
        is_enough = not folder or (stems_differ and not stem.isdigit())
        plain = "", stem if is_enough else f"{folder}/{stem}"
        keys[identifier.identify(folder, stem) or plain] = name
    return keys
