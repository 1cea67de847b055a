"""Annotation layouts, the official splits, and the cache."""

import io
import json
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import groundscore
from groundscore.data.photo_files import open_photo
from groundscore.data.photos import Photos
from groundscore.files import cache


def write_mdetr(path, benchmark, ids, quality=None):
    boxes = benchmark.truth.boxes.xywh().tolist()
    images = [
        {
            "id": id_,
            "file_name": q["image"],
            "caption": q["text"],
            "width": q["width"],
            "height": q["height"],
        }
        for id_, q in zip(ids, benchmark, strict=True)
    ]
    annotations = [{"image_id": id_, "bbox": box} for id_, box in zip(ids, boxes, strict=True)]
    for annotation, verdict in zip(annotations, quality or [], strict=False):
        annotation["caption_quality"] = verdict
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"images": images[::-1], "annotations": annotations}))


@pytest.fixture
def refer(conformance, tmp_path):
    shutil.copytree(conformance / "refer/gt", tmp_path, dirs_exist_ok=True)
    return groundscore.load("refcoco:val", data=tmp_path)


def perfect(benchmark, ids):
    return {"id": ids, "xywh": benchmark.truth.boxes.xywh()}


def test_the_predictions_ids_choose_the_layout(refer, tmp_path):
    mdetr_ids = range(120_000, 120_000 + len(refer))
    write_mdetr(tmp_path / "finetune_refcoco_val.json", refer, mdetr_ids)
    for layout, ids in (("refer", refer.ids), ("mdetr", mdetr_ids)):
        result = groundscore.score("refcoco:val", perfect(refer, ids), data=tmp_path)
        assert (result.to_dict()["layout"], result.metrics["acc@0.9"]) == (layout, 1)


def test_a_kosmos_log_chooses_mdetr(refer, conformance, tmp_path):
    shutil.copytree(conformance / "kosmos", tmp_path / "mdetr_annotations")
    log = conformance / "kosmos/kosmos2.refcoco.val.locout"
    assert "layout:mdetr" in groundscore.score("refcoco:val", log, data=tmp_path).signature


def test_ids_that_fit_two_layouts_are_not_guessed(refer, tmp_path):
    write_mdetr(tmp_path / "finetune_refcoco_val.json", refer, refer.ids[::-1])
    rows = [{"id": refer.ids[0], "xyxy": [0, 0, 1, 1]}]
    with pytest.raises(groundscore.GroundscoreError, match="--layout"):
        groundscore.score("refcoco:val", rows, data=tmp_path, partial=True)
    assert (
        groundscore.score("refcoco:val", rows, data=tmp_path, partial=True, layout="mdetr").n == 1
    )


def test_reviewed_leaves_out_the_marked_expressions(refer, tmp_path):
    quality = [int(query % 4 > 0) for query in range(len(refer))]
    review = tmp_path / "refcocos_annotation_reviewed/refcoco_val_reviewed.json"
    write_mdetr(review, refer, range(len(refer)), quality)
    boxes = refer.truth.boxes.xywh() * np.array(quality)[:, None]
    result = groundscore.score(
        "refcoco:val", {"id": refer.ids, "xywh": boxes}, data=tmp_path, reviewed=True
    )
    assert (result.n, result.metrics["acc@0.5"]) == (sum(quality), 1)
    assert "reviewed" in result.deviations[-1]


def test_a_split_with_the_right_counts_but_another_box_is_not_official(shared, tmp_path):
    rows = (shared / "refcoco-splits/refcocog_val.jsonl").read_text().splitlines()[::-1]
    path = tmp_path / "refcocog_val.jsonl"
    path.write_text("\n".join(rows))
    assert groundscore.load("refcocog:val", data=tmp_path).deviations == []
    path.write_text(
        "\n".join([json.dumps(json.loads(rows[0]) | {"xywh": [0, 0, 1, 1]}), *rows[1:]])
    )
    assert "differ" in groundscore.load("refcocog:val", data=tmp_path).deviations[0]
    path.write_text("\n".join(rows[1:]))
    assert (
        "4,895 queries instead of 4,896"
        in groundscore.load("refcocog:val", data=tmp_path).deviations[0]
    )


def test_fewer_annotators_are_a_deviation_in_gold_but_not_in_silver(conformance, tmp_path):
    first = conformance / "edges/gold_attributes_merged_a_release_test.json"
    shutil.copy(first, tmp_path)
    shutil.copy(first, tmp_path / "silver_droid_merged_test.json")
    gold, silver = groundscore.load(
        "saco-gold:attributes,saco-silver:droid", data=tmp_path
    ).values()
    assert "1 of SA-Co/Gold's 3 annotators" in gold.deviations[-1]
    assert not any("annotators" in deviation for deviation in silver.deviations)


def test_the_google_partition(refer, tmp_path):
    shutil.move(tmp_path / "refcocog/refs(umd).p", tmp_path / "refcocog/refs(google).p")
    assert groundscore.load("refcocog-google", data=tmp_path).name == "refcocog-google:val"


