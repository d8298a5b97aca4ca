"""Measures later runs of the enhanced table: the time that the ledger saves, and its growth."""

import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import psutil
import pyarrow.dataset as ds

from benchmarks.database import SCHEMA, running_postgres
from benchmarks.ledger import size_of
from benchmarks.measures import Bench, Figures, require_rows, shape_of
from benchmarks.pipeline import installed_project
from benchmarks.processes import Share, serving
from tap_atlassian_datalake.atlassian import ENHANCED_TABLE
from tap_atlassian_datalake.demo.envelope import TOMBSTONE
from tests.e2e.project import ARROW_LOADER, ARROW_TAP, POSTGRES, TAP
from tests.support.process import run_tap_inline
from tests.support.share import FaultServer

_CHURN_RUNS, _CHURN_ROWS, _ROWS_REPLACED = 100, 5000, 50


def second_run(bench: Bench) -> Figures:
    """Time `meltano run` after 0.1% of the rows have changed, with the ledger and without."""
    shape = replace(shape_of(bench.load_rows), name=ENHANCED_TABLE)
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() as database,
        serving(shape, bench.workspace) as share,
    ):
        project = installed_project(Path(folder))
        project.configure(TAP, profile_path=str(share.profile_path))
        for loader in (POSTGRES, ARROW_LOADER):
            project.configure(loader, **database.settings, default_target_schema=SCHEMA)
        # The first load is not timed, so it uses the fast loader. Its state is then copied.
        project.meltano("run", ARROW_TAP, ARROW_LOADER).ok()
        states = (f"production:{ARROW_TAP}-to-{ARROW_LOADER}", f"production:{TAP}-to-{POSTGRES}")
        project.meltano("state", "copy", "--force", *states).ok()
        # This run finds nothing to do, and compiles the plugins' imports.
        project.meltano("run", TAP, POSTGRES).ok()
        share.change("edit")

        started = time.perf_counter()
        project.meltano("run", TAP, POSTGRES).ok()
        with_ledger = time.perf_counter() - started
        edits = f"SELECT count(*) FROM {SCHEMA}.{ENHANCED_TABLE} WHERE summary = 'edited'"  # noqa: S608
        require_rows("the second run", database.query(edits)[0]["count"], _live_edits(share))
        subject = f"Second `meltano run`, {shape.rows:,} rows, 0.1% changed"
        yield f"{subject}, with the ledger", f"{with_ledger:.1f} s"

        project.configure(TAP, ledger_path="")
        started, outcome = time.perf_counter(), "stopped unfinished after"
        with (
            mock.patch("tests.e2e.project.TIMEOUT_SECONDS", bench.patience * with_ledger),
            project.start() as pipeline,
            suppress(psutil.TimeoutExpired),
        ):
            pipeline.finish().ok()
            outcome = "finished in"
        without = time.perf_counter() - started
    yield (
        f"{subject}, with none",
        f"{outcome} {without:.0f} s; {without / with_ledger:.1f} times as long",
    )


def _live_edits(share: Share) -> int:
    files = ds.dataset(list(share.folder.glob("*.edited")), format="parquet")
    return files.count_rows((ds.field("summary") == "edited") & ~ds.field(TOMBSTONE))


def churn(_: Bench) -> Figures:
    """Measure the ledger's size over many runs, each of which replaces one row in a hundred."""
    share, state, sizes = FaultServer(), None, []
    with share.running(), tempfile.TemporaryDirectory() as folder:
        table = share.add_table(ENHANCED_TABLE, {"issue_id": "string"}, metadata_columns=False)
        for number in range(_CHURN_RUNS + 1):
            first = 100_000 + number * _ROWS_REPLACED
            table.overwrite([{"issue_id": str(n)} for n in range(first, first + _CHURN_ROWS)])
            now = share.clock.advance(hours=3)
            run = run_tap_inline(share.config(ledger_path=folder), state=state, now=now).ok()
            require_rows("a run", len(run.records()), 2 * _ROWS_REPLACED if state else _CHURN_ROWS)
            state = run.state
            sizes.append(size_of(Path(folder)) / _CHURN_ROWS)
    half = _CHURN_RUNS // 2
    yield (
        f"Ledger over {_CHURN_RUNS} runs of churn",
        f"at most {max(sizes[:half]):.1f} bytes a row at first, then {max(sizes[half:]):.1f}",
    )
