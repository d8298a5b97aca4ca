"""Builds the streams that a table is sent as, from `masks`, `stream_maps` and flattening."""

import copy
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from singer_sdk.exceptions import ConfigValidationError, StreamMapConfigError
from singer_sdk.mapper import PluginMapper, RemoveRecordTransform, SameRecordTransform, StreamMap

from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.sharing.protocol import short_digest
from tap_atlassian_datalake.singer.json_schema import JsonSchema, stream_schema
from tap_atlassian_datalake.singer.maps.by_row import RowMap
from tap_atlassian_datalake.singer.maps.definitions import (
    ELSE,
    FILTER,
    KEY,
    OPTIONS,
    Definition,
    StreamDefinitions,
)
from tap_atlassian_datalake.singer.maps.expressions import Expression
from tap_atlassian_datalake.singer.maps.in_arrow import ArrowMap, column_operations
from tap_atlassian_datalake.singer.maps.output import MapOutput
from tap_atlassian_datalake.singer.masks.columns import TableMasks
from tap_atlassian_datalake.singer.masks.patterns import Action, read_masks
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream, StreamSpec

logger = logging.getLogger(__name__)

_SHA256_LENGTH = 64


def build_maps(
    config: Mapping[str, Any], spec: StreamSpec
) -> tuple[tuple[MappedStream, ...], str | None]:
    """Return the streams that a table is sent as, and a digest of their masks and maps."""
    masks = TableMasks.of(read_masks(config), spec)
    maps, digest = _build_maps(config, spec, masks)
    if not masks.actions:
        return maps, digest
    ignored = {name.strip().lower() for name in config.get("ledger_ignores", ())}
    masked = tuple(replace(each, computed=_with_masks(each, spec, ignored)) for each in maps)
    return masked, short_digest(digest, masks.within(field.name for field in spec.selected))


def order_digest(config: Mapping[str, Any], stream: str) -> str | None:
    """Return a digest of the map that applies, if several match and their order decides."""
    definitions = StreamDefinitions.of(config, stream)
    return short_digest(definitions.own.body) if definitions.overridden else None


def _build_maps(
    config: Mapping[str, Any], spec: StreamSpec, masks: TableMasks
) -> tuple[tuple[ArrowMap | RowMap, ...], str | None]:
    stream, key, schema = spec.name, spec.key, stream_schema(spec.selected, spec.key)
    for name, column in schema["properties"].items():
        if "maxLength" in column and Action.SHA256 in masks.actions.get((name,), ()):
            column["maxLength"] = max(column["maxLength"], _SHA256_LENGTH)
    plain = ArrowMap(
        stream, key, schema, key, may_merge_rows=False, computed={}, masks=masks, operations={}
    )
    unmapped = (plain,), None
    bodies = {
        name: body
        for name, body in config.get("stream_maps", {}).items()
        if name.startswith("__") or Definition(name, body).matches(stream)
    }
    if not (bodies or config.get("flattening_enabled")):
        return unmapped
    with _reported_as_settings(stream):
        live = _build(config, bodies, stream, schema, key)
        if [(type(mapped), mapped.flattening_enabled) for mapped in live] == [
            (SameRecordTransform, False)
        ]:
            return unmapped
        purged = {name: _for_tombstones(body, key) for name, body in bodies.items()}
        for_tombstones = _build(config, purged, stream, schema, key)
        definitions = StreamDefinitions.of(config, stream).sent
        maps = tuple(
            _mapped_stream(spec, masks, *parts)
            for parts in zip(definitions, live, for_tombstones, strict=True)
        )
    if key and not all(mapped.key for mapped in maps):
        logger.warning(
            "%s has no key after its stream map, so a target will append its rows.", stream
        )
    bodies.pop(ELSE, None)
    options = [config.get(name) for name in ("stream_map_config", "faker_config")]
    flattening = [mapped.flattening_options for mapped in live if mapped.flattening_enabled]
    # State records the key that the target sees. If a map replaces or rewrites the table's key,
    # a change of the table's key would go unnoticed there, so the digest includes it.
    narrows = any(mapped.key and not (key and set(key) <= set(mapped.key)) for mapped in maps)
    hidden_key = key if narrows or any(_rewrites(body, key) for body in bodies.values()) else ()
    aliases = [mapped.alias for mapped in maps]
    return maps, short_digest(bodies, bodies and options, flattening, aliases, hidden_key)


