"""Finds values that the copy still has in columns which are no longer sent."""

from collections.abc import Iterable
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.copy.database import Column
from tap_atlassian_datalake.copy.live_rows import LiveRows
from tap_atlassian_datalake.copy.table import CopyTable
from tap_atlassian_datalake.copy.values import Kind


def columns_with_old_values(table: CopyTable, once_sent: Iterable[str]) -> list[str]:
    """Name the table's columns that the tap may have sent, no longer sends, and has not erased.

    Every stored row counts, even one that is marked as deleted or that a newer row has replaced.
    """
    database = table.database
    names = set(map(database.loader.column_name, once_sent))
    # A loader that flattens an object stores its members under longer names.
    prefixes = tuple(f"{name}__" for name in names)
    left = [name for name in table.own_columns if name in names or name.startswith(prefixes)]
    if not left:
        return []
    types = database.columns(table.name)
    columns = [Column(name, types[name], Kind.TEXT) for name in left]
    found: set[str] = set()
    with closing(database.read_live(table.name, columns, LiveRows())) as batches:
        for batch in batches:
            found.update(
                n for n, values in zip(left, batch.columns, strict=True) if _has_any(values)
            )
            if len(found) == len(left):
                break
    return [name for name in left if name in found]


def _has_any(values: pa.Array) -> bool:
    if pa.types.is_list(values.type):
        # BigQuery stores a null array as an empty one.
        return bool(len(pc.list_flatten(values)))
    return bool(values.null_count < len(values))
