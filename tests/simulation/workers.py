"""Workers that load one table: they run in any order, fail, and change in number."""

import contextlib
import sys
import tempfile
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tap_atlassian_datalake.sharing import transport
from tests.simulation.copy_reader import reading_from
from tests.simulation.machine import History, sometimes
from tests.simulation.site import Site, key_of, row_changes, time_changes
from tests.simulation.troubles import Trouble, lost_output
from tests.support.process import run_tap_inline
from tests.support.share import FaultServer
from tests.support.target import Target

_changes = st.lists(row_changes | row_changes | time_changes, max_size=3)


class Workers(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources = contextlib.ExitStack()
        self.site = None
        self.states = {}
        self.started_at = None

    @initialize(
        count=st.integers(1, 3),
        activates=st.booleans(),
        checks=st.booleans(),
        state_per_count=st.booleans(),
    )
    def begin(self, count, activates, checks, state_per_count):
        enter = self.resources.enter_context
        enter(mock.patch.object(transport, "FIRST_WAIT_SECONDS", 0))
        enter((share := FaultServer()).running())
        self.target = Target(hard_delete=activates, honours_activation=activates)
        enter(reading_from(lambda: self.target))
        self.count, self.state_per_count = count, state_per_count
        self.config = share.config(
            ledger_path=enter(tempfile.TemporaryDirectory()),
            ledger_ignores=[],
            emit_activate_version_messages=activates,
            # Every run reads whole, so nothing excuses a wrong copy.
            full_resync_days=0,
            check_copy=checks,
        )
        self.site = Site(share, partitioned=False, vacuum=True)
        self.started_at = share.clock.now

    def teardown(self):
        with self.resources:
            if self.site and sys.exc_info() == (None, None, None):
                self.all_sync([], [0, 1, 2], verifies=False)
                History.counts["histories"] += 1

    @rule(count=st.integers(1, 3))
    def change_the_number(self, count):
        self.count = count

    @rule(changes=_changes, index=st.integers(0, 2), trouble=lost_output, full_refresh=sometimes)
    def one_syncs(self, changes, index, trouble, full_refresh):
        self.change(changes)
        self.sync(index % self.count, trouble, full_refresh=full_refresh)

    @rule(changes=_changes, order=st.permutations([0, 1, 2]), verifies=sometimes)
    def all_sync(self, changes, order, verifies):
        self.change(changes)
        for index in order:
            if index < self.count:
                self.sync(index, Trouble(), full_refresh=False)
        for stream, table in self.site.tables.items():
            assert self.target.live_rows(stream) == table.live_rows(), f"{stream} is wrong"
        if verifies:
            self.tap("--verify").ok()

    @rule(changes=_changes, order=st.permutations([0, 1, 2]))
    def lose_the_rows(self, changes, order):
        self.all_sync([], order, verifies=False)
        self.target.stored_rows("things").clear()
        if not self.config["check_copy"]:
            self.tap("--verify", "--repair")
        self.all_sync(changes, order, verifies=False)

    def change(self, changes):
        for change in changes:
            # A ledger is removed after 90 days without use, and its keys are then forgotten.
            if change[0] != "wait" or (self.site.clock.now - self.started_at).days < 45:
                self.site.apply(change)

    def sync(self, index, trouble, *, full_refresh):
        state_id = (index, self.count if self.state_per_count else None)
        held = {stream: self.keys_in_copy(stream) for stream in self.site.tables}
        self.target.state = self.states.get(state_id)
        state = None if full_refresh else self.target.state
        run = self.tap(state=state, worker_count=self.count, worker_index=index).ok()
        self.target.load(received := trouble.received(run.messages), merge_state=full_refresh)
        self.states[state_id] = self.target.state
        History.counts["syncs"] += 1
        # A run that is cut may end on a superseded tombstone.
        for stream, table in self.site.tables.items() if received == run.messages else ():
            lost = held[stream] & set(map(key_of, table.live_rows())) - self.keys_in_copy(stream)
            assert not lost, f"a worker removed live rows: {lost}\n{run.stderr}"

    def tap(self, *flags, state=None, **settings):
        now = self.site.clock.advance(seconds=1)
        return run_tap_inline(self.config | settings, *flags, state=state, now=now)

    def keys_in_copy(self, stream):
        return set(map(key_of, self.target.live_rows(stream)))
