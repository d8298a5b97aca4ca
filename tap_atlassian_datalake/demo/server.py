"""A Delta Sharing server for snapshot reads."""

import contextlib
import hashlib
import hmac
import json
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from itertools import chain
from typing import Any

from tap_atlassian_datalake.demo.actions import Action, file_action, table_actions
from tap_atlassian_datalake.demo.hints import prune
from tap_atlassian_datalake.demo.loopback import Reply, Request, listen
from tap_atlassian_datalake.demo.snapshot import Content, Snapshot, TableName
from tap_atlassian_datalake.demo.storage import STORAGE_ROOT, Storage

API_ROOT = "delta-sharing"
CAPABILITIES_HEADER = "delta-sharing-capabilities"
_VERSION_HEADER = "delta-table-version"


class _RefusalError(Exception):
    """A request that the protocol turns down. Its arguments are those of `api_error`."""


class SharingServer:
    """Shares `tables`, each a function that gives its newest snapshot.

    Every request, to the API or to storage, passes through `respond`.
    """

    def __init__(self, tables: Mapping[TableName, Callable[[], Snapshot]]) -> None:
        self.tables = dict(tables)
        self.token = secrets.token_urlsafe(24)
        self.storage = Storage()
        self.page_size = 500
        self.link_lifetime_seconds = 3600.0
        self.origin = ""
        self._pinned: dict[tuple[TableName, str], Snapshot] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Listen on loopback until the block ends."""
        with listen(self.respond) as self.origin:
            yield

    @property
    def profile(self) -> dict[str, Any]:
        """The content of a credentials file for this server."""
        return {
            "shareCredentialsVersion": 1,
            "endpoint": f"{self.origin}/{API_ROOT}",
            "bearerToken": self.token,
            "expirationTime": "9999-12-31T23:59:59.999Z",
        }

    def respond(self, request: Request) -> Reply:
        """Answer one request."""
        if request.segments[:1] == [STORAGE_ROOT]:
            return self.storage.respond(request)
        offered = request.headers.get("authorization", "")
        if not hmac.compare_digest(offered.encode(), f"Bearer {self.token}".encode()):
            return api_error(HTTPStatus.UNAUTHORIZED, "UNAUTHENTICATED", "Invalid bearer token")
        try:
            return self._route(request)
        except _RefusalError as refusal:
            return api_error(*refusal.args)

    def _route(self, request: Request) -> Reply:
        if request.segments[:2] != [API_ROOT, "shares"]:
            raise _not_found("No such endpoint")
        match request.method, request.segments[2:]:
            case "GET", []:
                shares = dict.fromkeys(name.share for name in self.tables)
                return self._page(request, [{"name": share} for share in shares])
            case "GET", [share, "schemas"]:
                schemas = dict.fromkeys(name[:2] for name in self._under(share))
                return self._page(request, [{"share": at, "name": name} for at, name in schemas])
            case "GET", [share, "all-tables"]:
                return self._page(request, _listing(self._under(share)))
            case "GET", [share, "schemas", schema, "tables"]:
                return self._page(request, _listing(self._under(share, schema)))
            case method, [share, "schemas", schema, "tables", table, call]:
                return self._table_call(request, self._under(share, schema, table)[0], method, call)
        raise _not_found("No such endpoint")

    def _under(self, *prefix: str) -> list[TableName]:
        wanted = [part.lower() for part in prefix]
        names = [
            name for name in self.tables if [part.lower() for part in name[: len(prefix)]] == wanted
        ]
        if not names:
            raise _not_found(f"{'.'.join(prefix)} does not exist")
        return names

    def _page(self, request: Request, items: Sequence[Mapping[str, str]]) -> Reply:
        token = request.parameters.get("pageToken", "0")
        limit = request.parameters.get("maxResults", str(self.page_size))
        if not (token.isdecimal() and limit.isdecimal()):
            raise _invalid("Bad pageToken or maxResults")
        stop = int(token) + min(int(limit), self.page_size)
        page: dict[str, Any] = {"items": items[int(token) : stop]}
        if stop < len(items):
            page["nextPageToken"] = str(stop)
        return _json_reply(HTTPStatus.OK, page)

    def _table_call(self, request: Request, name: TableName, method: str, call: str) -> Reply:
        match method, call:
            case "GET", "version":
                return Reply(headers={_VERSION_HEADER: str(self.tables[name]().version)})
            case "GET", "metadata":
                snapshot = self.tables[name]()
                response_format = _choose_format(request, snapshot)
                return _table_reply(request, snapshot, response_format, files=(), end={})
            case "POST", "query":
                return self._query(request, name)
        raise _not_found("No such endpoint")

    def _query(self, request: Request, name: TableName) -> Reply:
        options = _query_options(request)
        snapshot = self._snapshot(name, options.get("refreshToken"))
        response_format = _choose_format(request, snapshot)
        # Links expire in real time, as S3's do, whichever clock the tables follow.
        expires_ms = int((time.time() + self.link_lifetime_seconds) * 1000)
        table_id = snapshot.metadata["id"]

        def link(object_name: str, content: Content) -> str:
            return self.origin + self.storage.link(f"{table_id}/{object_name}", content, expires_ms)

        files = (
            file_action(file, response_format, link, expires_ms)
            for file in prune(snapshot, options.get("jsonPredicateHints"))
        )
        end: Action = {"minUrlExpirationTimestamp": expires_ms}
        if options.get("includeRefreshToken"):
            token = hashlib.sha256(f"{table_id}@{snapshot.version}".encode()).hexdigest()
            self._pinned[name, token] = snapshot
            end["refreshToken"] = token
        return _table_reply(request, snapshot, response_format, files, end)

    def _snapshot(self, name: TableName, refresh_token: str | None) -> Snapshot:
        if refresh_token is None:
            return self.tables[name]()
        if (name, refresh_token) not in self._pinned:
            raise _invalid("The refresh token is not valid for this table")
        return self._pinned[name, refresh_token]


def api_error(status: int, code: str, message: str) -> Reply:
    """Return a refusal in the protocol's form."""
    return _json_reply(status, {"errorCode": code, "message": message})


