"""Reads and writes bookmarks as STATE holds them.

Every key is always written, and none is nested: Meltano merges the state of a full refresh into
the old one, so a key that was left out would come back.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from tap_atlassian_datalake.errors import StateError, quoted
from tap_atlassian_datalake.parsing import parse_timestamp
from tap_atlassian_datalake.sync.bookmark import (
    Activation,
    Bookmark,
    Cursor,
    Delivered,
    History,
    Scope,
    TargetColumn,
    UnfinishedRead,
)

# Each format adds keys, which are empty in older state until `singer/state_upgrade.py` fills them.
STATE_FORMAT = 4
_FORMAT_KEY = "state_format"
# Targets store activation versions as 64-bit integers.
_LARGEST_NUMBER = (1 << 63) - 2


def _checked(kind: type, wording: str, allows: Callable[[Any], bool] = lambda _: True) -> Any:
    def check(value: Any) -> Any:
        if type(value) is not kind or not allows(value):
            raise ValueError(f"it is not {wording}")
        return value

    return check


_text = _checked(str, "text")
_flag = _checked(bool, "true or false")
_number = _checked(int, "a whole number in range", lambda value: 0 <= value <= _LARGEST_NUMBER)
_format = _checked(int, "a format that a tap has written", lambda value: value > 0)
_read_kind = _checked(str, "`whole` or `incremental`", ("whole", "incremental").__contains__)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, _checked(list, "a list")(value)))


def _digests(value: Any) -> frozenset[str]:
    return frozenset(_text(value).split())


def _pairs(value: Any) -> tuple[tuple[str, ...], ...]:
    pair = _checked(list, "a pair", lambda items: list(map(type, items)) == [str, str])
    return tuple(tuple(pair(items)) for items in _checked(list, "a list")(value))


def _columns(value: Any) -> tuple[TargetColumn, ...]:
    columns = []
    for item in _checked(list, "a list")(value):
        match item:
            case [str(alias), str(kind), bool(sent), *names]:
                columns += [TargetColumn(alias, _text(name), kind, sent) for name in names]
            case [str(alias), str(name), str(kind), bool(sent)]:
                # Format 2 has one item for each column.
                columns.append(TargetColumn(alias, name, kind, sent))
            case _:
                raise ValueError("it is not a column")
    return tuple(sorted(columns))


def _grouped(columns: Iterable[TargetColumn]) -> list[list[Any]]:
    """Write one item for all the columns of a type. Meltano keeps a copy of every run's state."""
    groups: dict[tuple[str, str, bool], list[str]] = {}
    for column in columns:
        groups.setdefault((column.alias, column.type, column.sent), []).append(column.name)
    return [[*group, *names] for group, names in groups.items()]


class _Key(NamedTuple):
    # Empty for a field of the bookmark itself.
    part: str
    field: str
    parse: Callable[[Any], Any]


