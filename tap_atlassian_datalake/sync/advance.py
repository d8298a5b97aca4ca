"""How a bookmark changes while a read goes on, and when it ends. Nothing here does I/O."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from tap_atlassian_datalake.parsing import EARLIEST
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.bookmark import Activation, Bookmark, Cursor, Delivered
from tap_atlassian_datalake.sync.plan import Plan, look_back

MAX_DELIVERED_FILES = 20_000
# Activating this version removes only the rows that have no version, which are the tombstones.
LOWEST_ACTIVATION_VERSION = 1


def after_rows(
    bookmark: Bookmark, *, newest_stamp: datetime | None = None, live_rows: int = 0
) -> Bookmark:
    """Add some rows' newest stamp, or their count, to the unfinished read."""
    if (read := bookmark.unfinished) is None:
        return bookmark
    newest = max(filter(None, (newest_stamp, read.newest_stamp)), default=None)
    read = replace(read, newest_stamp=newest, live_rows=read.live_rows + live_rows)
    return replace(bookmark, unfinished=read)


def before_tombstones(bookmark: Bookmark) -> Bookmark | None:
    """Record that an activation is due to remove tombstones. None if there is nothing to record."""
    if bookmark.activation is None or bookmark.activation.due:
        return None
    return replace(bookmark, activation=replace(bookmark.activation, due=True))


def after_files(bookmark: Bookmark, digests: Iterable[str], *, has_duplicates: bool) -> Bookmark:
    """Record which files have been sent, and whether any key was repeated."""
    history = bookmark.history
    return replace(
        bookmark,
        delivered=Delivered(frozenset(digests), bookmark.delivered.since),
        history=replace(history, has_duplicates=history.has_duplicates or has_duplicates),
    )


def finish_read(
    bookmark: Bookmark, plan: Plan, files: Sequence[SharedFile], settings: Settings, now: datetime
) -> tuple[Bookmark, int | None]:
    """Give the bookmark after the last of these files, and any version to activate before it."""
    if (read := bookmark.unfinished) is None:
        return bookmark, None
    column, value, history = bookmark.cursor.column, bookmark.cursor.value, bookmark.history
    if column and read.newest_stamp:
        value = max(min(read.newest_stamp, now), value or EARLIEST)
    since = None
    if not plan.remembers_every_file:
        since = look_back(value, settings, now)
        listed_again = [file for file in files if column and file.may_hold(since)]
        files = heapq.nlargest(MAX_DELIVERED_FILES, listed_again, key=lambda file: file.size)
    if bookmark.in_whole_read:
        history = replace(history, whole_read_at=read.started_at, live_rows=read.live_rows)
    activation, to_activate = bookmark.activation, None
    if activation and activation.due and (activation.complete or bookmark.covers_every_row):
        # After a restore, live rows carry an older version, which the current one would remove.
        to_activate = LOWEST_ACTIVATION_VERSION if activation.complete else activation.version
        activation = Activation(activation.version, complete=True)
    done = replace(
        bookmark,
        cursor=Cursor(column, value),
        activation=activation,
        delivered=Delivered(frozenset(file.digest for file in files), since),
        unfinished=None,
        history=replace(history, synced_at=now),
        erasing=(),
    )
    return done, to_activate
