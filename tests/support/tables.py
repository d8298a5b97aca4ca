"""A Delta table that a test changes between, or during, runs of the tap.

    table = share.add_table("things", {"name": "string", "size": pa.int64()})
    table.add_file([row(1, name="one"), row(2, name="two")])
    table.clock.advance(hours=1)
    table.put(1, name="uno")
    table.delete(2, by="vector")
    assert target.live_rows("things") == table.live_rows()

Methods that replace rows take `by`: "rewrite" writes the rest of the file anew, "vector" adds a
deletion vector on storage, and "inline" adds one to the file list.
"""

import itertools
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache

import pyarrow as pa

from tap_atlassian_datalake.demo.envelope import (
    ARI,
    GENERATION,
    METADATA_COLUMNS,
    STAMP,
    TOMBSTONE,
    VERSION,
    WORKSPACE_ID,
)
from tap_atlassian_datalake.demo.parquet import parquet_bytes, statistics
from tap_atlassian_datalake.demo.snapshot import (
    DataFile,
    Snapshot,
    metadata_action,
    protocol_action,
    struct_type,
)
from tests.support import delta_types, values
from tests.support.deletion_vectors import inline_vector, stored_vector
from tests.support.rows import NOW, WORKSPACE, Clock, ari, in_order, number, row, tombstone

__all__ = ["NOW", "WORKSPACE", "Clock", "Table", "ari", "in_order", "number", "row", "tombstone"]

_VECTORS = {"vector": stored_vector, "inline": inline_vector}


@dataclass(frozen=True)
class _File:
    shared: DataFile
    written_rows: Callable[[], list[dict]]
    deleted: frozenset[int] = frozenset()

    def rows(self):
        return {at: row for at, row in enumerate(self.written_rows()) if at not in self.deleted}


