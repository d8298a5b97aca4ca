"""One stream's table in the copy, with its values spelled so that they compare with the share's."""

from collections.abc import Collection
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tap_atlassian_datalake.copy import values
from tap_atlassian_datalake.copy.database import Batches, Column, Database
from tap_atlassian_datalake.copy.live_rows import LiveRows, tombstone_flag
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
        self.missing_columns = [
            name for name in sent if name != DELETED_AT and not self._stored_name(name)
        ]
        stored = set(map(self._loader.column_name, sent))
        self.own_columns = [
            name
            for name in self._types
            if not (name in stored or name.lower().startswith(_RECORD_METADATA))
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
        present = {name: self._column(name) for name in self.kinds if self._stored_name(name)}
        # A query needs a column, and a table that has none of the stream's still has rows.
        columns = [*present.values()] or [
            Column(*next(iter(self._types.items())), values.Kind.TEXT)
        ]
        batches = self.database.read_live(self.name, columns, self._live())
        yield from self._spelled_rows(batches, present, self.kinds)

    def find_live(self, keys: pa.RecordBatch, also: Collection[str] = ()) -> Batches:
        """Look up some keys with one query, and yield their live rows' key and `also` columns.

        The keys are in the types in which the stream sends them. The rows are as in `live_rows`.
        """
        if not (self.exists and keys.num_rows):
            return
        key, names = self.stream.key, [*self.stream.key, *also]
        texts = [values.lookup_text(keys[name], self.kinds[name]).to_pylist() for name in key]
        present = {name: self._column(name) for name in names if self._stored_name(name)}
        batches = self.database.find_live(
            self.name,
            [present[name] for name in key],
            list(zip(*texts, strict=True)),
            list(present.values()),
            self._live(),
        )
        yield from self._spelled_rows(batches, present, names)

    def count_live(self, keys: pa.RecordBatch) -> int:
        """Count how many of these distinct keys have a live row."""
        # A key that the copy holds twice must not make up for a key that it has lost.
        rows = (row for batch in self.find_live(keys) for row in batch.to_pylist())
        return len({tuple(row.values()) for row in rows})

    def spelled(self, mapped: pa.RecordBatch) -> pa.RecordBatch:
        """Give the share's rows, or just their keys, as `live_rows` would."""
        return pa.record_batch(
            {
                name: self._as_stored(values.from_share(mapped[name], kind))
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
        self, batches: Batches, present: Collection[str], names: Collection[str]
    ) -> Batches:
        """Spell batches that have the `present` columns, and add the other names as nulls."""
        with closing(batches):
            for batch in batches:
                texts = dict.fromkeys(names, pa.nulls(batch.num_rows, pa.string()))
                for name, stored in zip(present, batch.columns, strict=False):
                    texts[name] = self._as_stored(values.from_database(stored, self.kinds[name]))
                yield pa.record_batch(texts)

    def _as_stored(self, texts: pa.Array) -> pa.Array:
        if self._loader.stores_empty_text_as_null and (empty := pc.equal(texts, "")).true_count:
            return values.null_unless(pc.invert(empty), texts)
        return texts

    def _stored_name(self, name: str) -> str | None:
        """Give the table's name for a column that the stream sends, if the table has it."""
        stored = self._loader.column_name(name)
        return stored if stored in self._types else None

    def _column(self, name: str) -> Column:
        stored = self._loader.column_name(name)
        return Column(stored, self._types[stored], self.kinds[name])

    def _live(self) -> LiveRows:
        if deleted_at := self._stored_name(DELETED_AT):
            return LiveRows(deleted_at=deleted_at)
        # With record metadata off, the share's own flag is the only mark left.
        flag = tombstone_flag(self._spec, self.stream)
        return LiveRows(deleted_flag=flag and self._stored_name(flag))
