"""The compiled loops against pycocotools, dense NumPy and SciPy."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco
from scipy.optimize import linear_sum_assignment

from groundscore.arrays import ints, offsets_of
from groundscore.errors import BadRows
from groundscore.geometry import assignment, encoding_kernels, native, runlength_kernels
from groundscore.geometry.boxes import coco_iou
from groundscore.geometry.masks import Masks, shared_pixels
from groundscore.geometry.segmentations import RunLengths, encode_pixels, to_masks, to_string

sides = st.integers(1, 12)


def masks_of(dense, height, width):
    sizes = np.full(len(dense), width), np.full(len(dense), height)
    return to_masks([encode_pixels(pixels) for pixels in dense], *sizes)


@pytest.fixture(scope="module", autouse=True, params=["machine code", "bounds checked"])
def kernels(request):
    """Runs each test twice: as shipped, and with every index checked."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "bounds checked":
            patch.setattr(numba.core.config, "BOUNDSCHECK", 1)
            for name in ("measure", "intersect", "cover", "paint"):
                patch.setattr(runlength_kernels, name, checked(runlength_kernels, name))
            for name in ("compress", "trace", "unite"):
                patch.setattr(encoding_kernels, name, checked(encoding_kernels, name))
            patch.setattr(assignment, "assign_groups", checked(assignment, "assign_groups"))
        yield


def checked(module, name):
    native._register_helpers(module)
    loop = numba.njit(getattr(module, name).__wrapped__, boundscheck=True)
    return lambda *given: loop(*(a.ravel() if isinstance(a, np.ndarray) else a for a in given))


@given(st.data(), sides, sides)
def test_areas_boxes_and_overlaps_match_dense_pixels(data, height, width):
    first, second = (
        data.draw(arrays(bool, (data.draw(st.integers(0, 4)), height, width))) for _ in range(2)
    )
    rows, columns = masks_of(first, height, width), masks_of(second, height, width)
    assert rows.areas.tolist() == first.sum(axis=(1, 2)).tolist()
    for row in range(len(rows)):
        x, y, w, h = coco.toBbox(rows.rle(row))
        assert rows.extents[row].tolist() == [x, y, x + w, y + h]
    shared = shared_pixels(rows, ints([0, len(rows)]), columns, ints([0, len(columns)]))
    assert shared.tolist() == (first[:, None] & second).sum(axis=(2, 3)).ravel().tolist()


