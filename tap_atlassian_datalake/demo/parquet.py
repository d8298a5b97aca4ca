"""Arrow tables written as Delta writes them: Parquet bytes and statistics."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def parquet_bytes(table: pa.Table, **options: Any) -> bytes:
    """Return a Parquet file that, like Spark's, carries no Arrow schema."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, store_schema=False, **options)
    return bytes(sink.getvalue())


def statistics(table: pa.Table, timestamp_columns: Iterable[str]) -> str:
    """Return a file's Delta statistics: its row count and the range of these columns."""
    lowest, highest, nulls = {}, {}, {}
    for name in timestamp_columns:
        column = table[name].cast(pa.timestamp("us"), safe=False)
        nulls[name] = column.null_count
        if column.null_count < len(column):
            extremes = pc.min_max(column).as_py()
            lowest[name] = _cut_to_milliseconds(extremes["min"])
            highest[name] = _cut_to_milliseconds(extremes["max"])
    return json.dumps(
        {"numRecords": len(table), "minValues": lowest, "maxValues": highest, "nullCount": nulls}
    )


def _cut_to_milliseconds(utc: datetime) -> str:
    # Delta cuts rather than rounds, so a file may hold rows later than its stated maximum.
    return utc.isoformat(timespec="milliseconds") + "Z"
