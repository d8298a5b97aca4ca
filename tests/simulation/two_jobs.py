"""Two jobs, one for each site, that load the same tables and share a ledger folder."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tap_atlassian_datalake.demo.envelope import WORKSPACE_ID
from tests.simulation.machine import sometimes
from tests.simulation.shared_copy import SharedCopy
from tests.simulation.site import WORKSPACES, key_of, unruly_changes
from tests.simulation.troubles import Trouble, lost_output
from tests.support.target import Target

_sites = st.sampled_from(WORKSPACES)


class TwoJobs(SharedCopy):
    @initialize(hard_delete=st.booleans(), by_filter=st.booleans(), checks=st.booleans())
    def begin(self, hard_delete, by_filter, checks):
        self.by_filter = by_filter
        self.set_up(Target(hard_delete=hard_delete, honours_activation=False), check_copy=checks)

    def sync_every_job(self):
        for site in WORKSPACES:
            self.sync(site, [], Trouble(), full_refresh=False)

    @rule(
        site=_sites,
        changes=st.lists(unruly_changes, max_size=3),
        trouble=lost_output,
        full_refresh=sometimes,
    )
    def sync(self, site, changes, trouble, full_refresh):
        for change in changes:
            self.site.apply(change)
        (other,) = set(WORKSPACES) - {site}
        others_rows = self.rows_in_copy(other)
        run = self.tap(state=None if full_refresh else self.states.get(site), **self.scope(site))
        assert run.exit_code == 0 or "match no row" in run.stderr, run.stderr
        self.target.state, received = self.states.get(site), trouble.received(run.messages)
        self.target.load(received, merge_state=full_refresh)
        self.states[site] = self.target.state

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
