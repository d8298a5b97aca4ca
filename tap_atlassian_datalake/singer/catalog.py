"""Name a stream for each table, and apply a catalog's choices to it."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
from singer_sdk.singerlib import Catalog, CatalogEntry, Schema, SelectionMask, StreamMetadata

from tap_atlassian_datalake import atlassian
from tap_atlassian_datalake.delta.schema import (
    Field,
    Primitive,
    Struct,
    arrow_type,
    parse_columns,
    walk,
)
from tap_atlassian_datalake.errors import SettingsError, TableError
from tap_atlassian_datalake.sharing.protocol import TableHead, TableName
from tap_atlassian_datalake.singer.batch_files import TABLE_VERSION
from tap_atlassian_datalake.singer.json_schema import (
    JsonSchema,
    SizedField,
    json_types,
    stream_schema,
)
from tap_atlassian_datalake.singer.selection import select_whole_structs
from tap_atlassian_datalake.sync.spec import DELETED_AT, StreamSpec

logger = logging.getLogger(__name__)

FULL_TABLE = "FULL_TABLE"
INCREMENTAL = "INCREMENTAL"
# Saved catalogs are recognised by this text, so it must stay as it is.
UNDISCOVERED = "The table's columns could not be read during discovery."
REFRESH_CATALOG = (
    "Discover again; in Meltano, run with --refresh-catalog, "
    "or use `meltano invoke --dump=catalog` before a flag."
)


def name_streams(tables: Iterable[TableName], naming: str) -> dict[str, TableName]:
    """Give each table its stream's name."""
    streams: dict[str, TableName] = {}
    # Most databases ignore case in a table's name.
    taken: dict[str, TableName] = {}
    for table in tables:
        parts = {"share": table.share, "schema": table.schema, "table": table.name}
        # Meltano cannot select a name with a dot, and targets cut a name at its last hyphen.
        name = re.sub(r"[.-]", "_", "__".join(parts[part] for part in naming.split("_")))
        if (other := taken.setdefault(name.lower(), table)) != table:
            raise SettingsError(
                f"the tables {other} and {table} would both be the stream {name}. Set "
                "`stream_naming` to `schema_table` or `share_schema_table`, or leave one out with "
                "`shares` or `schemas`."
            )
        streams[name] = table
    return streams


def read_catalog(document: Mapping[str, Any]) -> Catalog:
    """Parse a catalog, keeping the `replication-method` metadata that the SDK drops."""
    try:
        catalog = Catalog.from_dict({"streams": list(document["streams"])})
        for stream in document["streams"]:
            entry = catalog[stream["tap_stream_id"]]
            entry.metadata.resolve_selection()
            for item in stream.get("metadata", []):
                if not item["breadcrumb"]:
                    _keep_method(entry, item["metadata"])
            _require_names(entry)
            select_whole_structs(entry)
    except (LookupError, TypeError, AttributeError) as error:
        raise SettingsError(
            f"the catalog is not a Singer catalog ({type(error).__name__}: {error}). "
            "Write a new one with --discover."
        ) from None
    return catalog


def _keep_method(entry: CatalogEntry, metadata: Mapping[str, Any]) -> None:
    """Take the replication method from the metadata, unless the entry's own was edited.

    A catalog states the method in both places, and users often edit only one.
    """
    discovered = metadata.get("forced-replication-method") or INCREMENTAL
    if entry.replication_method in (None, discovered):
        entry.replication_method = metadata.get("replication-method") or entry.replication_method


def _root(entry: CatalogEntry) -> Any:
    """Give the stream-level metadata, or an empty one.

    The SDK's `root` would store that empty metadata, and so deselect the stream.
    """
    return entry.metadata.get((), StreamMetadata())


def _require_names(entry: CatalogEntry) -> None:
    root = _root(entry)
    keys = [key for key in (entry.key_properties, root.table_key_properties) if key is not None]
    names = [entry.tap_stream_id, entry.replication_key, entry.replication_method]
    names += [root.replication_key, root.forced_replication_method, *chain(*keys)]
    if not all(isinstance(name, str | None) for name in names):
        raise TypeError(f"a key or method of {entry.tap_stream_id} is not a name")


