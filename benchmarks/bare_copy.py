"""Helper process for the `--verify` benchmark. It prints a count of rows.

`fill` loads the copy directly, with no Singer loader. `read` reads the share and the copy without
comparing them, which is the least time that `--verify` could take.
"""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi

# The types that target-postgres gives these columns. ADBC chooses the same for the others.
_TARGET_TYPES = {pa.float64(): pa.decimal128(20, 1), pa.timestamp("us", "UTC"): pa.timestamp("us")}


def _batches(folder: Path) -> Iterator[pa.RecordBatch]:
    for path in sorted(folder.glob("*.parquet")):
        yield from pq.ParquetFile(path).iter_batches(10_000)


def _as_loaded(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch's live rows, with the columns and types that target-postgres would store."""
    live = batch.filter(pc.invert(batch["envelope_fields_is_tombstone"]))
    typed = pa.schema(
        field.with_type(_TARGET_TYPES.get(field.type, field.type)) for field in batch.schema
    )
    return live.cast(typed).append_column("_sdc_deleted_at", pa.nulls(len(live), "timestamp[us]"))


def fill(folder: Path, cursor: dbapi.Cursor) -> int:
    """Load the live rows into `exact.issues`, and make a view in which every row differs.

    The table is unlogged and has no index. That is faster to fill, and a full scan costs the same.
    """
    batches = map(_as_loaded, _batches(folder))
    first = next(batches)
    cursor.executescript("CREATE SCHEMA exact; CREATE SCHEMA damaged; SET search_path = exact")
    cursor.adbc_ingest("issues", first[:0])
    cursor.executescript("ALTER TABLE issues SET UNLOGGED")
    rows = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    cursor.adbc_ingest("issues", rows, "append")
    columns = ("votes + 1 AS votes" if name == "votes" else name for name in first.schema.names)
    cursor.executescript(f"CREATE VIEW damaged.issues AS SELECT {', '.join(columns)} FROM issues")  # noqa: S608
    # The first scan of new rows writes their hint bits, which no measure should pay for.
    return cursor.execute("SELECT count(*) FROM issues").fetchone()[0]


def read(folder: Path, cursor: dbapi.Cursor) -> int:
    """Decode the share's files from local disk, then the copy, into Arrow."""
    in_share = sum(map(len, _batches(folder)))
    return in_share + sum(map(len, cursor.execute("TABLE exact.issues").fetch_record_batch()))


if __name__ == "__main__":
    action, share_folder, url = sys.argv[1:]
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as session:
        print({"fill": fill, "read": read}[action](Path(share_folder), session))