_KEYS = {
    "replication_key": _Key("cursor", "column", _text),
    "replication_key_value": _Key("cursor", "value", parse_timestamp),
    "synced_at": _Key("history", "synced_at", parse_timestamp),
    "whole_read_at": _Key("history", "whole_read_at", parse_timestamp),
    "resent_at": _Key("history", "resent_at", parse_timestamp),
    "table_version": _Key("history", "delta_version", _number),
    "file_list": _Key("history", "file_list", _text),
    "live_rows": _Key("history", "live_rows", _number),
    "repeats_seen": _Key("history", "has_duplicates", _flag),
    "listed_files": _Key("history", "listed_files", _number),
    "schema": _Key("history", "schema", _text),
    "version": _Key("activation", "version", _number),
    "version_complete": _Key("activation", "complete", _flag),
    "activation_due": _Key("activation", "due", _flag),
    "table_address": _Key("scope", "table_address", _text),
    "table_id": _Key("scope", "table_id", _text),
    "key": _Key("scope", "key", _texts),
    "columns": _Key("scope", "columns", _digests),
    "stream_map": _Key("scope", "stream_map", _text),
    "stream_map_order": _Key("scope", "stream_map_order", _text),
    "key_maps": _Key("scope", "key_maps", _pairs),
    "start_date": _Key("scope", "start_date", parse_timestamp),
    "workspace_ids": _Key("scope", "workspace_ids", _texts),
    "ledger_ignores": _Key("scope", "ledger_ignores", _texts),
    "target_columns": _Key("", "columns", _columns),
    "ledger": _Key("", "ledger", _texts),
    "erasing": _Key("", "erasing", _pairs),
    "loaded_before": _Key("", "loaded_before", parse_timestamp),
    "delivered": _Key("delivered", "files", _digests),
    "delivered_since": _Key("delivered", "since", parse_timestamp),
    "pending": _Key("unfinished", "kind", _read_kind),
    "pending_bound": _Key("unfinished", "lower_bound", parse_timestamp),
    "pending_started_at": _Key("unfinished", "started_at", parse_timestamp),
    "pending_newest": _Key("unfinished", "newest_stamp", parse_timestamp),
    "pending_live_rows": _Key("unfinished", "live_rows", _number),
}


def write_bookmark(bookmark: Bookmark) -> dict[str, Any]:
    """Flatten a bookmark."""
    entry: dict[str, Any] = {_FORMAT_KEY: bookmark.scope and STATE_FORMAT}
    for name, key in _KEYS.items():
        part = getattr(bookmark, key.part) if key.part else bookmark
        absent = False if key.part == "activation" and key.parse is _flag else None
        entry[name] = absent if part is None else _written(getattr(part, key.field))
    entry["target_columns"] = _grouped(bookmark.columns)
    return entry


def read_bookmarks(state: Any) -> dict[str, Bookmark]:
    """Check a whole state, and give each stream's bookmark."""
    state = _parsed("the state", state, _checked(dict, "an object")) or {}
    saved = _parsed("the state's `bookmarks`", state.get("bookmarks"), _checked(dict, "an object"))
    return {stream: _read_bookmark(stream, entry) for stream, entry in (saved or {}).items()}


def _read_bookmark(stream: str, entry: Any) -> Bookmark:
    entry = _parsed(f"the state of {stream}", entry, _checked(dict, "an object")) or {}
    number = _parsed(f"`{_FORMAT_KEY}` in the state of {stream}", entry.get(_FORMAT_KEY), _format)
    if number and number > STATE_FORMAT:
        raise StateError(
            f"the state of {stream} has `{_FORMAT_KEY}` {quoted(number)}, from a newer tap "
            f"than this one, which reads formats up to {STATE_FORMAT}. Upgrade the tap."
        )
    parts: dict[str, dict[str, Any]] = {key.part: {} for key in _KEYS.values()}
    for name, key in _KEYS.items():
        if entry.get(name) is not None and (number or key.part == "cursor"):
            what = f"`{name}` in the state of {stream}"
            parts[key.part][key.field] = _parsed(what, entry[name], key.parse)
    return Bookmark(
        Cursor(**parts["cursor"]),
        Scope(**parts["scope"]) if number else None,
        Activation(**parts["activation"]) if "version" in parts["activation"] else None,
        Delivered(**parts["delivered"]),
        UnfinishedRead(**parts["unfinished"]) if "kind" in parts["unfinished"] else None,
        History(**parts["history"]),
        **parts[""],
    )


def _parsed(what: str, value: Any, parse: Callable[[Any], Any]) -> Any:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise StateError(
            f"{what} is {quoted(value)}: {error}. "
            "Correct the state, or run with --full-refresh to start again."
        ) from None


def _written(value: Any) -> Any:
    match value:
        case datetime():
            return value.isoformat(timespec="microseconds")
        case frozenset():
            # One string is far cheaper than a list for Meltano and the target to copy and print.
            return " ".join(sorted(value))
        case tuple():
            return list(map(_written, value))
    return value
