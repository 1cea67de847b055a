"""SA-Co/Gold and Silver: one `images` entry per image-phrase pair, and one file per annotator."""

from dataclasses import replace
from itertools import repeat
from pathlib import Path

import msgspec
import numpy as np

from groundscore.arrays import Bools, Ints, ints, locate
from groundscore.benchmarks.family import (
    Annotations,
    Family,
    Layout,
    Official,
    PhotoSource,
    Side,
    Split,
    assemble,
    refuse_repeats,
)
from groundscore.data.benchmark import Benchmark
from groundscore.data.instances import Instances
from groundscore.data.shapes import CocoShape, group_shapes
from groundscore.errors import GroundscoreError, count, naming_rows, some_ids
from groundscore.fetching.hosts import Archive, HubDataset
from groundscore.files.reading import existing, read_json

_WHAT = "an SA-Co annotation file"
_GOLD, _SILVER = HubDataset("facebook/SACo-Gold"), HubDataset("facebook/SACo-Silver")
_ROBOFLOW = "https://sa-co-gold.roboflow.com"
_SA1B_FROM_META = (
    "\n  Or accept the terms at https://ai.meta.com/datasets/segment-anything-downloads/, get "
    'sa_co_gold.tar by "Download text file", and pass it to --images'
)
_SILVER_STEPS = (
    "\n  1. Prepare the photos as https://github.com/facebookresearch/sam3/blob/main/scripts/eval/"
    "silver/README.md says for this subset"
    "\n  2. Pass --images FOLDER, such that there is FOLDER/{example}"
)
# Each subset's pairs, and for Gold its masks.
_GOLD_SIZES = {
    "metaclip_nps": (33_393, 20_144),
    "sa1b_nps": (13_258, 30_306),
    "crowded": (20_687, 50_417),
    "fg_food": (13_951, 9_825),
    "fg_sports_equipment": (12_166, 5_075),
    "attributes": (9_245, 3_663),
    "wiki_common": (65_502, 6_448),
}
_SILVER_SIZES = {
    "bdd100k": 5_546,
    "droid": 9_445,
    "ego4d": 12_608,
    "food_rec": 20_985,
    "geode": 14_850,
    "inaturalist": 1_439_051,
    "nga_art": 22_294,
    "sav": 18_337,
    "yt1b": 7_816,
    "fathomnet": 287_193,
}


class _Verdict(msgspec.Struct, kw_only=True, gc=False):
    id: int | str
    is_instance_exhaustive: bool = True


class _Pair(_Verdict, kw_only=True, gc=False):
    file_name: str
    text_input: str
    width: Side
    height: Side


class _FirstFile(msgspec.Struct):
    images: list[_Pair]
    annotations: list[CocoShape]


class _LaterFile(msgspec.Struct):
    images: list[_Verdict]
    annotations: list[CocoShape]


class _Pairs:
    """The first annotator's pairs, which every annotator's file is joined to."""

    def __init__(self, path: Path, pairs: list[_Pair]) -> None:
        self.given_ids = [pair.id for pair in pairs]
        self.ids = list(map(str, self.given_ids))
        refuse_repeats(path, self.ids)
        self.widths = ints([pair.width for pair in pairs])
        self.heights = ints([pair.height for pair in pairs])
        self._position_of = dict(zip(self.given_ids, range(len(pairs)), strict=True))

    def locate(self, ids: list[int | str]) -> Ints:
        positions = ints(map(self._position_of.get, ids, repeat(-1)))
        return positions if (positions >= 0).all() else locate(map(str, ids), self.ids)

    def marks(self, path: Path, document: _FirstFile | _LaterFile) -> tuple[Instances, Bools]:
        """One annotator's instances per pair, and the pairs that they call exhaustive."""
        ids = [pair.id for pair in document.images]
        exhaustive = np.array([pair.is_instance_exhaustive for pair in document.images], bool)
        if ids != self.given_ids:
            theirs = locate(self.ids, list(map(str, ids)))
            if lacking := [self.ids[pair] for pair in np.flatnonzero(theirs < 0)]:
                raise GroundscoreError(
                    f"{path}: lacks {count(len(lacking), 'pair')} of the first annotator's file "
                    f"({some_ids(lacking)}). Take all annotators' files from one download."
                )
            exhaustive = exhaustive[theirs]
        shapes = [shape for shape in document.annotations if not shape.iscrowd]
        owners = self.locate([shape.image_id for shape in shapes])
        if (owners < 0).any():  # the official script never looks at these
            shapes = [shape for shape, owner in zip(shapes, owners, strict=True) if owner >= 0]
            owners = owners[owners >= 0]
        with naming_rows(path, self.ids.__getitem__):
            return group_shapes(shapes, owners, self.widths, self.heights), exhaustive


