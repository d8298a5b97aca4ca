"""The measures. Each yields the rows of a table: what was measured, and the figure."""

import gzip
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import Shape, Share, Usage, run, run_tap, serving

Figures = Iterator[tuple[str, str]]

_ROWS_PER_FILE = 100_000
_LATENCY_SECONDS = 0.1
_STALL_SECONDS = 15
START_UP = Shape(rows=100, files=1)
# Admits every row, while the hint is still sent and every stamp still compared.
_START_DATE = "2020-01-01"


@dataclass(frozen=True)
class Bench:
    """Where the benchmark keeps its files, and how much it does."""

    workspace: Path
    cpu_rows: int
    memory_rows: int
    pipeline_rows: int
    repeats: int


def shape_of(rows: int) -> Shape:
    """Give a table of this many rows, in files of the usual size."""
    return Shape(rows, max(rows // _ROWS_PER_FILE, 1))


def cpu(bench: Bench) -> Figures:
    """CPU per row on each path, from the same files."""
    paths: dict[str, Callable[[Share], tuple[Usage, int]]] = {
        "limit": _decode,
        "baseline": _recipe,
        "RECORDs": _records,
        "JSONL batches": lambda share: _batches(share, "jsonl", "none"),
        "JSONL batches, gzip": lambda share: _batches(share, "jsonl", "gzip"),
        "Parquet batches": lambda share: _batches(share, "parquet", "none"),
    }
    rows = bench.cpu_rows
    start_up: dict[str, list[float]] = {name: [] for name in paths}
    whole: dict[str, list[float]] = {name: [] for name in paths}
    with (
        serving(START_UP, bench.workspace) as tiny,
        serving(shape_of(rows), bench.workspace) as share,
    ):
        # In rounds, so that a busy moment does not fall on one path alone.
        for round_number in range(bench.repeats):
            for name, path in paths.items():
                start_up[name].append(_counted(name, *path(tiny), START_UP.rows).cpu_seconds)
                # One run of the baseline is long enough to average itself.
                if name != "baseline" or not round_number:
                    whole[name].append(_counted(name, *path(share), rows).cpu_seconds)
    fixed = {name: statistics.median(times) for name, times in start_up.items()}
    per_row = {
        name: (statistics.median(times) - fixed[name]) / (rows - START_UP.rows) * 1e6
        for name, times in whole.items()
    }
    for name, cost in per_row.items():
        yield (
            f"CPU, {name}",
            (
                f"{cost:.2f} µs a row after {fixed[name]:.2f} s of start-up; "
                f"{cost / per_row['limit']:.1f} times the limit; "
                f"{per_row['baseline'] / cost:.1f} times less than the baseline"
            ),
        )


def memory(bench: Bench) -> Figures:
    """Peak memory of RECORDs, against a tenth of the rows."""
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
            peaks.append(_counted(name, usage, usage.records, shape.rows).peak_megabytes)
        large, small = peaks
        yield (
            f"Peak memory, {rows:,} rows {name}",
            f"{large:.0f} MB; {large / small:.2f} times the {small:.0f} MB of a tenth of the rows",
        )


def latency(bench: Bench) -> Figures:
    """Wall time beyond start-up when every request waits, in parallel and in turn."""
    with serving(START_UP, bench.workspace) as tiny:
        state = run_tap(tiny).state
        busy_start_up = _median_wall(bench, lambda: run_tap(tiny))
        quiet_start_up = _median_wall(bench, lambda: run_tap(tiny, state=state))

    def compare(share: Share, start_up: float, rows: int, state: object = None) -> str:
        def sync(**settings: int) -> Usage:
            usage = run_tap(share, state=state, **settings)
            return _counted("the tap", usage, usage.records, rows)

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
    """The cost of a very long file list, the server's time to write it included."""
    with serving(Shape(rows=100, files=1, copies=100_000), bench.workspace) as share:
        usage = run_tap(share, "--plan", "--json")
    (stream,) = json.loads(usage.tail)["streams"]
    yield (
        f"--plan, {stream['files']:,} files",
        f"{usage.wall_seconds:.1f} s with start-up; {usage.peak_megabytes:.0f} MB",
    )


def _decode(share: Share) -> tuple[Usage, int]:
    usage = run([sys.executable, "-m", "benchmarks.limit", share.folder])
    return usage, int(usage.tail)


def _recipe(share: Share) -> tuple[Usage, int]:
    usage = run_tap(share, program=(sys.executable, "-m", "benchmarks.baseline"))
    return usage, usage.records


def _records(share: Share) -> tuple[Usage, int]:
    usage = run_tap(share, start_date=_START_DATE)
    return usage, usage.records


def _batches(share: Share, file_format: str, compression: str) -> tuple[Usage, int]:
    with tempfile.TemporaryDirectory(dir=share.folder.parent) as root:
        encoding = {"format": file_format, "compression": compression}
        batch_config = {"encoding": encoding, "storage": {"root": root}}
        usage = run_tap(share, start_date=_START_DATE, batch_config=batch_config)
        if file_format == "parquet":
            return usage, int(run([sys.executable, "-m", "benchmarks.limit", root]).tail)
        rows = 0
        for path in Path(root).iterdir():
            with (gzip.open if compression == "gzip" else open)(path, "rb") as lines:
                rows += sum(1 for _ in lines)
        return usage, rows


def _counted(path: str, usage: Usage, delivered: int, expected: int) -> Usage:
    if delivered != expected:
        sys.exit(f"{path} delivered {delivered} rows, not {expected}")
    return usage


def _median_wall(bench: Bench, once: Callable[[], Usage]) -> float:
    return statistics.median(once().wall_seconds for _ in range(bench.repeats))