@given(st.data(), st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5))
def test_groups_that_are_shared_among_threads(data, counts):
    groups = [[data.draw(arrays(bool, (n, 5, 4))) for n in pair] for pair in counts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("groundscore.geometry.masks._CHARACTERS_PER_THREAD", 1)
        patch.setattr("groundscore.threads.cores", lambda: 3)
        rows, columns = (masks_of(np.concatenate(side), 5, 4) for side in zip(*groups, strict=True))
        row_offsets, column_offsets = map(offsets_of, np.array(counts).T)
        shared = shared_pixels(rows, row_offsets, columns, column_offsets)
    wanted = [(first[:, None] & second).sum(axis=(2, 3)).ravel() for first, second in groups]
    assert shared.tolist() == np.concatenate(wanted).tolist()
    assert rows.areas.tolist() == [mask.sum() for first, _ in groups for mask in first]


@pytest.mark.parametrize("speckle", [0, 0.001, 0.03])
def test_overlaps_of_wide_masks_that_run_in_step_for_a_while(speckle):
    random = np.random.default_rng(0)
    y, x = np.ogrid[:40, :150]
    top = random.integers(-5, 30, (24, 1, 1)) + random.integers(-1, 2, (24, 1, 150)).cumsum(axis=2)
    left, right = np.sort(random.integers(0, 151, (2, 24, 1, 1)), axis=0)
    dense = (top <= y) & (y < top + 18) & (left <= x) & (x < right)
    dense ^= random.random(dense.shape) < speckle
    masks, offsets = masks_of(dense, 40, 150), ints([0, 24])
    wanted = (dense[:, None] & dense).sum(axis=(2, 3)).ravel()
    assert shared_pixels(masks, offsets, masks, offsets).tolist() == wanted.tolist()


def test_runs_that_add_up_to_the_size_only_by_overflowing_are_refused():
    rising = np.arange(1, 2**16 + 1) * 2**31
    lengths = np.concatenate([[64], rising.repeat(2), rising[-2::-1].repeat(2)])
    assert sum(lengths.tolist()) == 2**64 + 64
    with pytest.raises(BadRows):
        Masks.from_strings([to_string(lengths.cumsum())], ints([8]), ints([8]))


@given(st.data(), sides, sides)
def test_a_point_hits_the_pixel_under_it(data, height, width):
    pixels = data.draw(arrays(bool, (height, width)))
    x, y = data.draw(st.tuples(st.floats(-2, 14), st.floats(-2, 14)))
    wanted = 0 <= x < width and 0 <= y < height and pixels[int(y), int(x)]
    assert masks_of([pixels], height, width).contain(np.array([[x, y]]))[0] == wanted


@settings(max_examples=400)
@given(st.data(), sides, sides)
def test_a_damaged_string_is_refused_or_read_as_pycocotools_reads_it(data, height, width):
    whole = encode_pixels(data.draw(arrays(bool, (height, width)))).counts
    start, cut = data.draw(st.integers(0, len(whole))), data.draw(st.integers(0, 3))
    noise = data.draw(st.text(st.characters(min_codepoint=40, max_codepoint=130), max_size=15))
    damaged = whole[:start] + noise + whole[start + cut :]
    try:
        masks = Masks.from_strings([damaged], ints([width]), ints([height]))
    except BadRows:
        assert damaged != whole
        return
    assert masks.areas[0] == masks.pixels(0).sum()
    assert np.array_equal(masks.pixels(0), coco.decode(masks.rle(0)))
    assert shared_pixels(masks, ints([0, 1]), masks, ints([0, 1])) == masks.areas


@given(
    st.lists(
        arrays(
            float, st.tuples(*[st.integers(0, 6)] * 2), elements=st.sampled_from([0, 0.25, 0.5, 1])
        ),
        min_size=1,
    )
)
def test_tied_matchings_are_scipys(matrices):
    rows, columns = (ints(matrix.shape[axis] for matrix in matrices) for axis in (0, 1))
    flat, starts = np.concatenate([m.ravel() for m in matrices]), offsets_of(columns)
    partners, _ = assignment.assign(flat, rows, starts, 1)
    for matrix, first_row, first_column in zip(matrices, offsets_of(rows), starts, strict=False):
        wanted = np.full(len(matrix), -1)
        matched_rows, matched_columns = linear_sum_assignment(-matrix)
        wanted[matched_rows] = first_column + matched_columns
        assert partners[first_row : first_row + len(matrix), 0].tolist() == wanted.tolist()


@given(arrays(float, (2, 4), elements=st.floats(0, 1, width=32)))
def test_box_iou_has_pycocotools_last_digit(boxes):
    assert coco_iou(boxes[:1], boxes[1:])[0] == coco.iou(boxes[:1], boxes[1:], [0])[0, 0]


def test_only_the_refer_layout_drops_pixels_that_polygons_share():
    squares = [[0, 0, 4, 0, 4, 4, 0, 4], [2, 2, 6, 2, 6, 6, 2, 6]]
    size = ints([8]), ints([8])
    assert to_masks([squares], *size).areas[0] == 28
    assert to_masks([squares], *size, drop_overlap=True).areas[0] == 24


@given(st.data(), sides, sides)
def test_pixels_give_pycocotools_string(data, height, width):
    pixels = data.draw(arrays(bool, (height, width)))
    wanted = coco.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
    assert encode_pixels(pixels).counts == wanted


@pytest.mark.parametrize("decimals", [0, 1, 2, 9])
def test_polygons_give_pycocotools_string(decimals):
    random = np.random.default_rng(decimals)
    for _ in range(500):
        height, width = random.integers(1, random.choice([5, 40, 300]), 2).tolist()
        corners = random.integers(3, 9, random.integers(1, 4))
        outlines = (random.uniform(-0.4, 1.4, (n, 2)) * (width, height) for n in corners)
        polygons = [xy.round(decimals).ravel().tolist() for xy in outlines]
        parts, size = coco.frPyObjects(polygons, height, width), (ints([width]), ints([height]))
        assert to_masks([polygons], *size).rle(0)["counts"] == coco.merge(parts)["counts"].decode()
        once = coco.encode(np.asfortranarray(coco.decode(parts).sum(axis=2) == 1, np.uint8))
        dropped = to_masks([polygons], *size, drop_overlap=True)
        assert dropped.rle(0)["counts"] == once["counts"].decode()


@pytest.mark.parametrize("run", [2**24 - 1, 2**24 + 1, 2**28, 2**29 + 1])
def test_very_long_runs(run):
    side = ints([32_768])
    lengths = [1, run, 1, 2, 2**30 - run - 4]
    masks = to_masks([RunLengths(lengths, (32_768, 32_768))], side, side)
    assert masks.areas[0] == run + 2
    assert Masks.from_strings([masks.rle(0)["counts"]], side, side).areas[0] == run + 2


@given(st.data(), *[st.integers(1, 32_768) | st.integers(32_760, 32_768)] * 2)
def test_the_box_of_one_pixel_on_a_photo_of_any_size(data, height, width):
    x, y = (data.draw(st.integers(0, side - 1) | st.just(side - 1)) for side in (width, height))
    lengths = [x * height + y, 1, (width - x) * height - y - 1]
    masks = to_masks([RunLengths(lengths, (height, width))], ints([width]), ints([height]))
    assert masks.extents.tolist() == [[x, y, x + 1, y + 1]]


def test_polygons_of_many_masks_stay_with_their_rows():
    random = np.random.default_rng(0)
    masks = [random.uniform(0, 900, (2, 40)).tolist() if row % 5 else None for row in range(60)]
    sides = np.full(len(masks), 800)
    filled = to_masks(masks, sides, sides + 1)
    for row, polygons in enumerate(masks):
        wanted = coco.merge(coco.frPyObjects(polygons, 801, 800))["counts"] if polygons else b""
        assert filled.rle(row)["counts"] == wanted.decode()


def test_polygons_on_the_largest_photo():
    side = ints([32_768])
    stripes = [[x, 0, x + 9_000, 0, x + 9_000, 32_768, x, 32_768] for x in (1_000, 8_000)]
    assert to_masks([stripes], side, side).areas[0] == 16_000 * 32_768
    assert to_masks([stripes], side, side, drop_overlap=True).areas[0] == 14_000 * 32_768
