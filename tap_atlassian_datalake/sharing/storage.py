"""Downloads byte ranges from storage, and resumes after a broken connection or an expired link."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from http import HTTPStatus
from typing import IO

import requests

from tap_atlassian_datalake.errors import SnapshotMovedError, TableError, TransientError
from tap_atlassian_datalake.sharing.links import Links
from tap_atlassian_datalake.sharing.protocol import DeletionVector, SharedFile
from tap_atlassian_datalake.sharing.transport import Transport, describe, host_of

_CHUNK_BYTES = 256 * 1024
# S3 answers 400 for an expired session token and 403 for an expired signature.
_EXPIRED = {HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}
_GONE = {HTTPStatus.NOT_FOUND, HTTPStatus.GONE}
# A stored vector sits between a 4-byte length and a 4-byte checksum.
_VECTOR_FRAME_BYTES = 8
_CACHED_VECTORS = 64


@dataclass
class _Transfer:
    """The download of one byte range into `sink`. `position` is the next byte that it needs."""

    file: SharedFile
    link: Callable[[SharedFile], str]
    position: int
    end: int
    # The whole object's size, where the listing gives it.
    size: int | None
    sink: IO[bytes]


class Storage:
    """Reads the files of one listing. It is safe to use from several threads."""

    def __init__(self, transport: Transport, links: Links) -> None:
        self._transport = transport
        self._links = links
        self._abandoned = False
        # The ledger asks for a file's vector again, just after the file has been read.
        self.read_vector = lru_cache(_CACHED_VECTORS)(self._read_vector)

    def abandon(self) -> None:
        """End the transfers that are still running, as nobody will use them."""
        self._abandoned = True

    def copy(self, file: SharedFile, start: int, end: int, sink: IO[bytes]) -> None:
        """Write the file's bytes from `start` up to `end` at the sink's position."""
        self._download(_Transfer(file, lambda renewed: renewed.url, start, end, file.size, sink))

    def _read_vector(self, file: SharedFile, vector: DeletionVector) -> bytes:
        """Fetch a stored deletion vector, with its length before it and its checksum after it."""
        sink = io.BytesIO()
        end = vector.offset + vector.size + _VECTOR_FRAME_BYTES
        self._download(
            _Transfer(
                file,
                lambda renewed: (renewed.deletion_vector or vector).url_or_data,
                vector.offset,
                end,
                None,
                sink,
            )
        )
        return sink.getvalue()

    def _download(self, transfer: _Transfer) -> None:
        while transfer.position < transfer.end:
            self._transport.retrying(partial(self._advance, transfer))

    def _advance(self, transfer: _Transfer) -> None:
        """Make one request. One that breaks after some progress does not use up a retry."""
        if self._abandoned:
            raise TableError("the read was abandoned.")
        before = transfer.position
        try:
            self._request(transfer)
        except TransientError:
            if transfer.position == before:
                raise
        if transfer.position > before:
            self._links.note_progress()

    def _request(self, transfer: _Transfer) -> None:
        file = self._links.current(transfer.file)
        url = transfer.link(file)
        headers = {"Accept-Encoding": "identity"}
        if (transfer.position, transfer.end) != (0, transfer.size):
            headers["Range"] = f"bytes={transfer.position}-{transfer.end - 1}"
        with self._transport.open("storage", "GET", url, headers) as response:
            status = response.status_code
            if status in {HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT}:
                self._receive(transfer, response)
                return
            refusal = describe(response)
        if status in _GONE:
            raise SnapshotMovedError(f"a listed file is gone from storage: {refusal}.")
        if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise TransientError("a file on storage is shorter than its listed size.")
        if status not in _EXPIRED or not self._links.renew_after_refusal(file):
            renewed = " after its link was renewed" if status in _EXPIRED else ""
            raise TableError(
                f"storage refused a file with {refusal}{renewed}. "
                f"Check that this machine may reach {host_of(url)}."
            )

    def _receive(self, transfer: _Transfer, response: requests.Response) -> None:
        at, size = _offset_and_size(response)
        if None not in {size, transfer.size} and size != transfer.size:
            raise TransientError(
                f"a file on storage has a size of {size} bytes, not the listed {transfer.size}."
            )
        if at > transfer.position:
            raise TransientError("storage sent another range than the one asked for.")
        # A server that ignores Range starts at byte 0, so skip the bytes that are not wanted.
        for chunk in response.iter_content(_CHUNK_BYTES):
            wanted = memoryview(chunk)[max(transfer.position - at, 0) : max(transfer.end - at, 0)]
            transfer.sink.write(wanted)
            transfer.position += len(wanted)
            at += len(chunk)
            if at > transfer.end or self._abandoned:
                return
        if transfer.position < transfer.end:
            raise TransientError("a download from storage ended short of the file's listed size.")


def _offset_and_size(response: requests.Response) -> tuple[int, int | None]:
    """Return the offset at which the body starts, and the object's size if the reply has it."""
    if response.status_code == HTTPStatus.OK:
        length = response.headers.get("Content-Length", "")
        is_exact = length.isdecimal() and "Content-Encoding" not in response.headers
        return 0, int(length) if is_exact else None
    match = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    if match is None:
        raise TransientError("storage sent part of a file without saying which.")
    return int(match[1]), None if match[2] == "*" else int(match[2])