def discovered_spec(name: str, table: TableName, head: TableHead) -> StreamSpec:
    """Describe a table's stream with every column and the default key."""
    # A target keeps the tombstone mark and the activation version under these names.
    reserved = {DELETED_AT, TABLE_VERSION}
    columns = tuple(field for field in parse_columns(head) if field.name.lower() not in reserved)
    roles = _usable_roles(table, columns)
    cursor = None if table.name.lower() == atlassian.ENHANCED_TABLE else roles.stamp
    return StreamSpec(name, table, head, roles, columns, columns, roles.key, cursor)


def chosen_spec(discovered: StreamSpec, entry: CatalogEntry | None) -> StreamSpec:
    """Apply a catalog's choice of key, method, columns and lengths. Types stay the table's."""
    discovered.head.require_readable()
    spec = discovered
    if entry is not None:
        if entry.schema.description == UNDISCOVERED:
            raise TableError(f"the catalog has no columns for this table. {REFRESH_CATALOG}")
        spec = replace(spec, key=_chosen_key(spec, entry), cursor=_chosen_cursor(spec, entry))
    missing: list[str] = []
    mask = entry.metadata.resolve_selection() if entry else SelectionMask()
    chosen = _chosen_fields(spec.columns, entry.schema if entry else None, mask, (), missing)
    by_name = {field.name: field for field in chosen}
    automatic = automatic_columns(spec)
    selected = tuple(
        field if field.name in automatic else by_name[field.name]
        for field in spec.columns
        if field.name in automatic or field.name in by_name
    )
    if not selected:
        raise TableError("none of its columns is selected. Select one, or deselect the stream.")
    for field in selected:
        arrow_type(field.type, field.name)  # Refuses a type that cannot be read.
    if missing := [name for name in missing if name not in automatic]:
        logger.warning(
            "%s: the share has columns that the catalog lacks, so they are not sent: %s. %s",
            spec.name,
            ", ".join(missing),
            REFRESH_CATALOG,
        )
    if not spec.key:
        logger.warning(
            "%s has no key, so a target will append its rows. "
            "Set `key_properties` in the catalog if some columns identify them.",
            spec.name,
        )
    if entry is None:
        return replace(spec, selected=selected)
    spec = replace(spec, selected=tuple(_with_max_length(field, entry) for field in selected))
    _warn_of_ineffective_choices(spec, entry)
    return spec


def automatic_columns(spec: StreamSpec) -> set[str]:
    """Give the columns that no selection can leave out."""
    flag = spec.roles.tombstone_flag or atlassian.TOMBSTONE_FLAG
    return set(filter(None, (*spec.key, spec.roles.stamp, flag, DELETED_AT)))


def _with_max_length(field: Field, entry: CatalogEntry) -> Field:
    """Give a string or binary column the `maxLength` that the catalog states for it."""
    stated = (entry.schema.properties or {}).get(field.name)
    is_text = isinstance(field.type, Primitive) and field.type.name in {"string", "binary"}
    if stated is None or stated.maxLength is None or not is_text:
        return field
    if type(stated.maxLength) is not int or stated.maxLength < 1:
        raise TableError(
            f"the catalog's `maxLength` of `{field.name}` is not a whole number above 0. "
            "Correct it or remove it."
        )
    return SizedField(**vars(field), max_length=stated.maxLength)


def _warn_of_ineffective_choices(spec: StreamSpec, entry: CatalogEntry) -> None:
    if emptied := sorted(_empty_structs(spec.selected) - _empty_structs(spec.columns)):
        logger.warning(
            "%s: no member of %s is selected, so it is sent as {}. Select its members, as in "
            "`%s.%s.*`, or deselect it.",
            *(spec.name, ", ".join(emptied), spec.name, emptied[0]),
        )
    properties = stream_schema(spec.selected, spec.key)["properties"]
    stated = entry.schema.to_dict().get("properties", {})
    if retyped := [name for name in properties if _contradicts(stated.get(name), properties[name])]:
        logger.warning(
            "%s: the catalog gives another type to %s, but the table's type is used. Convert "
            "values in a stream map or in the target. If the catalog is only out of date: %s",
            spec.name,
            ", ".join(retyped),
            REFRESH_CATALOG,
        )


def _empty_structs(fields: tuple[Field, ...]) -> set[str]:
    paths = (path for path in walk(Struct(fields)) if path[-1].type == Struct(()))
    return {".".join(field.name for field in path) for path in paths}


