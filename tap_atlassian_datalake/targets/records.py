"""The slow conversions between Arrow and JSON, which the tap's Arrow files do not need."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any

import pyarrow as pa
from singer_sdk.singerlib.json import deserialize_json, serialize_json

_ROWS_AT_ONCE = 1000


def json_texts(values: Iterable[Any]) -> pa.Array:
    """Return each value's JSON text, and null for None. Arrow has no JSON writer."""
    return pa.array(
        (None if each is None else serialize_json(each) for each in values), pa.string()
    )


def record_messages(
    rows: pa.Table, stream: str, properties: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield each row's message, as the SDK would have parsed it from a line."""
    json_columns = {field.name for field in rows.schema if isinstance(field.type, pa.JsonType)}
    now = datetime.now(timezone.utc).isoformat()

    def parsed(name: str, value: Any) -> Any:
        if value is not None and name in json_columns:
            return deserialize_json(value)
        if isinstance(value, Decimal) and "string" in properties.get(name, {}).get("type", ()):
            return f"{value:f}"
        return value.hex() if isinstance(value, bytes) else value

    for batch in rows.to_batches(_ROWS_AT_ONCE):
        for row in batch.to_pylist(maps_as_pydicts="lossy"):
            values = {name: parsed(name, value) for name, value in row.items()}
            # The round trip turns dates into text and floats into decimals, as in a real RECORD.
            record = deserialize_json(serialize_json(values))
            version = record.get("_sdc_table_version")
            yield {"stream": stream, "record": record, "version": version, "time_extracted": now}
