"""Compares a first load with that of another installation of the tap, such as the last release."""

import statistics
import tempfile
from collections import defaultdict
from itertools import product

from benchmarks.measures import START_UP, Bench, Figures, require_rows, shape_of
from benchmarks.processes import BIN, run_tap, serving


def another_release(bench: Bench) -> Figures:
    """Measure the CPU and the memory of both taps, with a ledger. It needs `--other-tap`."""
    if not bench.other_tap:
        return
    this = (BIN / "tap-atlassian-datalake",)
    cases = {
        "the other tap": {"program": (bench.other_tap,)},
        "this tap": {"program": this},
        "this tap with `upsert`": {"program": this, "target_load_method": "upsert"},
    }
    usages, large = defaultdict(list), shape_of(bench.cpu_rows)
    with serving(START_UP, bench.workspace) as tiny, serving(large, bench.workspace) as share:
        for _, name in product(range(bench.repeats), cases):
            for shape, served in {START_UP: tiny, large: share}.items():
                with tempfile.TemporaryDirectory() as folder:
                    usages[name, shape].append(run_tap(served, ledger_path=folder, **cases[name]))
                require_rows(name, usages[name, shape][-1].records, shape.rows)
    seconds = {key: statistics.median(u.cpu_seconds for u in runs) for key, runs in usages.items()}
    costs = {n: 1e6 * (seconds[n, large] - seconds[n, START_UP]) / large.rows for n in cases}
    for name, cost in costs.items():
        peak = statistics.median(usage.peak_megabytes for usage in usages[name, large])
        yield (
            f"First load with a ledger, {name}",
            (
                f"{cost:.2f} µs a row after {seconds[name, START_UP]:.2f} s of start-up; "
                f"{cost / costs['the other tap']:.2f} times the first; {peak:.0f} MB"
            ),
        )
