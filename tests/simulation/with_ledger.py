"""The same histories with a ledger, and what may happen to that."""

import os
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tap_atlassian_datalake.atlassian import BOOKKEEPING_COLUMNS
from tap_atlassian_datalake.errors import Stopped
from tap_atlassian_datalake.sync.ledger import siblings
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tests.simulation.machine import History, changes, layouts, sometimes
from tests.simulation.troubles import Trouble
from tests.support.process import run_tap_inline
from tests.support.target import Target

_HARMS = ["delete", "delete a file", "truncate a file", "flip a byte", "restore"]


class LedgerHistory(History):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.resources.enter_context(tempfile.TemporaryDirectory()), "ledger")
        self.backup = self.folder.with_name("backup")
        # Keys that a target held when the ledger was harmed.
        self.forgotten = set()
        self.kill_at = None
        self.other_target = Target(honours_activation=False)
        self.began_at = None
        self.other_is_settled = True

    @initialize(layout=layouts, honours=st.booleans(), ignores=st.booleans())
    def begin(self, layout, honours, ignores):
        self.set_up(**layout)
        self.target.honours_activation = honours
        self.ignored_columns = frozenset(BOOKKEEPING_COLUMNS if ignores else ())
        self.config["ledger_path"] = str(self.folder)
        self.config["ledger_ignores"] = list(self.ignored_columns)

    def run_tap(self, trouble, state):
        self.note_idle_ledgers()
        if self.folder.exists() and not self.backup.exists():
            shutil.copytree(self.folder, self.backup)
        left, self.kill_at, written = self.kill_at, None, []

        def until_killed(operation):
            def operate(*arguments):
                nonlocal left
                # Once before the operation and once after it.
                for is_before in (True, False):
                    if left is not None and (left := left - 1) < 0:
                        written.append(os.lseek(sys.stdout.fileno(), 0, os.SEEK_CUR))
                        raise Stopped(signal.SIGKILL)
                    if is_before:
                        operation(*arguments)

            return operate

        operations = {name: until_killed(getattr(Folder, name)) for name in ("write", "remove")}
        with mock.patch.multiple(Folder, **operations):
            run = super().run_tap(trouble, state)
        self.counts["kills at a write"] += bool(written)
        # What the tap wrote as it unwound would not have been written.
        return replace(run, stdout=run.stdout.encode()[: written[0]].decode()) if written else run

    @rule(
        changes=changes,
        at=st.integers(0, 24),
        states_lost=st.sampled_from([0, 1000]),
        full_refresh=sometimes,
    )
    def killed_at_a_write(self, changes, at, states_lost, full_refresh):
        self.change(changes)
        self.kill_at = at
        self.sync(Trouble(states_lost=states_lost, killed=True), full_refresh=full_refresh)

    @rule(changes=changes, full_refresh=sometimes, later=changes)
    def rows_load_and_state_is_lost(self, changes, full_refresh, later):
        """The enhanced table then goes back to what it was."""
        rows = self.site.enhanced.rows()
        self.change(changes)
        self.sync(Trouble(states_lost=1000), full_refresh=full_refresh)
        self.site.enhanced.overwrite(rows)
        self.change(later)

    @rule(harm=st.sampled_from(_HARMS), which=st.integers(0, 99), where=st.integers(0, 9999))
    def harm_the_ledger(self, harm, which, where):
        files = sorted(self.folder.rglob("*.parquet"), key=lambda f: (f.parts[-3], f.name))
        # The loss of a write that state does not vouch for cannot be seen.
        is_visible = self.settled and self.other_is_settled
        if not files or (harm in {"delete a file", "restore"} and not is_visible):
            return
        self.forget()
        self.counts["harmed ledgers"] += 1
        file = files[which % len(files)]
        content = bytearray(file.read_bytes())
        if harm in {"delete", "restore"}:
            shutil.rmtree(self.folder)
            if harm == "restore" and self.backup.exists():
                shutil.copytree(self.backup, self.folder)
        elif harm == "delete a file":
            file.unlink()
        elif content:
            content[where % len(content)] ^= 0x10
            file.write_bytes(content if harm == "flip a byte" else content[: where % len(content)])

    @rule(changes=changes, state_is_lost=sometimes)
    def another_state_syncs(self, changes, state_is_lost):
        """It has a target of its own, and reads every table whole."""
        self.change(changes)
        self.note_idle_ledgers()
        target, now = self.other_target, self.site.clock.advance(seconds=1)
        config = self.config | {"full_resync_days": 1e-9, "on_type_change": "warn"}
        target.load(
            run_tap_inline(config, state=target.state, now=now).ok(), keep_state=not state_is_lost
        )
        self.other_is_settled = not state_is_lost
        self.counts["syncs of another state"] += 1
        for stream in self.site.tables:
            held, live = self.by_key(stream, target.live_rows(stream)), self.view(stream).live
            held = {
                key: row for key, row in held.items() if key in live or key not in self.forgotten
            }
            assert held == live, f"the other copy of {stream} is wrong"

    def note_idle_ledgers(self):
        """One state removes the ledger of another that has not been used for long."""
        self.began_at = self.began_at or self.site.clock.now
        is_long = self.site.clock.now - self.began_at > timedelta(days=siblings.IDLE_DAYS - 1)
        if is_long and self.other_target.live_rows("things"):
            self.forget()

    def forget(self):
        for target in (self.target, self.other_target):
            for stream in self.site.tables:
                self.forgotten |= self.by_key(stream, target.live_rows(stream)).keys()

    def can_remove(self, stream):
        return not self.start_date(stream)

    def may_linger(self):
        return set() if self.removes_by_activation else self.forgotten
