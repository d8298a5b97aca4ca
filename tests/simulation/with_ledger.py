"""The same histories with a ledger, and what may happen to that.

Unless `full_resync_days` is set, rows also arrive long after their stamps, leave with no tombstone,
and go back to older row versions. None of that excuses a wrong copy.
"""

import copy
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
from hypothesis.stateful import initialize, precondition, rule

from tap_atlassian_datalake.atlassian import BOOKKEEPING_COLUMNS
from tap_atlassian_datalake.errors import Stopped
from tap_atlassian_datalake.sync.ledger import siblings
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tests.simulation.copy_reader import reading_from
from tests.simulation.machine import EMIT, History, changes, layouts, sometimes
from tests.simulation.site import ENHANCED, THINGS, unruly_changes
from tests.simulation.troubles import Trouble, troubles
from tests.support.process import run_tap_inline
from tests.support.target import Target

# Which messages a target has acted on when its load fails. The SDK's activates before it flushes.
_FAILED_LOADS = {
    "nothing": lambda message: message["type"] == "SCHEMA",
    "the activation": lambda message: message["type"] in {"SCHEMA", "ACTIVATE_VERSION"},
    "all but state": lambda message: message["type"] != "STATE",
}
_HARMS = ["delete", "delete a file", "truncate a file", "flip a byte", "restore"]
_LOST = "its ledger cannot be used"
_unruly = st.lists(unruly_changes, min_size=1, max_size=4)


