"""What state remembers about one stream, and how that is written and read."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from tap_atlassian_datalake.errors import StateError, quoted
from tap_atlassian_datalake.parsing import parse_timestamp

STATE_FORMAT = 1
_FORMAT_KEY = "state_format"
_STANDARD_KEYS = ("replication_key", "replication_key_value")
# Targets store versions as 64-bit integers.
_LARGEST_NUMBER = (1 << 63) - 2


def _of_type(kind: type, wording: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if type(value) is not kind or (
            isinstance(value, int) and not 0 <= value <= _LARGEST_NUMBER
        ):
            raise ValueError(f"it is not {wording}")
        return value

    return check


_text = _of_type(str, "text")
_flag = _of_type(bool, "true or false")
_number = _of_type(int, "a whole number in range")


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, _of_type(list, "a list")(value)))


def _digests(value: Any) -> frozenset[str]:
    return frozenset(_text(value).split())


def _known_format(value: Any) -> Any:
    if _number(value) != STATE_FORMAT:
        raise ValueError("no tap has written that format")
    return value


def _read_kind(value: Any) -> Any:
    if value not in ("whole", "incremental"):
        raise ValueError("it is neither `whole` nor `incremental`")
    return value


@dataclass(frozen=True)
class Bookmark:
    """One stream's state. Each field is a key of its own."""

    replication_key: str | None = None
    replication_key_value: datetime | None = None
    # None for no state, and for state that holds only the two standard keys.
    state_format: int | None = None

    # When the last finished read, and the last finished whole read, began.
    synced_at: datetime | None = None
    whole_read_at: datetime | None = None

    # The version that live rows carry. Complete once a read with no bound finished under it.
    version: int | None = None
    version_complete: bool = False
    activation_due: bool = False

    # What the target's copy was made from. A change calls for a whole read.
    table_id: str | None = None
    table_version: int | None = None
    key: tuple[str, ...] = ()
    columns: frozenset[str] = frozenset()
    stream_map: str | None = None
    start_date: datetime | None = None
    workspace_ids: tuple[str, ...] = ()
    # False if the table has rows and none is in those workspaces. None if it has no rows.
    workspace_match: bool | None = None

    # Files whose rows from `delivered_since` on have been sent.
    delivered: frozenset[str] = field(default=frozenset(), repr=False)
    delivered_since: datetime | None = None
    repeats_seen: bool = False

    # A read that has begun and not finished, with the newest stamp that it has passed.
    pending: str | None = None
    pending_bound: datetime | None = None
    pending_started_at: datetime | None = None
    pending_newest: datetime | None = None

    def to_state(self) -> dict[str, Any]:
        """Write every key, flat: Meltano merges the state of a full refresh into the old one."""
        return {key.name: _written(getattr(self, key.name)) for key in fields(self)}


_PARSERS: dict[object, Callable[[Any], Any]] = {
    str | None: _text,
    datetime | None: parse_timestamp,
    int | None: _number,
    bool: _flag,
    bool | None: _flag,
    tuple[str, ...]: _texts,
    frozenset[str]: _digests,
    # These keys hold less than their types allow.
    _FORMAT_KEY: _known_format,
    "pending": _read_kind,
}


def read_bookmarks(state: Any) -> dict[str, Bookmark]:
    """Check a whole state, and give each stream's bookmark."""
    if not isinstance(state, dict):
        raise _unreadable("the state", state, "it is not an object")
    saved = state.get("bookmarks")
    if saved is not None and not isinstance(saved, dict):
        raise _unreadable("the state's `bookmarks`", saved, "it is not an object")
    return {stream: _read_bookmark(stream, entry) for stream, entry in (saved or {}).items()}


def _read_bookmark(stream: str, entry: Any) -> Bookmark:
    if not isinstance(entry, dict):
        raise _unreadable(f"the state of {stream}", entry, "it is not an object")
    state_format = entry.get(_FORMAT_KEY)
    if type(state_format) is int and state_format > STATE_FORMAT:
        raise StateError(
            f"the state of {stream} has `{_FORMAT_KEY}` {quoted(state_format)}, from a newer tap "
            f"than this one, which reads format {STATE_FORMAT}. Upgrade the tap."
        )
    values = {}
    for key in fields(Bookmark):
        value = entry.get(key.name)
        if value is None or (state_format is None and key.name not in _STANDARD_KEYS):
            continue
        try:
            values[key.name] = _PARSERS.get(key.name, _PARSERS[key.type])(value)
        except ValueError as error:
            raise _unreadable(f"`{key.name}` in the state of {stream}", value, str(error)) from None
    return Bookmark(**values)


def _written(value: Any) -> Any:
    match value:
        case datetime():
            return value.isoformat(timespec="microseconds")
        case frozenset():
            # One string is far cheaper than a list for Meltano and the target to copy and print.
            return " ".join(sorted(value))
        case tuple():
            return list(value)
    return value


def _unreadable(what: str, value: Any, problem: str) -> StateError:
    return StateError(
        f"{what} is {quoted(value)}: {problem}. "
        "Correct the state, or run with --full-refresh to start again."
    )
