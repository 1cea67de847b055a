"""One split of a benchmark: its queries and their truth, without pixels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from groundscore.arrays import Bools, Floats, Ints, factorize, owners_of, pick
from groundscore.data.digest import digest_of, hash_groups, hash_texts
from groundscore.data.instances import Instances
from groundscore.data.view import View
from groundscore.errors import GroundscoreError, count, first_few, shorten
from groundscore.files.parquet import arrow_table
from groundscore.geometry.boxes import Boxes
from groundscore.geometry.masks import Masks
from groundscore.records import Record

if TYPE_CHECKING:
    import pyarrow as pa

# On a photo of 1 x 1, pixels and fractions both stay as they were written.
UNKNOWN_SIDE = 1
_SHOWN_ROWS = 10


class Scene(Record, eq=False):
    """Every labelled object of the photos, whether or not a query asks for it.

    Photo p has the objects from `offsets[p]` to `offsets[p + 1]`. `targets` gives each query's.
    """

    offsets: Ints
    xywh: Floats
    classes: list[str]
    targets: Ints

    @property
    def look_alikes(self) -> Ints:
        """Per query, how many other objects of its target's class are on the photo."""
        names, classes = factorize(self.classes)
        kinds = owners_of(self.offsets) * len(names) + classes
        _, kind_of, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
        alike: Ints = sizes[kind_of[self.targets]]
        return alike - 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Benchmark:
    """`ids`, `texts`, `photo_of`, `widths`, `heights`, `counted` and `columns` run over queries.

    `rules` names the `Rules` that judge it. `photo_places` are the folders and archives in which
    its authors ship the photos, and `photo_advice` says how to get them.

    `photos` are distinct file names, which `photo_of` points into, and `photo_sources` the folders
    and archives that may hold them. `truth` has one group per query and annotator, query by
    query. Queries that are not `counted` may be answered but do not enter the score, and
    neither do answers to `other_splits_ids`. `columns` are for slicing; `class` and `object_id`
    have the same meaning in every layout. `ignored` has a mask for each query, maybe empty or
    absent, of the pixels that count neither for nor against a prediction.

    With `applies_exif`, the annotations mean each photo as a viewer shows it, unless their sizes
    prove otherwise. Without, they mean its pixels as stored, as the official loaders read them.
    """

    name: str
    layout: str
    rules: str
    ids: list[str]
    texts: list[str]
    photos: list[str]
    photo_of: Ints
    widths: Ints
    heights: Ints
    truth: Instances
    counted: Bools
    annotators: int = 1
    columns: dict[str, list[Any]] = field(default_factory=dict)
    scene: Scene | None = None
    ignored: Masks | None = None
    photo_sources: list[str] = field(default_factory=list)
    photo_places: tuple[str, ...] = ()
    photo_advice: str = "Give their folder with --images."
    other_splits_ids: list[str] = field(default_factory=list)
    deviations: list[str] = field(default_factory=list)
    applies_exif: bool = False
    _sizes_before_take: Ints | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        photos = count(len(np.unique(self.photo_of)), "photo")
        return f"<Benchmark {self.name}: {count(len(self), 'query')} on {photos}>"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each query's `id`, `image`, `width`, `height` and `text`: all that a model may see."""
        photos = pick(self.photos, self.photo_of)
        columns = (self.ids, photos, self.widths.tolist(), self.heights.tolist(), self.texts)
        for values in zip(*columns, strict=True):
            yield dict(zip(("id", "image", "width", "height", "text"), values, strict=True))

    @overload
    def __getitem__(self, key: int | str) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[Any]) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        """A query by its position or, as text, its id. A slice, list or mask gives a benchmark."""
        if isinstance(key, str | Integral):
            return next(iter(self[[self.position(key) if isinstance(key, str) else int(key)]]))
        return self.take(np.arange(len(self))[key])

    def position(self, query_id: int | str) -> int:
        """Where the query with this id stands."""
        if (position := self._positions.get(str(query_id))) is None:
            raise GroundscoreError(
                f"{self.name} has no query with the id {shorten(str(query_id))}. Its ids are "
                f"{first_few(self.ids)}"
            )
        return position

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {query_id: position for position, query_id in enumerate(self.ids)}

    def rows(self, *, corners: bool = True) -> list[dict[str, Any]]:
        """The rows of a benchmark table: each query, the first annotator's truth, and `columns`.

        Without `corners`, a box stays in the form it came in, since converting can flip a verdict.
        """
        truth = self.truth_of(np.arange(len(self)))
        boxes = truth.boxes_in(self.widths, self.heights)
        boxes = Boxes.from_xyxy(boxes.xyxy()) if corners else boxes
        shapes: list[dict[str, Any]] = [
            {"xywh" if is_xywh else "xyxy": values}
            for is_xywh, values in zip(boxes.is_xywh.tolist(), boxes.values.tolist(), strict=True)
        ]
        if truth.masks is not None:
            for row in np.flatnonzero(truth.masks.present).tolist():
                shapes[row]["segmentation"] = truth.masks.rle(row)
        if (truth.counts != 1).any():
            shapes = [{"instances": shapes[a:b]} for a, b in pairwise(truth.offsets.tolist())]
        if self.ignored is not None:
            for row in np.flatnonzero(self.ignored.areas).tolist():
                shapes[row]["ignored_region"] = self.ignored.rle(row)
        return [
            query | shapes[row] | {name: values[row] for name, values in self.columns.items()}
            for row, query in enumerate(self)
        ]

    def table(self) -> "pa.Table":
        """`rows` for Arrow or pandas, with boxes as corners in pixels and masks as COCO's."""
        return arrow_table(self.rows())

    def _repr_html_(self) -> str:
        rows = self[:_SHOWN_ROWS].rows()
        headings = list(dict.fromkeys(name for row in rows for name in row))
        cells = [[shorten(str(row.get(name, "")), 60) for name in headings] for row in rows]
        return View(headings, cells, repr(self).strip("<>"), left=len(headings)).html()

    def truth_of(self, queries: Ints, annotators: Ints | int = 0) -> Instances:
        """One group per query: what the given annotator marked."""
        return self.truth.take(queries * self.annotators + annotators)

    def labelled(self, column: str, label: str) -> Bools:
        """The queries with this label in a column, in any letter case. None if it is absent."""
        values, positions = factorize(list(map(str, self.columns.get(column, [""] * len(self)))))
        return np.array([v.strip().lower() == label.lower() for v in values], bool)[positions]

    @property
    def has_ignored(self) -> bool:
        """Whether any query has an ignored region."""
        return self.ignored is not None and bool(self.ignored.areas.any())

    @property
    def lacks_size(self) -> Bools:
        """The queries whose photo's size is unknown."""
        lacking: Bools = np.maximum(self.widths, self.heights) == UNKNOWN_SIDE
        return lacking

    @property
    def measurable(self) -> Bools:
        """The queries whose truth has a size in pixels."""
        is_relative = self.truth.boxes is not None and self.truth.boxes.relative
        return ~(self.lacks_size & is_relative)

    @cached_property
    def photo_sizes(self) -> Ints:
        """The annotated (width, height) of each of `photos`."""
        if self._sizes_before_take is not None:
            return self._sizes_before_take
        sizes = np.zeros((len(self.photos), 2), np.int64)
        sizes[self.photo_of, 0], sizes[self.photo_of, 1] = self.widths, self.heights
        return sizes

    def take(self, queries: Ints) -> Self:
        """Only these queries. `photos` and `photo_sizes` stay whole."""
        groups = (queries[:, None] * self.annotators + np.arange(self.annotators)).ravel()
        return replace(
            self,
            ids=pick(self.ids, queries),
            texts=pick(self.texts, queries),
            photo_of=self.photo_of[queries],
            widths=self.widths[queries],
            heights=self.heights[queries],
            truth=self.truth.take(groups),
            counted=self.counted[queries],
            columns={name: pick(values, queries) for name, values in self.columns.items()},
            scene=self.scene and self.scene.replace(targets=self.scene.targets[queries]),
            ignored=None if self.ignored is None else self.ignored.take(queries),
            _sizes_before_take=self.photo_sizes,
        )

    def relabelled(self, *, name: str, photo_sources: list[str], photo_advice: str) -> Self:
        """Under another name and with other places for photos. A known digest stays known."""
        own = replace(self, name=name, photo_sources=photo_sources, photo_advice=photo_advice)
        if "digest" in vars(self):
            vars(own)["digest"] = self.digest
        return own

    @cached_property
    def digest(self) -> str:
        """Pins the queries and their truth, whatever their order."""
        truth = hash_groups(self.truth).reshape(len(self), self.annotators)
        photos = hash_texts(self.photos)[self.photo_of]
        columns = [photos, self.widths, self.heights, self.counted, *truth.T]
        if self.ignored is not None and self.has_ignored:
            columns.append(np.where(self.ignored.areas > 0, self.ignored.checksums, 0))
        return digest_of(hash_texts(self.ids), hash_texts(self.texts), *columns)


@dataclass(frozen=True, eq=False)
class Suite(Mapping[str, Benchmark]):
    """Several splits, by the keys that their results have."""

    name: str
    splits: dict[str, Benchmark]

    def __getitem__(self, key: str) -> Benchmark:
        return self.splits[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __len__(self) -> int:
        return len(self.splits)
