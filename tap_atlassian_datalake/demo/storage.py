"""Object storage in the manner of S3: signed links that expire, and ranges."""

import hmac
import re
import secrets
import time
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

from tap_atlassian_datalake.demo.loopback import Reply, Request
from tap_atlassian_datalake.demo.snapshot import Content, size_of

STORAGE_ROOT = "storage"
_CHUNK_BYTES = 1 << 20
_RANGE = re.compile(r"bytes=(?:(?P<first>\d+)-(?P<last>\d*)|-(?P<suffix>\d+))")


class Storage:
    """The objects to which links have been given out."""

    def __init__(self) -> None:
        self.signing_key = secrets.token_bytes(32)
        self._objects: dict[str, Content] = {}

    def link(self, name: str, content: Content, expires_ms: int) -> str:
        """Store an object and return the signed path and query that fetch it."""
        self._objects[name] = content
        # Delta Kernel takes a URL for a local path unless it sees a signature key that it knows.
        return (
            f"/{STORAGE_ROOT}/{quote(name)}"
            f"?Expires={expires_ms}&X-Amz-Signature={self._sign(name, str(expires_ms))}"
        )

    def respond(self, request: Request) -> Reply:
        """Answer a GET or HEAD for a link."""
        name = "/".join(request.segments[1:])
        expires_ms = request.parameters.get("Expires", "")
        signature = request.parameters.get("X-Amz-Signature", "")
        if not hmac.compare_digest(signature.encode(), self._sign(name, expires_ms).encode()):
            return storage_error(HTTPStatus.FORBIDDEN, "SignatureDoesNotMatch", "Bad signature")
        if int(expires_ms) <= time.time() * 1000:
            return storage_error(HTTPStatus.FORBIDDEN, "AccessDenied", "Request has expired")
        if "authorization" in request.headers:
            return storage_error(
                HTTPStatus.BAD_REQUEST, "InvalidArgument", "Only one auth mechanism allowed"
            )
        return _download(self._objects[name], request.headers.get("range", ""))

    def _sign(self, name: str, expires_ms: str) -> str:
        return hmac.digest(self.signing_key, f"{name}?{expires_ms}".encode(), "sha256").hex()


def storage_error(status: int, code: str, message: str) -> Reply:
    """Return a refusal in S3's form."""
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(status, {"Content-Type": "application/xml"}, body.encode())


def _download(content: Content, range_header: str) -> Reply:
    size = size_of(content)
    status, start, stop = HTTPStatus.OK, 0, size
    headers = {"Content-Type": "application/octet-stream", "Accept-Ranges": "bytes"}
    if wanted := _RANGE.fullmatch(range_header):
        start = int(wanted["first"] or max(size - int(wanted["suffix"]), 0))
        stop = min(int(wanted["last"] or size) + 1, size)
        if start >= stop:
            return storage_error(
                HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, "InvalidRange", "No such bytes"
            )
        status = HTTPStatus.PARTIAL_CONTENT
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    headers["Content-Length"] = str(stop - start)
    body = _stream(content, start, stop) if isinstance(content, Path) else content[start:stop]
    return Reply(status, headers, body)


def _stream(path: Path, start: int, stop: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for position in range(start, stop, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, stop - position))
