"""Workers that load one table: their loads interleave, they fail, and they change in number."""

import shutil

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests.simulation.machine import History, sometimes
from tests.simulation.shared_copy import SharedCopy
from tests.simulation.site import THINGS, key_of, time_changes, unruly_changes
from tests.simulation.troubles import Trouble, lost_output
from tests.support.target import Target, deep_merge

_changes = st.lists(unruly_changes | unruly_changes | time_changes, max_size=3)
# Which of the unfinished loads takes each next step.
_turns = st.lists(st.integers(0, 5), min_size=1, max_size=12)


class Workers(SharedCopy):
    @initialize(
        count=st.sampled_from([2, 3, 2, 1]),
        activates=sometimes,
        checks=st.booleans(),
        state_per_count=st.booleans(),
    )
    def begin(self, count, activates, checks, state_per_count):
        self.count, self.state_per_count = count, state_per_count
        settings = {"check_copy": checks, "emit_activate_version_messages": activates or None}
        self.set_up(Target(hard_delete=True), **settings)
        self.started_at = self.site.clock.now

    def sync_every_job(self):
        self.all_sync([], [0], verifies=False)

    @rule(count=st.integers(1, 3))
    def change_the_number(self, count):
        self.count = count

    @rule(changes=_changes, index=st.integers(0, 2), trouble=lost_output, full_refresh=sometimes)
    def one_syncs(self, changes, index, trouble, full_refresh):
        self.change(changes)
        self.sync([index % self.count], [0], trouble, full_refresh=full_refresh)

    @rule(changes=_changes, turns=_turns, trouble=lost_output)
    def all_fail(self, changes, turns, trouble):
        self.change(changes)
        self.sync(range(self.count), turns, trouble)

    @rule(changes=_changes, turns=_turns, verifies=sometimes)
    def all_sync(self, changes, turns, verifies):
        self.change(changes)
        self.sync(range(self.count), turns)
        self.require_exact_copy()
        if verifies:
            self.tap("--verify").ok()

    @rule(changes=_changes, turns=_turns, loses_column=st.booleans())
    def damage_the_copy(self, changes, turns, loses_column):
        self.sync_every_job()
        if loses_column:
            self.target.columns(THINGS).pop("name")
            for row in self.target.stored_rows(THINGS).values():
                row["name"] = None
        else:
            self.target.stored_rows(THINGS).clear()
        if not self.config["check_copy"]:
            self.tap("--verify", "--repair")
        self.change(changes)
        # One after another, so that the first one's loader has put the column back.
        for index in range(self.count):
            self.sync([index], turns)
        self.require_exact_copy()

    @rule(changes=_changes, turns=_turns)
    def lose_the_ledger(self, changes, turns):
        self.sync_every_job()
        shutil.rmtree(self.folder)
        self.change(changes)
        History.counts["lost ledgers"] += 1
        activates = self.count == 1 and self.config["emit_activate_version_messages"]
        if self.config["check_copy"] or activates:
            self.all_sync([], turns, verifies=False)
            self.states = {
                self.state_id(n): self.states[self.state_id(n)] for n in range(self.count)
            }
            return
        for index in range(self.count):
            run = self.run_worker(index)
            assert (run.exit_code, run.records()) == (1, []), run.stderr
        for stream in self.site.tables:
            self.target.drop(stream)
        self.states.clear()

    def change(self, changes):
        for change in changes:
            # A ledger is removed after weeks without use, which would be a lost ledger.
            days = (self.site.clock.now - self.started_at).days
            if change[0] != "wait" or days + change[1] / 1440 < 34:
                self.site.apply(change)

    def state_id(self, index):
        return index, self.count if self.state_per_count else None

    def run_worker(self, index, *, full_refresh=False):
        state = None if full_refresh else self.states.get(self.state_id(index))
        return self.tap(state=state, worker_count=self.count, worker_index=index)

    def sync(self, indexes, turns, trouble=Trouble(), *, full_refresh=False):  # noqa: B008
        held = {stream: self.keys_in_copy(stream) for stream in self.site.tables}
        runs = {index: self.run_worker(index, full_refresh=full_refresh).ok() for index in indexes}
        loads = [self.load(n, trouble.received(run.messages)) for n, run in runs.items()]
        History.counts["interleaved loads"] += len(loads) > 1
        step = 0
        while loads:
            load, step = loads[turns[step % len(turns)] % len(loads)], step + 1
            if next(load, None) is None:
                loads.remove(load)
        for stream, table in self.site.tables.items():
            lost = held[stream] & set(map(key_of, table.live_rows())) - self.keys_in_copy(stream)
            assert not lost, f"a worker removed live rows: {lost}"

    def load(self, index, messages):
        """Load as target-postgres does: insert where a key is absent, and then update."""
        schemas = {}
        for message in messages:
            if message["type"] == "STATE":
                old = self.states.get(self.state_id(index)) or {}
                self.states[self.state_id(index)] = deep_merge(old, message["value"])
                continue
            schema = schemas.setdefault(message["stream"], message)
            rows = self.target.stored_rows(message["stream"])
            if message["type"] == "RECORD" and key_of(message["record"]) in rows:
                yield message
                if key_of(message["record"]) not in rows:
                    continue
            self.target.load([schema, message])
            yield message

    def require_exact_copy(self):
        for stream, table in self.site.tables.items():
            assert self.target.live_rows(stream) == table.live_rows(), f"{stream} is wrong"

    def keys_in_copy(self, stream):
        return set(map(key_of, self.target.live_rows(stream)))
