"""Chooses how a table is read, from its state and its ledger's status. Nothing here does I/O."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.parsing import EARLIEST, EPOCH, shifted
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.protocol import predicate_hint, short_digest
from tap_atlassian_datalake.sync import reasons
from tap_atlassian_datalake.sync.bookmark import (
    Activation,
    Bookmark,
    Cursor,
    Delivered,
    History,
    Scope,
    TargetColumn,
    UnfinishedRead,
)
from tap_atlassian_datalake.sync.columns import columns_to_erase, target_columns
from tap_atlassian_datalake.sync.reasons import Reason, Why
from tap_atlassian_datalake.sync.spec import StreamSpec, column_digest

# With no ledger, a whole read sends every row, so it is not made in every run.
_RESYNC_WITHOUT_LEDGER = timedelta(days=7)
# A read for one of these reasons may find nothing to send.
_ROUTINE = {Reason.FINISHED, Reason.UNCHANGED, Reason.FULL_TABLE}


class Mode(str, Enum):
    """How a table is read."""

    WHOLE = "whole"
    INCREMENTAL = "incremental"
    RESUMED = "resumed"
    SKIPPED = "skipped"


class LedgerStatus(Enum):
    """What a plan needs to know of a table's ledger."""

    # The table is synced without one.
    NONE = auto()
    # State names none. A new one begins, with the keys of any other ledger in the folder.
    NEW = auto()
    # State names one that is gone, damaged or too old, so nothing knows which rows have left.
    LOST = auto()
    # It says what the target has.
    UP_TO_DATE = auto()
    # The target may hold anything under some keys, which a whole read must send or delete.
    HAS_KEYS_IN_DOUBT = auto()
    # A run with no state began to reload the target and failed, so any row may be gone.
    RELOAD_FAILED = auto()


@dataclass(frozen=True)
class Plan:
    """One read of one table."""

    mode: Mode
    why: Why
    scope: Scope
    # The bookmark as the read begins. It names no ledger if the read must start a new one.
    start: Bookmark
    # Where the changes since the last read begin: the bookmark, less the lookback.
    changes_since: datetime | None
    # Whether the read goes by the table's whole list of files, and not by what the hint lists.
    lists_every_file: bool
    # Whether state keeps every file, as the only way to tell the new rows of a stream with no key.
    remembers_every_file: bool
    # Whether every key of the ledger is put in doubt first, so that each row is sent once more.
    resends_every_row: bool
    # False if the target gets every live row in each run, whether the row has changed or not.
    sends_only_changes: bool
    # Whether SCHEMA is sent even if no row is.
    sends_schema: bool
    # Whether a whole read would leave the target with two of each row, as the stream has no key.
    cannot_send_again: bool

    @property
    def lower_bound(self) -> datetime | None:
        """Rows stamped earlier than this are not sent."""
        return self.start.unfinished.lower_bound if self.start.unfinished else None

    @property
    def hint_bound(self) -> datetime | None:
        """The stamp from which the server is asked to list files."""
        return self.changes_since if self.mode is Mode.INCREMENTAL else self.lower_bound

    @property
    def hint(self) -> str | None:
        """The predicate that lets the server leave out older files."""
        column = self.start.cursor.column
        return predicate_hint(column, self.hint_bound) if column and self.hint_bound else None

    @property
    def checks_increment(self) -> bool:
        """Whether it is an increment that also looks at every other file, as a whole read does."""
        return self.mode is Mode.INCREMENTAL and self.start.in_whole_read

    @property
    def assumes_loaded_before(self) -> datetime | None:
        """Older rows that the ledger lacks are recorded in it, and not sent."""
        return None if self.start.history.whole_read_at else self.start.loaded_before


def plan_read(  # noqa: PLR0913
    saved: Bookmark,
    spec: StreamSpec,
    settings: Settings,
    now: datetime,
    ledger: LedgerStatus,
    *,
    damage: str | None = None,
) -> Plan:
    """Choose between a whole, an incremental and a resumed read, or skip the table.

    `damage` is what `check_copy` has found the copy to have lost.
    """
    return _Planner(saved, spec, settings, now, ledger, damage).plan()