def _contradicts(stated: Any, actual: JsonSchema) -> bool:
    """Tell whether a catalog's schema has another type, at any depth. It may leave types out."""
    if not isinstance(stated, dict):
        return False
    forms = stated.get("anyOf") or stated.get("oneOf") or [stated]
    if types := set().union(*map(json_types, forms)):
        formats = {form.get("format") for form in forms if json_types(form)}
        if (types, formats) != (json_types(actual), {actual.get("format")}):
            return True
    members = stated.get("properties") or {}
    return any(
        _contradicts(members.get(name), member)
        for name, member in actual.get("properties", {}).items()
    ) or any(
        _contradicts(stated.get(part), actual[part])
        for part in ("items", "additionalProperties")
        if part in actual
    )


def _usable_roles(table: TableName, columns: tuple[Field, ...]) -> atlassian.Roles:
    """Find Atlassian's metadata columns, ignoring any whose type is not the documented one."""
    kinds = {
        field.name: field.type.arrow if isinstance(field.type, Primitive) else None
        for field in columns
    }

    def has_type(name: str | None, *checks: Any) -> bool:
        return name is not None and kinds[name] is not None and any(c(kinds[name]) for c in checks)

    roles = atlassian.find_roles(table.name, kinds)
    if roles.tombstone_flag and not has_type(roles.tombstone_flag, pa.types.is_boolean):
        raise TableError(
            f"`{roles.tombstone_flag}` is not a boolean, so deleted rows cannot be told from live "
            "ones. Deselect the stream, and report it to the share's provider."
        )
    return replace(
        roles,
        stamp=roles.stamp if has_type(roles.stamp, pa.types.is_timestamp) else None,
        order=tuple(
            name
            for name in roles.order
            if has_type(name, pa.types.is_integer, pa.types.is_timestamp)
        ),
    )


def _chosen_key(spec: StreamSpec, entry: CatalogEntry) -> tuple[str, ...]:
    """Give the catalog's key, from `key_properties` or `table-key-properties`.

    Meltano sets one of the two and leaves the other as discovered, so the one that differs wins.
    """
    stated = (entry.key_properties, _root(entry).table_key_properties)
    keys = [(key,) if isinstance(key, str) else tuple(key) for key in stated if key is not None]
    overrides = [key for key in keys if key != spec.key]
    key = next(filter(None, overrides), ()) if overrides else spec.key
    columns = [field.name for field in spec.columns]
    if unknown := [str(name) for name in key if name not in columns]:
        raise TableError(
            f"the catalog's key names columns that the table lacks: {', '.join(unknown)}. "
            "Correct `key_properties`."
        )
    return tuple(dict.fromkeys(key))


def _chosen_cursor(spec: StreamSpec, entry: CatalogEntry) -> str | None:
    root = _root(entry)
    method = entry.replication_method or root.forced_replication_method
    if method == FULL_TABLE or (spec.cursor and root.forced_replication_method == FULL_TABLE):
        return None
    if method and spec.cursor is None:
        logger.warning(
            "%s: the catalog asks for %s, but the table has no increments, so it stays FULL_TABLE.",
            spec.name,
            method,
        )
    elif method not in {None, INCREMENTAL} or (
        {entry.replication_key, root.replication_key} - {None, spec.cursor}
    ):
        logger.warning(
            "%s: ignoring the catalog's replication method and key. The table is read %s.",
            spec.name,
            f"{INCREMENTAL} on {spec.cursor}" if spec.cursor else FULL_TABLE,
        )
    return spec.cursor


def _chosen_fields(
    fields: tuple[Field, ...],
    schema: Schema | None,
    mask: SelectionMask,
    breadcrumb: tuple[str, ...],
    missing: list[str],
) -> tuple[Field, ...]:
    """Keep the selected fields, and list in `missing` those that the catalog has not heard of."""
    # A hand-written catalog may list no properties at all.
    known = schema and schema.properties
    chosen = []
    for field in fields:
        path = (*breadcrumb, "properties", field.name)
        if known and field.name not in known:
            missing.append(".".join(path[1::2]))
        elif mask[path] and isinstance(field.type, Struct):
            inner = known[field.name] if known else None
            members = _chosen_fields(field.type.fields, inner, mask, path, missing)
            chosen.append(replace(field, type=Struct(members)))
        elif mask[path]:
            chosen.append(field)
    return tuple(chosen)
