"""Histories of changes, settings and troubled syncs, played against the real tap with no ledger.

What is expected comes from the share and the settings, never from the tap's plan. Each exception
to the promise is one of the limits in docs/reference/limits.md.
"""

import contextlib
import copy
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tap_atlassian_datalake.demo.envelope import STAMP
from tap_atlassian_datalake.sharing import read_ahead, transport
from tap_atlassian_datalake.sync import advance
from tests.simulation.site import (
    ENHANCED,
    LONGEST_COMMIT_DELAY_MINUTES,
    THINGS,
    WORKSPACES,
    Site,
    key_of,
    row_changes,
    table_changes,
    time_changes,
)
from tests.simulation.troubles import FAULTS, Trouble, troubles
from tests.support import catalog, faults
from tests.support.process import run_tap_inline
from tests.support.rows import NOW
from tests.support.share import FaultServer
from tests.support.target import Target, rows_of

EMIT = "emit_activate_version_messages"
# The first value of each is the one that a history starts with.
SETTINGS = {
    EMIT: [True, False, None],
    "workspace_ids": [None, list(WORKSPACES[:1]), list(WORKSPACES), ["a-typo"]],
    "start_date": [None, (NOW - timedelta(days=10)).isoformat(), NOW.isoformat()],
    "lookback_minutes": [LONGEST_COMMIT_DELAY_MINUTES, 5 * 1440],
    "full_resync_days": [None, 7],
    "skip_unchanged_full_tables": [False, True],
    "catalog": [None, "cached", "without name", "full table"],
}
# A run under another value of these harms the copy in a way that only its STATE could tell of.
NEED_A_RECORD = (EMIT, "workspace_ids")

_settings = st.sampled_from([(name, v) for name, values in SETTINGS.items() for v in values])
changes = st.lists(st.one_of(row_changes, time_changes, row_changes, table_changes), max_size=4)
_operations = st.one_of(
    st.tuples(st.just("change_setting"), _settings),
    st.tuples(st.just("rewind_bookmark"), st.sampled_from([1, 600, 60 * 1440])),
    st.tuples(st.just("lose_state"), st.sampled_from(SETTINGS["start_date"])),
    st.tuples(st.just("cut_state_to_the_standard_keys")),
    st.tuples(st.just("wait_for_a_full_resync")),
    st.tuples(st.just("sync_twice")),
    st.tuples(st.just("restore_the_target"), changes, st.booleans()),
    st.tuples(st.just("use_older_state_once"), changes, st.booleans(), changes),
    st.tuples(st.just("change_a_type")),
)
sometimes = st.sampled_from([False, False, False, True])
layouts = st.fixed_dictionaries(
    {
        "hard_delete": st.booleans(),
        "batch_format": st.sampled_from([None, None, "jsonl", "parquet"]),
        "partitioned": st.booleans(),
        "keeps_old_files": sometimes,
        "small_cap": sometimes,
    }
)


@dataclass(frozen=True)
class View:
    """One table at one moment, by key."""

    live: dict
    stamps: dict


