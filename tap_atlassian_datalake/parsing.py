"""Parses JSON and timestamps that come from users' files and from servers' replies."""

import json
from datetime import datetime, timedelta, timezone
from typing import Any

from dateutil.parser import isoparser

MAX_NESTING = 200
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
EARLIEST = datetime.min.replace(tzinfo=timezone.utc)
LATEST = datetime.max.replace(tzinfo=timezone.utc)

# `datetime.fromisoformat` accepts different spellings on each Python version.
_ISO_8601 = isoparser(sep="T")
# White space, a byte order mark, a zero-width space, NUL padding and DOS's end of file.
_PADDING = " \t\r\n\xa0\ufeff\u200b\x00\x1a"


class TooDeepError(ValueError):
    """JSON is nested too deeply. The limit keeps recursion over it within Python's stack."""

    def __init__(self) -> None:
        super().__init__(f"it nests more than {MAX_NESTING} levels deep")


class EmptyError(ValueError):
    """There is no JSON, but at most white space and a byte order mark."""

    def __init__(self) -> None:
        super().__init__("it is empty")


def parse_json(text: str | bytes, *, strict: bool = True) -> Any:
    """Parse JSON. The ValueError for bad input never quotes it, since it may hold a secret."""
    try:
        value = json.loads(text, strict=strict)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise EmptyError from None
        where = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"it is not valid JSON ({error.msg}: {where})") from None
    except UnicodeError:
        raise ValueError("it is not UTF-8 or UTF-16 text") from None
    except RecursionError:
        raise TooDeepError from None
    if _depth(value) > MAX_NESTING:
        raise TooDeepError
    return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [node for node in level if isinstance(node, (dict, list))]:
        depth += 1
        level = [
            child for node in level for child in (node.values() if isinstance(node, dict) else node)
        ]
    return depth


def unpadded(text: str) -> str:
    """Strip the white space and the invisible characters that come along with pasted text."""
    return text.strip(_PADDING)


def parse_saved_object(content: str | bytes) -> dict[str, Any]:
    """Parse a JSON object from a file's bytes, or from text that a person pasted."""
    if isinstance(content, str):
        # `docker --env-file` and cmd.exe keep the quotes that a shell would remove.
        content = unpadded(content).strip("'")
    # A pasted value may bring its line break along, inside the quotes.
    value = parse_json(content, strict=False)
    if isinstance(value, str):  # Secret stores hand over a file as one JSON string.
        value = parse_json(unpadded(value), strict=False)
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")  # noqa: TRY004 - bad input, not a bad call
    return value


def parse_timestamp(text: Any) -> datetime:
    """Parse an ISO 8601 date or timestamp, and return it in UTC. With no zone, UTC is assumed."""
    try:
        # Databases write a space for the `T`, and a space or `UTC` for the zone.
        day, *time = str.upper(text).replace("UTC", "Z").replace("T", " ").split()
        moment = _ISO_8601.isoparse(f"{day}T{''.join(time) or '00'}")
    except (ValueError, TypeError, OverflowError):
        raise ValueError("it is not an ISO 8601 date or timestamp") from None
    return shifted(moment.replace(tzinfo=timezone.utc), -(moment.utcoffset() or timedelta(0)))


def shifted(moment: datetime, by: timedelta) -> datetime:
    """Add a timedelta to a datetime. On overflow, return the earliest or the latest datetime."""
    try:
        return moment + by
    except OverflowError:
        return LATEST if by > timedelta(0) else EARLIEST
