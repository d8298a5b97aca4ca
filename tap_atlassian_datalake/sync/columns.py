"""Lists the columns that a target has been sent, with their types, which it never alters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tap_atlassian_datalake.atlassian import TOMBSTONE_FLAG
from tap_atlassian_datalake.sync.bookmark import Bookmark, TargetColumn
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


def columns_to_erase(
    saved: Bookmark, columns: Sequence[TargetColumn]
) -> tuple[tuple[str, str], ...]:
    """Give the alias and name of each column that is no longer sent, and may still have values."""
    has_values = {*saved.erasing, *((old.alias, old.name) for old in saved.columns if old.sent)}
    # Most databases ignore case, so a null under another spelling would erase a live column.
    in_use = {(column.alias, column.name.lower()) for column in columns if column.sent}
    aliases = {alias for alias, _ in in_use}
    # The tap goes on sending the tombstone flag by itself.
    in_use |= {(alias, TOMBSTONE_FLAG) for alias in aliases}
    return tuple(
        (alias, name)
        for alias, name, _, _ in columns
        if alias in aliases and (alias, name) in has_values and (alias, name.lower()) not in in_use
    )


def _type_name(schema: Mapping[str, Any]) -> str:
    kinds = schema.get("type", ())
    name = " or ".join(sorted({kinds} if isinstance(kinds, str) else set(kinds) - {"null"}))
    if "precision" in schema:
        return f"decimal({schema['precision']},{schema.get('scale')})"
    if isinstance(inner := schema.get("items") or schema.get("additionalProperties"), dict):
        return f"{name} of {_type_name(inner)}"
    return str(schema.get("format") or schema.get("contentEncoding") or name)
