"""DuckDB's type for each property of a SCHEMA, and the conversion of values to that type."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
from singer_sdk.singerlib.json import serialize_json

from tap_atlassian_datalake.targets.errors import LoadError
from tap_atlassian_datalake.targets.records import json_texts

_MOST_DIGITS = 38
_BY_TYPES = {
    frozenset({"boolean"}): "BOOLEAN",
    frozenset({"integer"}): "BIGINT",
    frozenset({"number"}): "DOUBLE",
    frozenset({"integer", "number"}): "DOUBLE",
}
_BY_FORMAT = {"date": "DATE", "date-time": "TIMESTAMP"}


def sql_type(schema: Mapping[str, Any]) -> str:
    """Return the type of a new column for a property, as DuckDB's catalog spells it."""
    declared = schema.get("type", ())
    types = frozenset([declared] if isinstance(declared, str) else declared) - {"null"}
    if not types or types & {"object", "array"}:
        return "JSON"
    if types != {"string"}:
        return _BY_TYPES.get(types, "VARCHAR")
    precision, scale = schema.get("precision", 0), schema.get("scale", 0)
    # DuckDB prints a decimal that has no whole digit as `.5`.
    if schema.get("format") == "x-singer.decimal" and 0 <= scale < precision <= _MOST_DIGITS:
        return f"DECIMAL({precision},{scale})"
    return _BY_FORMAT.get(schema.get("format", ""), "VARCHAR")


def holds(stored: str, wanted: str) -> bool:
    """Say whether a column of the stored type keeps every value of the wanted type.

    target-duckdb stores integers as HUGEINT, and dates and decimals as VARCHAR.
    """
    return stored in {wanted, "VARCHAR"} or (stored, wanted) == ("HUGEINT", "BIGINT")


def from_records(values: Sequence[Any], wanted: str) -> pa.Array:
    """Return one property of some RECORDs as text, from which `converted` loses no digit."""
    if wanted == "JSON":
        return json_texts(values)
    texts = (v if v is None or isinstance(v, str) else serialize_json(v) for v in values)
    return pa.array(texts, pa.string())


def converted(name: str, values: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Convert a column to the Arrow type of the table's column.

    Arrow refuses a value that it would have to round. DuckDB's own casts round, and quote values
    in their errors.
    """
    try:
        return _castable(values, kind).cast(kind)
    except (pa.ArrowException, ValueError):
        raise LoadError(f"`{name}` has a value that is no {kind}. Check the tap.") from None


def _castable(values: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Do what Arrow's cast cannot. Of the tap's Arrow files, only times need anything."""
    if pa.types.is_timestamp(values.type):
        # Arrow holds any zone's times as UTC.
        return values.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_nested(values.type):
        return json_texts(values.to_pylist(maps_as_pydicts="lossy"))
    if pa.types.is_string(values.type) and pa.types.is_timestamp(kind):
        # The cast needs every text to have a zone, or none to.
        return pa.array((v and datetime.fromisoformat(v) for v in values.to_pylist()), kind)
    if pa.types.is_decimal(values.type) and pa.types.is_string(kind):
        # The cast would write an exponent.
        return pa.array((v if v is None else f"{v:f}" for v in values.to_pylist()), kind)
    return values
