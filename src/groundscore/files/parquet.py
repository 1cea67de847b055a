"""Parquet files, checked before they are trusted, and the shards of Hugging Face data sets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from groundscore.arrays import Floats, matrix
from groundscore.errors import GroundscoreError
from groundscore.files.reading import check_expansion, read_bytes
from groundscore.patterns import regex

# Stored, these may take no room at all. Read, each becomes a Python object.
_BYTES_PER_ROW = 64
_BYTES_PER_VALUE = 16
_HARMLESS_EXPANSION = 16
_BYTES_AT_ONCE = 2**26

SHARD_SUFFIXES = (".parquet", ".arrow")
_ROWS_AT_ONCE = 32
_COCO_NAME = regex(r"COCO_\w+_\d{12}\.jpg")


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> Any:
    """A Parquet file as a `pyarrow.Table`."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        data = read_bytes(path)
        file = ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        for size in accumulate(_expanded_sizes(data, file.metadata, columns)):
            check_expansion(path, len(data), size)
        table = file.read(columns)
        table.validate(full=True)  # reading does not check that text is UTF-8
    except MemoryError:  # Arrow's is an ArrowException too, but the file is not at fault
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise GroundscoreError(
            f"{path}: not a whole Parquet file ({error}). Write or download it again."
        ) from None
    return table


def number_rows(column: Any, width: int) -> Floats:
    """A column of lists as (rows, width). Raises `ValueError` for any other."""
    import pyarrow as pa

    lists = column.combine_chunks()
    if lists.type == pa.list_(pa.float64()) and not (lists.null_count or lists.values.null_count):
        starts = np.from_dlpack(lists.offsets)
        if (np.diff(starts) == width).all():  # as is usual, so no number need become an object
            numbers: Any = np.from_dlpack(lists.values)[starts[0] : starts[-1]]
            return np.reshape(numbers, (-1, width))
    schema: Any = list[tuple[(float,) * width]]  # type: ignore[misc]
    return matrix(msgspec.convert(lists.to_pylist(), schema, strict=False), width)


def dataset_shards(folder: Path) -> list[Path]:
    """The shards of a Hugging Face data set that `save_to_disk` or `push_to_hub` wrote."""
    patterns = ("data-*-of-*.arrow", "*/data-*-of-*.arrow", "data/*-of-*.parquet")
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def read_arrow(path: Path) -> Any:
    """An Arrow stream or a Feather file as a `pyarrow.Table`."""
    import pyarrow as pa

    data = read_bytes(path)
    try:
        opened = pa.ipc.open_file if data.startswith(b"ARROW1") else pa.ipc.open_stream
        table = opened(data).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise GroundscoreError(
            f"{path}: not a whole Arrow file ({error}). Save it again."
        ) from None
    return table


def _expanded_sizes(data: bytes, metadata: Any, columns: Sequence[str] | None) -> Iterator[int]:
    """Bytes that reading will take, part by part. A part is measured only after those before it."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    yield metadata.num_rows * _BYTES_PER_ROW
    for group in range(metadata.num_row_groups):
        for leaf in range(metadata.num_columns):
            chunk = metadata.row_group(group).column(leaf)
            if columns is not None and chunk.path_in_schema.partition(".")[0] not in columns:
                continue
            value_bytes = _BYTES_PER_VALUE + max(metadata.schema.column(leaf).length, 0)
            yield chunk.total_uncompressed_size + chunk.num_values * value_bytes
            # A text that repeats is stored once, so the footer does not tell what it comes to.
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                rows = max(_BYTES_AT_ONCE // max(chunk.total_uncompressed_size, 1), 1)
                plain = ParquetFile(pa.BufferReader(data), metadata=metadata).reader
                yield from (batch.nbytes for batch in plain.iter_batches(rows, [group], [leaf]))
            elif chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                coded = ParquetFile(
                    pa.BufferReader(data), metadata=metadata, read_dictionary=[leaf]
                )
                room = _HARMLESS_EXPANSION * chunk.total_compressed_size
                if 0 < _longest_text(coded, group, leaf) * chunk.num_values < room:
                    continue
                for texts in coded.reader.read_row_group(group, [leaf]).column(0).chunks:
                    yield _text_bytes(texts)


def _longest_text(coded: Any, group: int, leaf: int) -> int:
    """In a flat column's dictionary, which comes whole with the first text. 0 if not known."""
    import pyarrow as pa

    first = next(coded.reader.iter_batches(1, [group], [leaf]), None)
    is_known = first and pa.types.is_dictionary(first[0].type) and not first[0].null_count
    return int(_lengths(first[0].dictionary).max()) if first and is_known else 0


def _lengths(texts: Any) -> Any:
    """Straight from the buffers: importing pyarrow.compute takes longer than reading most files."""
    import pyarrow as pa

    is_large = texts.type in (pa.large_string(), pa.large_binary())
    return np.diff(np.frombuffer(texts.buffers()[1], "i8" if is_large else "i4", len(texts) + 1))


def _text_bytes(texts: Any) -> int:
    """The length of all texts in a dictionary-coded column, however deeply they are nested."""
    import pyarrow as pa

    while pa.types.is_nested(texts.type):
        texts = texts.field(0) if pa.types.is_struct(texts.type) else texts.values
    if not pa.types.is_dictionary(texts.type) or texts.null_count == len(texts):
        return int(texts.nbytes)
    validity, indices = texts.indices.buffers()
    codes = np.frombuffer(indices, f"u{texts.type.index_type.byte_width}", len(texts))
    if texts.null_count:
        bits = np.unpackbits(np.frombuffer(validity, "u1"), bitorder="little")
        codes = codes[bits[: len(texts)] > 0]
    return int(_lengths(texts.dictionary)[codes].sum())


def find_shards(folder: Path, part: str) -> list[Path]:
    """A split's shards, as the hub or `save_to_disk` lays them out."""
    for pattern in (f"data/{part}-*.parquet", f"{part}-*.parquet", f"{part}/data-*.arrow"):
        if shards := sorted(folder.glob(pattern)):
            return shards
    return []


def read_shard(shard: Path, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The shard's rows, a few in memory at a time."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        with pa.memory_map(str(shard)) as mapped:
            if shard.suffix == ".arrow":
                batches = pa.ipc.open_stream(mapped)
            else:
                batches = ParquetFile(mapped).iter_batches(_ROWS_AT_ONCE, columns=columns)
            for batch in batches:
                for start in range(0, len(batch), _ROWS_AT_ONCE):
                    yield from batch.slice(start, _ROWS_AT_ONCE).select(columns).to_pylist()
    except (pa.ArrowException, OSError, KeyError) as error:
        raise GroundscoreError(
            f"{shard}: not a whole shard with the columns {', '.join(columns)} ({error}). "
            "Download it again."
        ) from None


def photo_name(image: dict[str, Any]) -> str:
    """COCO's name where the shard kept it. Other paths may repeat, so the content names those."""
    name = PurePosixPath(image["path"] or "").name
    return name if _COCO_NAME.fullmatch(name) else xxh3_64_hexdigest(image["bytes"])


def arrow_table(rows: Sequence[dict[str, Any]]) -> Any:
    """The rows as a `pyarrow.Table`. A column of mixed types becomes text."""
    import pyarrow as pa

    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: arrow_column([row.get(name) for row in rows]) for name in names})


def arrow_column(values: Sequence[object]) -> Any:
    """The values in their own type if Arrow has one that holds them exactly, and else as text."""
    import pyarrow as pa

    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())
