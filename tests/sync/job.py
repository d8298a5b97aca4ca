"""A scheduled job: the tap, a model target, and the state between their runs."""

from datetime import datetime

from tests.support import faults
from tests.support.process import run_tap_inline
from tests.support.tables import number
from tests.support.target import Target

ENHANCED = "jira_issue_enhanced_table"
STANDARD_KEYS = ("replication_key", "replication_key_value")


class Job:
    """`settings` and `catalog` last from run to run. Each run starts a second after the last."""

    def __init__(self, share, **settings):
        self.share = share
        self.target = Target(hard_delete=True)
        self.settings = {"max_retries": 0, "max_parallel_downloads": 1} | settings
        self.catalog = None

    def tap(self, *args, full_refresh=False, **settings):
        """Run the tap alone. The share's request log then holds just this run."""
        self.share.requests.clear()
        run = run_tap_inline(
            self.share.config(**self.settings | settings),
            *args,
            state=None if full_refresh else self.target.state,
            catalog=self.catalog,
            now=self.share.clock.advance(seconds=1),
        )
        assert "Traceback" not in run.stderr, run.stderr
        return run

    def run(self, *, full_refresh=False, **settings):
        run = self.tap(full_refresh=full_refresh, **settings)
        self.target.load(run, merge_state=full_refresh)
        return run

    def sync(self, **options):
        return self.run(**options).ok()

    def fail_at(self, file, *, key_reads=1, **options):
        """Run while storage will serve this file's keys, but not its rows."""
        outage = self.share.inject(
            faults.status(500), faults.download_of(file), times=None, skip=key_reads
        )
        run = self.run(**options)
        outage.cancel()
        assert run.exit_code == 1, run.stderr
        return run

    def saved(self, stream="things"):
        return self.target.state["bookmarks"][stream]

    def cut_state_to_the_standard_keys(self):
        self.target.state["bookmarks"]["things"] = {key: self.saved()[key] for key in STANDARD_KEYS}

    @property
    def bookmark(self):
        value = self.saved()["replication_key_value"]
        return value and datetime.fromisoformat(value)

    @property
    def downloads(self):
        """The ids of the files that the last run asked for."""
        return set(map(faults.file_id, self.share.requests_to(faults.data_file)))

    @property
    def queries(self):
        return [request.json for request in self.share.requests_to(faults.query)]

    def held(self, stream="things"):
        """The entity numbers of the target's live rows."""
        return [number(row) for row in self.target.live_rows(stream)]

    def assert_exact(self, table, stream="things"):
        assert self.target.live_rows(stream) == table.live_rows()


def sent(run, stream="things"):
    """The entity numbers of a run's records, in order of size."""
    return sorted(map(number, run.records(stream)))


def activations(run):
    return [message["version"] for message in run.of_type("ACTIVATE_VERSION")]


def issues(*ids, name="open", workspace_id="workspace-a"):
    return [{"issue_id": str(n), "workspace_id": workspace_id, "name": name} for n in ids]
