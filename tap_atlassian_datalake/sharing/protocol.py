"""Parses Delta Sharing's replies, in the `parquet` or the `delta` format, into plain values."""

import hashlib
import json
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

from tap_atlassian_datalake.errors import TableError, TransientError, excerpt, quoted
from tap_atlassian_datalake.parsing import TooDeepError, parse_json, parse_timestamp, shifted
from tap_atlassian_datalake.sharing.refusals import refusal

T = TypeVar("T")

MAX_LINE_BYTES = 16 * 1024 * 1024
READER_FEATURES = frozenset(
    {
        "columnmapping",
        "deletionvectors",
        "timestampntz",
        "typewidening",
        "typewidening-preview",
        # These allow variant columns, which are refused by name. The other columns can be read.
        "variantshredding",
        "variantshredding-preview",
        "varianttype",
        "varianttype-preview",
        # These concern the table's log, which only the server reads.
        "catalogmanaged",
        "catalogowned-preview",
        "v2checkpoint",
        "vacuumprotocolcheck",
    }
)
_NEWEST_READER_VERSION = 3
PHYSICAL_NAME = "delta.columnMapping.physicalName"


@dataclass(frozen=True)
class TableName:
    """A table's full name on the server."""

    share: str
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.share}.{self.schema}.{self.name}"


@dataclass(frozen=True)
class TableHead:
    """A table's metadata and protocol at one version."""

    id: str
    version: int | None
    schema: Any
    partition_columns: tuple[str, ...]
    column_mapping: str
    reader_version: int
    reader_features: tuple[str, ...]
    is_directory_only: bool = False
    comment: str | None = field(default=None, compare=False)

    def require_readable(self) -> None:
        """Refuse a table whose files may mean something that this reader does not know."""
        unknown = [name for name in self.reader_features if name.lower() not in READER_FEATURES]
        if self.reader_version > _NEWEST_READER_VERSION:
            unknown.append(f"minReaderVersion {self.reader_version}")
        if self.column_mapping not in {"none", "name", "id"}:
            unknown.append(f"column mapping mode {self.column_mapping}")
        if unknown:
            raise TableError(
                f"the table needs a Delta reader feature that the tap lacks: {', '.join(unknown)}. "
                "Upgrade the tap, or deselect the stream."
            )


@dataclass(frozen=True, slots=True)
class DeletionVector:
    """Where to find the positions of a file's deleted rows."""

    inline: bool
    url_or_data: str = field(repr=False)
    offset: int
    size: int
    cardinality: int


@dataclass(frozen=True, slots=True)
class SharedFile:
    """One Parquet file of a snapshot."""

    # Identifies the file in state. It stays the same for as long as the file's live rows do.
    digest: str
    # The same without the deletion vector, so it stays the same for as long as the bytes do.
    content_digest: str
    url: str = field(repr=False)
    size: int
    partition_values: Mapping[str, str | None] = field(hash=False)
    deletion_vector: DeletionVector | None
    row_count: int | None
    # An upper bound on the client's `stats_column`: every row has an earlier value there.
    # None if the file has no statistics for that column, or has nulls in it.
    stamps_before: datetime | None
    link_expires_ms: int | None

    @property
    def undeleted_rows(self) -> int | None:
        """The rows that its deletion vector leaves, or None if the file has no statistics."""
        deleted = self.deletion_vector.cardinality if self.deletion_vector else 0
        return None if self.row_count is None else max(self.row_count - deleted, 0)

    def may_hold(self, lower_bound: datetime | None) -> bool:
        """Return whether the file may have a row at or after the bound."""
        return lower_bound is None or self.stamps_before is None or self.stamps_before > lower_bound


@dataclass(frozen=True)
class Reply:
    """One reply to a metadata or query call."""

    head: TableHead
    files: tuple[SharedFile, ...]
    refresh_token: str | None = field(default=None, repr=False)
    next_page_token: str | None = None


def total_rows(files: Iterable[SharedFile]) -> int | None:
    """Add up the files' undeleted rows, or return None if a file has no statistics."""
    counts = [file.undeleted_rows for file in files]
    return None if None in counts else sum(filter(None, counts))


def comment_text(value: Any) -> str | None:
    """Return a table's or a column's comment as text that can be encoded, if there is one."""
    return value.encode(errors="replace").decode() or None if isinstance(value, str) else None


def short_digest(*parts: object) -> str:
    """Return a 64-bit digest of these values, as text that is short enough for state."""
    text = json.dumps(parts, sort_keys=True, default=str)
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return urlsafe_b64encode(digest).decode().rstrip("=")


def predicate_hint(column: str, lower_bound: datetime) -> str:
    """Return a `jsonPredicateHints` value that asks for files with rows at or after the bound."""
    # A server drops the whole hint if the zone is missing, and compares in milliseconds.
    literal = f"{lower_bound.replace(tzinfo=None).isoformat(timespec='seconds')}Z"
    children = [
        {"op": "column", "name": column, "valueType": "timestamp"},
        {"op": "literal", "value": literal, "valueType": "timestamp"},
    ]
    return json.dumps({"op": "greaterThanOrEqual", "children": children})


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split a body at line feeds only, since a JSON string may hold other Unicode line breaks."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if max(map(len, (rest, *lines))) > MAX_LINE_BYTES:
            raise TableError(
                f"the server sent a reply line over the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "Check that the profile's endpoint is a Delta Sharing server."
            )
        yield from lines
    yield rest


