"""A cache that can save time but never change a result.

An entry's checksum covers its content together with a stamp of all it was made from: the bytes of
its source files and of our own code. Whatever is stale or damaged fails that check and is rebuilt.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from xxhash import xxh3_64

from groundscore.files.reading import MAX_FILE_BYTES, PathLike, to_path
from groundscore.files.writing import atomic_write
from groundscore.threads import cores, in_order

# Smaller sources are read as quickly as their entry would be.
MIN_CACHED_BYTES = 2**20
_CHECKSUM_BYTES = 16
_WORD_BYTES = 8
_BLOCK_BYTES = 2**24
_PACKAGES_THAT_SHAPE_ENTRIES = ("benchmarks", "data", "files", "geometry")
# An entry may be built from another one of the same sources, which then are not digested again.
_being_built = ContextVar[tuple[Sequence[Path], bytes | None]]("sources", default=((), None))


def cache_folder() -> Path:
    """`GROUNDSCORE_CACHE`, or the platform's cache folder."""
    if chosen := os.environ.get("GROUNDSCORE_CACHE"):
        return to_path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("groundscore")


def read_entry(name: str, stamp: bytes) -> memoryview | None:
    """What `write_entry` stored with this very stamp, if it is intact."""
    try:
        stored = np.fromfile(cache_folder() / name, np.uint8).data
    except OSError:
        return None
    content = stored[_CHECKSUM_BYTES:]
    return content if bytes(stored[:_CHECKSUM_BYTES]) == _checksum(stamp, content) else None


def write_entry(name: str, stamp: bytes, *pieces: bytes | memoryview) -> None:
    """Store the pieces as one entry, unless the cache is read-only or full."""
    with suppress(OSError), atomic_write(cache_folder() / name) as stream:
        stream.writelines([_checksum(stamp, *pieces), *pieces])


def _checksum(stamp: bytes, *pieces: bytes | memoryview) -> bytes:
    checksum = xxhash.xxh3_128(stamp)
    for piece in pieces:
        checksum.update(piece)
    return checksum.digest()


def content_stamp(paths: Sequence[PathLike]) -> bytes:
    """A digest of the files' content. Large ones are read on all cores."""
    sizes = map(os.path.getsize, paths)
    blocks = [
        (p, at) for p, n in zip(paths, sizes, strict=True) for at in range(0, n + 1, _BLOCK_BYTES)
    ]
    digests = in_order(_block_digest, blocks, cores() if len(blocks) > len(paths) else 1)
    return xxhash.xxh3_128_digest(b"".join(digests))


def _block_digest(block: tuple[PathLike, int]) -> bytes:
    digest = xxhash.xxh3_128()
    with open(block[0], "rb", 0) as stream:  # noqa: PTH123
        stream.seek(block[1])
        while stream.tell() < block[1] + _BLOCK_BYTES and (chunk := stream.read(2**18)):
            digest.update(chunk)
    return digest.digest()


@cache
def _code_digest() -> bytes:
    root = Path(__file__).parent.parent
    paths = list(map(str, root.glob("*.py")))
    for package in _PACKAGES_THAT_SHAPE_ENTRIES:
        for folder, inner, names in os.walk(root / package):
            inner[:] = set(inner) - {"__pycache__"}
            paths += [f"{folder}/{name}" for name in names if name.endswith((".py", ".csv"))]
    return content_stamp(sorted(paths))


def _digest_if_worth_caching(sources: Sequence[Path]) -> bytes | None:
    """None also for sources that are unreadable or too large, which their reader will say."""
    with suppress(OSError):
        sizes = [source.stat().st_size for source in sources if source.is_file()]
        is_sized = sum(sizes) >= MIN_CACHED_BYTES and max(sizes, default=0) <= MAX_FILE_BYTES
        if is_sized and len(sizes) == len(sources):
            return content_stamp(sources)
    return None


def cached[T](key: str, sources: Sequence[Path], schema: type[T], build: Callable[[], T]) -> T:
    """`build()`, kept until `sources` change. `schema` holds records, lists and arrays."""
    outer, known = _being_built.get()
    if (content := known if sources == outer else _digest_if_worth_caching(sources)) is None:
        return build()
    identity = os.fsencode("\0".join([key, *(str(source.resolve()) for source in sources)]))
    name = f"annotations/{xxhash.xxh3_128_hexdigest(identity)}"
    stamp = identity + _code_digest() + content
    if (entry := read_entry(name, stamp)) is not None:
        return _unpack(entry, schema)
    with _being_built.set((sources, content)):
        value = build()
    with suppress(OverflowError, TypeError, UnicodeError):  # a user's column may not fit
        write_entry(name, stamp, *_pack(value))
    return value


def _pack(value: object) -> list[bytes | memoryview]:
    """The arrays' own memory, which is never copied, then the rest and where that starts."""
    pieces: list[bytes | memoryview] = []

    def refer_to(array: Any) -> msgspec.msgpack.Ext:
        if not isinstance(array, np.ndarray):
            raise TypeError(type(array))
        place = (array.dtype.str, array.shape, sum(map(len, pieces)))
        pieces.extend([array.ravel().view(np.uint8).data, bytes(-array.nbytes % _WORD_BYTES)])
        return msgspec.msgpack.Ext(0, msgspec.json.encode(place))

    rest = msgspec.msgpack.encode(value, enc_hook=refer_to)
    return [*pieces, rest, sum(map(len, pieces)).to_bytes(_WORD_BYTES)]


def _unpack[T](entry: memoryview, schema: type[T]) -> T:
    def array_at(_code: int, place: memoryview) -> Any:
        dtype, shape, start = msgspec.json.decode(place)
        array = np.ndarray(shape, dtype, entry, start)
        # A small array is copied, or it would keep the whole entry in memory.
        return array if 4 * array.nbytes > len(entry) else array.copy()

    rest = entry[int.from_bytes(entry[-_WORD_BYTES:]) : -_WORD_BYTES]
    return msgspec.msgpack.decode(rest, type=schema, ext_hook=array_at)


def file_digest(path: Path) -> str | None:
    """Sixteen hex digits for the file's bytes, or None if it cannot be read."""
    import hashlib

    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, xxh3_64).hexdigest()
    except OSError:
        return None
