"""One stream's table in the copy, with its values spelled so that they compare with the share's."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tap_atlassian_datalake.atlassian import TOMBSTONE_FLAG
from tap_atlassian_datalake.copy import nested, values
from tap_atlassian_datalake.copy.database import Batches, Column, Database
from tap_atlassian_datalake.copy.live_rows import LiveRows
from tap_atlassian_datalake.copy.values import Kind
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream, StreamSpec

_RECORD_METADATA = "_sdc_"


class CopyTable:
    """The table that a target loaded from one stream. Building it costs one catalog query.

    Attributes:
        kinds: The columns to compare, by the names that the stream sends.
        ignored_columns: The columns that the stream sends but that are not compared.
        missing_columns: The columns that the stream sends and the table lacks. `_sdc_deleted_at`
            is never among them, because a target may be set to leave it out.
        own_columns: The table's columns that neither the stream nor the target's metadata explain.
    """

    def __init__(
        self, database: Database, spec: StreamSpec, stream: MappedStream, ignored: Collection[str]
    ) -> None:
        self.database, self._spec, self.stream = database, spec, stream
        self.name = database.table_for(stream.alias)
        self._loader = database.loader
        self._types = database.columns(self.name)
        self.exists = bool(self._types)
        sent = stream.schema["properties"]
        self.kinds = {
            name: values.kind_of(schema)
            for name, schema in sent.items()
            if name in stream.key or not (name == DELETED_AT or name.lower() in ignored)
        }
        self.ignored_columns = [name for name in sent if name not in {*self.kinds, DELETED_AT}]
        self._columns = {name: self._stored_columns(name) for name in sent}
        self.missing_columns = [
            name for name, columns in self._columns.items() if not columns and name != DELETED_AT
        ]
        stored = {column.name for column in self._columns_of(sent)}
        self.own_columns = [
            name
            for name in self._types
            # The tap adds the flag to a stream that lacks it.
            if not (name in stored or name.lower() == TOMBSTONE_FLAG)
            and not name.lower().startswith(_RECORD_METADATA)
        ]
        if self.exists and (absent := [k for k in stream.key if k in self.missing_columns]):
            raise TableError(
                f"the copy's table {self.name} lacks the key column `{absent[0]}`. Check "
                "`copy_schema`, or drop the table and run with --full-refresh."
            )

    def live_rows(self) -> Batches:
        """Yield the copy's live rows as text. A missing column is null in every row."""
        if not self.exists:
            return
        # A query needs a column, and a table that has none of the stream's still has rows.
        any_column = Column(*next(iter(self._types.items())), Kind.TEXT)
        columns = self._columns_of(self.kinds) or [any_column]
        batches = self.database.read_live(self.name, columns, self._live())
        yield from self._spelled_rows(batches, columns, self.kinds)

    def find_live(self, keys: pa.RecordBatch, also: Collection[str] = ()) -> Batches:
        """Look up some keys with one query, and yield their live rows' key and `also` columns.

        The keys are in the types in which the stream sends them. The rows are as in `live_rows`.
        """
        if not (self.exists and keys.num_rows):
            return
        key, names = self.stream.key, [*self.stream.key, *also]
        texts = [values.lookup_text(keys[name], self.kinds[name]).to_pylist() for name in key]
        wanted, columns = list(zip(*texts, strict=True)), self._columns_of(names)
        batches = self.database.find_live(
            self.name, self._columns_of(key), wanted, columns, self._live()
        )
        yield from self._spelled_rows(batches, columns, names)

    def count_live(self, keys: pa.RecordBatch) -> int:
        """Count how many of these distinct keys have a live row."""
        # A key that the copy holds twice must not make up for a key that it has lost.
        rows = (row for batch in self.find_live(keys) for row in batch.to_pylist())
        return len({tuple(row.values()) for row in rows})

    def spelled(self, mapped: pa.RecordBatch) -> pa.RecordBatch:
        """Give the share's rows, or just their keys, as `live_rows` would."""
        return pa.record_batch(
            {
                name: self._as_stored(values.from_share(mapped[name], kind), name)
                for name, kind in self.kinds.items()
                if name in mapped.schema.names
            }
        )

    def as_sent(self, keys: pa.RecordBatch) -> tuple[pa.RecordBatch, NDArray[np.bool_]]:
        """Convert keys from `live_rows` to the stream's types.

        Returns:
            The keys that those types can hold, and a mask that says which keys these were.
        """
        types = self.stream.apply(self._spec.no_rows()).schema
        fits = np.ones(keys.num_rows, bool)
        for position, name in enumerate(self.stream.key):
            column = values.to_share(keys[name], self.kinds[name], types.field(name).type)
            keys = keys.set_column(position, name, column)
            fits &= np.asarray(column.is_valid())
        return keys.filter(fits), fits

    def _spelled_rows(
        self, batches: Batches, columns: Sequence[Column], names: Collection[str]
    ) -> Batches:
        """Turn batches of stored columns into the named columns of the stream, as text."""
        with closing(batches):
            for batch in batches:
                stored = dict(zip(columns, batch.columns, strict=True))
                texts = dict.fromkeys(names, pa.nulls(batch.num_rows, pa.string()))
                for name in names:
                    parts = {path: stored[column] for path, column in self._columns[name].items()}
                    if parts:
                        texts[name] = self._spelled_column(parts, name)
                yield pa.record_batch(texts)

    def _spelled_column(self, parts: Mapping[nested.MemberPath, pa.Array], name: str) -> pa.Array:
        schema = self.stream.schema["properties"][name]
        column = parts[()] if () in parts else nested.assembled(parts, schema)
        return self._as_stored(values.from_database(column, self.kinds[name]), name)

    def _as_stored(self, texts: pa.Array, name: str) -> pa.Array:
        """Remove from spelled values the differences that the loader does not keep."""
        loader = self._loader
        if self.kinds[name] is Kind.JSON:
            if loader.flattens_objects or loader.stores_null_array_as_empty:
                return nested.reduced(texts, self.stream.schema["properties"][name], loader)
        elif loader.stores_empty_text_as_null and (empty := pc.equal(texts, "")).true_count:
            return values.null_unless(pc.invert(empty), texts)
        return texts

    def _stored_name(self, name: str) -> str | None:
        """Give the table's name for a column that the stream sends, if the table has it."""
        stored = self._loader.column_name(name)
        return stored if stored in self._types else None

    def _stored_columns(self, name: str) -> dict[nested.MemberPath, Column]:
        """Find the column that holds a property, or those that hold its flattened members.

        The result is keyed by each member's path, which is empty for the property itself.
        """
        schema = self.stream.schema["properties"][name]
        is_flattened = self._loader.flattens_objects and not self._stored_name(name)
        parts = nested.leaves(schema) if is_flattened else [((), schema)]
        return {
            path: Column(stored, self._types[stored], values.kind_of(part))
            for path, part in parts
            if (stored := self._stored_name("__".join((name, *path))))
        }

    def _columns_of(self, names: Iterable[str]) -> list[Column]:
        return [column for name in names for column in self._columns[name].values()]

    def _live(self) -> LiveRows:
        live = LiveRows.of(self.stream, self.database.load_method, self._stored_name)
        # The share's own flag is compared like any column, unless it is the only mark left.
        return replace(live, deleted_flag=None) if live.deleted_at else live
