"""Objects and arrays that a target stores in typed columns, and not as the JSON that it was sent.

BigQuery's target makes a RECORD of an object, and the Parquet target a column of each member.
Neither keeps everything that JSON tells apart, so both sides are reduced to what the target keeps.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tap_atlassian_datalake.copy.loaders import Loader
from tap_atlassian_datalake.copy.values import Kind, each_distinct, kind_of, respelled_timestamp

JsonSchema = Mapping[str, Any]
MemberPath = tuple[str, ...]


def reduced(texts: pa.Array, schema: JsonSchema, loader: Loader) -> pa.Array:
    """Respell a column of JSON texts without the differences that the loader does not keep."""

    def reduced_text(text: str) -> str | None:
        with suppress(ValueError):
            value = _reduced(json.loads(text), schema, loader)
            return None if value is None else json.dumps(value, sort_keys=True)
        return text

    return each_distinct(texts, reduced_text)


def leaves(schema: JsonSchema, path: MemberPath = ()) -> Iterator[tuple[MemberPath, JsonSchema]]:
    """Yield the path and schema of each value that gets a column when an object is flattened."""
    if not (members := schema.get("properties")):
        yield path, schema
        return
    for name, member in members.items():
        yield from leaves(member, (*path, name))


def assembled(columns: Mapping[MemberPath, pa.Array], schema: JsonSchema) -> pa.Array:
    """Put a flattened object together again, as JSON text. Paths start below the object."""
    objects: list[dict[str, Any]] = [{} for _ in next(iter(columns.values()))]
    schemas = dict(leaves(schema))
    for path, texts in columns.items():
        is_text = "string" in schemas[path].get("type", ())
        for root, text in zip(objects, texts.to_pylist(), strict=True):
            parent = root
            for name in path[:-1]:
                parent = parent.setdefault(name, {})
            parent[path[-1]] = text if is_text or text is None else _parsed(text)
    return pa.array(map(json.dumps, objects), pa.string())


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text


def _reduced(value: Any, schema: JsonSchema, loader: Loader) -> Any:
    if isinstance(value, dict) and (declared := schema.get("properties")):
        members = {k: _reduced(v, declared.get(k, {}), loader) for k, v in value.items()}
        members = {name: member for name, member in members.items() if member is not None}
        # Flattened, a null object and an object of nulls are the same row.
        return None if loader.flattens_objects and not members else members
    if isinstance(value, list):
        items = [_reduced(item, schema.get("items", {}), loader) for item in value]
        is_column = "array" in schema.get("type", ())
        return None if loader.stores_null_array_as_empty and is_column and not items else items
    if isinstance(value, str) and kind_of(schema) is Kind.TIMESTAMP:
        return respelled_timestamp(value)
    # BigQuery writes an integer as a string if a double could not hold it.
    is_quoted_integer = isinstance(value, str) and "integer" in schema.get("type", ())
    return _parsed(value) if is_quoted_integer else value
