"""Maps that the SDK evaluates, one row at a time."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
from singer_sdk.exceptions import MapExpressionError
from singer_sdk.mapper import StreamMap
from singer_sdk.singerlib.json import serialize_json

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.singer import encoder
from tap_atlassian_datalake.singer.maps.output import KEY_ADVICE, MapOutput, failed_on_row
from tap_atlassian_datalake.sync.spec import DELETED_AT, FILTERED

Record = dict[str, Any]


@dataclass(frozen=True)
class RowMap(MapOutput):
    """A map that the SDK evaluates. Tombstones take a form of the map that cannot drop them."""

    live: StreamMap
    # The same map with no filter, and with expressions only for the key.
    for_tombstones: StreamMap

    by_row = True

    def apply(
        self, batch: pa.RecordBatch, *, filtered_as_deleted: datetime | None = None
    ) -> pa.RecordBatch:
        """Map each row. Expressions see the JSON values that an unmapped RECORD would hold."""
        # Send every column: a target may keep its old value for one that a record leaves out.
        names = self.schema["properties"]
        return self._mapped(batch, self.live.transform, names, filtered_as_deleted)[0]

    def keys(
        self, batch: pa.RecordBatch, *, filtered_as_deleted: datetime | None = None
    ) -> pa.RecordBatch:
        """Return the mapped keys of the rows that pass the filter."""
        return self._keys(batch, filtered_as_deleted)[0]

    def keys_by_position(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.Array]:
        """Return the keys of the rows that pass the filter, and those rows' positions."""
        return self._keys(batch, None)

    def _keys(
        self, batch: pa.RecordBatch, filtered_at: datetime | None
    ) -> tuple[pa.RecordBatch, pa.Array]:
        def key_of(record: Record) -> Record | None:
            passes = self.live.get_filter_result(record)
            return (self.for_tombstones.transform(record) or {}) if passes else None

        inputs = batch.select([*self.key_inputs, DELETED_AT])
        return self._mapped(inputs, key_of, [*self.key, DELETED_AT], filtered_at)

    def _mapped(
        self,
        batch: pa.RecordBatch,
        transform: Callable[[Record], Record | None],
        names: Iterable[str],
        filtered_at: datetime | None,
    ) -> tuple[pa.RecordBatch, pa.Array]:
        """Transform the rows, and return them with their positions in `batch`.

        With `filtered_at`, a row that the filter drops becomes a delete at that time.
        """
        stamps = pa.array([filtered_at], batch[DELETED_AT].type)
        (deleted_at,) = _records(pa.record_batch({DELETED_AT: stamps}))
        records: dict[int, Record] = {}
        filtered = set()
        masked = {name: self.masks.column(batch, name) for name in batch.schema.names}
        for position, record in enumerate(_records(pa.record_batch(masked))):
            if record[DELETED_AT] is not None:
                records[position] = _map_tombstone(self.for_tombstones, record)
            elif (mapped := _map_row(transform, record)) is not None:
                records[position] = {**mapped, DELETED_AT: None}
            elif filtered_at and (key := self._key_if_any(record)):
                records[position] = key | deleted_at
                filtered.add(position)
        columns = {
            name: _json_column([row.get(name) for row in records.values()]) for name in names
        }
        if filtered_at:
            columns[FILTERED] = pa.array([position in filtered for position in records], pa.bool_())
        return self._checked(columns), pa.array(list(records), pa.int64())

    def _key_if_any(self, record: Record) -> Record | None:
        """Return a filtered row's key, or None: the filter may exist to drop rows with no key."""
        with suppress(Exception):
            mapped = self.for_tombstones.transform(record) or {}
            key = {name: mapped[name] for name in self.key}
            return None if None in key.values() else key
        return None


def _records(batch: pa.RecordBatch) -> Iterator[Record]:
    return map(json.loads, b"".join(encoder.json_lines(batch)).splitlines())


def _map_row(transform: Callable[[Record], Record | None], record: Record) -> Record | None:
    try:
        return transform(record)
    except Exception as error:  # noqa: BLE001 - an expression can raise anything
        raise failed_on_row(_cause(error)) from None


def _map_tombstone(stream_map: StreamMap, record: Record) -> Record:
    # Drop null columns, so that a key such as `str(issue_id)` fails and does not become "None".
    kept = {name: value for name, value in record.items() if value is not None}
    try:
        mapped = stream_map.transform(kept) or {}
    except Exception as error:  # noqa: BLE001 - an expression can raise anything
        raise TableError(
            f"the stream map cannot give a tombstone its key ({_cause(error)}). {KEY_ADVICE}"
        ) from None
    return {**mapped, DELETED_AT: record[DELETED_AT]}


def _cause(error: Exception) -> str:
    """Describe an error. Its text is left out where it could quote a value that a mask hides."""
    cause = error.__cause__ or error
    names_no_value = isinstance(error, MapExpressionError | TypeError | AttributeError)
    return f"{type(cause).__name__}: {cause}" if names_no_value else type(cause).__name__


def _json_column(values: Sequence[Any]) -> pa.Array:
    try:
        texts = [None if value is None else _json_text(value) for value in values]
    except (TypeError, ValueError) as error:
        raise TableError(
            f"the stream map gives a value that JSON cannot hold ({type(error).__name__}). "
            "Make its expressions give text, numbers, lists or objects."
        ) from None
    return pa.array(texts, pa.json_())


def _json_text(value: Any) -> str:
    # The SDK's writer sets up an encoder on each call, which the commonest types can do without.
    return json.dumps(value) if type(value) in {str, int, bool} else serialize_json(value)
