"""What the histories of several jobs that load one copy have in common."""

import contextlib
import sys
import tempfile
from unittest import mock

from hypothesis.stateful import RuleBasedStateMachine

from tap_atlassian_datalake.sharing import transport
from tests.simulation.copy_reader import reading_from
from tests.simulation.machine import History
from tests.simulation.site import Site
from tests.support.process import run_tap_inline
from tests.support.share import FaultServer


class SharedCopy(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources = contextlib.ExitStack()
        self.site = None
        self.states = {}

    def set_up(self, target, **settings):
        enter = self.resources.enter_context
        enter(mock.patch.object(transport, "FIRST_WAIT_SECONDS", 0))
        enter((share := FaultServer()).running())
        enter(reading_from(lambda: self.target))
        self.target, self.folder = target, enter(tempfile.TemporaryDirectory())
        self.config = share.config(ledger_path=self.folder, ledger_ignores=[], **settings)
        self.site = Site(share, partitioned=False, vacuum=True)

    def teardown(self):
        with self.resources:
            if self.site and sys.exc_info() == (None, None, None):
                self.sync_every_job()
                History.counts["histories"] += 1

    def sync_every_job(self):
        raise NotImplementedError

    def tap(self, *flags, state=None, **settings):
        History.counts["syncs"] += not flags
        now = self.site.clock.advance(seconds=1)
        return run_tap_inline(self.config | settings, *flags, state=state, now=now)
