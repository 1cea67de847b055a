import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from groundscore.cli.main import main
from groundscore.geometry import native

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

TESTS = Path(__file__).parent

# The plain calls and `transformers serve` reach the Hub without `bound_hub_timeouts`.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 3600:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests never see the user's cache or data, and never download a benchmark."""
    os.environ["GROUNDSCORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("GROUNDSCORE_DATA", None)
    os.environ["GROUNDSCORE_OFFLINE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def kernels_need_no_numba():
    """A loop that calls into Numba's runtime still works, but every process compiles it anew."""
    standalone = native._standalone_module
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            native,
            "_standalone_module",
            lambda compiled: standalone(compiled) or pytest.fail(f"{compiled} needs Numba"),
        )
        yield


@pytest.fixture(scope="session")
def shared():
    """Real annotations and answers, which belong to their authors and are not in the repository."""
    folder = TESTS.parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def conformance():
    """Synthetic benchmarks in the official layouts, with the official evaluators' output."""
    return TESTS / "conformance"


@pytest.fixture(scope="session")
def device():
    """Where a user's tensors would lie: on a GPU, if there is one."""
    torch = pytest.importorskip("torch")
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@pytest.fixture
def frozen(request, conformance):
    """What a peer's code gave for this test, as stored.

    Where the environment variable names a clone of the peer, that is run and its output stored.
    """
    path = conformance / "expected/peers.json"

    def output(variable, run):
        stored = json.loads(path.read_text())
        if checkout := os.environ.get(variable):
            stored[request.node.name] = run(Path(checkout))
            path.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
        return stored[request.node.name]

    return output


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""

    def run(*words):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return written
