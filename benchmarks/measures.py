"""The measures of memory, latency and planning, and the parts that all measures share.

A measure is a function that yields rows for the results table, each a subject and a figure.
"""

import json
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.processes import Shape, Share, Usage, run_tap, serving

Figures = Iterator[tuple[str, str]]
Run = TypeVar("Run")

_ROWS_PER_FILE = 100_000
_LATENCY_SECONDS = 0.1
_STALL_SECONDS = 15
START_UP = Shape(rows=100, files=1)


@dataclass(frozen=True)
class Bench:
    """The benchmark's options: its folder, the sizes of its tables, and how often to repeat."""

    workspace: Path
    cpu_rows: int
    cpu_words: int
    large_rows: int
    load_rows: int
    verify_rows: int
    many_files: int
    memory_rows: int
    pipeline_rows: int
    mart_issues: int
    row_microseconds: int
    release: str
    repeats: int


def shape_of(rows: int) -> Shape:
    """Return the shape of a table of this many rows, in files of the usual size."""
    return Shape(rows, max(rows // _ROWS_PER_FILE, 1))


def memory(bench: Bench) -> Figures:
    """Measure the peak memory of sending RECORDs, at full size and at a tenth of it."""
    rows, files = bench.memory_rows, max(bench.memory_rows // _ROWS_PER_FILE, 10)
    cases = {
        "in many files": (files, files // 10, 0),
        "in one file of one row group": (1, 1, 0),
        f"behind a target that stalls for {_STALL_SECONDS} s": (files, files // 10, _STALL_SECONDS),
    }
    for name, (many, few, stall) in cases.items():
        peaks = []
        for shape in (Shape(rows, many), Shape(rows // 10, few)):
            with serving(shape, bench.workspace) as share:
                usage = run_tap(share, stall_seconds=stall)
            require_rows(name, usage.records, shape.rows)
            peaks.append(usage.peak_megabytes)
        large, small = peaks
        yield (
            f"Peak memory, {rows:,} rows {name}",
            f"{large:.0f} MB; {large / small:.2f} times the {small:.0f} MB of a tenth of the rows",
        )


def latency(bench: Bench) -> Figures:
    """Time a run whose every request is delayed, with parallel requests and without."""
    with serving(START_UP, bench.workspace) as tiny:
        state = run_tap(tiny).state
        busy_start_up = _median_wall(bench, lambda: run_tap(tiny))
        quiet_start_up = _median_wall(bench, lambda: run_tap(tiny, state=state))

    def compare(share: Share, start_up: float, rows: int, state: object = None) -> str:
        def sync(**settings: int) -> Usage:
            usage = run_tap(share, state=state, **settings)
            require_rows("the tap", usage.records, rows)
            return usage

        ahead = _median_wall(bench, sync) - start_up
        in_turn = sync(max_parallel_downloads=1).wall_seconds - start_up
        return f"{ahead:.2f} s against {in_turn:.1f} s in turn; {in_turn / ahead:.1f} times faster"

    small_files = Shape(rows=20_000, files=200, storage_delay=_LATENCY_SECONDS)
    with serving(small_files, bench.workspace) as share:
        yield "200 small files, 100 ms each", compare(share, busy_start_up, small_files.rows)
    with serving(Shape(100, 1, tables=100, api_delay=_LATENCY_SECONDS), bench.workspace) as share:
        state = run_tap(share).state
        yield "Quiet run, 100 tables, 100 ms a call", compare(share, quiet_start_up, 0, state)


def planning(bench: Bench) -> Figures:
    """Time `--plan` on a very long file list, including the server's time to write the list."""
    with serving(Shape(rows=100, files=1, copies=100_000), bench.workspace) as share:
        usage = run_tap(share, "--plan", "--json")
    (stream,) = json.loads(usage.tail)["streams"]
    yield (
        f"--plan, {stream['files']:,} files",
        f"{usage.wall_seconds:.1f} s with start-up; {usage.peak_megabytes:.0f} MB",
    )


def require_rows(path: str, delivered: int, expected: int) -> None:
    """End the benchmark if a path did not deliver the whole table."""
    if delivered != expected:
        sys.exit(f"{path} delivered {delivered} rows, not {expected}")


def median_by(runs: Sequence[Run], seconds: Callable[[Run], float]) -> Run:
    """Return the run whose time is the median."""
    return sorted(runs, key=seconds)[len(runs) // 2]


def _median_wall(bench: Bench, once: Callable[[], Usage]) -> float:
    return statistics.median(once().wall_seconds for _ in range(bench.repeats))
