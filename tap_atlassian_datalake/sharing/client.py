"""Calls the sharing server's API, to list tables and to get their metadata and files."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import requests

from tap_atlassian_datalake.errors import (
    CredentialsError,
    SettingsError,
    TableError,
    keep_secret,
    quoted,
)
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing import protocol
from tap_atlassian_datalake.sharing.auth import Authorization
from tap_atlassian_datalake.sharing.profile import NEW_CREDENTIALS, Profile
from tap_atlassian_datalake.sharing.protocol import Reply, SharedFile, TableHead, TableName
from tap_atlassian_datalake.sharing.refusals import CHECK_TABLE, DIRECTORY_ONLY, refusal
from tap_atlassian_datalake.sharing.transport import Transport, describe

logger = logging.getLogger(__name__)

_API = "the sharing API"
_CAPABILITIES_HEADER = "delta-sharing-capabilities"
# Databricks refuses even a metadata call unless it declares the table's reader features.
_CAPABILITIES = (
    "responseformat=delta,parquet;"
    f"readerfeatures={','.join(sorted(protocol.READER_FEATURES))};"
    "includeendstreamaction=true"
)
_CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True)
class Listing:
    """The files of one snapshot. With a hint, the server may have left out files that fail it."""

    table: TableName
    hint: str | None
    head: TableHead
    files: tuple[SharedFile, ...]
    refresh_token: str | None = field(repr=False)


class LongListingError(Exception):
    """A file list is larger than the `most_bytes` that the caller allowed."""


class _NotFoundError(TableError):
    """The API answered 404."""


class SharingClient:
    """A client of one sharing server. It is safe to use from several threads."""

    def __init__(
        self, profile: Profile, settings: Settings, stats_column: str | None = None
    ) -> None:
        """Set up the client.

        `stats_column` is the lower-case name of the timestamp column whose maximum is read from
        each file's statistics.
        """
        from delta_sharing.rest_client import DataSharingRestClient

        self.profile = profile
        self.transport = Transport(settings)
        self._settings = settings
        self._stats_column = stats_column
        # These tables are still tried, since a server may give links that it does not advertise.
        self._directory_only: set[TableName] = set()
        self._authorization = Authorization(profile, self.transport)
        self._headers = {
            "User-Agent": f"{DataSharingRestClient.USER_AGENT} tap-atlassian-datalake",
            "Accept-Encoding": "gzip",
            _CAPABILITIES_HEADER: _CAPABILITIES,
        }

    def list_tables(self) -> list[TableName]:
        """List the tables of the shares and schemas that the settings name."""
        shares = [share["name"] for share in self._list("/shares", "name")]
        is_wanted_share = _matcher("shares", self._settings.shares, shares)
        tables = [
            table for share in filter(is_wanted_share, shares) for table in self._tables(share)
        ]
        if not tables:
            logger.warning("The share has no tables. Ask an organization admin to add data to it.")
        is_wanted_schema = _matcher("schemas", self._settings.schemas, [t.schema for t in tables])
        return [table for table in dict.fromkeys(tables) if is_wanted_schema(table.schema)]

    def read_head(self, table: TableName) -> TableHead:
        """Fetch a table's schema and features."""
        head = self._call("GET", table, "metadata").head
        if head.is_directory_only:
            self._directory_only.add(table)
        return head

    def list_files(
        self,
        table: TableName,
        hint: str | None,
        *,
        refresh_token: str | None = None,
        most_bytes: int | None = None,
    ) -> Listing:
        """List the newest snapshot's files, or those of the snapshot that a token pins."""
        # Asking for pages would switch the reference server to an engine that ignores the hint.
        body: dict[str, Any] = {"includeRefreshToken": True}
        if hint:
            body["jsonPredicateHints"] = hint
        if refresh_token:
            keep_secret(refresh_token)
            body["refreshToken"] = refresh_token
        page = first = self._call(
            "POST", table, "query", lists_every_file=not hint, most_bytes=most_bytes, json=body
        )
        files, next_refresh_token, seen = list(page.files), page.refresh_token, set[str]()
        while token := _new_page_token(page.next_page_token, seen):
            if most_bytes is not None:
                raise LongListingError
            # The server refuses both refresh fields beside a page token.
            body = {"pageToken": token, **({"jsonPredicateHints": hint} if hint else {})}
            page = self._call("POST", table, "query", earlier_head=first.head, json=body)
            if page.head.version not in {None, first.head.version}:
                raise TableError("the table changed between the pages of its file list. Run again.")
            files += page.files
            next_refresh_token = page.refresh_token or next_refresh_token
        unique = {file.digest: file for file in files}
        return Listing(table, hint, first.head, tuple(unique.values()), next_refresh_token)

    def _tables(self, share: str) -> list[TableName]:
        root = f"/shares/{_segment(share)}"
        try:
            items = list(self._list(f"{root}/all-tables", "schema", "name"))
        except _NotFoundError:
            # Not every server has that call, and the official client does without it too.
            schemas = [schema["name"] for schema in self._list(f"{root}/schemas", "name")]
            items = [
                {**item, "schema": schema}
                for schema in schemas
                for item in self._list(f"{root}/schemas/{_segment(schema)}/tables", "name")
            ]
        tables = {TableName(share, item["schema"], item["name"]): item for item in items}
        self._directory_only |= {
            name for name in tables if protocol.is_directory_only(tables[name])
        }
        return list(tables)

    def _list(self, path: str, *fields: str) -> Iterator[dict[str, Any]]:
        """Yield the items of every page of a list."""

        def fetch_page() -> tuple[list[dict[str, Any]], str | None]:
            query = f"?pageToken={_escaped(token)}" if token else ""
            with self._open("GET", path + query) as response:
                if response.status_code == HTTPStatus.FORBIDDEN:
                    raise _refused_credentials(response)
                _require_success(response, "Check the profile's endpoint.")
                return protocol.parse_page(b" ".join(_lines(response)), *fields)

        token, seen = None, set[str]()
        while True:
            items, next_token = self.transport.retrying(fetch_page)
            yield from items
            if not (token := _new_page_token(next_token, seen)):
                return

    def _call(  # noqa: PLR0913
        self,
        method: str,
        table: TableName,
        call: str,
        *,
        lists_every_file: bool = False,
        earlier_head: TableHead | None = None,
        most_bytes: int | None = None,
        **content: Any,
    ) -> Reply:
        """Make a table's `metadata` or `query` call, with retries, and parse its reply."""
        next_step = DIRECTORY_ONLY if table in self._directory_only else CHECK_TABLE

        def attempt() -> Reply:
            with self._open(method, f"{_table_path(table)}/{call}", **content) as response:
                _require_success(response, next_step)
                version = response.headers.get("delta-table-version", "").strip()
                return protocol.parse_reply(
                    _lines(response, most_bytes),
                    version=int(version) if version.isdecimal() else None,
                    # A metadata reply is whole once it has its metadata line.
                    end_promised=method == "POST" and _promises_end(response),
                    stats_column=self._stats_column,
                    lists_every_file=lists_every_file,
                    earlier_head=earlier_head,
                )

        return self.transport.retrying(attempt)

    @contextmanager
    def _open(self, method: str, path: str, **content: Any) -> Iterator[requests.Response]:
        """Send an authorized request. If an OAuth token is refused, try once with a new one."""
        url = self.profile.endpoint + path
        for is_last_try in (False, True):
            headers = {**self._headers, "Authorization": self._authorization.header()}
            with self.transport.open(_API, method, url, headers, **content) as response:
                if response.status_code != HTTPStatus.UNAUTHORIZED:
                    yield response
                    return
                if is_last_try or not self._authorization.discard(headers["Authorization"]):
                    raise _refused_credentials(response)


