"""Faults for the `share` fixture, and matchers that choose the requests to suffer them.

    share.inject(faults.status(429, {"Retry-After": "1"}), on=faults.query, times=2)
    share.inject(faults.short_body, on=faults.download_of(file))
    share.always(faults.ignore_hints, on=faults.query)
    share.before(faults.data_file, table.compact, nth=2)
    share.before(faults.data_file, share.expire_links, nth=3)

A matcher is a function of a `Request`. A fault is a function of a `Request` and of `respond`,
which gives the reply that the request would have had; it returns a `Reply`.
"""

import json
import threading
import time
from dataclasses import replace
from http import HTTPStatus

from tap_atlassian_datalake.demo.loopback import Reply
from tap_atlassian_datalake.demo.server import CAPABILITIES_HEADER, api_error
from tap_atlassian_datalake.demo.storage import STORAGE_ROOT, storage_error

_OPENING_LINES = 2  # protocol and metadata


# Matchers


def anything(request):
    return True


def storage(request):
    return request.segments[0] == STORAGE_ROOT


def api(request):
    return not storage(request)


def listing(request):
    return api(request) and request.segments[-1] in {"shares", "schemas", "tables", "all-tables"}


def metadata(request):
    return api(request) and request.segments[-1] == "metadata"


def query(request):
    return api(request) and request.segments[-1] == "query"


def data_file(request):
    return storage(request) and request.segments[-1].endswith(".parquet")


def deletion_vector(request):
    return storage(request) and request.segments[-1].endswith(".bin")


def query_of(table_name):
    return lambda request: query(request) and request.segments[-2] == table_name


def storage_of(table):
    """Downloads of any file or deletion vector of a `Table`."""
    return lambda request: storage(request) and request.segments[1] == table.id


def download_of(file):
    """Downloads of one `DataFile`."""
    return lambda request: data_file(request) and file_id(request) == file.id


def file_id(request):
    """The id of the file that a storage request asks for."""
    return request.segments[-1].rpartition(".")[0]


# Faults for any request


def status(code, headers=None, body=None):
    """Answer with this status. The body defaults to an error in the API's or storage's form."""

    def fault(request, respond):
        error = storage_error if storage(request) else api_error
        reply = error(code, HTTPStatus(code).name, HTTPStatus(code).phrase)
        if body is not None:
            reply = Reply(code, body=body.encode() if isinstance(body, str) else body)
        return replace(reply, headers={**reply.headers, **(headers or {})})

    return fault


def reset(request, respond):
    """Drop the connection without a reply."""
    raise ConnectionResetError