def _with_masks(stream: MapOutput, spec: StreamSpec, ignored: Collection[str]) -> dict[str, str]:
    """Return a stream's `computed`, with the masks that count as computing a column.

    Those are masks that replace its values, change the key, or change a column that the ledger
    ignores. Any other column is still the share's, with a few values edited.
    """
    columns, computed = [field.name for field in spec.selected], dict(stream.computed)
    for name in stream.schema["properties"]:
        text = computed.get(name, f"record[{name!r}]")
        actions = stream.masks.within(Expression(text, name, columns).inputs)
        if actions and (
            stream.masks.replaces((name,)) or name in stream.key or name.lower() in ignored
        ):
            computed[name] = f"{text} after the masks {actions}"
    return computed


def _mapped_stream(
    spec: StreamSpec,
    masks: TableMasks,
    definition: Definition,
    live: StreamMap,
    for_tombstones: StreamMap,
) -> ArrowMap | RowMap:
    """Build one stream: in Arrow if its map allows that, and otherwise by the SDK, row by row."""
    columns = [field.name for field in spec.selected]
    key = tuple(live.transformed_key_properties or ())
    texts = {name: definition.entries.get(name) or f"record[{name!r}]" for name in key}
    parts = [Expression(text, name, columns) for name, text in texts.items()]
    test = Expression(definition.entries.get(FILTER) or "True", FILTER, columns)
    inputs = test.inputs.union(*(part.inputs for part in parts))
    # A copy or a digest of each column of the table's key tells the same rows apart.
    kept = {operation.column for part in parts if (operation := part.operation)}
    may_merge_rows = bool(key) and not (spec.key and kept >= set(spec.key))
    schema = live.transformed_schema
    schema["properties"][DELETED_AT] = stream_schema((), ())["properties"][DELETED_AT]
    key_inputs = tuple(name for name in columns if name in inputs)
    computed = {name: text for name, text in definition.columns.items() if text and text != name}
    output = (live.stream_alias, key, schema, key_inputs, may_merge_rows, computed, masks)
    if (operations := column_operations(spec, definition, live)) is not None:
        return ArrowMap(*output, operations)
    return RowMap(*output, live, for_tombstones)


def _rewrites(body: Any, key: Sequence[str]) -> bool:
    """Return whether a map changes or removes a column of the key."""
    return isinstance(body, dict) and any(body.get(name, name) != name for name in key)


def _for_tombstones(definition: Any, key: Sequence[str]) -> Any:
    """Return the form of a map that applies to tombstones.

    A tombstone's columns are null, so a filter could drop it and an expression could fail on it.
    This form has no filter, and computes only the key.
    """
    if not isinstance(definition, dict):
        return definition
    kept = {*OPTIONS, *(definition.get(KEY, key) or ())}

    def purged(name: str, expression: Any) -> Any:
        if name in kept:
            return expression
        return f"record.get({name!r})" if expression == name else None

    return {name: purged(name, text) for name, text in definition.items() if name != FILTER}


def _build(
    config: Mapping[str, Any],
    definitions: dict[str, Any],
    stream: str,
    schema: JsonSchema,
    key: Sequence[str],
) -> list[StreamMap]:
    """Have the SDK build a stream's maps, and check their names and keys."""
    # The SDK edits both the definitions and the schema in place.
    mapper = PluginMapper({**config, "stream_maps": copy.deepcopy(definitions)}, logger)
    mapper.register_raw_stream_schema(stream, copy.deepcopy(schema), list(key))
    maps = [
        mapped
        for mapped in mapper.stream_maps[stream]
        if not isinstance(mapped, RemoveRecordTransform)
    ]
    aliases = [mapped.stream_alias for mapped in maps]
    if not all(isinstance(alias, str) for alias in aliases):
        raise StreamMapConfigError("`__alias__` is an expression, and must give a name")
    if len(set(aliases)) < len(aliases):
        raise StreamMapConfigError("two of its maps have one name")
    for mapped in maps:
        columns = mapped.transformed_schema["properties"]
        if lost := [
            name for name in mapped.transformed_key_properties or () if name not in columns
        ]:
            raise StreamMapConfigError(f"flattening splits or shortens the key column `{lost[0]}`")
    return maps


@contextmanager
def _reported_as_settings(stream: str) -> Iterator[None]:
    try:
        yield
    except ConfigValidationError as error:
        raise SettingsError(f"{'; '.join(error.errors)}. Correct the settings.") from None
    except Exception as error:  # noqa: BLE001 - the SDK raises many kinds of error for a bad map
        raise SettingsError(
            f"the stream map or flattening of {stream} is not valid: {str(error).rstrip('.')}. "
            "Correct `stream_maps` or the flattening settings."
        ) from None
