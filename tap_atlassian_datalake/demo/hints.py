"""File pruning by `jsonPredicateHints`, under the reference server's rules."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

from tap_atlassian_datalake.demo.snapshot import DataFile, Snapshot

_MayMatch = Callable[[DataFile], bool]

# The reference server wants the `T` and an offset with a colon, and keeps only milliseconds.
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)")


def _timestamp(text: str) -> datetime:
    if not (parts := _TIMESTAMP.fullmatch(text)):
        raise ValueError(text)
    moment = datetime.fromisoformat(parts[1] + parts[3].replace("Z", "+00:00"))
    return moment.replace(microsecond=int((parts[2] or "").ljust(3, "0")[:3]) * 1000)


# For each Delta type that a hint can name: the hint's word for it, and how to read a value.
_VALUE_TYPES: Mapping[str, tuple[str, Callable[[Any], Any]]] = {
    "boolean": ("bool", lambda value: str(value).lower() == "true"),
    "integer": ("int", int),
    "long": ("long", int),
    "float": ("float", float),
    "double": ("double", float),
    "string": ("string", str),
    "date": ("date", date.fromisoformat),
    "timestamp": ("timestamp", _timestamp),
}
# Whether a column that runs from `low` to `high` may hold a value that passes the comparison.
_COMPARISONS: Mapping[str, Callable[[Any, Any, Any], bool]] = {
    "equal": lambda low, high, value: low <= value <= high,
    "lessThan": lambda low, _, value: low < value,
    "lessThanOrEqual": lambda low, _, value: low <= value,
    "greaterThan": lambda _, high, value: high > value,
    "greaterThanOrEqual": lambda _, high, value: high >= value,
}


def prune(snapshot: Snapshot, hint: str | None) -> Sequence[DataFile]:
    """Return the files that may hold a matching row. A hint with any flaw is dropped whole."""
    if hint is None:
        return snapshot.files
    fields = json.loads(snapshot.metadata["schemaString"])["fields"]
    try:
        may_match = _compile(json.loads(hint), {field["name"].lower(): field for field in fields})
    except (AttributeError, LookupError, TypeError, ValueError):
        return snapshot.files
    return [file for file in snapshot.files if may_match(file)]


def _compile(node: Mapping[str, Any], fields: Mapping[str, Any]) -> _MayMatch:
    if node["op"] in {"and", "or"}:
        combine = all if node["op"] == "and" else any
        children = [_compile(child, fields) for child in node["children"]]
        return lambda file: combine(child(file) for child in children)
    if node["op"] in {"not", "isNull"}:
        return lambda _: True
    return _comparison(node, fields)


def _comparison(node: Mapping[str, Any], fields: Mapping[str, Any]) -> _MayMatch:
    compare = _COMPARISONS[node["op"]]
    column, literal = node["children"]
    field = fields[column["name"].lower()]
    value_type, parse = _VALUE_TYPES[field["type"]]
    if {column["valueType"], literal["valueType"]} != {value_type}:
        raise ValueError(value_type)
    value = parse(literal["value"])
    name = field.get("metadata", {}).get("delta.columnMapping.physicalName", field["name"])

    def may_match(file: DataFile) -> bool:
        try:
            low, high = _extremes(file, name)
            return compare(parse(low), parse(high), value)
        except (KeyError, TypeError, ValueError):
            return True  # Nothing usable is known about the file.

    return may_match


def _extremes(file: DataFile, name: str) -> tuple[Any, Any]:
    if value := file.partition_values.get(name):
        return value, value
    stats = json.loads(file.stats or "{}")
    return stats["minValues"][name], stats["maxValues"][name]
