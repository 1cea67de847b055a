"""Input and surroundings that must end in the right result or one clear message."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundscore
from groundscore.files import reading
from groundscore.files.parquet import read_parquet

ROW = {"id": 1, "image": "a.jpg", "width": 640, "height": 480, "text": "it", "xyxy": [1, 2, 30, 40]}


@pytest.fixture
def truth(tmp_path):
    (tmp_path / "truth.jsonl").write_text(json.dumps(ROW))
    return tmp_path / "truth.jsonl"


def python(*words, stdout=subprocess.PIPE, **env):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=os.environ | env, check=False
    )


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "é", '"']), max_size=6))
def test_only_half_a_surrogate_pair_is_replaced(pieces):
    written = json.dumps("".join(pieces))
    wanted = json.loads(written).encode(errors="replace").decode()
    assert reading.parse_json(written.encode(), "a.json") == wanted


@pytest.mark.parametrize(
    "command",
    [
        "score {0} {1} --dialect pixels --by kind --causes --per-query {2}/q.parquet",
        "compare {0} {1} {0} --dialect pixels --per-query {2}/q.csv",
        "report {0} {1} --dialect pixels --out {2}/site",
        "export {0} --to table --out {2}/table.csv",
        "info {0}",
    ],
)
def test_half_an_emoji_in_every_text(cli, truth, tmp_path, command):
    half, answers = "a \ud83d", tmp_path / "answers.jsonl"
    truth.write_text(json.dumps(ROW | dict.fromkeys(["id", "image", "text", "kind", half], half)))
    answers.write_text(json.dumps({"id": half, "answer": f"[1, 2, 30, 40] {half}"}))
    outcome = cli(*(word.format(truth, answers, tmp_path / "out") for word in command.split()))
    assert outcome.code == 0, outcome.err


@pytest.fixture
def low_floor(monkeypatch):
    monkeypatch.setattr(reading, "EXPANSION_FLOOR_BYTES", 2**20)


LONG = "a" * 10_000


@pytest.mark.usefixtures("low_floor")
@pytest.mark.parametrize(
    "column",
    [
        pa.array([1] * 100_000),
        pa.array([LONG, None] * 500),
        pa.array(["a", *[LONG] * 500]),
        pa.array([None, "", *[LONG] * 500]),
        pa.array([LONG] * 500, pa.large_string()),
        pa.array([LONG] * 500).dictionary_encode(),
        pa.array([LONG.encode()] * 500, pa.binary(len(LONG))),
        pa.array([[{"counts": LONG}] * 500]),
    ],
)
def test_parquet_that_expands_too_far_is_refused(tmp_path, column):
    pq.write_table(pa.table({"x": column}), tmp_path / "a.parquet", compression="zstd")
    with pytest.raises(groundscore.GroundscoreError, match="expands past the limit"):
        read_parquet(tmp_path / "a.parquet")


@pytest.mark.usefixtures("low_floor")
def test_parquet_that_stores_a_shared_start_once_is_measured_too(tmp_path):
    coding = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    for name, rows in (("few", 50), ("many", 500)):
        pq.write_table(
            pa.table({"x": [LONG] * rows}), tmp_path / name, **coding, compression="zstd"
        )
    assert read_parquet(tmp_path / "few")["x"].to_pylist() == [LONG] * 50
    with pytest.raises(groundscore.GroundscoreError, match="expands past the limit"):
        read_parquet(tmp_path / "many")


@pytest.mark.usefixtures("low_floor")
def test_parquet_with_one_long_text_among_nulls_is_read(tmp_path):
    table = pa.table(
        {
            "error": [LONG, *[None] * 999],
            "kind": pa.array(["a"] * 1_000).cast(pa.dictionary(pa.int8(), pa.string())),
            "view": pa.array(["a"] * 1_000, pa.string_view()),
            "instances": [[{"counts": "0", "size": [1, 1]}], None] * 500,
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=600)
    assert read_parquet(tmp_path / "a.parquet").to_pylist() == table.to_pylist()


@pytest.mark.usefixtures("low_floor")
def test_gzip_that_expands_too_far_is_refused(cli, truth, tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(truth.read_bytes() + b" " * 2**21))
    assert "expands past the limit" in cli("score", truth, tmp_path / "a.jsonl.gz").err


def test_too_many_pairs_in_a_query():
    row = ROW | {"xyxy": None, "instances": [{"xyxy": [0, 0, 9, 9]}] * 1_500}
    with pytest.raises(groundscore.GroundscoreError, match="2,000,000 pairs"):
        groundscore.score([row], [{"id": 1, "instances": row["instances"]}])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_disk_under_standard_output(truth, options, unbuffered):
    with Path("/dev/full").open("w") as full:
        words = ["-m", "groundscore", "score", truth, truth, *options]
        outcome = python(*words, stdout=full, PYTHONUNBUFFERED=unbuffered)
    assert outcome.returncode == 2
    assert outcome.stderr.count("\n") == 1
    assert "No space left" in outcome.stderr


INTERRUPT_AT_IMPORT = """
import signal, sys
from groundscore.cli.main import run
module = sys.argv.pop(1)
sys.addaudithook(lambda e, a: e == "import" and a[0] == module and signal.raise_signal(2))
signal.signal(signal.SIGINT, signal.default_int_handler)
run()
"""


@pytest.mark.parametrize(
    "module", ["argparse", "numpy", "datetime", "groundscore.reporting.terminal"]
)
def test_ctrl_c_at_start_up(truth, module):
    outcome = python("-c", INTERRUPT_AT_IMPORT, module, "score", truth, truth)
    assert (outcome.returncode, outcome.stderr) == (130, "")


# Numba optimises for the processor it runs on, so that step is repeated here for the other one.
CROSS_COMPILE = """
from llvmlite import binding as llvm
from groundscore.geometry import assignment, native

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
kinds = (*["count"] * 2, *"dlllddddllll")
module = native._standalone_module(native._compile(assignment.assign_groups.__wrapped__, kinds))
triple, name, features = "aarch64-unknown-linux-gnu", "neoverse-v1", {"sve": True}
host = llvm.Target.from_triple(triple).create_target_machine(name, "+sve", opt=3)
module.triple, module.data_layout = triple, str(host.target_data)
options = llvm.create_pipeline_tuning_options(speed_level=3)
options.loop_vectorization = True
passes = llvm.create_pass_builder(host, options)
passes.getModulePassManager().run(module, passes)
assert "vscale" in str(module)

llvm.get_process_triple, llvm.get_host_cpu_name = lambda: triple, lambda: name
llvm.get_host_cpu_features = lambda: llvm.FeatureMap(features)
assert native._target_machine().emit_object(module)
"""


def test_kernels_compile_for_arm_with_sve():
    outcome = python("-c", CROSS_COMPILE, NUMBA_LOOP_VECTORIZE="0")
    assert outcome.returncode == 0, outcome.stderr