class LedgerHistory(History):
    has_ledger = True

    def __init__(self):
        super().__init__()
        self.folder = Path(self.resources.enter_context(tempfile.TemporaryDirectory()), "ledger")
        self.backup = self.folder.with_name("backup")
        # Keys that a target held when a run with no state began without the ledger that knew them.
        self.forgotten = set()
        self.is_harmed = self.is_other_harmed = self.may_be_weekly = False
        self.kill_at = None
        self.other_target = Target(honours_activation=False)
        # When each of the two states last ran, and whether the first's sites have changed.
        self.ran_at = {}
        self.has_new_scope = False
        self.was_settled = self.other_is_settled = True

    @initialize(
        layout=layouts,
        honours=st.booleans(),
        ignores=st.booleans(),
        checks=st.booleans(),
        may_be_weekly=st.booleans(),
        limits_removals=sometimes,
    )
    def begin(self, layout, honours, ignores, checks, may_be_weekly, limits_removals):
        self.set_up_ledger(layout, ignores, checks)
        self.target.honours_activation, self.may_be_weekly = honours, may_be_weekly
        self.config["max_removal_percent"] = 100 if limits_removals else None

    def set_up_ledger(self, layout, ignores, checks):
        self.set_up(**layout)
        self.resources.enter_context(reading_from(lambda: self.target))
        self.config["check_copy"] = checks
        self.ignored_columns = frozenset(BOOKKEEPING_COLUMNS if ignores else ())
        self.config["ledger_path"] = str(self.folder)
        self.config["ledger_ignores"] = list(self.ignored_columns)

    def change_setting(self, setting):
        if setting[0] == "full_resync_days" and not self.may_be_weekly:
            return
        sites = self.settings["workspace_ids"]
        super().change_setting(setting)
        self.has_new_scope |= sites != self.settings["workspace_ids"]

    def sync(self, trouble=Trouble(), *, full_refresh=False, repairs=False):  # noqa: B008
        """Only the ledger that state names knows the rows that were sent for other sites."""
        if self.has_new_scope and (full_refresh or not self.saved(THINGS) or not self.was_settled):
            self.forget()
        run = super().sync(trouble, full_refresh=full_refresh, repairs=repairs)
        self.counts["syncs that skipped a seen file"] += "seen before)" in run.stderr
        self.counts["syncs that found a late change"] += "bookmark alone" in run.stderr
        if _LOST in run.stderr:
            self.reload_after_loss(run)
        if self.has_new_scope and not self.settled:
            self.forget()
        self.has_new_scope &= not self.settled
        self.was_settled = self.settled
        return run

    def reload_after_loss(self, run):
        """The user does as the error says. Until then, no row of that table may be sent."""
        self.counts["refusals for a lost ledger"] += 1
        for stream in self.site.tables:
            assert f"{stream} failed: {_LOST}" not in run.stderr or not run.rows(stream)
            self.target.drop(stream)
        self.lose_state(self.settings["start_date"])
        self.restored.clear()

    def cut_state_to_the_standard_keys(self):
        """The second run records the older rows, which the bookmark says are in the copy."""
        if super().cut_state_to_the_standard_keys():
            self.sync()
            self.sync()

    def may_fail(self, run, views):
        is_lost = _LOST in run.stderr or "its ledger is damaged" in run.stderr
        return (self.is_harmed and is_lost) or super().may_fail(run, views)

    @precondition(lambda self: not self.may_be_weekly)
    @rule(changes=_unruly, trouble=st.just(Trouble()) | troubles, later=_unruly)
    def sync_unruly_changes(self, changes, trouble, later):
        self.change(changes)
        self.sync(trouble)
        self.change(later)
        self.sync()

    @precondition(lambda self: not self.may_be_weekly)
    @rule(changes=_unruly, later=changes)
    def restore_the_share(self, changes, later):
        table = self.site.things
        backup = table.backup()
        self.change(changes)
        self.sync()
        table.restore(backup)
        self.change(later)

    def use_older_state_once(self, *arguments):
        """The ledger may have forgotten the deletes that the older state needs."""
        self.is_harmed |= bool(self.settings[EMIT])
        super().use_older_state_once(*arguments)

    def run_tap(self, trouble, state):
        self.note_idle_ledgers("first")
        bookmarks = (state or {}).get("bookmarks", {})
        has_state = all(bookmarks.get(stream, {}).get("ledger") for stream in self.site.tables)
        # A target that ignores an activation keeps the rows that the tap expects it to remove.
        is_misled = self.settings[EMIT] and not self.target.honours_activation
        if self.is_harmed and (is_misled or not has_state):
            self.forget()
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

    @rule(changes=changes, drops_tables=st.booleans(), loaded=st.sampled_from(list(_FAILED_LOADS)))
    def full_refresh_fails_in_the_target(self, changes, drops_tables, loaded):
        """The tap finishes, and the target then fails. The next ordinary run must mend the copy."""
        self.sync()
        self.change(changes)
        self.site.clock.advance(seconds=1)
        if not self.settled or (run := self.run_tap(Trouble(), state=None)).exit_code:
            return
        for stream in self.site.tables if drops_tables else ():
            self.target.drop(stream)
        self.target.load(list(filter(_FAILED_LOADS[loaded], run.messages)))
        self.counts["failed full refreshes"] += 1
        self.sync()

    @rule(
        stream=st.sampled_from([THINGS, THINGS, ENHANCED]),
        damage=st.sampled_from(["drop", "empty", "delete a row", "edit a row", "restore", None]),
        earlier=changes,
        later=changes,
        repairs=st.booleans(),
    )
    def damage_the_copy(self, stream, damage, earlier, later, repairs):
        """`--verify` has no state. It must see the damage, and then it or `check_copy` mend it."""
        self.sync()
        backup = copy.deepcopy(self.target)
        if self.settled and damage == "restore" and self.survives_a_restore:
            self.change(earlier)
            self.sync()
        elif damage == "restore":
            return
        if not self.settled or self.restored or self.is_harmed:
            return
        before = self.copy_of(stream)
        self.apply_damage(stream, damage, backup)
        self.change(later if damage else ())
        self.counts[f"verified after: {damage}"] += 1
        # A sample finds every lost row of so small a table, but only an edit of a recent row.
        is_sampled = damage != "edit a row" and (damage != "restore" or self.ignored_columns)
        repairs = repairs or not (self.config.get("check_copy") and is_sampled)
        self.verify(stream, before.keys() - self.copy_of(stream).keys(), damage, repairs)
        self.sync()

    @property
    def survives_a_restore(self):
        # Under `start_date` nothing brings back the restored rows that are older than that.
        return (
            not self.start_date(THINGS)
            and not self.forgotten
            and self.settings["workspace_ids"] is None
        )

    def apply_damage(self, stream, damage, backup):
        rows = self.target.stored_rows(stream)
        live = [key for key, row in rows.items() if row["_sdc_deleted_at"] is None]
        if damage == "drop":
            self.target.drop(stream)
        elif damage == "empty":
            rows.clear()
        elif damage == "restore":
            # `--verify` takes a missing column for one that is null in every row.
            for name, schema in self.target.columns(THINGS).items():
                if all(row[name] is None for row in self.target.rows(THINGS)):
                    backup.columns(THINGS).setdefault(name, schema)
            backup.state, self.target = self.target.state, backup
        elif damage == "delete a row" and live:
            del rows[live[0]]
        elif damage == "edit a row" and live and "name" in (self.columns or ["name"]):
            rows[live[0]]["name"] = "damaged"

    def verify(self, stream, lost, damage, repairs):
        self.site.clock.advance(seconds=1)
        views = {name: self.view(name) for name in self.site.tables}
        run = self.tap("--verify", "--json", *["--repair"] * repairs)
        assert "Traceback" not in run.stderr, run.stderr
        (report,) = (row for row in run.json["streams"] if row["stream"] == stream)
        view = views[stream]
        lost = {
            k for k in self.wanted(lost & view.live.keys()) if self.admits(stream, view.stamps[k])
        }
        # With two pipelines in one folder, the newest ledger may be the other's.
        if "second" not in self.ran_at and damage != "restore":
            assert report["missing"] >= len(lost), f"--verify excused lost rows: {report}"
        if (
            damage is None
            and self.copy_of(stream) == view.live
            and not self.settings["workspace_ids"]
        ):
            assert report["error"] is None, f"--verify faults a sound copy: {report}"

    @rule(harm=st.sampled_from(_HARMS), which=st.integers(0, 99), where=st.integers(0, 9999))
    def harm_the_ledger(self, harm, which, where):
        files = [*self.folder.rglob("*.parquet"), *self.folder.rglob("*.files")]
        files.sort(key=lambda file: (file.parts[-3], file.suffix, file.name))
        # The loss of a write that state does not vouch for cannot be seen.
        is_visible = self.settled and self.other_is_settled
        if not files or (harm in {"delete a file", "restore"} and not is_visible):
            return
        self.is_harmed = self.is_other_harmed = True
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
        """It has a target of its own, which its user drops if the ledger is lost."""
        self.change(changes)
        self.note_idle_ledgers("second")
        target, now = self.other_target, self.site.clock.advance(seconds=1)
        config = self.config | {"on_type_change": "warn", "check_copy": False}
        if self.is_other_harmed and not target.state:
            self.other_target = target = Target(honours_activation=False)
        run = run_tap_inline(config, state=target.state, now=now)
        if run.exit_code and self.is_other_harmed:
            self.other_target = target = Target(honours_activation=False)
            run = run_tap_inline(config, now=self.site.clock.advance(seconds=1))
        target.load(run.ok(), keep_state=not state_is_lost)
        self.other_is_settled = not state_is_lost
        self.counts["syncs of another state"] += 1
        for stream in self.site.tables:
            held, live = self.by_key(stream, target.live_rows(stream)), self.view(stream).live
            assert held == live, f"the other copy of {stream} is wrong"

    def note_idle_ledgers(self, state):
        """One state may remove the ledger of another that has not been used for weeks."""
        now, idle = self.site.clock.now, timedelta(days=siblings.REPLACED_IDLE_DAYS - 1)
        if any(now - at > idle for name, at in self.ran_at.items() if name != state):
            self.is_harmed = self.is_other_harmed = True
        self.ran_at[state] = now

    def forget(self):
        for stream in self.site.tables:
            self.forgotten |= self.copy_of(stream).keys()

    def can_remove(self, stream):
        return True

    def may_linger(self, stream):
        is_activated = self.removes_by_activation and not self.start_date(stream)
        return set() if is_activated else self.forgotten