def plan_after_move(plan: Plan, reached: Bookmark, spec: StreamSpec, now: datetime) -> Plan:
    """Go on from the bookmark that a read has reached, in a newer snapshot of the table."""
    if (
        spec.files is not None
        and plan.remembers_every_file
        and reached.delivered.files - spec.files
    ):
        raise TableError(f"{Reason.FILE_LEFT.value} during the read, and it has no key. Run again.")
    scope = replace(plan.scope, table_id=spec.head.id)
    history = replace(reached.history, delta_version=spec.head.version, file_list=spec.file_list)
    start, plan = replace(reached, scope=scope, history=history), replace(plan, mode=Mode.RESUMED)
    if why := reasons.replacement(reached, spec):
        # The new table's stamps may be older than the bookmark.
        read = UnfinishedRead("whole", scope.start_date, now)
        start = replace(start, cursor=Cursor(spec.cursor), delivered=Delivered(), unfinished=read)
        if not history.whole_read_at:
            start = replace(start, loaded_before=None)
        if start.activation and not start.ledger:
            start = replace(start, activation=_new_activation(start, now, due=True))
        plan = replace(plan, mode=Mode.WHOLE, why=why, changes_since=None, lists_every_file=True)
    return replace(plan, scope=scope, start=start, resends_every_row=False)


def look_back(value: datetime | None, settings: Settings, now: datetime) -> datetime | None:
    """Give the lower bound of an increment that starts from this bookmark value."""
    return value and shifted(min(value, now), -settings.lookback)


def _new_activation(saved: Bookmark, now: datetime, *, due: bool) -> Activation:
    # A target removes only rows that have a lower version, so each must be higher than the last.
    milliseconds = (now - EPOCH) // timedelta(milliseconds=1)
    return Activation(max(milliseconds, (saved.activation_version or 0) + 1), due=due)


