"""Holds the bookmark of a read that is under way. The functions of `advance` make each change."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync import advance
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.events import Checkpoint, Event, Rows, Timing
from tap_atlassian_datalake.sync.ledger import LedgerSession
from tap_atlassian_datalake.sync.scan import AliasRows


class Progress:
    """How far the read of one snapshot has come."""

    def __init__(self, start: Bookmark, session: LedgerSession, *, appends: bool) -> None:
        """A stream that has no key `appends`: its target would add a row that is sent again."""
        self._session, self._appends = session, appends
        self._bookmark = session.commit(start)
        # Only ever appended to or replaced, so a checkpoint can keep the list and its length.
        self._delivered = list(start.delivered.files)
        self._has_repeats = self._has_sent_rows = False

    def checkpoint(self, timing: Timing = Timing.WHEN_AFFORDABLE) -> Checkpoint:
        """Capture the read as it stands."""
        bookmark, files, count = self._bookmark, self._delivered, len(self._delivered)
        has_repeats = self._has_repeats
        if bookmark.unfinished is None:
            return Checkpoint(lambda: bookmark, timing)
        return Checkpoint(
            lambda: advance.after_files(bookmark, files[:count], has_duplicates=has_repeats), timing
        )

    def reached(self) -> Bookmark:
        """Give the bookmark as it stands."""
        return self.checkpoint().bookmark()

    def begin(
        self, delivered: Iterable[SharedFile], listed_files: int, *, has_repeats: bool
    ) -> Iterator[Event]:
        """Take what the key columns have shown, and yield the checkpoint that precedes the rows."""
        self._delivered, self._has_repeats = [file.digest for file in delivered], has_repeats
        history = replace(self._bookmark.history, listed_files=listed_files)
        self._bookmark = replace(self._bookmark, history=history)
        # With no key, an unfinished read cannot go on, so it counts as begun only at its first row.
        if not self._appends:
            yield self.checkpoint(Timing.START_OF_READ)

    def note_rows(self, *, newest_stamp: datetime | None = None, live_rows: int = 0) -> None:
        """Add some rows' newest stamp, or their count."""
        self._bookmark = advance.after_rows(
            self._bookmark, newest_stamp=newest_stamp, live_rows=live_rows
        )

    def send(self, batches: Iterable[AliasRows]) -> Iterator[Event]:
        """Yield the rows as events, and then put the ledger's new position in the bookmark."""
        for alias, batch in batches:
            if self._appends and not self._has_sent_rows:
                yield self.checkpoint(Timing.NOW)
            self._has_sent_rows = True
            rows = Rows(alias, batch, self._bookmark.activation_version)
            if rows.tombstones and (due := advance.before_tombstones(self._bookmark)):
                self._bookmark = due
                yield self.checkpoint()
            yield rows
        self._bookmark = self._session.commit(self._bookmark)

    def deliver(self, files: Iterable[SharedFile]) -> Iterator[Event]:
        """Count files whose rows have all been sent, and yield a checkpoint that has them."""
        self._delivered += [file.digest for file in files]
        if self._has_sent_rows or not self._appends:
            yield self.checkpoint()