def parse_reply(  # noqa: PLR0913
    lines: Iterable[bytes],
    *,
    version: int | None,
    end_promised: bool,
    stats_column: str | None = None,
    lists_every_file: bool = False,
    earlier_head: TableHead | None = None,
) -> Reply:
    """Read a reply to its end, and refuse one that was cut short."""
    protocol: dict[str, Any] | None = None
    end: dict[str, Any] | None = None
    head, files, table_files = earlier_head, [], 0
    stats_name = _physical_name(head, stats_column) if head else None
    for action in map(_action, filter(bytes.strip, lines)):
        if end is not None:
            raise _malformed("a line follows the end-of-stream action")
        if "file" in action:
            if head is None:
                raise _malformed("a file comes before the table's metadata")
            files.append(_file(_field(action, "file", dict), stats_name))
        elif "protocol" in action:
            protocol = _field(action, "protocol", dict)
        elif "metaData" in action:
            metadata = _field(action, "metaData", dict)
            head = _head(protocol, metadata, version)
            table_files = _optional(metadata, "numFiles", int) or 0
            stats_name = _physical_name(head, stats_column)
        elif "endStreamAction" in action:
            end = _end(_field(action, "endStreamAction", dict))
        elif action.keys() & {"add", "remove", "cdf", "queryStatus", "errorCode", "error"}:
            # Unknown actions are ignored, but ignoring one of these would lose rows.
            raise _malformed(f"a snapshot has no place for {quoted(list(action))}")
    if head is None or (end_promised and end is None):
        raise TransientError("the server's reply was cut short before its end-of-stream action.")
    _require_file_count(files, table_files if lists_every_file and end is None else 0)
    _require_distinct_ids(files)
    end = end or {}
    return Reply(
        head,
        tuple(files),
        _optional(end, "refreshToken", str),
        _optional(end, "nextPageToken", str),
    )


def parse_page(body: bytes, *fields: str) -> tuple[list[dict[str, Any]], str | None]:
    """Return a page's items and the next page's token. Each item has text in these `fields`."""
    page = _action(body)
    if page.keys() & {"errorCode", "error"}:
        raise _malformed("a list holds an error in place of its items")
    items = _optional(page, "items", list) or []
    for item in items:
        for name in fields:
            _field(item, name, str)
    return items, _optional(page, "nextPageToken", str)


def is_directory_only(table: Mapping[str, Any]) -> bool:
    """Return whether a table's list item or metadata offers cloud credentials, but no links."""
    modes = table.get("accessModes")
    return isinstance(modes, list) and "dir" in modes and "url" not in modes


def _action(line: bytes) -> dict[str, Any]:
    try:
        action = parse_json(line)
    except TooDeepError as error:
        raise _malformed(str(error)) from None
    except ValueError as error:
        raise TransientError(f"the server's reply was cut short or damaged: {error}.") from None
    if not isinstance(action, dict):
        raise _malformed("a line is not a JSON object")
    # Some servers write every kind of action on each line, all but one as null.
    return {name: value for name, value in action.items() if value is not None} or action


def _end(action: dict[str, Any]) -> dict[str, Any]:
    message, status = action.get("errorMessage"), action.get("httpStatusErrorCode")
    if message is not None or status:
        reason = excerpt(str(message or status)).rstrip(".")
        if type(status) is not int or status < HTTPStatus.BAD_REQUEST:
            status = HTTPStatus.INTERNAL_SERVER_ERROR
        raise refusal(f"the server's reply ended in an error: {reason}.", status)
    return action


def _require_file_count(files: list[SharedFile], count: int) -> None:
    if len(files) < count:
        raise TransientError(
            f"the server's reply was cut short at {len(files)} of the table's {count} files."
        )


def _require_distinct_ids(files: list[SharedFile]) -> None:
    """Refuse two files with one digest: the second would be skipped as already read."""
    links: dict[str, str] = {}
    for file in files:
        first = links.setdefault(file.digest, file.url)
        if first != file.url and first.partition("?")[0] != file.url.partition("?")[0]:
            raise _malformed("two files have the same id")


