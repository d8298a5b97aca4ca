"""Describes a stream as a run must send it: its table, columns, key, cursor and maps."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations
from typing import Any, Protocol

import pyarrow as pa

from tap_atlassian_datalake.atlassian import TOMBSTONE_FLAG, Roles
from tap_atlassian_datalake.delta.schema import (
    Array,
    DeltaType,
    Field,
    Map,
    Primitive,
    Struct,
    arrow_type,
    parse_columns,
    walk,
)
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sharing.protocol import TableHead, TableName, short_digest

logger = logging.getLogger(__name__)

DELETED_AT = "_sdc_deleted_at"
FILTERED = "_sdc_filtered"


class MappedStream(Protocol):
    """A stream as the target gets it. Stream maps may make several of one table."""

    @property
    def alias(self) -> str:
        """The stream's name."""

    @property
    def key(self) -> tuple[str, ...]:
        """Its key, among its own columns."""

    @property
    def schema(self) -> dict[str, Any]:
        """Its JSON Schema."""

    @property
    def computed(self) -> dict[str, str]:
        """The expression of each column whose values its map makes or replaces."""

    @property
    def by_row(self) -> bool:
        """Whether the SDK evaluates the map row by row. Its columns are then JSON text."""

    @property
    def key_inputs(self) -> tuple[str, ...]:
        """The selected columns that the key and the filter are computed from."""

    @property
    def may_merge_rows(self) -> bool:
        """Whether rows that the table's key tells apart could share this stream's key."""

    def apply(
        self, batch: pa.RecordBatch, *, filtered_as_deleted: datetime | None = None
    ) -> pa.RecordBatch:
        """Map rows that have the selected columns and `_sdc_deleted_at`.

        Given a time, a row that the filter refuses becomes a tombstone of that time, if it has a
        key. A map that can filter then adds the boolean `_sdc_filtered`, true for those rows.
        """

    def keys(
        self, batch: pa.RecordBatch, *, filtered_as_deleted: datetime | None = None
    ) -> pa.RecordBatch:
        """Give the key and the marks of `apply`'s rows, from `key_inputs` and `_sdc_deleted_at`."""

    def keys_by_position(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.Array]:
        """Give `keys`, and the position in the batch of the row that each belongs to."""


@dataclass(frozen=True)
class StreamSpec:
    """A stream's table, with the columns, key and method that the catalog and maps give it."""

    name: str
    table: TableName
    head: TableHead
    roles: Roles
    # Every column of the table, and those to send, less their deselected members.
    columns: tuple[Field, ...]
    selected: tuple[Field, ...]
    key: tuple[str, ...]
    # None for a full-table stream.
    cursor: str | None
    maps: tuple[MappedStream, ...] = ()
    # A digest of the stream maps and flattening, if there are any.
    map_digest: str | None = None
    # A digest of the map that applies, if several match.
    map_order: str | None = None
    # A digest of the server and the table's full name.
    address: str | None = None
    # A digest of all the table's files, and the digest of each, once they have been listed.
    file_list: str | None = None
    files: frozenset[str] | None = dataclasses.field(default=None, repr=False)
    # For each alias that has a `__filter__`, a digest of that.
    filters: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)
    # Each alias whose key a map computes, with a digest of the expressions.
    key_maps: tuple[tuple[str, str], ...] = ()
    # Whether a map uses the time or chance, so that a row may become another in each run.
    maps_may_vary: bool = False

    @property
    def target_key(self) -> tuple[str, ...]:
        """The key of the target's table, where the maps agree on one."""
        keys = {stream.key for stream in self.maps}
        return keys.pop() if len(keys) == 1 else self.key

    @property
    def appends(self) -> bool:
        """Whether the stream has no key, so that a row which is sent again is added again."""
        return not (self.key and all(stream.key for stream in self.maps))

    @property
    def has_plain_key(self) -> bool:
        """Whether every alias has a key with no nested column, which a ledger needs."""
        kinds = (s.schema["properties"][name]["type"] for s in self.maps for name in s.key)
        return not (self.appends or any("object" in kind or "array" in kind for kind in kinds))

    def fields(self, *names: str | None) -> tuple[Field, ...]:
        """Give the named columns in the table's order, as selected where they are."""
        selected = {field.name: field for field in self.selected}
        return tuple(selected.get(f.name, f) for f in self.columns if f.name in names)

    def no_rows(self) -> pa.RecordBatch:
        """Give an empty batch of the columns that the maps take."""
        columns = [(field.name, arrow_type(field.type, field.name)) for field in self.selected]
        schema = pa.schema([*columns, (DELETED_AT, pa.timestamp("us", "UTC"))])
        return pa.RecordBatch.from_pylist([], schema)

    def column_paths(self) -> list[tuple[Field, ...]]:
        """Give each selected column and struct member, as the fields that lead to it."""
        return list(walk(Struct(self.selected)))

    def at(self, head: TableHead) -> "StreamSpec":
        """Move to a later Delta version, which must still fit the SCHEMA that was sent."""
        if (head.schema, head.column_mapping) != (self.head.schema, self.head.column_mapping):
            columns = parse_columns(head)
            if not set(self.columns) <= set(columns):
                raise TableError("the table's columns changed during the run. Run again.")
            for field in set(columns) - set(self.columns):
                logger.warning(
                    "%s: the column `%s` appeared during the run, and is sent once a catalog has "
                    "it (--refresh-catalog).",
                    self.name,
                    field.name,
                )
        return replace(self, head=head)


def tombstone_flag(stream: MappedStream) -> str | None:
    """Name the boolean that marks the stream's deletes. The tap adds it to a stream that lacks it.

    None if a map has put something else under that name.
    """
    for name, schema in stream.schema["properties"].items():
        if name.lower() == TOMBSTONE_FLAG:
            return str(name) if "boolean" in schema.get("type", ()) else None
    return TOMBSTONE_FLAG


def table_name(alias: str) -> str:
    """Name the table that SQL targets load a stream into: the part after the last hyphen."""
    return alias.rpartition("-")[2]


def column_digest(path: Sequence[Field]) -> str:
    """Give a digest that changes if the column is retyped, or dropped and added again."""
    return short_digest([(f.name, f.physical_name) for f in path], _shape(path[-1].type))


def same_column_digests(path: Sequence[Field]) -> Iterator[str]:
    """Yield the column's digest, then those of narrower integers, whose values are the same."""
    names, shape = [(f.name, f.physical_name) for f in path], _shape(path[-1].type)
    yield short_digest(names, shape)
    for narrow, wide in combinations(("byte", "short", "integer", "long"), 2):
        if wide in shape:
            yield short_digest(names, shape.replace(wide, narrow))


def _shape(delta_type: DeltaType) -> str:
    match delta_type:
        case Primitive(name):
            return name
        case Array(element):
            return f"array<{_shape(element)}>"
        case Map(key, value):
            return f"map<{_shape(key)},{_shape(value)}>"
    return "struct"
