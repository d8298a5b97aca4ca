"""The changes that a measure can have the server make to its table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.dataset import edited, increment, refreshed
from tap_atlassian_datalake.demo.envelope import ARI, STAMP
from tap_atlassian_datalake.demo.parquet import parquet_bytes, statistics
from tap_atlassian_datalake.demo.snapshot import DataFile
from tests.support.deletion_vectors import stored_vector

Files = Sequence[DataFile]
_RECENT_FILES = 50


def edit(files: Files) -> Files:
    """Edit one row in a thousand, which rewrites every file."""
    return [replace(file, id=f"{file.id}-edited", content=edited(file.content)) for file in files]


def refresh(files: Files) -> Files:
    """Edit one row in a hundred, and stamp it anew. That too rewrites every file."""
    paths = [refreshed(file.content) for file in files]
    return [
        DataFile(path.name, path, stats=statistics(pq.read_table(path, columns=[STAMP]), [STAMP]))
        for path in paths
    ]


def merge(files: Files) -> Files:
    """Edit one row in a thousand, in one file in a hundred."""
    count = max(len(files) // 100, 1)
    return [*files[:-count], *edit(files[-count:])]


def add_edits(files: Files) -> Files:
    """Add a file of a thousand edits."""
    return [*files, _file("increment", increment(files[0].content))]


def drop_a_file(files: Files) -> Files:
    """Let a file's rows leave with no tombstone."""
    return files[1:]


def grow_a_vector(files: Files) -> Files:
    """Replace a thousand rows by way of a deletion vector."""
    rows = _with(pq.read_table(files[0].content)[:1000], summary="edited")
    first = replace(files[0], deletion_vector=stored_vector(range(len(rows))))
    return [first, *files[1:], _file("replacements", rows)]


def add_recent_files(files: Files) -> Files:
    """Add fifty files of new rows, stamped now."""
    return [*files, *(_new_row(files[0], f"recent-{n}", hours=0) for n in range(_RECENT_FILES))]


def add_a_late_row(files: Files) -> Files:
    """Add a new row that is stamped two hours ago."""
    return [*files, _new_row(files[0], "late", hours=2)]


CHANGES: dict[str, Callable[[Files], Files]] = {
    "edit": edit,
    "refresh": refresh,
    "merge": merge,
    "increment": add_edits,
    "drop a file": drop_a_file,
    "vector": grow_a_vector,
    "recent files": add_recent_files,
    "late row": add_a_late_row,
}


def _new_row(like: DataFile, name: str, hours: int) -> DataFile:
    source = pa.BufferReader(like.content) if isinstance(like.content, bytes) else like.content
    row = pa.table(next(pq.ParquetFile(source).iter_batches(1)))
    stamp = datetime.now(timezone.utc) - timedelta(hours=hours)
    return _file(name, _with(row, **{ARI: name, STAMP: stamp}))


def _with(table: pa.Table, **values: object) -> pa.Table:
    for name, value in values.items():
        column = pc.cast(pa.repeat(value, len(table)), table[name].type)
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def _file(name: str, rows: pa.Table) -> DataFile:
    return DataFile(name, parquet_bytes(rows), stats=statistics(rows, [STAMP]))
