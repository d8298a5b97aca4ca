"""Arrow batches as lines of JSON, with no Python per row.

A line is a sequence of pieces: the text between two values, then a value. One Arrow `take`
gathers all the pieces of all the lines, which is faster than polars' row writer.
"""

import json
import math
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tap_atlassian_datalake.delta.arrays import text_array, text_buffers
from tap_atlassian_datalake.singer.json_text import column_text
from tap_atlassian_datalake.sync.spec import DELETED_AT


def json_lines(batch: pa.RecordBatch) -> memoryview:
    """Give one JSON object per row, each ending in the only line feed that it holds."""
    return _lines(batch, ("{", "{"), None, "}\n")


def record_messages(
    batch: pa.RecordBatch, stream: str, version: int | None, extracted_at: datetime
) -> memoryview:
    """Give the batch's RECORD lines. Only live rows carry the version."""

    def opening(**versioned: int) -> str:
        envelope = {"type": "RECORD", "stream": stream, **versioned}
        envelope["time_extracted"] = extracted_at.isoformat()
        return json.dumps(envelope, separators=(",", ":"))[:-1] + ',"record":{'

    live = opening() if version is None else opening(version=version)
    return _lines(batch, (opening(), live), _nulls(batch[DELETED_AT]), "}}\n")


def _lines(
    batch: pa.RecordBatch, openings: Sequence[str], which: NDArray[np.uint8] | None, ending: str
) -> memoryview:
    """Write each row between the ending and the one of two openings that `which` names."""
    rows, columns = batch.num_rows, batch.num_columns
    values, joints = [], list[str]()
    first_joint = rows * columns
    pieces = _scratch(2 * columns + 1, rows)
    row_numbers = np.arange(rows, dtype=np.int32)

    # A joint depends on whether the values on its two sides are null, so each has four forms.
    befores, nulls_before = openings, which
    for index, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        text = column_text(column)
        nulls = _nulls(text.texts)
        label = f"{',' if index else ''}{json.dumps(name)}:"
        pieces[2 * index] = first_joint + len(joints)
        joints += [before + label + after for after in (text.opening, "null") for before in befores]
        if nulls_before is not None:
            pieces[2 * index] += nulls_before
        if nulls is not None:
            pieces[2 * index] += 2 * nulls
        np.add(row_numbers, index * rows, out=pieces[2 * index + 1])
        values.append(_without_nulls(text.texts, nulls))
        befores, nulls_before = (text.closing, ""), nulls
    pieces[-1] = first_joint + len(joints)
    if nulls_before is not None:
        pieces[-1] += nulls_before
    joints += [before + ending for before in befores]

    every_piece = pa.concat_arrays([*values, pa.array(joints)])
    values.clear()
    by_row = _scratch(rows, len(pieces))
    by_row[:] = pieces.T
    _, data = text_buffers(pc.take(every_piece, by_row.ravel(), boundscheck=False))
    return data.data


def _scratch(*shape: int) -> NDArray[np.int32]:
    """Arrow's pool reuses large blocks, where numpy would fault in new pages for each batch."""
    return np.frombuffer(pa.allocate_buffer(4 * math.prod(shape)), np.int32).reshape(shape)


def _nulls(array: pa.Array) -> NDArray[np.uint8] | None:
    if not array.null_count:
        return None
    flags: NDArray[np.bool_] = array.is_null().to_numpy(zero_copy_only=False)
    return flags.view(np.uint8)


def _without_nulls(texts: pa.Array, nulls: NDArray[np.uint8] | None) -> pa.Array:
    """Turn nulls into empty text, without a copy if they already take no bytes."""
    if nulls is None:
        return texts
    offsets, data = text_buffers(texts)
    if np.dot(np.diff(offsets), nulls):
        return texts.fill_null("")
    return text_array(offsets, data)