class History(RuleBasedStateMachine):
    counts: ClassVar = Counter()
    ignored_columns = frozenset()
    has_ledger = replaces_tables = False

    def __init__(self):
        super().__init__()
        self.resources = contextlib.ExitStack()
        self.site = None
        self.settings = {name: values[0] for name, values in SETTINGS.items()}
        self.catalog = None
        self.columns = None
        # By stream: the settings of its saved state, and those changed in runs that saved none.
        self.recorded = {}
        self.unrecorded = {THINGS: set(), ENHANCED: set()}
        # Keys whose rows a restore of the target has put back as they were.
        self.restored = set()
        # Whether the last sync was exact, and its state was saved.
        self.settled = False

    @initialize(layout=layouts)
    def begin(self, layout):
        self.set_up(**layout)

    def set_up(self, hard_delete, batch_format, partitioned, keeps_old_files, small_cap):
        enter = self.resources.enter_context
        enter(mock.patch.object(transport, "FIRST_WAIT_SECONDS", 0))
        if small_cap:
            enter(mock.patch.object(advance, "MAX_DELIVERED_FILES", 1))
        self.small_cap = small_cap
        self.share = FaultServer()
        enter(self.share.running())
        self.target = Target(hard_delete=hard_delete)
        # With one download at a time, a fault meets the same request on every replay.
        self.config = self.share.config(max_retries=1, max_parallel_downloads=1)
        if batch_format:
            self.config["batch_config"] = {
                "encoding": {"format": batch_format},
                "storage": {"root": enter(tempfile.TemporaryDirectory())},
                "batch_size": 3,
            }
        self.site = Site(self.share, partitioned=partitioned, vacuum=not keeps_old_files)

    def teardown(self):
        with self.resources:
            if self.site and sys.exc_info() == (None, None, None):
                self.sync()
                self.counts["histories"] += 1

    @rule(changes=changes, full_refresh=sometimes)
    def clean_sync(self, changes, full_refresh):
        self.change(changes)
        self.sync(full_refresh=full_refresh)

    @rule(changes=changes, trouble=troubles, full_refresh=sometimes)
    def troubled_sync(self, changes, trouble, full_refresh):
        self.change(changes)
        self.sync(trouble, full_refresh=full_refresh)

    @rule(setting=_settings, changes=changes, trouble=troubles)
    def troubled_sync_under_a_new_setting(self, setting, changes, trouble):
        self.change_setting(setting)
        self.change(changes)
        self.sync(trouble)

    @rule(operation=_operations)
    def operate(self, operation):
        name, *arguments = operation
        getattr(self, name)(*arguments)

    # What people do

    def change(self, changes):
        for change in changes:
            if not (
                self.state_is_standard_only
                and change[0] in {"add_column", "drop_column", "recreate"}
            ):
                self.site.apply(change)

    def change_setting(self, setting):
        name, value = setting
        goes_back_unnoticed = any(
            name in names and self.recorded[stream][name] == value
            for stream, names in self.unrecorded.items()
        )
        starts_ledger = name == EMIT and not self.has_ledger
        if goes_back_unnoticed or starts_ledger or self.state_is_standard_only:
            return
        self.settings[name] = value
        if name == "catalog":
            self.choose_catalog(value)

    def choose_catalog(self, kind):
        self.catalog = self.columns = None
        if kind:
            self.catalog = catalog.discover(self.config)
            self.columns = {field["name"] for field in self.site.things.schema["fields"]}
        if kind == "without name":
            self.catalog = catalog.deselect_column(self.catalog, THINGS, "name")
            self.columns.remove("name")
        elif kind == "full table":
            self.catalog = catalog.set_replication_method(self.catalog, THINGS, "FULL_TABLE")

    def rewind_bookmark(self, minutes):
        if value := self.saved(THINGS).get("replication_key_value"):
            earlier = datetime.fromisoformat(value) - timedelta(minutes=minutes)
            self.saved(THINGS)["replication_key_value"] = earlier.isoformat()

    def lose_state(self, start_date):
        self.target.state = None
        self.recorded.clear()
        self.unrecorded = {stream: set() for stream in self.unrecorded}
        self.settings["start_date"] = start_date

    def cut_state_to_the_standard_keys(self):
        """Such state claims that the copy is exact up to its bookmark, so make that true first."""
        self.sync()
        if self.settled and self.can_remove(THINGS) and not self.start_date(THINGS):
            keys = ("replication_key", "replication_key_value")
            self.target.state["bookmarks"][THINGS] = {key: self.saved(THINGS)[key] for key in keys}
            self.counts["standard bookmarks"] += 1
            return True
        return False

    def wait_for_a_full_resync(self):
        self.sync()
        self.site.wait(8 * 1440)
        self.change_setting(("full_resync_days", 7))
        self.sync(repairs=not self.state_is_standard_only)

    def sync_twice(self):
        self.sync()
        run = self.sync()
        is_incremental = self.settings["catalog"] != "full table"
        if is_incremental and self.settled and not self.small_cap:
            assert not rows_of(run.messages, THINGS), "a quiet run sent rows"

    def restore_the_target(self, changes, full_refresh):
        """Only its tables go back. The rows that changed meanwhile wait for a repair."""
        self.sync()
        if not self.survives_older_rows or self.start_date(THINGS):
            return
        backup = copy.deepcopy(self.target)
        self.change(changes)
        self.sync(full_refresh=full_refresh)
        if self.settled:
            newer = {stream: self.copy_of(stream) for stream in self.site.tables}
            backup.state, self.target = self.target.state, backup
            for stream, rows in newer.items():
                older = self.copy_of(stream)
                self.restored |= {key for key in {*rows, *older} if rows.get(key) != older.get(key)}

    def use_older_state_once(self, changes, full_refresh, later_changes):
        self.sync()
        if not self.survives_older_rows:
            return
        older = copy.deepcopy(self.target.state)
        self.change(changes)
        self.sync(full_refresh=full_refresh)
        if self.settled:
            newer, self.target.state = self.target.state, older
            self.change(later_changes)
            self.sync()
            self.target.state, self.settled = newer, False

    def change_a_type(self):
        """The table must stop, until the user has dropped it and refreshed it."""
        self.sync()
        if not self.settled:
            return
        self.site.retype()
        run = self.run_tap(Trouble(), state=self.target.state)
        assert "a type changed" in run.stderr or self.lacks_a_site([self.view(THINGS)]), run.stderr
        assert not [message for message in run.messages if message.get("stream") == THINGS]
        self.target.load(run)
        self.target.drop(THINGS)
        self.target.state["bookmarks"].pop(THINGS)
        self.recorded.pop(THINGS, None)
        self.unrecorded[THINGS].clear()
        self.settled = False

    @property
    def survives_older_rows(self):
        return self.settled and self.settings[EMIT]

    # One sync, and what must hold after it

    def sync(self, trouble=Trouble(), *, full_refresh=False, repairs=False):  # noqa: B008
        self.site.clock.advance(seconds=1)
        before = {stream: self.view(stream) for stream in self.site.tables}
        held = {stream: self.copy_of(stream) for stream in before}
        saved = {stream: copy.deepcopy(self.saved(stream)) for stream in before}
        run = self.run_tap(trouble, state=None if full_refresh else self.target.state)
        received = trouble.received(self.tamper(run.messages))
        self.target.load(received, merge_state=full_refresh)
        after = {stream: self.view(stream) for stream in before}

        if not (trouble.fault or trouble.interference or trouble.killed):
            assert run.exit_code == 0 or self.may_fail(run, before.values()), run.stderr
        assert "Traceback" not in run.stderr, run.stderr
        exact = run.exit_code == 0 and len(received) == len(run.messages)
        self.require_each_key_once(run)
        assert not (self.settings["workspace_ids"] == ["a-typo"] and run.messages)
        self.settled = exact
        self.counts["syncs"] += 1
        self.counts["failed or cut syncs"] += not exact

        for stream in self.site.tables:
            unsaved = trouble.states_lost and self.saved(stream) == saved[stream]
            if self.saved(stream) != saved[stream]:
                self.recorded[stream], self.unrecorded[stream] = dict(self.settings), set()
            elif unsaved and stream in self.recorded:
                old = self.recorded[stream]
                self.unrecorded[stream] |= {n for n in NEED_A_RECORD if old[n] != self.settings[n]}
            if exact or not self.replaces_tables:
                self.require_no_loss(stream, held[stream], before[stream], after[stream])
        if exact:
            can_remove = self.can_remove(THINGS)
            if (
                (full_refresh or repairs or self.checks_every_run)
                and can_remove
                and not trouble.interference
            ):
                self.site.vanished.clear()
            if (
                full_refresh
                and not self.start_date(THINGS)
                and self.removes_by_activation
                and not trouble.interference
            ):
                self.restored.clear()
            for stream in self.site.tables:
                # A table that changed during the run is copied as it was, or as it became.
                wrong = self.differences(stream, before[stream])
                assert not (wrong and self.differences(stream, after[stream])), (
                    f"the copy of {stream} is wrong: {wrong}\n{run.stderr}"
                )
        return run

    def tamper(self, messages):
        """A place for the tests of the simulation itself to break the tap's output."""
        return messages

    def run_tap(self, trouble, state):
        share, lock, running = self.share, threading.Lock(), True

        def interfere():
            # A download that was started ahead can outlive a failed run.
            with lock:
                if running:
                    self.interfere(trouble)

        if fault := trouble.fault:
            storage = faults.storage_of(self.site.tables[fault.stream])
            on = storage if fault.on_storage else faults.query_of(fault.stream)
            skip = fault.skip if fault.on_storage else 0
            share.inject(FAULTS[fault.name], on, times=fault.times, skip=skip)
        if during := trouble.interference:
            storage = faults.storage_of(self.site.tables[during.stream])
            share.before(storage, interfere, nth=during.nth)
        run = self.tap(state=state)
        with lock:
            running = False
        share.clear_faults()
        # They would have ended with a real process, and must not log into the next run.
        for thread in threading.enumerate():
            if thread.name == read_ahead.__name__:
                thread.join()
        return run

    def tap(self, *flags, state=None):
        settings = {name: value for name, value in self.settings.items() if name != "catalog"}
        return run_tap_inline(
            self.config | settings,
            *flags,
            state=state,
            catalog=self.catalog,
            now=self.site.clock.now,
        )

    def interfere(self, trouble):
        # The other table's file list may be on its way, so it is left alone.
        stream, changes = trouble.interference.stream, trouble.interference.changes
        for change in changes:
            if change[0] == "compact":
                self.site.tables[stream].compact()
            elif (change[0] == "rebuild_enhanced") == (stream == ENHANCED):
                self.site.apply(change)
        if trouble.interference.links_expire:
            self.share.expire_links()

    def require_each_key_once(self, run):
        for stream in self.site.tables:
            counts = Counter(map(key_of, run.rows(stream)))
            assert max(counts.values(), default=1) == 1, f"a key was sent twice: {counts}"

    def require_no_loss(self, stream, held, before, after):
        live = self.wanted(before.live.keys() & after.live.keys() & held.keys())
        # A newest row that `start_date` keeps out does not stop an older tombstone that it admits.
        live = {key for key in live if self.admits(stream, before.stamps[key])} | (
            set() if self.has_ledger else live
        )
        lost = live - self.copy_of(stream).keys()
        assert not lost, f"a run removed live rows of {stream}: {sorted(lost)}"

    def differences(self, stream, view):
        held = self.copy_of(stream)
        present = self.wanted(view.stamps)
        promised = {key for key in present if self.admits(stream, view.stamps[key])}
        if self.can_remove(stream):
            vanished = set() if self.checks_every_run else self.site.vanished
            promised |= held.keys() - present - vanished - self.may_linger(stream)
        expected = {key: row for key, row in view.live.items() if key in present}
        return {
            key: {"target": held.get(key), "share": expected.get(key)}
            for key in sorted(promised - self.restored)
            if held.get(key) != expected.get(key)
        }

    # What the settings promise

    def wanted(self, keys):
        workspaces = self.settings["workspace_ids"]
        return {key for key in keys if not workspaces or key[0] in workspaces}

    def start_date(self, stream):
        is_incremental = stream == THINGS and self.settings["catalog"] != "full table"
        return self.settings["start_date"] if is_incremental else None

    def admits(self, stream, stamp):
        start_date = self.start_date(stream)
        return not start_date or stamp >= datetime.fromisoformat(start_date)

    def can_remove(self, stream):
        """Whether rows that the share no longer has can be taken out of the copy."""
        return self.removes_by_activation and not self.start_date(stream)

    @property
    def removes_by_activation(self):
        return self.settings[EMIT] and self.target.honours_activation

    @property
    def checks_every_run(self):
        return self.has_ledger and self.settings["full_resync_days"] is None

    def may_linger(self, stream):
        """Keys that nothing remembers, so that their rows stay when they leave the share."""
        return set()

    def may_fail(self, run, views):
        """Whether a run that met no trouble may exit non-zero."""
        return self.lacks_a_site(views)

    def lacks_a_site(self, views):
        sites = {site for view in views for site, _ in view.stamps}
        return not sites.issuperset(self.settings["workspace_ids"] or ())

    # The share, the copy and the state

    def view(self, stream):
        table = self.site.tables[stream]
        live = self.by_key(stream, table.live_rows())
        if stream == ENHANCED:
            return View(live, dict.fromkeys(live))
        return View(live, {key: rows[-1][STAMP] for key, rows in self.site.versions().items()})

    def copy_of(self, stream):
        return self.by_key(stream, self.target.live_rows(stream))

    def by_key(self, stream, rows):
        # A column that is no longer sent stays in the target.
        columns = {field["name"] for field in self.site.tables[stream].schema["fields"]}
        columns &= self.columns if stream == THINGS and self.columns else columns
        columns -= self.ignored_columns
        return {key_of(row): {name: row[name] for name in row if name in columns} for row in rows}

    def saved(self, stream):
        return (self.target.state or {}).get("bookmarks", {}).get(stream, {})

    @property
    def state_is_standard_only(self):
        """Such state cannot show a change of table, columns or settings."""
        return bool(self.saved(THINGS)) and "state_format" not in self.saved(THINGS)