def _head(
    protocol: dict[str, Any] | None, wrapper: dict[str, Any], version: int | None
) -> TableHead:
    if protocol is None:
        raise _malformed("it has no protocol line")
    protocol = _optional(protocol, "deltaProtocol", dict) or protocol
    metadata = _optional(wrapper, "deltaMetadata", dict) or wrapper
    try:
        schema = parse_json(_field(metadata, "schemaString", str))
    except ValueError as error:
        raise _malformed(f"the table's schema cannot be read, as {error}") from None
    configuration = _optional(metadata, "configuration", dict) or {}
    return TableHead(
        id=_field(metadata, "id", str),
        version=_optional(wrapper, "version", int) if version is None else version,
        schema=schema,
        partition_columns=tuple(map(str, _optional(metadata, "partitionColumns", list) or ())),
        column_mapping=str(configuration.get("delta.columnMapping.mode", "none")).lower(),
        reader_version=_field(protocol, "minReaderVersion", int),
        reader_features=tuple(map(str, _optional(protocol, "readerFeatures", list) or ())),
        is_directory_only=is_directory_only(wrapper),
        comment=comment_text(metadata.get("description")),
    )


def _physical_name(head: TableHead, name: str | None) -> str | None:
    """Return a column's name in the Parquet files, which is also its name in statistics."""
    try:
        column = next(f for f in head.schema["fields"] if f["name"].lower() == name)
        physical = head.column_mapping != "none" and column["metadata"].get(PHYSICAL_NAME)
        return str(physical or column["name"])
    except (StopIteration, LookupError, TypeError, AttributeError):
        return None


def _file(action: dict[str, Any], stats_column: str | None) -> SharedFile:
    if (single := _optional(action, "deltaSingleAction", dict)) is not None:
        entry = _field(single, "add", dict)
        url = _link(entry, "path")
    else:
        entry, url = action, _link(action, "url")
    size = _count(entry, "size")
    partition_values = _optional(entry, "partitionValues", dict) or {}
    if not all(value is None or isinstance(value, str) for value in partition_values.values()):
        raise _malformed("a partition value is not text")

    identity: list[object] = [_field(action, "id", str), size]
    vector, content_digest = None, short_digest(*identity)
    if (descriptor := _optional(entry, "deletionVector", dict)) is not None:
        # A file keeps its id when its deletion vector changes.
        vector = _deletion_vector(descriptor)
        place = vector.url_or_data if vector.inline else urlsplit(vector.url_or_data).path
        identity += [action.get("deletionVectorFileId") or place, vector.offset, vector.cardinality]
    row_count, stamps_before = _statistics(entry.get("stats"), stats_column)
    return SharedFile(
        digest=short_digest(*identity) if vector else content_digest,
        content_digest=content_digest,
        url=url,
        size=size,
        partition_values=partition_values,
        deletion_vector=vector,
        row_count=row_count,
        stamps_before=stamps_before,
        link_expires_ms=_optional(action, "expirationTimestamp", int),
    )


def _deletion_vector(descriptor: dict[str, Any]) -> DeletionVector:
    storage = _field(descriptor, "storageType", str)
    if storage not in {"i", "p"}:
        raise _malformed("a deletion vector is neither inline nor behind a link")
    inline = storage == "i"
    place = "pathOrInlineDv"
    return DeletionVector(
        inline=inline,
        url_or_data=_field(descriptor, place, str) if inline else _link(descriptor, place),
        # A vector file's first byte is its format version.
        offset=1 if descriptor.get("offset") is None else _count(descriptor, "offset"),
        size=_count(descriptor, "sizeInBytes"),
        cardinality=_count(descriptor, "cardinality"),
    )


def _statistics(text: Any, column: str | None) -> tuple[int | None, datetime | None]:
    """Return a file's row count and `stamps_before`. A missing or unreadable one is None."""
    row_count = None
    try:
        stats = json.loads(text)
        row_count = stats.get("numRecords") if type(stats.get("numRecords")) is int else None
        if stats.get("nullCount", {}).get(column):
            return row_count, None
        newest = stats["maxValues"][column]
        # Delta cuts statistics to milliseconds, so round the maximum up.
        step = timedelta(milliseconds=1) if "." in newest else timedelta(seconds=1)
        return row_count, shifted(parse_timestamp(newest), step)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return row_count, None


def _link(parent: dict[str, Any], name: str) -> str:
    url = _field(parent, name, str)
    try:
        # Leave out the query string, which is most of a link and is slow to split.
        parts = urlsplit(url.partition("?")[0])
        usable = parts.scheme in {"http", "https"} and parts.hostname
    except ValueError:
        usable = False
    if not usable:
        raise _malformed(f"`{name}` is not an http or https link")
    return url


def _count(parent: dict[str, Any], name: str) -> int:
    if not 0 <= (value := _field(parent, name, int)) < 1 << 63:
        raise _malformed(f"`{name}` is out of range")
    return value


def _field(parent: Any, name: str, kind: type[T]) -> T:
    if (value := _optional(parent, name, kind)) is None:
        raise _malformed(f"`{name}` is missing")
    return value


def _optional(parent: Any, name: str, kind: type[T]) -> T | None:
    value = parent.get(name) if isinstance(parent, dict) else None
    if value is not None and type(value) is not kind:
        raise _malformed(f"`{name}` has the wrong type")
    return value


def _malformed(problem: str) -> TableError:
    return TableError(
        f"the server's reply breaks the Delta Sharing protocol: {problem}. "
        "Run again, and report it to the share's provider if it lasts."
    )
