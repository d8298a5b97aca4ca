"""The SDK's stream maps and flattening, applied so that they cannot lose a delete."""

import copy
import fnmatch
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from singer_sdk.exceptions import ConfigValidationError, MapExpressionError, StreamMapConfigError
from singer_sdk.mapper import PluginMapper, RemoveRecordTransform, SameRecordTransform, StreamMap

from tap_atlassian_datalake.errors import SettingsError, TableError
from tap_atlassian_datalake.sharing.protocol import short_digest
from tap_atlassian_datalake.singer.json_schema import JsonSchema
from tap_atlassian_datalake.sync.spec import DELETED_AT

logger = logging.getLogger(__name__)

Record = dict[str, Any]

_KEPT_OPTIONS = {"__alias__", "__source__", "__key_properties__", "__else__"}


class StreamMaps:
    """The maps of one stream, each with a twin that applies to tombstones."""

    def __init__(
        self, config: Mapping[str, Any], stream: str, schema: JsonSchema, key: Sequence[str]
    ) -> None:
        definitions = {
            name: definition
            for name, definition in config.get("stream_maps", {}).items()
            if name == "__else__" or _applies(name, definition, stream)
        }
        for_tombstones = {name: _for_tombstones(each, key) for name, each in definitions.items()}
        self.live = _build(config, definitions, stream, schema, key)
        self._tombstone = _build(config, for_tombstones, stream, schema, key)
        for stream_map in self.live:
            stream_map.transformed_schema["properties"][DELETED_AT] = schema["properties"][
                DELETED_AT
            ]

        self.is_identity = [type(each) for each in self.live] == [SameRecordTransform] and (
            not self.live[0].flattening_enabled
        )
        self.digest = None
        if not self.is_identity:
            definitions.pop("__else__", None)
            options = [config.get(name) for name in ("stream_map_config", "faker_config")]
            flattening = [each.flattening_options for each in self.live if each.flattening_enabled]
            self.digest = short_digest(definitions, definitions and options, flattening)

    @property
    def aliases(self) -> list[str]:
        """The names under which rows are sent. Empty if the maps remove the stream."""
        return [stream_map.stream_alias for stream_map in self.live]

    @property
    def appends(self) -> bool:
        """Whether any of the streams that are sent has no key."""
        return not all(stream_map.transformed_key_properties for stream_map in self.live)

    def apply(self, record: Record, *, is_tombstone: bool) -> Iterator[tuple[str, Record]]:
        """Yield each alias with its form of the record."""
        for stream_map in self._tombstone if is_tombstone else self.live:
            try:
                mapped = stream_map.transform(record)
            except Exception as error:  # noqa: BLE001 - an expression can raise anything
                kind = "the key of a tombstone" if is_tombstone else "a row"
                cause = error.__cause__ or error
                raise TableError(
                    f"the stream map could not be applied to {kind} ({type(cause).__name__}: "
                    f"{cause}). Make its expressions allow for nulls."
                ) from None
            if mapped is None:
                continue
            if is_tombstone:
                mapped[DELETED_AT] = record[DELETED_AT]
            for name in stream_map.transformed_key_properties or ():
                if mapped.get(name) is None:
                    raise TableError(
                        f"the stream map leaves the key column `{name}` null in some rows. Build "
                        "its key from columns that are never null, even in a tombstone."
                    )
            yield stream_map.stream_alias, mapped


def _applies(name: str, definition: Any, stream: str) -> bool:
    source = definition.get("__source__", name) if isinstance(definition, dict) else name
    return source == stream or fnmatch.fnmatch(stream, str(source))


def _for_tombstones(definition: Any, key: Sequence[str]) -> Any:
    """Drop the filter, and null each column that an expression would mask or trip on."""
    if not isinstance(definition, dict):
        return definition
    kept = _KEPT_OPTIONS.union(definition.get("__key_properties__", key) or ())
    return {
        name: expression if name in kept or expression == name else None
        for name, expression in definition.items()
        if name != "__filter__"
    }


def _build(
    config: Mapping[str, Any],
    definitions: dict[str, Any],
    stream: str,
    schema: JsonSchema,
    key: Sequence[str],
) -> list[StreamMap]:
    try:
        # The SDK edits both the definitions and the schema in place.
        mapper = PluginMapper({**config, "stream_maps": copy.deepcopy(definitions)}, logger)
        mapper.register_raw_stream_schema(stream, copy.deepcopy(schema), list(key))
    except ConfigValidationError as error:
        raise SettingsError(f"{'; '.join(error.errors)}. Correct the settings.") from None
    except (
        StreamMapConfigError,
        MapExpressionError,
        NotImplementedError,
        TypeError,
        ValueError,
    ) as error:
        raise SettingsError(
            f"the stream map of {stream} is not valid: {str(error).rstrip('.')}. "
            "Correct `stream_maps`."
        ) from None
    return [m for m in mapper.stream_maps[stream] if not isinstance(m, RemoveRecordTransform)]
