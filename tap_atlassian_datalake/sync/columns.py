"""Lists the columns that a target has been sent, with their types, which it never alters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tap_atlassian_datalake.sync.bookmark import TargetColumn
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream


def column_types(properties: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each column of a SCHEMA, and each member under its dotted name, with its type."""
    for name, schema in properties.items():
        yield prefix + name, _type_name(schema)
        inner = schema
        while isinstance(inner.get("additionalProperties"), dict):
            inner = inner["additionalProperties"]
        yield from column_types(inner.get("properties", {}), f"{prefix}{name}.")


def target_columns(
    saved: Sequence[TargetColumn], streams: Sequence[MappedStream]
) -> tuple[TargetColumn, ...]:
    """Give, sorted, these streams' columns and those that the target keeps from earlier runs."""
    sent = {
        (stream.alias, name): TargetColumn(stream.alias, name, kind, sent=True)
        for stream in streams
        for name, kind in column_types(stream.schema["properties"])
        if name != DELETED_AT
    }
    kept = (old._replace(sent=False) for old in saved if (old.alias, old.name) not in sent)
    return tuple(sorted((*sent.values(), *kept)))


def _type_name(schema: Mapping[str, Any]) -> str:
    kinds = schema.get("type", ())
    name = " or ".join(sorted({kinds} if isinstance(kinds, str) else set(kinds) - {"null"}))
    if "precision" in schema:
        return f"decimal({schema['precision']},{schema.get('scale')})"
    if isinstance(inner := schema.get("items") or schema.get("additionalProperties"), dict):
        return f"{name} of {_type_name(inner)}"
    return str(schema.get("format") or schema.get("contentEncoding") or name)
