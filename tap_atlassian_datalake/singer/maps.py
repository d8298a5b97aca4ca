"""The SDK's stream maps and flattening, applied so that they cannot lose a delete."""

import copy
import fnmatch
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from singer_sdk.exceptions import ConfigValidationError, StreamMapConfigError
from singer_sdk.mapper import PluginMapper, RemoveRecordTransform, SameRecordTransform, StreamMap

from tap_atlassian_datalake.errors import SettingsError, TableError
from tap_atlassian_datalake.sharing.protocol import short_digest
from tap_atlassian_datalake.singer.json_schema import JsonSchema
from tap_atlassian_datalake.sync.spec import DELETED_AT

logger = logging.getLogger(__name__)

Record = dict[str, Any]

_KEPT_OPTIONS = {"__alias__", "__source__", "__key_properties__", "__else__"}
_REMOVALS = (None, "__NULL__")
_KEY_ADVICE = "Build its key from columns that are never null, even in a tombstone."


class StreamMaps:
    """The maps of one stream, each with a twin that applies to tombstones."""

    def __init__(
        self, config: Mapping[str, Any], stream: str, schema: JsonSchema, key: Sequence[str]
    ) -> None:
        definitions = {
            name: definition
            for name, definition in config.get("stream_maps", {}).items()
            if name.startswith("__") or _applies(name, definition, stream)
        }
        with _reported_as_settings(stream):
            self.live = _build(config, definitions, stream, schema, key)
            twins = {name: _for_tombstones(each, key) for name, each in definitions.items()}
            self._tombstone = _build(config, twins, stream, schema, key)
        for stream_map in self.live:
            properties = stream_map.transformed_schema["properties"]
            properties[DELETED_AT] = schema["properties"][DELETED_AT]
            # The SDK would leave a null key out of SCHEMA, which Singer does not allow.
            stream_map.transformed_key_properties = stream_map.transformed_key_properties or []

        self.is_identity = [type(each) for each in self.live] == [SameRecordTransform] and (
            not self.live[0].flattening_enabled
        )
        keys = {tuple(each.transformed_key_properties or ()) for each in self.live}
        # The key of the target's table, where the maps agree on one.
        self.key = next(iter(keys)) if len(keys) == 1 else tuple(key)
        # Rows that the stream's own key tells apart are told apart by any key that contains it.
        narrows = any(new and not (key and set(key) <= set(new)) for new in keys)
        self._replaces_key = narrows or any(_rewrites(each, key) for each in definitions.values())
        self._removes_key = bool(key) and () in keys
        self._stream, self._definition = stream, definitions.get(stream)
        self.digest = None
        if not self.is_identity:
            definitions.pop("__else__", None)
            options = [config.get(name) for name in ("stream_map_config", "faker_config")]
            flattening = [each.flattening_options for each in self.live if each.flattening_enabled]
            # State holds the target's key, so it would not show a change of the key behind that.
            hidden_key = key if self._replaces_key else ()
            self.digest = short_digest(
                definitions, definitions and options, flattening, self.aliases, hidden_key
            )

    @property
    def aliases(self) -> list[str]:
        """The names under which rows are sent. Empty if the maps remove the stream."""
        return [stream_map.stream_alias for stream_map in self.live]

    @property
    def appends(self) -> bool:
        """Whether any of the streams that are sent has no key."""
        return not all(stream_map.transformed_key_properties for stream_map in self.live)

    def warn_of_risks(self, columns: Collection[str]) -> None:
        """Point out what the SDK accepts in silence, and what then leaks or loses rows."""
        if self._replaces_key:
            logger.warning(
                "%s: the stream map replaces the key, and the tap cannot check the new one. "
                "It must differ between rows, and be the same for a row and its tombstone.",
                self._stream,
            )
        if self._removes_key:
            logger.warning(
                "%s has no key after its stream map, so a target will append its rows.",
                self._stream,
            )
        steps = self._definition if isinstance(self._definition, dict) else {}
        for name, expression in steps.items():
            if expression in _REMOVALS and name not in {*columns, *_KEPT_OPTIONS, "__filter__"}:
                logger.warning(
                    "%s: the stream map removes `%s`, which is not a column. Check its spelling.",
                    self._stream,
                    name,
                )

    def apply(self, record: Record, *, is_tombstone: bool) -> Iterator[tuple[str, Record]]:
        """Yield each alias with its form of the record."""
        for live, twin in zip(self.live, self._tombstone, strict=True):
            mapped = _map_tombstone(twin, record) if is_tombstone else _map_row(live, record)
            if mapped is None:
                continue
            for name in live.transformed_key_properties or ():
                if mapped.get(name) is None:
                    raise TableError(
                        f"the stream map leaves the key column `{name}` null in some rows. "
                        f"{_KEY_ADVICE}"
                    )
            # A target may keep its old value for a column that a record leaves out.
            yield live.stream_alias, dict.fromkeys(live.transformed_schema["properties"]) | mapped