class Table:
    """A mutable table. Each change is one commit, and files that leave it answer 404.

    Args:
        columns: Content columns, by name, as Delta or Arrow types. By default, a string `name`.
        metadata_columns: Whether Atlassian's 13 columns are added to `columns`.
        schema: A whole Delta schema, in place of the two above.
        key: What identifies a row. By default the workspace and the ARI, or `issue_id`.
        partition_by: Columns kept out of the files.
        column_mapping: "name" or "id".
        reader_features: Features beyond those that the table's content brings with it.
        vacuum: False keeps removed files on storage.
    """

    def __init__(
        self,
        columns=None,
        *,
        name="things",
        clock=None,
        metadata_columns=True,
        schema=None,
        key=None,
        partition_by=(),
        column_mapping=None,
        reader_features=(),
        vacuum=True,
    ):
        columns = {"name": "string"} if columns is None else dict(columns)
        columns |= METADATA_COLUMNS if metadata_columns else {}
        self.clock = clock or Clock()
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, name))
        self.schema = schema or _struct(columns)
        self.key = self._default_key() if key is None else tuple(key)
        self.partition_by = tuple(partition_by)
        self.column_mapping = column_mapping
        self.reader_features = set(reader_features)
        self.vacuum = vacuum
        self.version = -1
        self.vacuumed_ids = set()
        self._files = []
        self._file_numbers = itertools.count()
        self._column_ids = itertools.count(1)
        self._snapshot = None
        self.commit()

    def snapshot(self):
        return self._snapshot

    @property
    def files(self):
        """The table's `DataFile`s, in the order in which they are listed."""
        return self._snapshot.files

    def rows(self):
        """Every row of the snapshot as Python values, tombstones and repeated keys included."""
        return [row for file in self._files for row in file.rows().values()]

    def live_rows(self):
        """What a target should hold: the newest row of each key, less tombstones, as JSON."""
        records = [values.json_value(row, self.schema) for row in self.rows()]
        if WORKSPACE_ID in self.key:
            records = [record | {WORKSPACE_ID: record[WORKSPACE_ID] or ""} for record in records]
        if self.key:
            records = {self._key_of(r): r for r in sorted(records, key=_recency)}.values()
        return in_order(record for record in records if not record.get(TOMBSTONE))

    def add_file(self, data, **options):
        """Add one file, whatever keys the table already has, and return its `DataFile`.

        `data` is a list of rows, an Arrow table, or bytes that are served untouched. Options:
        `partition_values` (by default the rows' own), `stats` (True, False, a dict or text),
        `row_group_size`, `int96`, and any other option of pyarrow's Parquet writer.
        """
        file = self._write(data, **options)
        self.commit()
        return file

    def append(self, rows, **options):
        """Add rows as one file per partition, whatever keys the table already has."""
        self._write_partitions(rows, **options)
        self.commit()

    def upsert(self, *rows, by="rewrite"):
        """MERGE: drop the rows that have these rows' keys, and add these in a new file."""
        keys = {self._key_of(row) for row in rows}
        self._drop(lambda old: self._key_of(old) in keys, by)
        self.append(rows)

    def put(self, n, *, stamp=None, by="rewrite", workspace_id=WORKSPACE, **content):
        """Insert, replace or revive entity `n` with its next version, stamped now by default."""
        old = self._newest(n, workspace_id) or {VERSION: 0, GENERATION: 0}
        order = {
            "version": old[VERSION] + 1,
            "generation": old[GENERATION] + bool(old.get(TOMBSTONE)),
        }
        new = row(n, stamp or self.clock.now, workspace_id=workspace_id, **order, **content)
        self.upsert(new, by=by)

    def delete(self, *numbers, stamp=None, by="rewrite", workspace_id=WORKSPACE):
        """Replace these entities with tombstones, stamped now by default."""
        olds = [self._newest(n, workspace_id) for n in numbers]
        assert all(olds), f"the table lacks one of {numbers}"
        tombstones = [
            tombstone(
                number(old),
                stamp or self.clock.now,
                version=old[VERSION] + 1,
                generation=old[GENERATION],
                workspace_id=workspace_id,
            )
            for old in olds
        ]
        self.upsert(*tombstones, by=by)

    def remove(self, *entities, by="rewrite"):
        """Drop rows and leave no tombstone. Name each by number, or by its last key column."""
        names = {*entities, *map(ari, entities)}
        self._drop(lambda old: old[self.key[-1]] in names, by)
        self.commit()

    def remove_where(self, doomed, by="rewrite"):
        """Drop the rows that `doomed(row)` picks, and leave no tombstone."""
        self._drop(doomed, by)
        self.commit()

    def expire_tombstones(self, days=37):
        """Drop the tombstones that are older than this by the table's clock."""
        oldest = self.clock.now - timedelta(days=days)
        self._drop(lambda old: old[TOMBSTONE] and old[STAMP] < oldest, "rewrite")
        self.commit()

    def overwrite(self, rows):
        """Replace every file, as a rebuild of the enhanced table does."""
        self._files = []
        self.append(rows)

    def compact(self):
        """Rewrite the same rows into one file per partition."""
        self.overwrite(self.rows())

    def backup(self):
        """Give what `restore` needs to bring back this version."""
        return list(self._files)

    def restore(self, backup):
        """RESTORE: list the files of an earlier version again, with the vectors that they had."""
        self._files = list(backup)
        self.vacuumed_ids -= {file.shared.id for file in backup}
        self.commit()

    def restamp(self, stamp=None):
        """Give every row a new stamp and the same version, as a backfill does."""
        stamp = stamp or self.clock.now
        fresh = {STAMP: stamp, "row_refreshed_at_day": stamp.date()}
        fresh = {name: value for name, value in fresh.items() if self._field(name)}
        self.overwrite([old | fresh for old in self.rows()])

    def add_column(self, name, column_type="string"):
        """Add a column, which the existing files lack."""
        fields = self.schema["fields"] + _struct({name: column_type})["fields"]
        self.schema = self.schema | {"fields": fields}
        self.commit()

    def recreate(self, rows=()):
        """Drop the table and make it again, with a new id, at version 0."""
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, self.id))
        self.version = -1
        self.overwrite(rows)

    def commit(self):
        """Publish the next version. Call it after changing an attribute such as `schema`."""
        configuration = {}
        if self.column_mapping:
            self.schema = delta_types.with_column_ids(self.schema, self._column_ids)
            self.reader_features.add("columnMapping")
            configuration["delta.columnMapping.mode"] = self.column_mapping
        if '"timestamp_ntz"' in json.dumps(self.schema):
            self.reader_features.add("timestampNtz")
        self.version += 1
        old_files = self._snapshot.files if self._snapshot else ()
        self._snapshot = Snapshot(
            self.version,
            protocol_action(self.reader_features),
            metadata_action(self.id, self.schema, self.partition_by, configuration),
            tuple(file.shared for file in self._files),
        )
        if self.vacuum:
            self.vacuumed_ids |= {f.id for f in old_files} - {f.id for f in self.files}

    def _field(self, name):
        return delta_types.find_field(self.schema, name)

    def _default_key(self):
        identifier = next((name for name in (ARI, "issue_id") if self._field(name)), None)
        return tuple(filter(self._field, (WORKSPACE_ID, identifier))) if identifier else ()

    def _key_of(self, row):
        assert self.key, "the table has no key"
        return tuple(row.get(name) for name in self.key)

    def _newest(self, n, workspace_id):
        rows = [
            old
            for old in self.rows()
            if old[ARI] == ari(n) and old.get(WORKSPACE_ID, workspace_id) == workspace_id
        ]
        return max(rows, key=_recency, default=None)

    def _drop(self, doomed, by):
        for file in list(self._files):
            rows = file.rows()
            hits = {at for at, row in rows.items() if doomed(row)}
            if not hits:
                continue
            if by == "rewrite":
                self._files.remove(file)
                self._write_partitions([row for at, row in rows.items() if at not in hits])
                continue
            deleted = file.deleted | hits
            shared = replace(file.shared, deletion_vector=_VECTORS[by](deleted))
            self._files[self._files.index(file)] = replace(file, shared=shared, deleted=deleted)
            self.reader_features.add("deletionVectors")

    def _partition_of(self, row):
        return tuple((name, values.partition_text(row.get(name))) for name in self.partition_by)

    def _write_partitions(self, rows, **options):
        partitions = {}
        for each in rows:
            partitions.setdefault(self._partition_of(each), []).append(each)
        for partition in partitions.values():
            self._write(partition, **options)

    def _write(self, data, *, partition_values=None, stats=True, int96=False, **options):
        if not isinstance(data, bytes | pa.Table):
            data = self._to_arrow(list(data))
        if partition_values is None:
            partition_values = self._own_partition_values(data)
        if isinstance(data, bytes):
            content = data
        else:
            content = parquet_bytes(
                self._as_stored(data), use_deprecated_int96_timestamps=int96, **options
            )
        shared = DataFile(
            id=uuid.uuid5(uuid.UUID(self.id), str(next(self._file_numbers))).hex,
            content=content,
            partition_values={self._stored_name(k): v for k, v in partition_values.items()},
            stats=self._stats(data, stats),
        )
        # Rows are decoded only on demand, so a test may serve a file that cannot be read.
        self._files.append(_File(shared, cache(lambda: self._decode(data, partition_values))))
        return shared

    def _to_arrow(self, rows):
        schema = pa.schema(delta_types.to_arrow(self.schema))
        unknown = {name for row in rows for name in row} - {*schema.names, *METADATA_COLUMNS}
        assert not unknown, f"the table has no column {unknown}"
        return pa.Table.from_pylist(rows, schema)

    def _own_partition_values(self, data):
        if not self.partition_by:
            return {}
        assert isinstance(data, pa.Table), "bytes need `partition_values`"
        partitions = set(map(self._partition_of, data.select(self.partition_by).to_pylist()))
        assert len(partitions) == 1, "a file holds one partition: use `append`"
        return dict(partitions.pop())

    def _stored_name(self, name):
        return delta_types.physical_name(self._field(name)) if self.column_mapping else name

    def _as_stored(self, table):
        table = table.select([name for name in table.column_names if name not in self.partition_by])
        return delta_types.to_physical(table, self.schema) if self.column_mapping else table

    def _stats(self, data, stats):
        if stats is not True:
            return json.dumps(stats) if isinstance(stats, dict) else stats or None
        if isinstance(data, bytes):
            return None
        stored = self._as_stored(data)
        stamps = {self._stored_name(STAMP)} if self._field(STAMP) else set()
        return statistics(stored, stamps.intersection(stored.column_names))

    def _decode(self, data, partition_values):
        table = values.read_parquet(data) if isinstance(data, bytes) else data
        partition = {
            self._field(name)["name"]: values.partition_value(text, self._field(name)["type"])
            for name, text in partition_values.items()
        }
        return [
            {field["name"]: values.field_value(row, field) for field in self.schema["fields"]}
            | partition
            for row in values.python_rows(table)
        ]


def _struct(columns):
    return struct_type({name: delta_types.to_delta(kind) for name, kind in columns.items()})


def _recency(row):
    """Orders the rows of one key, with a null below any value."""
    return [(row.get(name) is not None, row.get(name)) for name in (GENERATION, VERSION, STAMP)]
