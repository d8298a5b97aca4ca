"""Histories of a tap that is given only credentials, with no allowance for late or vanished rows.

The ledger is in the user's state folder, and gets lost. The loader is any of the models.
"""

import os
from pathlib import Path
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import initialize

from tests.simulation.loaders import LOADERS
from tests.simulation.machine import EMIT, layouts
from tests.simulation.site import THINGS
from tests.simulation.with_ledger import LedgerHistory
from tests.support import faults


class Defaults(LedgerHistory):
    @initialize(layout=layouts, loader=st.sampled_from(list(LOADERS.values())))
    def begin(self, layout, loader):
        state_home = str(self.folder.parent)
        self.resources.enter_context(mock.patch.dict(os.environ, XDG_STATE_HOME=state_home))
        self.folder = Path(state_home, "tap-atlassian-datalake", "ledger")
        self.set_up_ledger(layout, ignores=True, checks=False)
        for name in ("ledger_path", "ledger_ignores", "check_copy"):
            del self.config[name]
        self.config |= loader.settings
        self.loader, self.target, self.settings[EMIT] = loader, loader.new_target(), None
        self.replaces_tables = loader.replaces_tables
        # So that files hold several keys, and most reads have some to skip.
        self.site.things.compact()
        self.site.put(4, 0, "rewrite")

    def change_setting(self, setting):
        """The settings stay as they are."""

    def lose_state(self, start_date):
        super().lose_state(None)

    def sync_twice(self):
        self.sync()
        is_repeatable = self.settled and "second" not in self.ran_at
        self.share.requests.clear()
        run = self.sync()
        # Under `unknown`, every run sends every row, so it has to download them.
        if is_repeatable and self.config.get("target_load_method") != "unknown":
            downloads = self.share.requests_to(faults.storage_of(self.site.things))
            assert (downloads, run.rows(THINGS)) == ([], []), f"a quiet run read\n{run.stderr}"
