"""Work in a second Python process, for decoding that holds the GIL.

A process with one thread, as the command line is, forks. Beside other threads that is unsafe, and
`multiprocessing` would run a user's script again, so a fresh interpreter gets one pickled call.
Whatever goes wrong in a worker, the call is made here instead.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from groundscore.progress import track
from groundscore.threads import cores

_IS_WORKER = "GROUNDSCORE_WORKER"
_held: list[object] = []
_FRESH_WORKER = """
import gc, pickle, sys
gc.disable()
sys.path[:] = pickle.load(sys.stdin.buffer)
from groundscore.processes import work
work(lambda: pickle.load(sys.stdin.buffer)(), 1)
"""


def spare_cores() -> int:
    """How many workers may start: one for each other core, and none from a worker."""
    return 0 if _IS_WORKER in os.environ or getattr(sys, "frozen", False) else cores() - 1


def can_fork() -> bool:
    """Whether a worker starts at once. Linux also lists the threads that Python does not know."""
    with suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1  # noqa: PTH208
    return False


@contextmanager
def elsewhere[T](function: Callable[..., T], *arguments: Any) -> Iterator[Callable[[], T]]:
    """Start the call, and yield a function that waits for its value. It may be made twice."""
    call = partial(function, *arguments)
    with ExitStack() as stack:
        output = None
        with suppress(OSError, pickle.PicklingError, AttributeError, TypeError):
            output = (_fork if can_fork() else _start_afresh)(call, stack)

        def value() -> T:
            with suppress(EOFError, pickle.UnpicklingError):
                if output is not None:
                    returned: T = pickle.load(output)
                    return returned
            return call()

        yield value


def shared_out[T, R](
    function: Callable[[T], R], items: Sequence[T], workers: int, description: str
) -> list[R]:
    """`function` of each item, here and in workers. Give the longest jobs first.

    Each process starts on an item of its own, and then takes whichever is next, since cores
    differ in speed. It claims one by making a folder, which only one process can.
    """
    from tempfile import TemporaryDirectory

    with ExitStack() as stack:
        try:
            claims = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        except OSError:
            return list(map(function, items))
        rest = range(workers + 1, len(items))
        own, *others = (
            partial(_claimed, function, items, [first, *rest], claims, description)
            for first in range(min(workers + 1, len(items)))
        )
        started = [stack.enter_context(elsewhere(other)) for other in others]
        done = own()
        for value in started:
            done |= value()
    return [done[at] if at in done else function(item) for at, item in enumerate(items)]


def _claimed[T, R](
    function: Callable[[T], R], items: Sequence[T], places: list[int], claims: str, description: str
) -> dict[int, R]:
    done = {}
    for at in track(places, description, len(places)):
        try:
            Path(claims, str(at)).mkdir()
        except OSError:
            continue
        done[at] = function(items[at])
    return done


def never_freed[T](value: T) -> T:
    """Spares a worker, which ends soon, the time that freeing millions of objects takes."""
    if _IS_WORKER in os.environ:
        _held.append(value)
    return value


def work(call: Callable[[], object], output: int) -> None:
    """All of a worker's life. It leaves without running the exit handlers of whoever forked it."""
    try:
        stream = os.fdopen(os.dup(output), "wb")
        for printed in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), printed)
        os.environ[_IS_WORKER] = "1"
        with stream:
            pickle.dump(call(), stream, pickle.HIGHEST_PROTOCOL)
    finally:
        os._exit(0)


def _fork(call: Callable[[], object], stack: ExitStack) -> IO[bytes]:
    import fcntl

    reading, writing = os.pipe()
    with suppress(OSError):  # a small pipe has the two processes wake each other all the time
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 2**20)
    output = stack.enter_context(os.fdopen(reading, "rb"))
    with os.fdopen(writing, "wb"):
        if (worker := os.fork()) == 0:
            output.close()  # or it could wait for ever on a pipe that nobody reads
            work(call, writing)

    @stack.callback
    def stop() -> None:
        with suppress(OSError):  # a program may have its children reaped for it
            if os.waitpid(worker, os.WNOHANG)[0] == 0:
                os.kill(worker, signal.SIGKILL)
                os.waitpid(worker, 0)

    return output


def _start_afresh(call: Callable[[], object], stack: ExitStack) -> IO[bytes] | None:
    import subprocess
    from tempfile import TemporaryFile

    with TemporaryFile() as given:
        pickle.dump(sys.path, given)
        pickle.dump(call, given)
        given.seek(0)
        worker = subprocess.Popen(
            [sys.executable, "-P", "-c", _FRESH_WORKER],
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
    stack.callback(stack.enter_context(worker).kill)
    return worker.stdout
