"""What to read, decided from state, settings and the clock. Nothing here does I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum

from tap_atlassian_datalake.delta.partitions import partition_value
from tap_atlassian_datalake.parsing import EARLIEST, EPOCH, shifted
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.protocol import SharedFile, predicate_hint
from tap_atlassian_datalake.sync.bookmark import STATE_FORMAT, Bookmark
from tap_atlassian_datalake.sync.spec import StreamSpec

MAX_DELIVERED_FILES = 20_000
# Workers' clocks differ a little. A bookmark further ahead than this is wrong.
_CLOCK_TOLERANCE = timedelta(hours=1)


class Mode(str, Enum):
    """How a table is read."""

    WHOLE = "whole"
    INCREMENTAL = "incremental"
    RESUMED = "resumed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Plan:
    """One read of one table."""

    mode: Mode
    reason: str
    # The stream's state as the read begins.
    start: Bookmark
    # True if the reason holds advice that the operator must follow.
    needs_action: bool = False

    @property
    def lower_bound(self) -> datetime | None:
        """Rows stamped earlier than this are not sent."""
        return self.start.pending_bound

    @property
    def hint(self) -> str | None:
        """The predicate that lets the server leave out older files."""
        cursor = self.start.replication_key
        return predicate_hint(cursor, self.lower_bound) if cursor and self.lower_bound else None

    def departs_from(self, saved: Bookmark) -> bool:
        """Tell whether the saved state would misdescribe the rows that this read sends."""
        start = self.start
        return self.mode is Mode.WHOLE or (
            (start.version, start.columns, start.delivered_since)
            != (saved.version, saved.columns, saved.delivered_since)
        )


@dataclass(frozen=True)
class FileChoice:
    """A listing's files, by what a read does with them."""

    to_read: tuple[SharedFile, ...]
    delivered: tuple[SharedFile, ...]
    other_workspaces: tuple[SharedFile, ...]

    def reading_again(self, digests: Collection[str]) -> "FileChoice":
        """Stop counting these files as delivered."""
        again = tuple(file for file in self.delivered if file.digest in digests)
        rest = tuple(file for file in self.delivered if file.digest not in digests)
        return replace(self, to_read=again + self.to_read, delivered=rest)


def plan_read(saved: Bookmark, spec: StreamSpec, settings: Settings, now: datetime) -> Plan:
    """Choose between a whole, an incremental and a resumed read, or none."""
    reason = _change_of_scope(saved, spec, settings) or _loss_of_track(saved, spec, settings, now)
    if reason is None and saved.pending:
        reason = _obstacle_to_resuming(saved, spec)
    if reason is None and saved.pending != "whole":
        reason = _resync_due(saved, settings, now)
    if reason is None and not saved.pending and spec.cursor is None:
        if settings.skip_unchanged_full_tables and _same_table_version(saved, spec):
            return Plan(Mode.SKIPPED, "the table has not changed since its last read", saved)
        reason = "the stream is FULL_TABLE"
    if reason:
        start = _begin_whole(saved, spec, settings, now)
        return Plan(Mode.WHOLE, reason, start, needs_action=_key_changed(saved, spec))
    start = _carry_on(saved, spec, settings, now)
    if saved.pending:
        return Plan(Mode.RESUMED, f"the last {saved.pending} read did not finish", start)
    return Plan(Mode.INCREMENTAL, "the last read finished", start)


def choose_files(plan: Plan, spec: StreamSpec, files: Sequence[SharedFile]) -> FileChoice:
    """Sort out the listed files. A server may ignore the hint, so statistics decide again."""
    workspaces = plan.start.workspace_ids
    to_read, delivered, other_workspaces = [], [], []
    for file in files:
        if not file.may_hold(plan.lower_bound):
            continue
        if workspaces and _outside(workspaces, spec, file):
            other_workspaces.append(file)
        elif file.digest in plan.start.delivered:
            delivered.append(file)
        else:
            to_read.append(file)
    return FileChoice(tuple(to_read), tuple(delivered), tuple(other_workspaces))


def finish_read(
    pending: Bookmark, files: Sequence[SharedFile], settings: Settings, now: datetime
) -> Bookmark:
    """Give the state after the last of these files, activation aside."""
    value = pending.replication_key_value
    if pending.replication_key and pending.pending_newest:
        # A row stamped in the future must not hide the rows that are stamped until then.
        value = max(min(pending.pending_newest, now), value or EARLIEST)
    since = _look_back(value, settings, now)
    listed_again = [file for file in files if pending.replication_key and file.may_hold(since)]
    listed_again.sort(key=lambda file: file.size, reverse=True)
    whole = pending.pending == "whole"
    covers_all = whole and pending.pending_bound is None
    return replace(
        pending,
        replication_key_value=value,
        synced_at=now,
        whole_read_at=pending.pending_started_at if whole else pending.whole_read_at,
        version_complete=pending.version is not None and (pending.version_complete or covers_all),
        delivered=frozenset(file.digest for file in listed_again[:MAX_DELIVERED_FILES]),
        delivered_since=since,
        pending=None,
        pending_bound=None,
        pending_started_at=None,
        pending_newest=None,
    )


