"""Two jobs, one for each site, that load the same tables and share a ledger folder."""

import contextlib
import sys
import tempfile
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tap_atlassian_datalake.demo.envelope import WORKSPACE_ID
from tap_atlassian_datalake.sharing import transport
from tests.simulation.copy_reader import reading_from
from tests.simulation.machine import History, sometimes
from tests.simulation.site import WORKSPACES, Site, key_of, row_changes
from tests.simulation.troubles import Trouble, lost_output
from tests.support.process import run_tap_inline
from tests.support.share import FaultServer
from tests.support.target import Target

_sites = st.sampled_from(WORKSPACES)


class TwoJobs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources = contextlib.ExitStack()
        self.site = None
        self.states = dict.fromkeys(WORKSPACES)

    @initialize(hard_delete=st.booleans(), by_filter=st.booleans(), checks=st.booleans())
    def begin(self, hard_delete, by_filter, checks):
        enter = self.resources.enter_context
        enter(mock.patch.object(transport, "FIRST_WAIT_SECONDS", 0))
        enter((share := FaultServer()).running())
        self.target = Target(hard_delete=hard_delete, honours_activation=False)
        enter(reading_from(lambda: self.target))
        self.by_filter = by_filter
        self.config = share.config(
            ledger_path=enter(tempfile.TemporaryDirectory()),
            ledger_ignores=[],
            emit_activate_version_messages=False,
            # Every run reads whole, so nothing excuses a wrong copy.
            full_resync_days=0,
            check_copy=checks,
        )
        self.site = Site(share, partitioned=False, vacuum=True)

    def teardown(self):
        with self.resources:
            if self.site and sys.exc_info() == (None, None, None):
                for site in WORKSPACES:
                    self.sync(site, [], Trouble(), full_refresh=False)
                History.counts["histories"] += 1

    @rule(
        site=_sites,
        changes=st.lists(row_changes, max_size=3),
        trouble=lost_output,
        full_refresh=sometimes,
    )
    def sync(self, site, changes, trouble, full_refresh):
        for change in changes:
            self.site.apply(change)
        (other,) = set(WORKSPACES) - {site}
        others_rows = self.rows_in_copy(other)
        run = run_tap_inline(
            self.config | self.scope(site),
            state=None if full_refresh else self.states[site],
            now=self.site.clock.advance(seconds=1),
        )
        assert run.exit_code == 0 or "match no row" in run.stderr, run.stderr
        self.target.state, received = self.states[site], trouble.received(run.messages)
        self.target.load(received, merge_state=full_refresh)
        self.states[site] = self.target.state
        History.counts["syncs"] += 1

        # A row that the share has a tombstone for may be deleted by either job.
        for stream, table in self.site.tables.items():
            now, live = self.rows_in_copy(other)[stream], _of(other, table.live_rows())
            kept = {key: row for key, row in others_rows[stream].items() if key in {*live, *now}}
            assert now == kept, f"a job changed the other's rows\n{run.stderr}"
        if run.exit_code == 0 and len(received) == len(run.messages):
            live = {name: _of(site, table.live_rows()) for name, table in self.site.tables.items()}
            assert self.rows_in_copy(site) == live, f"the copy is wrong\n{run.stderr}"

    @rule(site=_sites)
    def lose_a_row(self, site):
        if self.config["check_copy"]:
            rows = self.target.stored_rows("things")
            rows.pop(next((key for key in rows if key[0] == site), None), None)

    def scope(self, site):
        if self.by_filter:
            return {"stream_maps": {"*": {"__filter__": f"workspace_id == {site!r}"}}}
        return {"workspace_ids": [site]}

    def rows_in_copy(self, site):
        return {stream: _of(site, self.target.live_rows(stream)) for stream in self.site.tables}


def _of(site, rows):
    return {key_of(row): row for row in rows if row[WORKSPACE_ID] == site}
