"""The changes that a measure can have the server make to its table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.dataset import refreshed
from tap_atlassian_datalake.demo.envelope import ARI, STAMP
from tap_atlassian_datalake.demo.parquet import parquet_bytes, statistics
from tap_atlassian_datalake.demo.snapshot import DataFile
from tests.support.deletion_vectors import stored_vector

Files = Sequence[DataFile]


def refresh(files: Files) -> Files:
    """Edit one row in a hundred, and stamp it anew. That rewrites every file."""
    paths = [refreshed(file.content) for file in files]
    return [
        DataFile(path.name, path, stats=statistics(pq.read_table(path, columns=[STAMP]), [STAMP]))
        for path in paths
    ]


def merge(files: Files) -> Files:
    """Do the same to the last file alone."""
    return [*files[:-1], *refresh(files[-1:])]


def drop_a_file(files: Files) -> Files:
    """Let a file's rows leave with no tombstone."""
    return files[1:]


def grow_a_vector(files: Files) -> Files:
    """Replace a thousand rows by way of a deletion vector."""
    rows = _with(pq.read_table(files[0].content)[:1000], summary="edited")
    first = replace(files[0], deletion_vector=stored_vector(range(len(rows))))
    return [first, *files[1:], _file("replacements", rows)]


def add_a_late_row(files: Files) -> Files:
    """Add a new row that is stamped two hours ago, to a table of tiny files."""
    row = pq.read_table(pa.BufferReader(files[0].content))[:1]
    stamp = datetime.now(timezone.utc) - timedelta(hours=2)
    return [*files, _file("late", _with(row, **{ARI: "late", STAMP: stamp}))]


CHANGES: dict[str, Callable[[Files], Files]] = {
    "refresh": refresh,
    "merge": merge,
    "drop a file": drop_a_file,
    "vector": grow_a_vector,
    "late row": add_a_late_row,
}


def _with(table: pa.Table, **values: object) -> pa.Table:
    for name, value in values.items():
        column = pc.cast(pa.repeat(value, len(table)), table[name].type)
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def _file(name: str, rows: pa.Table) -> DataFile:
    return DataFile(name, parquet_bytes(rows), stats=statistics(rows, [STAMP]))