@pytest.mark.parametrize(("form", "box_format"), [("parquet", "xywh"), ("arrow", "xyxy")])
def test_arefcoco_in_its_hugging_face_form(conformance, tmp_path, form, box_format):
    datasets = pytest.importorskip("datasets")
    data = conformance / "refer"
    original = groundscore.load("arefcoco", data=data / "gt")
    entities, boxes = {}, getattr(original.truth.boxes, box_format)().tolist()
    for row, query in enumerate(original):
        size, shade = (query["width"], query["height"]), int(original.photo_of[row])
        entity = {
            "image": Image.new("L", size, shade),
            "mask": Image.fromarray(original.truth.masks.pixels(row) * 255),
            "entity_id": original.columns["object_id"][row],
            "category_name": "thing",
            "bbox": boxes[row],
            "descriptions": [],
        }
        entities.setdefault(entity["entity_id"], entity)["descriptions"].append(query["text"])
    columns = {name: [e[name] for e in entities.values()] for name in entity}
    hub = datasets.Dataset.from_dict(columns)
    if form == "arrow":
        hub.save_to_disk(tmp_path / "test")
    else:
        hub.to_parquet(tmp_path / "data/test-00000-of-00001.parquet")

    loaded = groundscore.load("arefcoco", data=tmp_path)
    official = json.loads((conformance / "expected/refer.json").read_text())["arefcoco"]
    assert groundscore.score(loaded, data / "arefcoco-test.jsonl").metrics == pytest.approx(
        official
    )
    assert loaded.truth.boxes.xywh() == pytest.approx(original.truth.boxes.xywh())
    assert Photos(loaded).open(loaded.photo_of[-1]).getpixel((0, 0)) == (shade,) * 3


def test_ref_l4s_archive_is_unpacked_inside_the_cache(conformance, tmp_path):
    shutil.copytree(conformance / "refl4/gt", tmp_path / "data")
    benchmark = groundscore.load("ref-l4", data=tmp_path / "data")
    photo = io.BytesIO()
    Image.new("CMYK", Photos(benchmark).size(0)).save(photo, "JPEG")
    with tarfile.open(tmp_path / "data/images.tar.gz", "w:gz") as archive:
        for name in (f"images/{benchmark.photos[0]}", str(tmp_path / "outside.jpg")):
            member = tarfile.TarInfo(name)
            member.size = photo.tell()
            archive.addfile(member, io.BytesIO(photo.getvalue()))
    assert Photos(benchmark).open(0).mode == "RGB"
    assert not (tmp_path / "outside.jpg").exists()


def test_exif_rotation_applies_only_where_the_annotations_call_for_it(tmp_path):
    path, exif = tmp_path / "turned.jpg", Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (8, 4)).save(path, exif=exif)
    assert [open_photo(path, size).size for size in ((8, 4), (4, 8))] == [(8, 4), (4, 8)]
    with pytest.raises(groundscore.GroundscoreError, match="resized copy"):
        open_photo(path, (16, 8))


@pytest.fixture
def cached_score(refer, conformance, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_CACHED_BYTES", 0)
    monkeypatch.setenv("GROUNDSCORE_CACHE", str(tmp_path / "cache"))
    predictions = conformance / "refer/refcoco-val.jsonl"
    return lambda: groundscore.score(
        "refcoco:val", predictions, data=tmp_path, task="box"
    ).to_dict()


def test_a_damaged_cache_changes_nothing(cached_score, tmp_path):
    fresh = cached_score()
    entries = list((tmp_path / "cache/annotations").iterdir())
    assert entries
    assert cached_score() == fresh
    for damage in (lambda data: data[:100], lambda data: data[:-900] + bytes(900), lambda _: b""):
        for entry in entries:
            entry.write_bytes(damage(entry.read_bytes()))
        assert cached_score() == fresh


def test_a_stored_digest_is_that_of_the_stored_queries_and_of_no_others(cached_score, tmp_path):
    cached_score()
    stored = groundscore.load("refcoco:val", data=tmp_path)
    assert vars(stored)["digest"] == replace(stored).digest
    assert replace(stored, texts=["it"] * len(stored)).digest != stored.digest != stored[1:].digest


def test_a_stale_cache_is_not_used(cached_score, tmp_path):
    before, path = cached_score(), tmp_path / "refcoco/instances.json"
    shutil.copy2(path, tmp_path / "times")
    path.write_text(path.read_text().replace('"bbox": [1', '"bbox": [2'))
    shutil.copystat(tmp_path / "times", path)
    assert cached_score()["metrics"] != before["metrics"]


def test_a_cache_that_cannot_be_written_is_no_obstacle(cached_score, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder would be")
    assert cached_score()["n"] > 0


def test_predictions_kept_beside_the_data_are_not_taken_for_a_table(refer, tmp_path):
    (tmp_path / "mine").mkdir()
    path = tmp_path / "mine/refcoco_val.jsonl"
    path.write_text(json.dumps({"id": refer.ids[0], "xyxy": [0, 0, 1, 1]}))
    assert groundscore.score("refcoco:val", path, data=tmp_path, partial=True).n == 1
