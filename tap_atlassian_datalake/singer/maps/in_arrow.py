"""Maps that copy, remove, hash or set whole columns, with the values that the SDK would give."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from singer_sdk.mapper import StreamMap

from tap_atlassian_datalake.delta.schema import arrow_type
from tap_atlassian_datalake.singer.json_schema import JsonSchema, json_types, stream_schema
from tap_atlassian_datalake.singer.maps.definitions import FILTER, Definition
from tap_atlassian_datalake.singer.maps.expressions import Copy, Digest, Expression
from tap_atlassian_datalake.singer.maps.output import MapOutput, failed_on_row
from tap_atlassian_datalake.singer.masks.text import hex_digests
from tap_atlassian_datalake.sync.json_text import json_values
from tap_atlassian_datalake.sync.spec import DELETED_AT, StreamSpec

_TEXT = {"type": {"string"}}
_CONSTANT_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


@dataclass(frozen=True)
class Constant:
    """The operation of an expression that gives every row the same value."""

    value: pa.Scalar


Operation = Copy | Digest | Constant


@dataclass(frozen=True)
class ArrowMap(MapOutput):
    """A map that is computed on whole columns. A stream with no map is one with no operations."""

    # By output column. Columns that have no operation are sent unchanged.
    operations: Mapping[str, Operation]

    by_row = False

    def apply(
        self, batch: pa.RecordBatch, *, filtered_as_deleted: datetime | None = None
    ) -> pa.RecordBatch:
        """Return the mapped rows, with every column of the schema."""
        del filtered_as_deleted
        return self._mapped(batch, self.schema["properties"])

    def keys(
        self, batch: pa.RecordBatch, *, filtered_as_deleted: datetime | None = None
    ) -> pa.RecordBatch:
        """Return the rows' mapped keys."""
        del filtered_as_deleted
        return self._mapped(batch, [*self.key, DELETED_AT])

    def keys_by_position(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.Array]:
        """Return the rows' keys and positions. With no filter, no row is left out."""
        return self.keys(batch), pa.array(np.arange(batch.num_rows))

    def _mapped(self, batch: pa.RecordBatch, names: Iterable[str]) -> pa.RecordBatch:
        return self._checked({name: self._column(batch, name) for name in names})

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        if (operation := self.operations.get(name)) is None:
            return self.masks.column(batch, name)
        is_live = batch[DELETED_AT].is_null()
        if isinstance(operation, Constant):
            values = pa.repeat(operation.value, batch.num_rows)
        else:
            values = self.masks.column(batch, operation.column)
        if isinstance(operation, Digest):
            if not operation.allows_null and pc.and_(is_live, values.is_null()).true_count:
                raise failed_on_row(f"{operation.algorithm} of a null `{operation.column}`")
            values = _digests(json_values(values), operation)
        if name in self.key or not is_live.false_count:
            return values
        # In a tombstone, every computed column outside the key is null.
        return values.take(_positions_where(is_live))


def column_operations(
    spec: StreamSpec, definition: Definition, stream_map: StreamMap
) -> dict[str, Operation] | None:
    """Translate a map into an operation for each column, or return None if the SDK must run it.

    The SDK must run a filter, any other expression, and a map whose SCHEMA gives a column another
    type than its Arrow values would have.
    """
    expressions = {name: text for name, text in definition.columns.items() if text is not None}
    uses_deleted_at = DELETED_AT in (*expressions, *(stream_map.transformed_key_properties or ()))
    # The SDK also drops a record that is left with no column.
    is_empty = set(stream_map.transformed_schema["properties"]) == {DELETED_AT}
    if definition.entries.get(FILTER) is not None or uses_deleted_at or is_empty:
        return None
    source = stream_schema(spec.selected, spec.key)["properties"]
    columns = [field.name for field in spec.selected]
    operations: dict[str, Operation] = {}
    for name, schema in stream_map.transformed_schema["properties"].items():
        declared = _without_null(schema)
        keeps_type = name in source and declared == _without_null(source[name])
        text = expressions.get(name)
        if text is None or (text == name and Expression(text, name, columns).operation):
            # Flattening makes new columns of a struct, and text of an array or a map.
            if not keeps_type:
                return None
            continue
        expression = Expression(text, name, columns)
        operation: Operation | None = expression.operation
        match operation:
            case Copy(column) if declared == _without_null(source[column]):
                pass
            case Digest(column) if declared == _TEXT and "string" in source[column]["type"]:
                pass
            case None if expression.is_constant:
                own = [arrow_type(f.type, name) for f in spec.fields(name) if keeps_type]
                operation = _constant(stream_map, name, columns, declared, *own)
            case _:
                operation = None
        if operation is None:
            return None
        operations[name] = operation
    return operations


def _constant(
    stream_map: StreamMap,
    name: str,
    columns: Sequence[str],
    declared: JsonSchema,
    column_type: pa.DataType | None = None,
) -> Constant | None:
    """Have the SDK evaluate a constant once. On a failure, the first row reports the error."""
    with suppress(Exception):
        value = (stream_map.transform(dict.fromkeys(columns, "text")) or {})[name]
        if value is None and (column_type or declared == _TEXT):
            return Constant(pa.scalar(None, column_type or pa.string()))
        if declared == {"type": {_CONSTANT_TYPES.get(type(value))}}:
            return Constant(pa.scalar(value))
    return None


def _without_null(schema: JsonSchema) -> dict[str, Any]:
    """Return a schema with no null type, which the SDK adds to every column that a map names."""
    return {**schema, "type": json_types(schema)}


def _positions_where(mask: pa.Array) -> pa.Array:
    """Return indices for `take` that keep the rows where `mask` is true, and null the others."""
    return pc.if_else(mask, np.arange(len(mask)), None)


def _digests(texts: pa.Array, digest: Digest) -> pa.Array:
    if digest.empty_as_null:
        # `if_else` with a scalar gives wrong text for a slice of a string array.
        texts = texts.take(_positions_where(pc.not_equal(texts, "")))
    return hex_digests(texts, digest.algorithm)
