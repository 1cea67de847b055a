"""Array type names, and helpers for ragged data kept as flat columns with offsets."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import batched, chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]


def ints(values: Iterable[int], count: int = -1) -> Ints:
    """A 1-D array of whole numbers, which is made sooner if their `count` is known."""
    return np.fromiter(values, np.int64, count)


def matrix(rows: Iterable[Iterable[float]], columns: int) -> Floats:
    """An (n, columns) float64 array; twice as quick as `np.array` on nested lists."""
    return np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, columns)


def offsets_of(lengths: ArrayLike) -> Ints:
    """Where each group starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners_of(offsets: Ints) -> Ints:
    """The group of each item."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each pair, joined."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def pick[T](values: Sequence[T], rows: Ints) -> list[T]:
    """`values[rows]` for a list."""
    if len(rows) == len(values) and np.array_equal(rows, np.arange(len(rows))):
        return list(values)
    return [values[row] for row in rows.tolist()]


def factorize[Key: Hashable](values: Sequence[Key]) -> tuple[list[Key], Ints]:
    """The distinct values in order of appearance, and each value's place among them."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(places), ints(map(places.__getitem__, values))


def locate[Key: Hashable](values: Iterable[Key], among: Sequence[Key]) -> Ints:
    """The position of each value in `among`, or -1."""
    position_of = dict(zip(among, range(len(among)), strict=True)).get
    return ints(map(position_of, values, repeat(-1)))


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Division that gives NaN, which stands for "undefined", in place of a warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, numerator / denominator)


def distinct_batches[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    """The items in order, each only once, in lists of at most `size`."""
    return map(list, batched(dict.fromkeys(items), size, strict=False))