def _change_of_scope(saved: Bookmark, spec: StreamSpec, settings: Settings) -> str | None:
    """Say why the copy in the target is not of what this run would send."""
    if saved.state_format is None:
        has_bookmark = saved.replication_key_value and spec.cursor
        usable = has_bookmark and saved.replication_key in {None, spec.cursor}
        return None if usable else "there is no bookmark"
    gained = [name for digest, name in spec.column_digests().items() if digest not in saved.columns]
    start_date = _start_date(spec, settings)
    changes = {
        # First, so that no other reason hides its advice.
        f"the key changed from {list(saved.key)} to {list(spec.target_key)}; a target keeps the "
        "old key, so drop its table and run with --full-refresh": _key_changed(saved, spec),
        "the table was recreated": saved.table_id != spec.head.id,
        "the replication method changed": saved.replication_key != spec.cursor,
        "`workspace_ids` changed": saved.workspace_ids != _workspace_ids(spec, settings),
        "the stream's map changed": saved.stream_map != spec.map_digest,
        f"the selection gained {', '.join(gained)}": bool(gained),
        "`start_date` moved earlier": (start_date or EARLIEST) < (saved.start_date or EARLIEST),
        "`emit_activate_version_messages` was turned on": (
            settings.emit_activate_version_messages and saved.version is None
        ),
    }
    return next((reason for reason, changed in changes.items() if changed), None)


def _key_changed(saved: Bookmark, spec: StreamSpec) -> bool:
    return saved.state_format is not None and saved.key != spec.target_key


def _loss_of_track(
    saved: Bookmark, spec: StreamSpec, settings: Settings, now: datetime
) -> str | None:
    """Say why the changes since the last read cannot all be found."""
    value = saved.replication_key_value
    if value and value > now + _CLOCK_TOLERANCE:
        return "the bookmark is in the future"
    if spec.cursor and value is None and saved.delivered_since:
        return "the bookmark was removed"
    # An unfinished incremental read still owes the deletes since the read before it.
    last_sync = saved.pending_started_at if saved.pending == "whole" else saved.synced_at or value
    if last_sync is None or now - last_sync > settings.max_sync_gap:
        return "the last sync is older than `max_sync_gap_days`, so tombstones may have expired"
    return None


def _obstacle_to_resuming(saved: Bookmark, spec: StreamSpec) -> str | None:
    if spec.appends:
        return "the last read did not finish, and a stream with no key cannot resume"
    if spec.cursor is None and not _same_table_version(saved, spec):
        return "the table changed before its last read finished"
    return None


def _resync_due(saved: Bookmark, settings: Settings, now: datetime) -> str | None:
    if settings.full_resync and now - (saved.whole_read_at or EARLIEST) > settings.full_resync:
        return "the last whole read is older than `full_resync_days`"
    return None


def _begin_whole(saved: Bookmark, spec: StreamSpec, settings: Settings, now: datetime) -> Bookmark:
    value = saved.replication_key_value
    is_ours = spec.cursor and saved.replication_key in {None, spec.cursor}
    if not (is_ours and value and value <= now + _CLOCK_TOLERANCE):
        value = None
    start = Bookmark(
        replication_key_value=value,
        synced_at=saved.synced_at,
        whole_read_at=saved.whole_read_at,
        version=_new_version(saved, now) if settings.emit_activate_version_messages else None,
        activation_due=settings.emit_activate_version_messages,
        delivered_since=_look_back(value, settings, now),
        pending="whole",
        pending_bound=_start_date(spec, settings),
        pending_started_at=now,
    )
    return _with_scope(start, spec, settings)


def _carry_on(saved: Bookmark, spec: StreamSpec, settings: Settings, now: datetime) -> Bookmark:
    since = _look_back(saved.replication_key_value, settings, now)
    bound = max(filter(None, (since, _start_date(spec, settings))), default=None)
    if saved.pending:
        bound = saved.pending_bound and min(saved.pending_bound, bound or saved.pending_bound)
    # Delivered files were sent from one bound on. An earlier bound admits more of their rows.
    reaches_further_back = (since or EARLIEST) < (saved.delivered_since or EARLIEST)
    start = replace(
        saved,
        delivered=frozenset() if reaches_further_back else saved.delivered,
        delivered_since=since,
        pending=saved.pending or "incremental",
        pending_bound=bound,
        pending_started_at=saved.pending_started_at or now,
    )
    if not settings.emit_activate_version_messages:
        start = replace(start, version=None, version_complete=False, activation_due=False)
    elif saved.version is None:
        start = replace(start, version=_new_version(saved, now))
    return _with_scope(start, spec, settings)


def _with_scope(bookmark: Bookmark, spec: StreamSpec, settings: Settings) -> Bookmark:
    return replace(
        bookmark,
        replication_key=spec.cursor,
        state_format=STATE_FORMAT,
        table_id=spec.head.id,
        table_version=spec.head.version,
        key=spec.target_key,
        columns=frozenset(spec.column_digests()),
        stream_map=spec.map_digest,
        start_date=_start_date(spec, settings),
        workspace_ids=_workspace_ids(spec, settings),
    )


def _look_back(value: datetime | None, settings: Settings, now: datetime) -> datetime | None:
    return value and shifted(min(value, now), -settings.lookback)


def _new_version(saved: Bookmark, now: datetime) -> int:
    # A target removes only rows with a lower version, so each must pass the last.
    return max((now - EPOCH) // timedelta(milliseconds=1), (saved.version or 0) + 1)


def _same_table_version(saved: Bookmark, spec: StreamSpec) -> bool:
    return spec.head.version is not None and saved.table_version == spec.head.version


def _start_date(spec: StreamSpec, settings: Settings) -> datetime | None:
    return settings.start_date if spec.cursor else None


def _workspace_ids(spec: StreamSpec, settings: Settings) -> tuple[str, ...]:
    return settings.workspace_ids if spec.roles.workspace else ()


def _outside(workspaces: tuple[str, ...], spec: StreamSpec, file: SharedFile) -> bool:
    (column,) = spec.fields(spec.roles.workspace)
    value = partition_value(file, column)
    return value is not None and (not value.is_valid or str(value.as_py()) not in workspaces)
