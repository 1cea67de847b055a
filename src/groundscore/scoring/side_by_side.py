"""Scoring several splits at once: in processes where the files are large, else in threads."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain

from groundscore.benchmarks.catalog import FAMILIES
from groundscore.benchmarks.family import Split
from groundscore.benchmarks.loading import Store
from groundscore.data.benchmark import Benchmark
from groundscore.files.reading import to_path
from groundscore.processes import shared_out, spare_cores
from groundscore.progress import track
from groundscore.rules.registry import RULES, rules_of
from groundscore.scoring.result import Result
from groundscore.threads import mapping_in_threads

_BYTES_PER_WORKER = 96 * 2**20

Parts = Mapping[str, Benchmark | Split]


def each_split[R](
    job: Callable[[str], R], parts: Parts, source: object, store: Store
) -> dict[str, R]:
    """`job` of each split's key, in no fixed order."""
    sizes = _sizes_if_apart(parts, source, store)
    if workers := min(spare_cores(), sum(sizes.values()) // _BYTES_PER_WORKER):
        keys = sorted(sizes, key=sizes.__getitem__, reverse=True)
        done = shared_out(partial(_with_intervals, job), keys, workers, "Scoring")
        return dict(zip(keys, done, strict=True))
    # Compiled loops can run while another split's files are decoded. A download in a thread would
    # ignore Ctrl-C.
    overlap = all(_has_many_instances(part, store) for part in parts.values())
    with mapping_in_threads(2 if overlap else 0) as each:
        return dict(zip(parts, track(each(job, parts), "Scoring", len(parts)), strict=True))


def _with_intervals[R](job: Callable[[str], R], key: str) -> R:
    """A result keeps them, and afterwards one process would have to draw them all."""
    result = job(key)
    if isinstance(result, Result):
        _ = result.metrics, result.intervals
    return result


def _has_many_instances(part: Benchmark | Split, store: Store) -> bool:
    if isinstance(part, Benchmark):
        return rules_of(part).wants_all
    return RULES[FAMILIES[part.family].rules].wants_all and bool(store.find(part))


def _sizes_if_apart(parts: Parts, source: object, store: Store) -> dict[str, int]:
    """Each split's bytes of annotations, if it shares no file with another. Else none."""
    files = {key: store.files_of([part]) for key, part in parts.items()}
    every = list(chain.from_iterable(files.values()))
    is_apart = all(files.values()) and len(set(every)) == len(every)
    if not (is_apart and isinstance(source, str | os.PathLike) and to_path(source).is_dir()):
        return {}
    return {key: sum(file.stat().st_size for file in own) for key, own in files.items()}
