"""The reasons for which a table is read as it is, and the tests that find them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum
from typing import NamedTuple

from tap_atlassian_datalake.parsing import EARLIEST
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sync.bookmark import Bookmark, Scope, TargetColumn
from tap_atlassian_datalake.sync.spec import StreamSpec, same_column_digests

# Clocks differ a little, and a scheduled job may start a little early.
CLOCK_TOLERANCE = timedelta(hours=1)


class Reason(Enum):
    """Why a table is read as it is. The wording goes to the log, `--plan` and `sync_runs`."""

    FINISHED = "the last read finished"
    UNFINISHED = "the last {} read did not finish"
    UNCHANGED = "the table has not changed since its last read"
    FULL_TABLE = "the stream is FULL_TABLE"

    NO_BOOKMARK = "there is no bookmark"
    OTHER_SHARE = "the table is another share's"
    RECREATED = "the table was recreated"
    METHOD_CHANGED = "the replication method changed"
    SETTING_CHANGED = "`{}` changed"
    MAP_CHANGED = "the stream's map changed"
    MAP_ORDER_CHANGED = "the order of the stream's maps changed"
    SELECTION_GAINED = "the selection gained {}"
    EARLIER_START = "`start_date` moved earlier"
    ACTIVATION_TURNED_ON = "`emit_activate_version_messages` was turned on"

    DAMAGED_COPY = "{}"
    RELOAD_FAILED = "a full refresh failed, or another pipeline has begun to use `ledger_path`"
    COLUMN_GAINED = "the target gains a column"
    COLUMN_ERASED = "the target's values of {} must be erased"
    RESEND_DAYS = "every row is sent again after `resend_days`"
    OVERWRITES = "the target overwrites its tables"
    MAY_OVERWRITE = "the target may overwrite its tables"

    NO_LEDGER = "state names no ledger"
    LOST_LEDGER = "the ledger cannot be used"
    KEYS_IN_DOUBT = "the ledger has keys in doubt"

    FUTURE_BOOKMARK = "the bookmark is in the future"
    BOOKMARK_REMOVED = "the bookmark was removed"
    LONG_GAP = "the last sync is older than `max_sync_gap_days`, so tombstones may have expired"
    CANNOT_RESUME = "the last read did not finish, and a stream with no key cannot resume"
    CHANGED_MIDWAY = "the table changed before its last read finished"
    FILE_LEFT = "a file that was sent has left the table"
    RESYNC_DAYS = "the last whole read is older than `full_resync_days`"
    RESYNC_ALWAYS = "`full_resync_days` is 0"


class Why(NamedTuple):
    """A reason, with the name or phrase that its wording takes."""

    reason: Reason
    detail: str = ""

    def __str__(self) -> str:
        return str(self.reason.value.format(self.detail))


def change_of_scope(saved: Bookmark, scope: Scope, spec: StreamSpec) -> Why | None:
    """Say why the copy in the target is not of what this run would send."""
    if (old := saved.scope) is None:
        usable = saved.cursor.value and spec.cursor and saved.cursor.column in {None, spec.cursor}
        return None if usable else Why(Reason.NO_BOOKMARK)
    gained = [
        ".".join(field.name for field in path)
        for path in spec.column_paths()
        if old.columns.isdisjoint(same_column_digests(path))
    ]
    return replacement(saved, spec) or _first_that_holds(
        (saved.cursor.column != spec.cursor, Why(Reason.METHOD_CHANGED)),
        (old.workspace_ids != scope.workspace_ids, Why(Reason.SETTING_CHANGED, "workspace_ids")),
        (old.stream_map != scope.stream_map, Why(Reason.MAP_CHANGED)),
        (old.stream_map_order != scope.stream_map_order, Why(Reason.MAP_ORDER_CHANGED)),
        (gained, Why(Reason.SELECTION_GAINED, ", ".join(gained))),
        (
            old.ledger_ignores not in {(), scope.ledger_ignores},
            Why(Reason.SETTING_CHANGED, "ledger_ignores"),
        ),
        ((scope.start_date or EARLIEST) < (old.start_date or EARLIEST), Why(Reason.EARLIER_START)),
    )


def replacement(saved: Bookmark, spec: StreamSpec) -> Why | None:
    """Say why this is not the table that was read before, so that its stamps may be older."""
    if saved.scope is None:
        return None
    version = spec.head.version
    went_back = version is not None and version < (saved.history.delta_version or 0)
    return _first_that_holds(
        (saved.scope.table_address != spec.address, Why(Reason.OTHER_SHARE)),
        (went_back or saved.scope.table_id != spec.head.id, Why(Reason.RECREATED)),
    )


def need_to_resend(
    saved: Bookmark,
    columns: Sequence[TargetColumn],
    erasing: Sequence[tuple[str, str]],
    settings: Settings,
    now: datetime,
) -> Why | None:
    """Say why even the rows that have not changed must be sent once more."""
    sent_before = {(old.alias, old.name) for old in saved.columns if old.sent}
    # The user may have dropped the column while it was not sent.
    has_gained = any(new.sent and (new.alias, new.name) not in sent_before for new in columns)
    lost = [name for alias, name in erasing if (alias, name) not in saved.erasing]
    is_due = settings.resend and is_older(saved.history.resent_at or now, settings.resend, now)
    return _first_that_holds(
        (sent_before and has_gained, Why(Reason.COLUMN_GAINED)),
        (lost, Why(Reason.COLUMN_ERASED, ", ".join(dict.fromkeys(lost)))),
        (is_due and not saved.in_whole_read, Why(Reason.RESEND_DAYS)),
    )


def target_overwrites(settings: Settings) -> Why | None:
    """Say why the target may keep only the rows of one run."""
    return _first_that_holds(
        (settings.target_overwrites, Why(Reason.OVERWRITES)),
        (settings.target_may_overwrite, Why(Reason.MAY_OVERWRITE)),
    )


def loss_of_track(
    saved: Bookmark, spec: StreamSpec, settings: Settings, now: datetime
) -> Why | None:
    """Say why the changes since the last read cannot all be found from the bookmark."""
    value = saved.cursor.value
    # An unfinished incremental read still owes the deletes since the read before it.
    last_sync = saved.history.synced_at or value
    if saved.unfinished and saved.in_whole_read:
        last_sync = saved.unfinished.started_at
    has_changed = spec.cursor is None and not is_unchanged(saved, spec)
    return _first_that_holds(
        (value and value > now + CLOCK_TOLERANCE, Why(Reason.FUTURE_BOOKMARK)),
        (spec.cursor and value is None and saved.delivered.since, Why(Reason.BOOKMARK_REMOVED)),
        (last_sync is None or now - last_sync > settings.max_sync_gap, Why(Reason.LONG_GAP)),
        (saved.unfinished and has_changed, Why(Reason.CHANGED_MIDWAY)),
    )


def is_older(moment: datetime | None, interval: timedelta, now: datetime) -> bool:
    """Tell whether something that is done at intervals, and was last done then, is due."""
    return not interval or now - (moment or EARLIEST) > interval - CLOCK_TOLERANCE


def is_unchanged(saved: Bookmark, spec: StreamSpec) -> bool:
    """Tell whether the table's files are known to be those that the last read found."""
    return spec.file_list is not None and saved.history.file_list == spec.file_list


def _first_that_holds(*tests: tuple[object, Why]) -> Why | None:
    return next((why for holds, why in tests if holds), None)