@dataclass(frozen=True)
class _Planner:
    """The inputs of one plan, and the answers that follow from them."""

    saved: Bookmark
    spec: StreamSpec
    settings: Settings
    now: datetime
    ledger: LedgerStatus
    damage: str | None

    def plan(self) -> Plan:
        mode, why = self._mode()
        resumes = mode is Mode.RESUMED and (self.saved.in_whole_read or not self._has_ledger)
        if mode is Mode.SKIPPED:
            start = self.saved
        elif resumes or (mode is Mode.INCREMENTAL and not self._checks_every_file):
            start = self._start_of_increment()
        else:
            start = self._start_of_whole_read()
        start = self._under_present_settings(start, mode)
        sends_only_changes = mode is Mode.SKIPPED or not self._sends_every_row_each_run
        is_routine = why.reason in _ROUTINE and start.history.schema == self.saved.history.schema
        since = look_back(start.cursor.value, self.settings, self.now)
        return Plan(
            mode,
            why,
            self._scope,
            start,
            changes_since=since and max(since, self._scope.start_date or EARLIEST),
            lists_every_file=self._goes_by_files or (self._has_ledger and start.in_whole_read),
            remembers_every_file=self._goes_by_files,
            resends_every_row=bool(self._need_to_resend and start.ledger),
            sends_only_changes=sends_only_changes,
            sends_schema=not (is_routine and sends_only_changes),
            cannot_send_again=self._cannot_send_again,
        )

    def _mode(self) -> tuple[Mode, Why]:
        saved, spec = self.saved, self.spec
        if why := self._need_to_read_whole():
            return Mode.WHOLE, why
        if saved.unfinished:
            return Mode.RESUMED, Why(Reason.UNFINISHED, saved.unfinished.kind)
        if spec.cursor:
            return Mode.INCREMENTAL, Why(Reason.FINISHED)
        knows_target = self.ledger is LedgerStatus.UP_TO_DATE and not self._sends_every_row_each_run
        may_skip = knows_target or spec.appends or self.settings.skip_unchanged_full_tables
        if may_skip and reasons.is_unchanged(saved, spec):
            return Mode.SKIPPED, Why(Reason.UNCHANGED)
        return Mode.WHOLE, Why(Reason.FULL_TABLE)

    def _need_to_read_whole(self) -> Why | None:
        if self.damage:
            return Why(Reason.DAMAGED_COPY, self.damage)
        why = self._change_of_scope or reasons.target_overwrites(self.settings)
        if why or self._is_taken_at_its_word:
            return why
        in_state = self._reason_with_no_key() if self.spec.appends else self._reason_in_state()
        return self._need_to_resend or self._reason_in_the_ledger() or in_state

    def _reason_with_no_key(self) -> Why | None:
        # No whole read is made on a schedule, as it would add every row again.
        if self.saved.unfinished:
            return Why(Reason.CANNOT_RESUME)
        has_lost_a_file = (
            self.spec.files is not None and self.saved.delivered.files - self.spec.files
        )
        return Why(Reason.FILE_LEFT) if has_lost_a_file and self._goes_by_files else None

    def _reason_in_state(self) -> Why | None:
        saved = self.saved
        if why := reasons.loss_of_track(saved, self.spec, self.settings, self.now):
            return why
        if saved.unfinished and self._sends_every_row_each_run:
            return Why(Reason.FULL_TABLE)
        if self._is_resync_due and not (self._has_ledger or saved.in_whole_read):
            return Why(Reason.RESYNC_DAYS if self._resync else Reason.RESYNC_ALWAYS)
        return None

    def _reason_in_the_ledger(self) -> Why | None:
        if self.ledger is LedgerStatus.NEW:
            return Why(Reason.NO_LEDGER)
        if self.ledger is LedgerStatus.LOST:
            return Why(Reason.LOST_LEDGER)
        # An unfinished read is resumed, and reaches those keys as well.
        if self.ledger is LedgerStatus.HAS_KEYS_IN_DOUBT and not self.saved.unfinished:
            return Why(Reason.KEYS_IN_DOUBT)
        return None

    def _start_of_whole_read(self) -> Bookmark:
        saved, spec, now = self.saved, self.spec, self.now
        value = saved.cursor.value
        has_same_cursor = spec.cursor and saved.cursor.column in {None, spec.cursor}
        if not has_same_cursor or self._is_in_future or reasons.replacement(saved, spec):
            value = None
        # Rows that the ledger holds back keep their activation version. So a read either keeps both
        # the ledger and that version, or sends every row under a new ledger and a new version.
        keeps_ledger = self._ledger_still_applies()
        # Until a whole read has put the older rows in the ledger, it cannot tell which to send.
        is_unsure = (self._change_of_scope or self.damage) and not saved.history.whole_read_at
        keeps_older_rows = keeps_ledger and not (self._need_to_resend or is_unsure)
        history = saved.history
        return Bookmark(
            Cursor(value=value),
            activation=saved.activation if keeps_ledger else _new_activation(saved, now, due=True),
            delivered=Delivered(since=self._delivered_since(value)),
            unfinished=UnfinishedRead("whole", self._scope.start_date, now),
            history=History(history.synced_at, history.whole_read_at, live_rows=history.live_rows),
            ledger=saved.ledger if keeps_ledger else (),
            loaded_before=saved.loaded_before if keeps_older_rows else None,
        )

    def _start_of_increment(self) -> Bookmark:
        """Begin an incremental read, or go on with the unfinished read of either kind."""
        saved, now = self.saved, self.now
        since = self._delivered_since(saved.cursor.value)
        bound = max(filter(None, (since, self._scope.start_date)), default=None)
        read = saved.unfinished or UnfinishedRead("incremental", bound)
        bound = read.lower_bound and min(read.lower_bound, bound or read.lower_bound)
        # Delivered files were sent from one bound on. An earlier bound admits more of their rows.
        reaches_further_back = (since or EARLIEST) < (saved.delivered.since or EARLIEST)
        start = replace(
            saved,
            activation=saved.activation or _new_activation(saved, now, due=False),
            delivered=Delivered(
                frozenset() if reaches_further_back else saved.delivered.files, since
            ),
            unfinished=replace(read, lower_bound=bound, started_at=read.started_at or now),
            ledger=saved.ledger if self._has_ledger else (),
        )
        if not self._is_taken_at_its_word:
            return start
        # With no ledger, the first whole read would send the older rows, so its clock starts now.
        history = History(synced_at=now, whole_read_at=None if self._has_ledger else now)
        return replace(start, history=history, loaded_before=since if self._has_ledger else None)

    def _under_present_settings(self, start: Bookmark, mode: Mode) -> Bookmark:
        spec, history = self.spec, self.saved.history
        sends_every_row = mode is Mode.WHOLE and (self._need_to_resend or not start.ledger)
        schemas = [(stream.alias, stream.key, stream.schema) for stream in spec.maps]
        return replace(
            start,
            cursor=Cursor(spec.cursor, start.cursor.value),
            scope=self._scope,
            activation=start.activation if self._activates else None,
            history=replace(
                start.history,
                delta_version=spec.head.version,
                file_list=spec.file_list,
                resent_at=self.now if sends_every_row else history.resent_at or self.now,
                listed_files=history.listed_files,
                schema=short_digest(schemas),
            ),
            columns=self._columns,
            erasing=self._erasing,
        )

    def _ledger_still_applies(self) -> bool:
        """Tell whether a whole read may hold back the rows that the ledger knows."""
        saved = self.saved
        if self.ledger in {LedgerStatus.NONE, LedgerStatus.NEW, LedgerStatus.LOST}:
            return False
        # The first activation of a version removes every row that was not sent under it.
        ends_start_date = saved.scope and saved.scope.start_date and not self._scope.start_date
        return not self._activates or bool(
            saved.activation and (saved.activation.complete or not ends_start_date)
        )

    def _delivered_since(self, value: datetime | None) -> datetime | None:
        if self._goes_by_files and not (self.saved.delivered.since or self._is_taken_at_its_word):
            return None
        return look_back(value, self.settings, self.now)

    @cached_property
    def _scope(self) -> Scope:
        spec, settings = self.spec, self.settings
        return Scope(
            table_address=spec.address,
            table_id=spec.head.id,
            key=spec.target_key,
            columns=frozenset(map(column_digest, spec.column_paths())),
            stream_map=spec.map_digest,
            stream_map_order=spec.map_order,
            key_maps=spec.key_maps,
            start_date=settings.start_date if spec.cursor else None,
            workspace_ids=settings.workspace_ids if spec.roles.workspace else (),
            ledger_ignores=settings.ledger_ignores if self._has_ledger else (),
        )

    @cached_property
    def _columns(self) -> tuple[TargetColumn, ...]:
        return target_columns(self.saved.columns, self.spec.maps)

    @cached_property
    def _erasing(self) -> tuple[tuple[str, str], ...]:
        # A target that overwrites keeps no old values, and one with no key cannot update them.
        if self.settings.target_overwrites or self.spec.appends:
            return ()
        return columns_to_erase(self.saved, self._columns)

    @cached_property
    def _change_of_scope(self) -> Why | None:
        saved = self.saved
        if why := reasons.change_of_scope(saved, self._scope, self.spec):
            return why
        is_turned_on = saved.scope and self._activates and saved.activation is None
        return Why(Reason.ACTIVATION_TURNED_ON) if is_turned_on else None

    @cached_property
    def _need_to_resend(self) -> Why | None:
        if self.ledger is LedgerStatus.RELOAD_FAILED:
            return Why(Reason.RELOAD_FAILED)
        return reasons.need_to_resend(
            self.saved, self._columns, self._erasing, self.settings, self.now
        )

    @property
    def _has_ledger(self) -> bool:
        return self.ledger is not LedgerStatus.NONE

    @property
    def _activates(self) -> bool:
        if (chosen := self.settings.emit_activate_version_messages) is not None:
            return chosen
        # Only an activation can remove the rows that left before the job's first ledger began.
        saved = self.saved
        is_owed = saved.activation and not (saved.ledger and saved.activation.complete)
        return bool(is_owed and self._has_ledger and not self._scope.start_date)

    @property
    def _is_taken_at_its_word(self) -> bool:
        """Whether state has only Singer's standard bookmark, and the read starts from that."""
        saved = self.saved
        return not (saved.scope or saved.ledger or self._change_of_scope or self._is_in_future)

    @property
    def _is_in_future(self) -> bool:
        return (self.saved.cursor.value or self.now) > self.now + reasons.CLOCK_TOLERANCE

    @property
    def _goes_by_files(self) -> bool:
        return self.spec.appends and self.settings.target_load_method != "append-only"

    @property
    def _cannot_send_again(self) -> bool:
        saved = self.saved
        has_sent = saved.unfinished or saved.cursor.value or saved.history.live_rows
        removes_old = self._activates and not self._scope.start_date
        keeps_old = self._goes_by_files and not (removes_old or self.settings.target_overwrites)
        return keeps_old and bool(has_sent or saved.delivered.files)

    @property
    def _sends_every_row_each_run(self) -> bool:
        # Singer's contract for FULL_TABLE holds unless the target is known to keep its rows.
        by_contract = self.spec.cursor is None and self.settings.target_load_method is None
        return by_contract or self.settings.target_may_overwrite

    @property
    def _resync(self) -> timedelta:
        if self.settings.full_resync is not None:
            return self.settings.full_resync
        return timedelta() if self._has_ledger else _RESYNC_WITHOUT_LEDGER

    @property
    def _is_resync_due(self) -> bool:
        return reasons.is_older(self.saved.history.whole_read_at, self._resync, self.now)

    @property
    def _checks_every_file(self) -> bool:
        return self._has_ledger and self._is_resync_due and not self._is_taken_at_its_word