def warn_of_unused_maps(config: Mapping[str, Any], streams: Collection[str]) -> None:
    """Name each map that applies to no stream: it may have been meant to mask a column."""
    for name, definition in config.get("stream_maps", {}).items():
        if not (name.startswith("__") or any(_applies(name, definition, s) for s in streams)):
            logger.warning("The stream map `%s` matches no stream. Check its spelling.", name)


def _rewrites(definition: Any, key: Sequence[str]) -> bool:
    return isinstance(definition, dict) and any(definition.get(n, n) != n for n in key)


def _map_row(stream_map: StreamMap, record: Record) -> Record | None:
    try:
        return stream_map.transform(record)
    except Exception as error:  # noqa: BLE001 - an expression can raise anything
        raise TableError(
            f"the stream map could not be applied to a row ({_cause(error)}). "
            "Correct its expressions, and make them allow for nulls."
        ) from None


def _map_tombstone(twin: StreamMap, record: Record) -> Record:
    # Left in, a purged column would make `str(issue_id)` the key "None", and lose the delete.
    kept = {name: value for name, value in record.items() if value is not None}
    try:
        mapped = twin.transform(kept) or {}
    except Exception as error:  # noqa: BLE001 - an expression can raise anything
        raise TableError(
            f"the stream map cannot give a tombstone its key ({_cause(error)}). {_KEY_ADVICE}"
        ) from None
    return {**mapped, DELETED_AT: record[DELETED_AT]}


def _cause(error: Exception) -> str:
    cause = error.__cause__ or error
    return f"{type(cause).__name__}: {cause}"


def _applies(name: str, definition: Any, stream: str) -> bool:
    source = definition.get("__source__", name) if isinstance(definition, dict) else name
    return source == stream or fnmatch.fnmatch(stream, str(source))


def _for_tombstones(definition: Any, key: Sequence[str]) -> Any:
    """Drop the filter, and null each column that an expression would mask or trip on."""
    if not isinstance(definition, dict):
        return definition
    kept = _KEPT_OPTIONS.union(definition.get("__key_properties__", key) or ())

    def twin(name: str, expression: Any) -> Any:
        if name in kept:
            return expression
        return f"record.get({name!r})" if expression == name else None

    return {name: twin(name, each) for name, each in definition.items() if name != "__filter__"}


def _build(
    config: Mapping[str, Any],
    definitions: dict[str, Any],
    stream: str,
    schema: JsonSchema,
    key: Sequence[str],
) -> list[StreamMap]:
    # The SDK edits both the definitions and the schema in place.
    mapper = PluginMapper({**config, "stream_maps": copy.deepcopy(definitions)}, logger)
    mapper.register_raw_stream_schema(stream, copy.deepcopy(schema), list(key))
    maps = [m for m in mapper.stream_maps[stream] if not isinstance(m, RemoveRecordTransform)]
    aliases = [each.stream_alias for each in maps]
    if not all(isinstance(alias, str) for alias in aliases):
        raise StreamMapConfigError("`__alias__` is an expression, and must give a name")
    if len(set(aliases)) < len(aliases):
        raise StreamMapConfigError("two of its maps have one name")
    for each in maps:
        columns = each.transformed_schema["properties"]
        if lost := [name for name in each.transformed_key_properties or () if name not in columns]:
            raise StreamMapConfigError(f"flattening splits or shortens the key column `{lost[0]}`")
    return maps


@contextmanager
def _reported_as_settings(stream: str) -> Iterator[None]:
    try:
        yield
    except ConfigValidationError as error:
        raise SettingsError(f"{'; '.join(error.errors)}. Correct the settings.") from None
    except Exception as error:  # noqa: BLE001 - the SDK trips over a bad map in many ways
        raise SettingsError(
            f"the stream map or flattening of {stream} is not valid: {str(error).rstrip('.')}. "
            "Correct `stream_maps` or the flattening settings."
        ) from None