def short_body(request, respond):
    """Announce the whole body, send half, and close the connection."""
    reply = respond(request)
    body = _body(reply)
    headers = {**reply.headers, "Content-Length": str(len(body)), "Connection": "close"}
    return Reply(reply.status, headers, body[: len(body) // 2])


def edit_body(edit):
    """Send `edit(body)` in place of the body, with HTTP framing to match."""

    def fault(request, respond):
        reply = respond(request)
        return _with_body(reply, edit(_body(reply)))

    return fault


def call(callback):
    """Call `callback()`, then answer as usual."""

    def fault(request, respond):
        callback()
        return respond(request)

    return fault


def latency(seconds):
    return call(lambda: time.sleep(seconds))


class Gate:
    """A fault that holds requests until `release()`, or until the server's faults are cleared."""

    def __init__(self):
        self._reached = threading.Event()
        self._released = threading.Event()

    def __call__(self, request, respond):
        self._reached.set()
        self._released.wait()
        return respond(request)

    def wait_until_reached(self, timeout=60):
        assert self._reached.wait(timeout), "no request reached the gate"

    def release(self):
        self._released.set()


def hang():
    """Never answer."""
    return Gate()


# Faults for storage


def ignore_range(request, respond):
    return respond(_without_header(request, "range"))


# Faults for lists, metadata calls and queries. Each leaves other requests alone.


def ignore_hints(request, respond):
    return respond(_without_options(request, "jsonPredicateHints"))


def no_refresh_tokens(request, respond):
    return respond(_without_options(request, "includeRefreshToken", "refreshToken"))


def ignore_capabilities(request, respond):
    """Be an old server: parquet format only, and no promise of an end action."""
    reply = respond(_without_header(request, CAPABILITIES_HEADER))
    return _without_header(reply, CAPABILITIES_HEADER)


def force_delta_format(*reader_features):
    """Answer in delta format, as if the client had also declared these features."""

    def fault(request, respond):
        declared = request.headers.get(CAPABILITIES_HEADER, "").lower()
        pairs = (entry.strip().partition("=") for entry in declared.split(";") if entry)
        entries = {name: value for name, _, value in pairs} | {"responseformat": "delta"}
        entries["readerfeatures"] = ",".join([entries.get("readerfeatures", ""), *reader_features])
        header = ";".join(f"{name}={value}" for name, value in entries.items())
        return respond(replace(request, headers={**request.headers, CAPABILITIES_HEADER: header}))

    return fault


def edit_actions(edit):
    """Send `edit(actions)` in place of the decoded lines of a metadata or query reply."""

    def fault(request, respond):
        reply = respond(request)
        if reply.status != 200 or not (query(request) or metadata(request)):
            return reply
        actions = edit([json.loads(line) for line in _body(reply).splitlines()])
        return _with_body(reply, "".join(f"{json.dumps(a)}\n" for a in actions).encode())

    return fault


def cut_file_list(keep, *, promised=True):
    """End the reply after `keep` files, with HTTP framing intact.

    Unless `promised`, the header does not announce the end action that is missing.
    """
    cut = edit_actions(lambda actions: _split(actions)[0][: _OPENING_LINES + keep])

    def fault(request, respond):
        reply = cut(request, respond)
        if promised or CAPABILITIES_HEADER not in reply.headers:
            return reply
        format_only = reply.headers[CAPABILITIES_HEADER].partition(";")[0]
        return replace(reply, headers={**reply.headers, CAPABILITIES_HEADER: format_only})

    return fault


def end_in_error(message="The query broke off.", *, keep=1, **fields):
    """End the reply after `keep` files with an `errorMessage` and any other `fields`."""
    end = {"endStreamAction": {"errorMessage": message, **fields}}
    return edit_actions(lambda actions: [*_split(actions)[0][: _OPENING_LINES + keep], end])


def paged_query(files_per_page):
    """Split query replies into pages, all of the first page's snapshot. Use with `always`."""
    pending = {}

    def fault(request, respond):
        if not query(request):
            return respond(request)
        token = request.json.get("pageToken")
        reply, start = pending[token] if token else (respond(request), _OPENING_LINES)

        def page(actions):
            lines, end = _split(actions)
            stop = start + files_per_page
            if stop < len(lines):
                end["nextPageToken"] = f"page-{len(pending)}-{id(reply)}"
                pending[end["nextPageToken"]] = reply, stop
            return [*lines[:_OPENING_LINES], *lines[start:stop], {"endStreamAction": end}]

        return edit_actions(page)(request, lambda _: reply)

    return fault


def repeat_page_token(request, respond):
    """Answer a list or a query with its first page and the same token. Use with `always`."""
    again = {"nextPageToken": "again"}
    if listing(request):
        edit = edit_body(lambda body: json.dumps(json.loads(body) | again).encode())
        return edit(replace(request, path=request.path.partition("?")[0]), respond)
    if query(request):
        edit = edit_actions(lambda actions: [*_split(actions)[0], {"endStreamAction": again}])
        return edit(request, respond)
    return respond(request)


def _split(actions):
    """The lines before the end action, and its content."""
    if "endStreamAction" in actions[-1]:
        return actions[:-1], actions[-1]["endStreamAction"]
    return actions, {}


def _body(reply):
    return reply.body if isinstance(reply.body, bytes) else b"".join(reply.body)


def _with_body(reply, body):
    return Reply(reply.status, {**reply.headers, "Content-Length": str(len(body))}, body)


def _without_header(message, name):
    return replace(message, headers={k: v for k, v in message.headers.items() if k != name})


def _without_options(request, *names):
    if not query(request):
        return request
    options = {name: value for name, value in request.json.items() if name not in names}
    return replace(request, body=json.dumps(options).encode())
