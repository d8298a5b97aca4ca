"""Reads a few rows of a table within a fixed number of bytes, however large its files are."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate

import pyarrow as pa

from tap_atlassian_datalake.delta.reader import (
    Projection,
    download_footer,
    needed_bytes,
    read_files,
)
from tap_atlassian_datalake.delta.schema import Field
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sharing.storage import Storage

SAMPLE_BYTES = 4 * 1024 * 1024


def sample_columns(
    storage: Storage, files: Sequence[SharedFile], columns: Sequence[Field]
) -> dict[str, pa.Array]:
    """Give some values of as many of these columns as fit in `SAMPLE_BYTES`, smallest first.

    Parquet is fetched a column of a row group at a time, so a column of long texts may not fit.
    """
    with_rows = [file for file in files if file.undeleted_rows != 0]
    if not (with_rows and columns):
        return {}
    # The largest file that fits whole has the most to show. Failing that, the smallest has.
    file = min(
        with_rows, key=lambda file: (file.size > SAMPLE_BYTES, abs(SAMPLE_BYTES - file.size))
    )
    with tempfile.TemporaryFile() as footer:
        download_footer(storage, file, footer)
        sizes = {field: needed_bytes(footer, _first_row_group([field])) for field in columns}
    by_size = sorted(columns, key=sizes.__getitem__)
    totals = accumulate(sizes[field] for field in by_size)
    chosen = [field for field, total in zip(by_size, totals, strict=True) if total <= SAMPLE_BYTES]
    if chosen:
        with closing(read_files(storage, [file], _first_row_group(chosen), parallel=1)) as read:
            for batch in next(read)[1]:
                return dict(zip(batch.schema.names, batch.columns, strict=True))
    return {}


def _first_row_group(columns: Sequence[Field]) -> Projection:
    return Projection(tuple(columns), narrow=True, most_row_groups=1)
