"""Arrow batches as JSON, with no Python per row."""

import io
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.arrays import convert_leaves

_DATE_LENGTH = len("2025-01-31")
_TIMESTAMP_LENGTH = len("2025-01-31T09:00:00.000000")


def json_lines(batch: pa.RecordBatch) -> bytes:
    """Give one JSON object per row, each ending in the only line feed that it holds."""
    import polars as pl

    columns = [json_values(column) for column in batch.columns]
    lines = io.BytesIO()
    pl.DataFrame(pa.RecordBatch.from_arrays(columns, batch.schema.names)).write_ndjson(lines)
    return lines.getvalue()


def record_messages(
    batch: pa.RecordBatch, stream: str, version: int | None, extracted_at: datetime
) -> tuple[bytes, memoryview]:
    """Give the batch's RECORD lines in two pieces, to be written one after the other."""
    envelope = {
        "type": "RECORD",
        "stream": stream,
        **({} if version is None else {"version": version}),
        "time_extracted": extracted_at.isoformat(),
    }
    opening = json.dumps(envelope, separators=(",", ":"))[:-1].encode() + b',"record":'
    # One pass over the bytes costs less than encoding the same envelope for every row.
    wrapped = json_lines(batch).replace(b"\n", b"}\n" + opening)
    return opening, memoryview(wrapped)[: -len(opening)]


def json_values(array: pa.Array) -> pa.Array:
    """Spell as text, at any depth, the values that JSON has no type for."""
    return convert_leaves(array, _json_leaf, _key_text)


def _json_leaf(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_timestamp(kind):
        # Without its zone, which is always UTC, Arrow formats a timestamp many times faster.
        text = values.view(pa.timestamp("us")).cast(pa.string())
        text = pc.binary_replace_slice(text, _DATE_LENGTH, _DATE_LENGTH + 1, "T")
        end = _TIMESTAMP_LENGTH
        return pc.binary_replace_slice(text, end, end, "+00:00") if kind.tz else text
    if pa.types.is_date(kind):
        return values.cast(pa.string())
    if pa.types.is_float32(kind):
        # By way of its shortest spelling, so that 0.1 does not become 0.10000000149.
        return values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_decimal(kind) or pa.types.is_binary(kind):
        import polars as pl

        # Arrow would write a small decimal with an exponent, and has no hex.
        series = pl.Series(values)
        text = series.bin.encode("hex") if pa.types.is_binary(kind) else series.cast(pl.String)
        return text.to_arrow().cast(pa.string())
    return values


def _key_text(keys: pa.Array) -> pa.Array:
    kind = keys.type
    if pa.types.is_timestamp(kind):
        # A key cannot be null, so its year may have any number of digits.
        text = pc.replace_substring(keys.view(pa.timestamp("us")).cast(pa.string()), " ", "T")
        return pc.binary_join_element_wise(text, "+00:00" if kind.tz else "", "")
    if pa.types.is_floating(kind):
        # Arrow spells 1.0 as 1, unlike JSON writers.
        return pc.replace_substring_regex(keys.cast(pa.string()), r"^-?\d+$", r"\0.0")
    if not (kind.num_fields or pa.types.is_struct(kind)):
        return _json_leaf(keys).cast(pa.string())
    # A nested key is sent as its JSON text, cut out of {"":...}.
    lines = json_lines(pa.record_batch({"": keys}))
    wrapped = pc.split_pattern(pa.array([lines], pa.binary()), "\n").values[: len(keys)]
    return pc.binary_slice(wrapped, len('{"":'), -1).view(pa.string())
