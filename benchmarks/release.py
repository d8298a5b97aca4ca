"""Compares the tap with an earlier release of it. Both send RECORDs, and keep a ledger."""

import os
import shutil
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.ledger import size_of
from benchmarks.measures import START_UP, Bench, Figures, median_by, require_rows, shape_of
from benchmarks.processes import BIN, Share, Usage, install, run_tap, serving

_ROOT = Path(__file__).parents[1]
_MERGED_ROWS = 1000


@dataclass(frozen=True)
class _Run:
    usage: Usage
    requests: int
    downloaded_bytes: int
    ledger_bytes: int

    def __str__(self) -> str:
        usage = self.usage
        return (
            f"{usage.wall_seconds:.2f} s; CPU {usage.cpu_seconds:.2f} s; "
            f"{usage.peak_megabytes:.0f} MB; {self.requests} requests; "
            f"{self.downloaded_bytes / 1e6:.1f} MB downloaded; "
            f"{self.ledger_bytes / 1e6:.1f} MB of the ledger read"
        )


def first_load(bench: Bench) -> Figures:
    """Measure the CPU and the memory of a first load by each tap."""
    taps, usages, large = _taps(bench), defaultdict(list), shape_of(bench.cpu_rows)
    with serving(START_UP, bench.workspace) as tiny, serving(large, bench.workspace) as share:
        for _, name in product(range(bench.repeats), taps):
            for shape, served in {START_UP: tiny, large: share}.items():
                with tempfile.TemporaryDirectory() as folder:
                    program = [taps[name] / "tap-atlassian-datalake"]
                    usages[name, shape].append(run_tap(served, program=program, ledger_path=folder))
                require_rows(name, usages[name, shape][-1].records, shape.rows)
    seconds = {key: statistics.median(u.cpu_seconds for u in runs) for key, runs in usages.items()}
    costs = {n: 1e6 * (seconds[n, large] - seconds[n, START_UP]) / large.rows for n in taps}
    for name, cost in costs.items():
        peak = statistics.median(usage.peak_megabytes for usage in usages[name, large])
        yield (
            f"First load, {large.rows:,} rows, {name}",
            (
                f"{cost:.2f} µs a row after {seconds[name, START_UP]:.2f} s of start-up; "
                f"{cost / costs[bench.release]:.2f} times {bench.release}; {peak:.0f} MB"
            ),
        )


def later_runs(bench: Bench) -> Figures:
    """Measure a quiet run of a large table, and a run after a MERGE of a thousand rows."""
    taps, rows, states = _taps(bench), bench.large_rows, {}
    with serving(shape_of(rows), bench.workspace) as share, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for tap, programs in taps.items():
            first = _sync(share, programs, folder / tap, None)
            require_rows(tap, first.usage.records, rows)
            size = f"the ledger is {size_of(folder / tap) / 1e6:.0f} MB"
            yield f"{rows:,} rows, first load, {tap}", f"{first}; {size}"
            quiet = _sync(share, programs, folder / tap, first.usage.state)
            require_rows(tap, quiet.usage.records, 0)
            yield f"{rows:,} rows, a quiet run, {tap}", str(quiet)
            states[tap] = quiet.usage.state
            shutil.copytree(folder / tap, folder / f"{tap} saved")
        written, runs = share.change("merge"), defaultdict(list)
        for _, tap in product(range(2 * bench.repeats - 1), taps):
            shutil.rmtree(folder / tap)
            shutil.copytree(folder / f"{tap} saved", folder / tap)
            os.sync()
            runs[tap].append(_sync(share, taps[tap], folder / tap, states[tap]))
            require_rows(tap, runs[tap][-1].usage.records, _MERGED_ROWS)
    medians = {tap: median_by(runs[tap], lambda run: run.usage.wall_seconds) for tap in taps}
    for tap, run in medians.items():
        ratio = run.usage.wall_seconds / medians[bench.release].usage.wall_seconds
        yield (
            f"{rows:,} rows, a MERGE of {_MERGED_ROWS:,} that wrote {written / 1e6:.1f} MB, {tap}",
            f"{run}; {ratio:.2f} times as long as {bench.release}",
        )


def _sync(share: Share, programs: Path, ledger: Path, state: Any) -> _Run:
    count = ledger.with_name("count")
    # In isolated mode, Python takes the tap from its environment and not from this checkout.
    program = [programs / "python", "-I", _ROOT / "benchmarks" / "counting_tap.py", count]
    usage = run_tap(share, program=program, state=state, ledger_path=str(ledger))
    return _Run(usage, share.requests(), share.downloads()[1], int(count.read_text()))


def _taps(bench: Bench) -> dict[str, Path]:
    """Return the folder of each tap's programs, by the tap's name."""
    address = f"git+{_ROOT.as_uri()}@{bench.release}"
    return {bench.release: install(bench.workspace / bench.release, address), "this tap": BIN}