def _lines(response: requests.Response, most_bytes: int | None = None) -> Iterator[bytes]:
    received = 0
    for line in protocol.split_lines(response.iter_content(_CHUNK_BYTES)):
        received += len(line)
        if most_bytes is not None and received > most_bytes:
            raise LongListingError
        yield line


def _promises_end(response: requests.Response) -> bool:
    """Return whether the server says that its reply ends with an end-of-stream action."""
    granted = response.headers.get(_CAPABILITIES_HEADER, "").replace(" ", "").lower()
    return (
        "includeendstreamaction=true" in granted
        or response.headers.get("includeEndStreamAction", "").lower() == "true"
    )


def _require_success(response: requests.Response, next_step: str) -> None:
    if (status := response.status_code) != HTTPStatus.OK:
        error = refusal(f"{_API} answered {describe(response)}.", status, next_step)
        raise _NotFoundError(str(error)) if status == HTTPStatus.NOT_FOUND else error


def _refused_credentials(response: requests.Response) -> CredentialsError:
    return CredentialsError(
        f"{_API} refused the profile's credentials: {describe(response)}. "
        f"They may be revoked or expired. {NEW_CREDENTIALS}"
    )


def _new_page_token(page_token: str | None, seen: set[str]) -> str | None:
    """Record and return the next page's token, unless the server has sent it before."""
    if page_token in seen:
        raise TableError(
            "the server repeated a page token, so its list would never end. "
            "Report it to the share's provider."
        )
    if page_token:
        seen.add(page_token)
    return page_token


def _matcher(setting: str, wanted: Sequence[str], offered: Sequence[str]) -> Callable[[str], bool]:
    """Return a test for the names that a setting selects, after checking that they all exist."""
    known = {name.lower() for name in offered}
    if unknown := [name for name in wanted if name.lower() not in known]:
        raise SettingsError(
            f"`{setting}` names {quoted(unknown)}, which the profile cannot see. "
            f"Choose from {quoted(sorted(set(offered)))}."
        )
    chosen = {name.lower() for name in wanted} or known
    return lambda name: name.lower() in chosen


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="surrogatepass")


def _segment(name: str) -> str:
    """Escape a name so that it is one segment of a path, even if it is `..`."""
    text = _escaped(name)
    return text if text.strip(".") else text.replace(".", "%2E")


def _table_path(table: TableName) -> str:
    share, schema, name = map(_segment, (table.share, table.schema, table.name))
    return f"/shares/{share}/schemas/{schema}/tables/{name}"
