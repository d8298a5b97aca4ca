"""Measures the ledger's growth over many runs of the enhanced table."""

import tempfile
from pathlib import Path

from benchmarks.ledger import size_of
from benchmarks.measures import Bench, Figures, require_rows
from tap_atlassian_datalake.atlassian import ENHANCED_TABLE
from tests.support.process import run_tap_inline
from tests.support.share import FaultServer

_CHURN_RUNS, _CHURN_ROWS, _ROWS_REPLACED = 100, 5000, 50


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
