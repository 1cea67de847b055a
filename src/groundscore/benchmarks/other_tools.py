"""Other evaluation tools' files, told apart by their keys: truth, and in a log the answers too."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from groundscore.arrays import Ints
from groundscore.benchmarks.family import Side
from groundscore.benchmarks.table import read_table
from groundscore.data.benchmark import UNKNOWN_SIDE, Benchmark
from groundscore.data.instances import Instances
from groundscore.data.shapes import Four
from groundscore.errors import GroundscoreError
from groundscore.files.tables import Table
from groundscore.geometry.boxes import Boxes, looks_relative
from groundscore.patterns import regex
from groundscore.records import Record

_UNNAMED = "unnamed photo "

_BEFORE_EXPRESSION = "the region this sentence describes: "

_API_FAILURE = "Failed to obtain answer via API"
_OBJECT_SUFFIX = regex(r"(?<=_[0-9]{12})_[0-9]+(?=(\.jpg)?\Z)")

type Readers[T] = list[tuple[set[str], Callable[[Table], T]]]


class Transcript(Record, eq=False):
    """A tool's queries, with the raw answer to each.

    `input_sizes` is (n, 2): each photo's width and height as the model saw it, where recorded.
    """

    queries: Benchmark
    answers: Sequence[str | None]
    input_sizes: Ints | None = None


def _to_benchmark(table: Table, layout: str, rows: list[dict[str, Any]]) -> Benchmark:
    """`rows` as those of our own table. An id defaults to the row's position, from 0."""
    blank = {"text": "", "width": UNKNOWN_SIDE, "height": UNKNOWN_SIDE}
    filled = [{"id": position, **blank, **row} for position, row in enumerate(rows)]
    queries = read_table(Table(table.source, filled), allow_fractions=layout == "lmms-eval")
    return replace(queries, layout=layout, applies_exif=False)


def _unnamed_photo(key: object) -> str:
    """A stand-in for the file name, which keeps the queries of one object together."""
    return f"{_UNNAMED}{key}"


def names_photos(benchmark: Benchmark) -> bool:
    """Whether its file said which photo each query is about."""
    return not any(photo.startswith(_UNNAMED) for photo in benchmark.photos)


def photo_of_object(name: str) -> str:
    """The photo's name, without the number of the object that RefCOCO's refs add to it."""
    return _OBJECT_SUFFIX.sub("", name)


def _rows_under(table: Table, key: str) -> Table:
    """The rows of a JSON document that keeps them under one key, beside its totals."""
    rows = table.records[0][key]
    return Table(table.source, rows if isinstance(rows, list) else [rows])


class _VlmR1Row(msgspec.Struct, gc=False):
    """Only newer logs have the photo, and the sizes, each as height and width."""

    question: str
    ground_truth: Four
    model_output: str | None
    image: str | None = None
    image_size: tuple[Side, Side] | None = None
    input_size: tuple[Side, Side] | None = None


def _read_vlm_r1(table: Table) -> Transcript:
    """The raw answers. `extracted_answer` and `correct` are the tool's own reading of them."""
    rows = _rows_under(table, "results").rows(_VlmR1Row)
    queries = [
        {"image": row.image or _unnamed_photo(row.ground_truth)}
        | {"text": _expression(row.question), "xyxy": row.ground_truth}
        | dict(zip(("height", "width"), row.image_size or (), strict=False))
        for row in rows
    ]
    seen = [row.input_size[::-1] for row in rows if row.input_size]
    return Transcript(
        _to_benchmark(table, "vlm-r1", queries),
        [row.model_output for row in rows],
        np.array(seen) if len(seen) == len(rows) else None,
    )


def _expression(question: str) -> str:
    asked = question.split(_BEFORE_EXPRESSION, 1)[-1].removesuffix(".")
    return asked.rpartition("<ref>")[2].partition("</ref>")[0]


class _VlmEvalKitRow(msgspec.Struct, gc=False):
    """The data set's row without its photo. `answer` is the truth, and a size of 1 is unknown."""

    question: str
    prediction: str | float | None
    bbox_x1: float
    bbox_y1: float
    bbox_x2: float
    bbox_y2: float
    width: Side = UNKNOWN_SIDE
    height: Side = UNKNOWN_SIDE
    split: str | None = None


def _read_vlmevalkit(table: Table) -> Transcript:
    """One table holds every split. `pred_bbox` and `hit` are the tool's own reading."""
    rows = table.rows(_VlmEvalKitRow)
    boxes = [(row.bbox_x1, row.bbox_y1, row.bbox_x2, row.bbox_y2) for row in rows]
    queries = [
        {"image": _unnamed_photo(box), "text": _expression(row.question), "xyxy": box}
        | {"width": row.width, "height": row.height, "split": row.split}
        for row, box in zip(rows, boxes, strict=True)
    ]
    texts = ("" if row.prediction is None else str(row.prediction) for row in rows)
    answers = [None if _API_FAILURE in text else text for text in texts]
    return Transcript(_to_benchmark(table, "vlmevalkit", queries), answers)


class _LmmsJudged(msgspec.Struct, gc=False):
    """What the task hands to each of its metrics. `answer` is the expression."""

    answer: str
    ann_id: int | str
    bbox: Four


