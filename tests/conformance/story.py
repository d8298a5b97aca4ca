"""The steps of the story. Each ends by comparing the copy's live rows with the share's."""

import uuid
from collections import Counter
from datetime import datetime, timedelta, timezone

from tap_atlassian_datalake.atlassian import TOMBSTONE_FLAG
from tap_atlassian_datalake.demo.envelope import ARI, WORKSPACE_ID
from tests.conformance.pipeline import BREAK_INPUT
from tests.conformance.values import add_every_type, changed_values
from tests.support.rows import WORKSPACE, ari, number, row

DELETED_AT = "_sdc_deleted_at"


class Story:
    """One run of the story. Call each of `steps` in order: a step that fails raises an assertion.

    `refused_columns` are left out of the table of every type, for a loader that fails on them.
    """

    def __init__(self, share, pipeline, destination, refused_columns=()):
        # The tap reads the real time, so the share's history starts a day before that.
        share.clock.now = datetime.now(timezone.utc) - timedelta(days=1)
        self.share = share
        self.pipeline = pipeline
        self.destination = destination
        self.load_method = pipeline.tap_settings.get("target_load_method")
        self.appends = destination.appends or self.load_method == "append-only"
        # New names each time, so that an earlier run's tables do not matter.
        suffix = uuid.uuid4().hex[:8]
        self.things_name, self.types_name = f"things_{suffix}", f"every_type_{suffix}"
        self.view_name = f"view_{suffix}"
        self.things = share.add_table(self.things_name)
        # Like Atlassian's materialized view, it has no timestamps and no tombstones.
        columns = dict.fromkeys((WORKSPACE_ID, ARI, "name"), "string")
        self.view = share.add_table(
            self.view_name, columns, metadata_columns=False, key=(WORKSPACE_ID, ARI)
        )
        self.types = add_every_type(share, self.types_name, refused_columns)
        self.changed_values = {}
        self.steps = [
            self.first_load_of_every_type,
            self.an_edit,
            self.a_tombstone,
            self.a_row_that_leaves_with_no_tombstone,
            self.a_key_twice,
            self.a_new_column,
            self.a_quiet_run,
            self.a_failed_load,
            self.a_failed_full_refresh,
        ]

    def first_load_of_every_type(self):
        self.things.add_file([row(n, self._later(), name=f"thing {n}") for n in range(1, 9)])
        self._rebuild_view(1, 2, 3)
        self._sync()
        self._require_exact(self.view_name, self.view)
        self.changed_values = changed_values(self.types, self.destination.rows(self.types_name))

    def an_edit(self):
        self.things.put(1, stamp=self._later(), name="edited")
        self._sync()

    def a_tombstone(self):
        self.things.delete(2, stamp=self._later())
        stored = self._sync()
        self._require_erased("thing 2", stored)

    def a_row_that_leaves_with_no_tombstone(self):
        self.things.remove(3)
        self._rebuild_view(1, 2)
        self._require_erased("thing 3", self._sync())
        self._require_erased("thing 3", self._require_exact(self.view_name, self.view))
        self._verify()
        # The later steps show that neither the tap nor the loader misses the marked rows.
        self.destination.purge_marked_rows(self.things_name)

    def a_key_twice(self):
        """One key has its newer row in the first file, and the other in the second."""
        earlier, later = self._later(), self._later()

        def versions(n):
            return row(n, earlier, version=2, name="older"), row(n, later, version=3, name="newer")

        (older_4, newer_4), (older_9, newer_9) = versions(4), versions(9)
        self.things.add_file([newer_4, older_9])
        self.things.add_file([older_4, newer_9])
        self._sync()
        # A loader of BATCH files has removed them by now, so only RECORDs can be read.
        counts = Counter(number(message["record"]) for message in self._sent("RECORD"))
        assert set(counts.values()) <= {1}, f"the tap sent a key twice: {counts}"

    def a_new_column(self):
        self.things.add_column("colour")
        self.things.put(5, stamp=self._later(), name="thing 5", colour="red")
        self._sync()

    def a_quiet_run(self):
        self._sync()
        if self.load_method not in ("overwrite", "unknown"):
            assert not self._sent("RECORD", "BATCH"), "the tap sent rows although nothing changed"

    def a_failed_load(self):
        self.things.put(6, stamp=self._later(), name="edited before the failure")
        self.things.delete(7, stamp=self._later())
        self._fail()
        self._sync()

    def a_failed_full_refresh(self):
        """No row may be lost to the failure, and a table dropped before it must be filled again."""
        self.things.put(8, stamp=self._later(), name="edited before the refresh")
        self._fail("--full-refresh")
        if self.destination.drop(self.things_name):
            self._run_failing("--full-refresh", variables={BREAK_INPUT: "1"})
        self._sync()
        self._verify()

    def _later(self):
        return self.share.clock.advance(minutes=10)

    def _rebuild_view(self, *numbers):
        self.view.overwrite(
            [{WORKSPACE_ID: WORKSPACE, ARI: ari(n), "name": f"thing {n}"} for n in numbers]
        )

    def _sync(self):
        """Run the pipeline, require an exact copy, and return every stored row."""
        self.pipeline.run().ok()
        return self._require_exact(self.things_name, self.things)

    def _verify(self):
        if self.destination.can_verify:
            verified = self.pipeline.verify()
            assert verified.exit_code == 0, verified.stdout + verified.stderr

    def _require_exact(self, name, table):
        stored = self.destination.rows(name)
        found, expected = _content(self._live(stored)), _content(table.live_rows())
        assert found == expected, (
            f"the copy's live rows are\n{found}\nbut the share's are\n{expected}"
        )
        return stored

    def _require_erased(self, name, stored):
        kept = name in [record.get("name") for record in stored]
        assert self.appends or not kept, "the deleted row's content is still stored"

    def _fail(self, *options):
        """Fail a load, in the destination where that can be arranged, and require no loss."""
        with self.destination.refusing_writes(self.things_name) as variables:
            self._run_failing(*options, variables=variables)
        # A loader that overwrites has already emptied the table by the time that it fails.
        if self.load_method != "overwrite" and not self.destination.overwrites:
            live = self._live(self.destination.rows(self.things_name))
            lost = set(map(number, self.things.live_rows())) - set(map(number, live))
            assert not lost, f"the failed load removed the rows {sorted(lost)}"

    def _run_failing(self, *options, variables):
        failed = self.pipeline.run(*options, variables=variables)
        assert failed.exit_code != 0, f"the load failed, but the run exited 0:\n{failed.stderr}"

    def _sent(self, *kinds):
        messages = self.pipeline.messages()
        return [m for m in messages if m["type"] in kinds and m["stream"] == self.things_name]

    def _live(self, stored):
        if self.appends:
            stored = {record[ARI]: record for record in stored}.values()
        return [record for record in stored if not _is_marked(record)]


def _is_marked(record):
    """Some loaders drop `_sdc_deleted_at`, and some store a boolean as text or as a number."""
    return record.get(DELETED_AT) or str(record.get(TOMBSTONE_FLAG)).lower() in {"true", "1"}


def _content(records):
    """The columns that the steps change. Some loaders store a null as empty text."""
    return sorted((number(r), r.get("name") or "", r.get("colour") or "") for r in records)
