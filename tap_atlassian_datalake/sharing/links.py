"""Renews the signed links to a snapshot's files, which expire during a long read."""

import logging
import threading
import time

from tap_atlassian_datalake.errors import SnapshotMovedError, TableError
from tap_atlassian_datalake.sharing.client import Listing, SharingClient
from tap_atlassian_datalake.sharing.protocol import SharedFile

logger = logging.getLogger(__name__)

_MAX_RENEWALS_WITHOUT_PROGRESS = 2
# A link that seems to expire sooner points to a wrong clock. Trusting that expiry would cause a
# renewal for every file.
_SHORTEST_TRUSTED_LIFE_SECONDS = 10


class Links:
    """The newest links to one listing's files. Download threads share it."""

    def __init__(self, client: SharingClient, listing: Listing, *, pinned: bool) -> None:
        """Start with a listing's links.

        If `pinned`, new links are accepted only from a listing that still has all of these files.
        """
        self._client = client
        self._first = listing
        self._pinned = pinned
        self._lock = threading.Lock()
        self._renewals_without_progress = 0
        self._refresh_token: str | None = None
        self._renew_at: float | None = None
        self._files = self._use_listing(listing)

    def current(self, file: SharedFile) -> SharedFile:
        """Return the file with its newest links."""
        with self._lock:
            # A refresh token expires with its links, and only it can renew the same snapshot.
            if self._renew_at is not None and time.time() >= self._renew_at:
                self._renew_early()
            if file.digest not in self._files:
                raise SnapshotMovedError("a file left the table during the read.")
            return self._files[file.digest]

    def renew_after_refusal(self, refused: SharedFile) -> bool:
        """Renew the links, unless another thread just did. Return False if renewals do not help."""
        with self._lock:
            if self._files.get(refused.digest) is refused:
                if self._renewals_without_progress >= _MAX_RENEWALS_WITHOUT_PROGRESS:
                    return False
                self._renewals_without_progress += 1
                self._files = self._renew()
            return True

    def note_progress(self) -> None:
        """Record that storage served some bytes, so the last renewal was of use."""
        self._renewals_without_progress = 0

    def _renew_early(self) -> None:
        """Renew the links before they expire. If that fails, keep the old ones."""
        self._renew_at = None
        try:
            # A file that has left the table can be read for as long as its old link works.
            self._files |= self._renew()
        except TableError as error:
            logger.info("%s: keeping links that still work: %s", self._first.table.name, error)

    def _renew(self) -> dict[str, SharedFile]:
        """List the files again, and return them by digest, or nothing if the table has moved on."""
        logger.info("%s: renewing the links to its files.", self._first.table.name)
        first, listing = self._first, self._list_again()
        # The Delta version proves nothing: a view's files change while its version stays.
        gone = {file.digest for file in first.files} - {file.digest for file in listing.files}
        if listing.head.id != first.head.id or (self._pinned and gone):
            return {}
        return self._use_listing(listing)

    def _list_again(self) -> Listing:
        table, hint = self._first.table, self._first.hint
        if self._refresh_token:
            try:
                return self._client.list_files(table, hint, refresh_token=self._refresh_token)
            except TableError as error:
                logger.info("%s: asking afresh, as the refresh was refused: %s", table.name, error)
        return self._client.list_files(table, hint)

    def _use_listing(self, listing: Listing) -> dict[str, SharedFile]:
        """Schedule a renewal for half of the links' life, and return the files by digest."""
        self._refresh_token = listing.refresh_token
        self._renew_at = None
        expiry_ms = listing.files[0].link_expires_ms if listing.files else None
        if listing.refresh_token and expiry_ms:
            life = min(expiry_ms, 1 << 62) / 1000 - time.time()
            if life >= _SHORTEST_TRUSTED_LIFE_SECONDS:
                self._renew_at = time.time() + life / 2
        return {file.digest: file for file in listing.files}