class _LmmsDoc(msgspec.Struct, gc=False):
    """The data set's row, of which each version of lmms-eval logs another part, or none."""

    file_name: str | None = None
    image_width: Side | None = None
    image_height: Side | None = None


class _LmmsRow(msgspec.Struct, gc=False):
    doc_id: int
    filtered_resps: str | list[str | None] | None
    refcoco_iou: _LmmsJudged
    doc: _LmmsDoc = msgspec.field(default_factory=_LmmsDoc)


def _read_lmms_eval(table: Table) -> Transcript:
    """One line per sample or, from early versions, one document with the samples as `logs`."""
    table = _rows_under(table, "logs") if "logs" in table.keys else table
    if "refcoco_iou" not in table.keys:
        raise GroundscoreError(
            f"{table.source}: this lmms-eval log has no `refcoco_IoU`, so it is not of a task that "
            "asks for one expression's box. Give the log of a task such as refcoco_bbox_rec_testA."
        )
    rows = table.rows(_LmmsRow)
    queries = _to_benchmark(table, "lmms-eval", list(map(_lmms_query, rows)))
    corners = queries.truth.boxes_in(queries.widths, queries.heights)
    if not looks_relative(corners.xywh()):
        raise GroundscoreError(
            f"{table.source}: its true boxes are not fractions of the photo, as lmms-eval writes "
            "them. If the task was changed, write the answers as a table with `id` and `answer`."
        )
    truth = Instances.one_each(Boxes(corners.values, corners.is_xywh, relative=True))
    return Transcript(replace(queries, truth=truth), list(map(_lmms_answer, rows)))


def _lmms_query(row: _LmmsRow) -> dict[str, Any]:
    doc, judged = row.doc, row.refcoco_iou
    query = {
        "id": row.doc_id,
        "image": photo_of_object(doc.file_name or "") or _unnamed_photo(judged.ann_id),
        "text": judged.answer,
        "xyxy": judged.bbox,
    }
    if doc.image_width and doc.image_height:
        query |= {"width": doc.image_width, "height": doc.image_height}
    return query


def _lmms_answer(row: _LmmsRow) -> str | None:
    replies = row.filtered_resps
    return next(iter(replies), None) if isinstance(replies, list) else replies


class _QwenRow(msgspec.Struct, gc=False):
    image: str
    sent: str
    bbox: Four
    width: Side
    height: Side


class _InternVlRow(msgspec.Struct, gc=False):
    answer: str | None
    gt_bbox: Four
    hw: tuple[Side, Side]


def _read_qwen_vl(table: Table) -> Benchmark:
    """`bbox` is corners in pixels."""
    queries = [
        {"image": r.image, "text": r.sent, "xyxy": r.bbox, "width": r.width, "height": r.height}
        for r in table.rows(_QwenRow)
    ]
    return _to_benchmark(table, "qwen-vl", queries)


def _read_internvl(table: Table) -> Transcript:
    """These results name neither photo nor expression."""
    rows = table.rows(_InternVlRow)
    queries = [
        {"image": _unnamed_photo(r.gt_bbox), "xyxy": r.gt_bbox, "height": r.hw[0], "width": r.hw[1]}
        for r in rows
    ]
    return Transcript(_to_benchmark(table, "internvl", queries), [row.answer for row in rows])


class _MiniGptRow(msgspec.Struct, gc=False):
    img_id: str
    sents: str
    bbox: Four
    width: Side
    height: Side


def _read_minigpt4(table: Table) -> Benchmark:
    """`bbox` is xywh in pixels, and `img_id` the photo's name with the number of the object."""
    queries = [
        {
            "image": f"{row.img_id.rsplit('_', 1)[0]}.jpg",
            "text": row.sents,
            "xywh": row.bbox,
            "width": row.width,
            "height": row.height,
            "object_id": row.img_id,
        }
        for row in table.rows(_MiniGptRow)
    ]
    return _to_benchmark(table, "minigpt-4", queries)


_LOGS: Readers[Transcript] = [
    ({"accuracy", "results"}, _read_vlm_r1),
    ({"doc_id", "filtered_resps"}, _read_lmms_eval),
    ({"model_configs", "logs"}, _read_lmms_eval),
    ({"answer", "gt_bbox", "hw"}, _read_internvl),
    ({"index", "question", "prediction", "bbox_x1"}, _read_vlmevalkit),
]
_ANNOTATIONS: Readers[Benchmark] = [
    ({"image", "sent", "bbox"}, _read_qwen_vl),
    ({"img_id", "sents", "bbox"}, _read_minigpt4),
]


def log_reader(keys: set[str]) -> Callable[[Table], Transcript] | None:
    """The reader of a file with both truth and answers."""
    return _reader(_LOGS, keys)


def truth_reader(keys: set[str]) -> Callable[[Table], Benchmark] | None:
    """The reader of an annotation file, or of the truth in a log."""
    if read_log := log_reader(keys):
        return lambda table: read_log(table).queries
    return _reader(_ANNOTATIONS, keys)


def _reader[T](readers: Readers[T], keys: set[str]) -> Callable[[Table], T] | None:
    # None of these tools writes an `id`; our own tables do, whatever else they carry along.
    return next((read for wanted, read in readers if wanted <= keys and "id" not in keys), None)