def read_files(files: list[Path]) -> Benchmark:
    """One file per annotator, in the order in which they take precedence."""
    first = read_json(files[0], _FirstFile, _WHAT)
    images, pairs = first.images, _Pairs(files[0], first.images)
    marks = [pairs.marks(files[0], first)]
    del first
    marks += [pairs.marks(path, read_json(path, _LaterFile, _WHAT)) for path in files[1:]]
    truths = [truth for truth, _ in marks]
    relative = any(truth.boxes.relative for truth in truths if truth.boxes)
    truths = [
        replace(truth, boxes=truth.boxes_in(pairs.widths, pairs.heights, relative=relative))
        for truth in truths
    ]
    pair_by_pair = np.arange(len(images) * len(files)).reshape(len(files), -1).T.ravel()
    is_short_gold = files[0].name.startswith("gold_") and len(files) < 3
    return assemble(
        files[0],
        layout="sa-co",
        ids=pairs.ids,
        texts=[pair.text_input for pair in images],
        photos=[pair.file_name for pair in images],
        widths=pairs.widths,
        heights=pairs.heights,
        truth=Instances.join(truths).take(pair_by_pair),
        counted=np.logical_and.reduce([exhaustive for _, exhaustive in marks]),
        annotators=len(files),
        photo_places=("metaclip-images", "sa1b-images"),
        deviations=[f"scored against {len(files)} of SA-Co/Gold's 3 annotators"] * is_short_gold,
    )


def file_names(split: Split) -> list[str]:
    """What SA-Co calls this subset's files."""
    if split.family == "saco-gold":
        stem = split.key.removesuffix("_nps")
        return [f"gold_{stem}_merged_{annotator}_release_test.json" for annotator in "abc"]
    merged = "" if split.key == "fathomnet" else "_merged"
    return [f"silver_{split.key}{merged}_test.json"]


def _find(folder: Path, split: Split) -> list[Path]:
    names = file_names(split)
    if split.key == "fathomnet":  # SAM 3's scripts and its README disagree about this name
        names.append("silver_fathomnet_merged_test.json")
    found = [file for name in names if (file := existing(folder / name))]
    return found if split.family == "saco-gold" else found[:1]


def _gold_photos(split: Split) -> PhotoSource:
    """Roboflow Universe has a project for each subset, with that subset's photos alone."""
    project = split.key.removesuffix("_nps").replace("_", "-").replace("sa1b", "sa-1b")
    folder = "sa1b-images" if project == "sa-1b" else "metaclip-images"
    steps = (
        f"\n  1. Sign in at https://universe.roboflow.com/sa-co-gold/gold-{project}-merged-a-"
        "release-test/\n  2. Download the data set as a zip, in COCO's format, and not resized"
        f"\n  3. Unpack it into {{root}}/{folder}/, or pass its folder to --images. Leave the "
        "names (test/NAME_jpg.rf.HASH.jpg) as they are"
    )
    if project == "sa-1b":
        return PhotoSource(steps + _SA1B_FROM_META)
    return PhotoSource(steps, Archive(f"{_ROBOFLOW}/metaclip-images.zip"), folder)


def _results_paths(split: Split) -> list[str]:
    """As SAM 3's scripts write them, which call some subsets by two names."""
    grade = split.family.removeprefix("saco-")
    stems = dict.fromkeys(f"{grade}_{key}" for key in (split.key, split.key.removesuffix("_nps")))
    return [
        f"{stem}/dumps/{stem}/coco_predictions_{kind}.json"
        for stem in stems
        for kind in ("segm", "bbox")
    ]


_LAYOUT = Layout(
    "sa-co",
    lambda split: ", ".join(file_names(split)),
    _find,
    lambda files, _split: read_files(files),
    marks=("images", "annotations", "text_input"),
    read_file=lambda path: read_files([path]),
)
FAMILIES = (
    Family(
        name="saco-gold",
        title="SA-Co/Gold",
        summary="Every instance of a phrase, or none; three annotators; masks and boxes",
        rules="sa-co",
        layouts=(_LAYOUT,),
        evaluated={
            key: Official(pairs, statistics={"instances": masks})
            for key, (pairs, masks) in _GOLD_SIZES.items()
        },
        aliases={"metaclip": "metaclip_nps", "sa1b": "sa1b_nps"},
        licence=f"Meta's terms, at {_GOLD.page}",
        annotations=tuple(
            Annotations("sa-co", host, "SACo-Gold", file_names)
            for host in (_GOLD, Archive(f"{_ROBOFLOW}/gt-annotations.zip"))
        ),
        photos=_gold_photos,
        loads_in_part=True,
        results_paths=_results_paths,
    ),
    Family(
        name="saco-silver",
        title="SA-Co/Silver",
        summary="As SA-Co/Gold, in ten domains with one annotator",
        rules="sa-co",
        layouts=(_LAYOUT,),
        evaluated={key: Official(pairs) for key, pairs in _SILVER_SIZES.items()},
        licence=f"Meta's terms, at {_SILVER.page}",
        annotations=(
            Annotations("sa-co", _SILVER, "SACo-Silver", lambda s: [f"silver_{s.key}_*test.json"]),
        ),
        photos=lambda _: PhotoSource(_SILVER_STEPS),
        results_paths=_results_paths,
    ),
)
