"""Turns rows into ledger entries: the key, a hash of the key, and a fingerprint of the row."""

import json
import zlib
from collections.abc import Sequence
from datetime import datetime
from functools import cache, cached_property
from importlib import metadata

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.protocol import short_digest
from tap_atlassian_datalake.sync.columns import column_types
from tap_atlassian_datalake.sync.hashing import Hashes, Mask, hash_rows
from tap_atlassian_datalake.sync.json_text import text_bytes
from tap_atlassian_datalake.sync.ledger import fingerprints
from tap_atlassian_datalake.sync.sample import exact_columns
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream, StreamSpec


def entry_batch(keys: Sequence[pa.Array], fingerprint: Hashes | np.uint64) -> pa.RecordBatch:
    """Build the entries of these key columns, with one fingerprint for all or one for each."""
    columns = {"hash": hash_keys(keys), "fingerprint": np.broadcast_to(fingerprint, len(keys[0]))}
    return pa.record_batch(columns | {f"key_{at}": key for at, key in enumerate(keys)})


def hash_keys(keys: Sequence[pa.Array]) -> Hashes:
    """Give the hashes by which entries are sorted and found."""
    return hash_rows(keys)


def keys_of(entries: pa.RecordBatch) -> list[pa.Array]:
    """Give the key columns of some entries."""
    return [entries[name] for name in entries.schema.names if name.startswith("key_")]


def fingerprints_of(entries: pa.RecordBatch) -> Hashes:
    """Give the fingerprints of some entries."""
    values: Hashes = entries["fingerprint"].to_numpy()
    return values


def with_fingerprints(entries: pa.RecordBatch, values: Hashes) -> pa.RecordBatch:
    """Replace the fingerprints of some entries."""
    position = entries.schema.get_field_index("fingerprint")
    return entries.set_column(position, "fingerprint", pa.array(values))


def is_live(rows: pa.RecordBatch) -> Mask:
    """Tell which rows are not tombstones."""
    return np.asarray(rows[DELETED_AT].is_null())


@cache
def hash_library() -> str:
    """Name the release of the library that does the hashing."""
    return f"polars {metadata.version('polars')}"


@cache
def hash_sample() -> str:
    """Give a digest of the hashes of fixed rows, which changes if the hash function does."""
    lengths = range(0, 3000, 7)
    texts = pa.array(["é"[: n % 2] + "x" * n if n % 5 else None for n in lengths])
    numbers = pa.array(lengths, pa.int64())
    nested = pa.StructArray.from_arrays([texts, numbers], ["a", "b"])
    columns = [texts.view(pa.binary()), texts, numbers, numbers.cast(pa.float64()), nested]
    return short_digest(hash_rows(columns, seed=1).tolist())


class EntryEncoder:
    """Converts between the rows of one mapped stream and ledger entries."""

    def __init__(self, spec: StreamSpec, stream: MappedStream, settings: Settings) -> None:
        self._spec, self._stream, ignored = spec, stream, settings.ledger_ignores
        # A filter cannot judge a tombstone, whose columns are null. With activation off, another
        # job may load the same table, and a key that this ledger lacks may be that job's.
        self.deletes_only_known_keys = (
            stream.alias in spec.filters and not settings.emit_activate_version_messages
        )
        self.key_length = len(stream.key)
        self.exact_columns = exact_columns(
            stream, ignored, with_text=not settings.copy_bills_by_column
        )
        properties = stream.schema["properties"]
        # An entry is found by its key, so the fingerprint need not cover the key.
        content = {name for name in properties if name.lower() not in ignored} - set(stream.key)
        self._hashed_columns = sorted({*content, DELETED_AT})
        # This seeds the hash, so that equal values under other names or types, or beside a new
        # column, have another fingerprint.
        self._seed_text = json.dumps([self._hashed_columns, sorted(column_types(properties))])
        # A new mask must overwrite the old values even in a column whose changes are ignored.
        if any(name.lower() in ignored for name in stream.computed):
            self._seed_text += str(spec.map_digest)
        # Equal rows have equal fingerprints for as long as this stays the same.
        self.fingerprint_digest = short_digest(self._seed_text)
        key_types = list(column_types({name: properties[name] for name in stream.key}))
        # A database takes two spellings of a number or a time for one key, so a tombstone in the
        # old spelling would delete the live row. A new expression therefore starts a new family.
        spellings = [
            stream.computed[name]
            for name, kind in key_types
            if kind != "string" and name in stream.computed
        ]
        # Ledgers of one family have the same alias and the same kind of key.
        self.family = short_digest(stream.alias, key_types, *spellings).encode().hex()
        # Ledgers of one scope hold the same rows: of one table, for the same sites and filter.
        sites = settings.workspace_ids if spec.roles.workspace else ()
        self.scope = short_digest(spec.address, sites, spec.filters.get(stream.alias))

    def keys(self, rows: pa.RecordBatch) -> list[pa.Array]:
        """Give the rows' key columns as entries store them: the bytes of their text."""
        return [text_bytes(rows[name]) for name in self._stream.key]

    def key_hashes(self, rows: pa.RecordBatch) -> Hashes:
        """Give the hashes by which the rows' entries are found."""
        return hash_keys(self.keys(rows))

    def entries(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Give an entry for each row."""
        columns = [_hashable(rows[name]) for name in self._hashed_columns]
        # SCHEMA does not name the members of an array's structs, so the Arrow type is added.
        nested = "".join(str(column.type) for column in columns if column.type.num_fields)
        hashes = hash_rows(columns, zlib.crc32((self._seed_text + nested).encode()))
        values = np.where(is_live(rows), hashes | fingerprints.ROW_BIT, fingerprints.TOMBSTONE)
        return entry_batch(self.keys(rows), values)

    def tombstones(self, entries: pa.RecordBatch, deleted_at: datetime) -> pa.RecordBatch:
        """Build the rows that delete the entries' keys."""
        schema = self._schema
        columns = {field.name: pa.nulls(entries.num_rows, field.type) for field in schema}
        keys = self.sent_keys(keys_of(entries))
        columns |= {name: keys[name] for name in self._stream.key}
        value = json.dumps(_iso_text(deleted_at)) if self._stream.by_row else deleted_at
        columns[DELETED_AT] = pa.repeat(value, entries.num_rows).cast(schema.field(DELETED_AT).type)
        return pa.record_batch(columns)

    def sent_keys(self, keys: Sequence[pa.Array]) -> pa.RecordBatch:
        """Convert stored key columns back to the names and types with which they are sent."""
        named = zip(self._stream.key, keys, strict=True)
        return pa.record_batch({n: self._key_values(k, self._schema.field(n)) for n, k in named})

    @cached_property
    def _schema(self) -> pa.Schema:
        return self._stream.apply(self._spec.no_rows()).schema

    def _key_values(self, key: pa.Array, field: pa.Field) -> pa.Array:
        texts = key.view(pa.string())
        if pa.types.is_binary(field.type):
            import polars as pl

            return pl.Series(texts).str.decode("hex").to_arrow().cast(field.type)
        declared = self._stream.schema["properties"][field.name]["type"]
        if self._stream.by_row and "string" in declared:
            texts = pa.array(map(json.dumps, texts.to_pylist()), pa.string())
        return texts.cast(field.type)


def _hashable(column: pa.Array) -> pa.Array:
    if column.type == pa.json_():
        return column.storage
    # An integer column that is widened must keep its hashes.
    return column.cast(pa.int64()) if pa.types.is_integer(column.type) else column


def _iso_text(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds")