def _json_reply(status: int, value: Mapping[str, Any]) -> Reply:
    headers = {"Content-Type": "application/json; charset=utf-8"}
    return Reply(status, headers, json.dumps(value).encode())


def _not_found(message: str) -> _RefusalError:
    return _RefusalError(HTTPStatus.NOT_FOUND, "RESOURCE_DOES_NOT_EXIST", message)


def _invalid(message: str) -> _RefusalError:
    return _RefusalError(HTTPStatus.BAD_REQUEST, "INVALID_PARAMETER_VALUE", message)


def _listing(names: Sequence[TableName]) -> list[dict[str, str]]:
    return [{"name": name.table, "schema": name.schema, "share": name.share} for name in names]


def _query_options(request: Request) -> dict[str, Any]:
    try:
        options = dict(request.json)
    except (TypeError, ValueError):
        raise _invalid("The body is not a JSON object") from None
    if options.keys() & {"version", "timestamp", "startingVersion"}:
        raise _invalid("The table's history is not shared")
    return options


def _declared(request: Request, capability: str) -> set[str]:
    for entry in request.headers.get(CAPABILITIES_HEADER, "").lower().split(";"):
        name, _, values = entry.partition("=")
        if name.strip() == capability:
            return {value.strip() for value in values.split(",")}
    return set()


def _choose_format(request: Request, snapshot: Snapshot) -> str:
    formats = _declared(request, "responseformat")
    if "delta" not in formats:
        missing, chosen = snapshot.reader_features, "parquet"
    else:
        missing = snapshot.reader_features - _declared(request, "readerfeatures")
        chosen = "delta" if snapshot.reader_features or "parquet" not in formats else "parquet"
    if missing:
        code = "DS_UNSUPPORTED_DELTA_TABLE_FEATURES"
        message = f"{code}: The table needs these features: {', '.join(sorted(missing))}"
        raise _RefusalError(HTTPStatus.BAD_REQUEST, code, message)
    return chosen


def _table_reply(
    request: Request, snapshot: Snapshot, response_format: str, files: Iterable[Action], end: Action
) -> Reply:
    actions = chain(table_actions(snapshot, response_format), files)
    capabilities = f"responseformat={response_format}"
    end_is_promised = "true" in _declared(request, "includeendstreamaction")
    if end_is_promised:
        capabilities += ";includeendstreamaction=true"
    if end_is_promised or "refreshToken" in end:
        actions = chain(actions, [{"endStreamAction": end}])
    headers = {
        "Content-Type": "application/x-ndjson; charset=utf-8",
        _VERSION_HEADER: str(snapshot.version),
        CAPABILITIES_HEADER: capabilities,
    }
    return Reply(headers=headers, body="".join(f"{json.dumps(a)}\n" for a in actions).encode())
