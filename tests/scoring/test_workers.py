"""Large splits are scored in other processes, which must change nothing but the time."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
import warnings

import pytest

import groundscore
from groundscore import GroundscoreError
from groundscore.processes import can_fork, elsewhere, shared_out, spare_cores
from groundscore.scoring import score as scoring
from groundscore.scoring import side_by_side

PRELUDE = "import atexit, os, sys, time\nfrom groundscore.processes import *\n"
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def beside_a_thread():
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    yield
    done.set()


def in_one_thread(script, *arguments):
    """Runs the script in a process that has one thread, and gives what it prints."""
    words = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *map(str, arguments)]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_beside_a_thread_a_worker_is_a_fresh_process_and_starts_none(beside_a_thread):
    assert not can_fork()
    with elsewhere(os.getpid) as pid, elsewhere(spare_cores) as spare:
        assert (pid() != os.getpid(), spare()) == (True, 0)
    with elsewhere(print, "not part of the value") as printed:
        assert printed() is None


def test_without_a_worker_the_call_is_made_here(beside_a_thread, monkeypatch, tmp_path):
    with elsewhere(lambda: os.getpid()) as not_picklable:
        assert not_picklable() == os.getpid()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    with elsewhere(os.getpid) as no_python:
        assert no_python() == os.getpid()


@only_linux
def test_a_forked_worker_repeats_nothing_of_its_parent():
    script = """
        atexit.register(print, "at exit")
        print("buffered")
        with elsewhere(lambda: (print("noise", flush=True), os.getpid(), spare_cores())) as value:
            _, pid, spare = value()
        print(pid != os.getpid(), spare, spare_cores() == len(os.sched_getaffinity(0)) - 1)
    """
    assert in_one_thread(script) == "buffered\nTrue 0 True\nat exit\n"


@only_linux
@pytest.mark.parametrize("fault", ["1 / 0", "os.kill(os.getpid(), 9)", "(lambda: 'no pickle')"])
def test_the_share_of_a_forked_worker_that_fails_is_done_here(fault):
    script = f"""
        parent = os.getpid()
        with elsewhere(lambda: "here" if os.getpid() == parent else {fault}) as value:
            print(value())
    """
    assert in_one_thread(script) == "here\n"


@only_linux
def test_a_forked_worker_that_is_not_waited_for_is_stopped():
    script = """
        with elsewhere(time.sleep, 600):
            pass
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("no child")
    """
    assert in_one_thread(script) == "no child\n"


@only_linux
def test_a_free_process_takes_the_next_item_and_each_is_done_once(tmp_path):
    script = """
        def note(item):
            with open(sys.argv[1], "a") as log:
                log.write(str(item))
            while item == 0 and "5" not in open(sys.argv[1]).read():
                time.sleep(0.01)
            return item, os.getpid() == parent
        parent = os.getpid()
        print(shared_out(note, range(6), 1, ""))
    """
    printed = in_one_thread(script, tmp_path / "log")
    assert printed == f"{[(item, item == 0) for item in range(6)]}\n"
    assert sorted((tmp_path / "log").read_text()) == list("012345")


@only_linux
def test_the_items_of_a_worker_that_dies_are_done_here():
    script = """
        parent = os.getpid()
        print(shared_out(lambda n: -n if os.getpid() == parent else os._exit(1), range(5), 9, ""))
    """
    assert in_one_thread(script) == "[0, -1, -2, -3, -4]\n"


def test_with_no_folder_for_claims_all_is_done_here(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert shared_out(lambda _: os.getpid(), range(3), 1, "") == [os.getpid()] * 3


@pytest.mark.parametrize("forks", [pytest.param(True, marks=only_linux), False])
def test_refs_that_a_worker_reads_are_the_same(conformance, forks):
    script = f"""
        import threading, groundscore
        from groundscore.benchmarks.families import refer_files
        if not {forks}:
            threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        refer_files._BYTES_WORTH_A_WORKER, refer_files.spare_cores = 0, lambda: 1
        read, parent = refer_files.read_plain_pickle, os.getpid()
        refer_files.read_plain_pickle = lambda path: os.getpid() != parent and read(path)
        print(groundscore.load("refcoco:val", data=sys.argv[1]).digest)
    """
    data = conformance / "refer/gt"
    assert in_one_thread(script, data).strip() == groundscore.load("refcoco:val", data=data).digest


@pytest.fixture
def in_workers(monkeypatch, conformance):
    """Scores Gold as if it were large, and gives the splits that this process scored too."""
    own, score_some = [], scoring._score_or_propose

    def noting(part, *rest):
        own.append(part.name)
        return score_some(part, *rest)

    def score(folder, **options):
        monkeypatch.setattr(side_by_side, "_BYTES_PER_WORKER", 1)
        monkeypatch.setattr(side_by_side, "spare_cores", lambda: 2)
        monkeypatch.setattr(scoring, "_score_or_propose", noting)
        return groundscore.score("saco-gold", folder, data=conformance / "saco/gt", **options), own

    return score


@pytest.mark.parametrize("options", [{}, {"task": "box", "threshold": 0.99}])
def test_results_and_warnings_are_those_of_one_process(in_workers, conformance, options):
    folder = conformance / "saco/pred"
    with warnings.catch_warnings(record=True, action="always") as warned_alone:
        alone = groundscore.score("saco-gold", folder, data=conformance / "saco/gt", **options)
    with warnings.catch_warnings(record=True, action="always") as warned:
        shared, own = in_workers(folder, **options)
    assert 0 < len(own) < len(alone.subsets)
    assert shared.to_dict() == alone.to_dict()
    assert [str(each.message) for each in warned] == [str(each.message) for each in warned_alone]


@pytest.mark.parametrize("subset", ["gold_metaclip_nps", "gold_crowded"])
def test_a_bad_file_is_named_whichever_process_takes_it(in_workers, conformance, tmp_path, subset):
    folder = shutil.copytree(conformance / "saco/pred", tmp_path / "pred")
    for path in (folder / subset).rglob("*.json"):
        path.write_text("[{")
    with pytest.raises(GroundscoreError, match=subset):
        in_workers(folder)
