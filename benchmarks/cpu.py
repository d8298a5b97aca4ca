"""CPU per row on each path, from the same files."""

import gzip
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.measures import START_UP, Bench, Figures, require_rows, shape_of
from benchmarks.processes import Shape, Share, Usage, run, run_tap, serving

# Admits every row, while the hint is still sent and every stamp still compared.
_START_DATE = "2020-01-01"


def _limit(share: Share, *, count: bool) -> tuple[Usage, int]:  # noqa: ARG001
    usage = run([sys.executable, "-m", "benchmarks.limit", share.folder])
    return usage, int(usage.tail)


def _baseline(share: Share, *, count: bool) -> tuple[Usage, int]:
    usage = run_tap(share, program=(sys.executable, "-m", "benchmarks.baseline"), count=count)
    return usage, usage.records


def _records(share: Share, *, count: bool) -> tuple[Usage, int]:
    usage = run_tap(share, start_date=_START_DATE, count=count)
    return usage, usage.records


def _batches(file_format: str, compression: str, share: Share, *, count: bool) -> tuple[Usage, int]:
    with tempfile.TemporaryDirectory(dir=share.folder.parent) as root:
        encoding = {"format": file_format, "compression": compression}
        batch_config = {"encoding": encoding, "storage": {"root": root}}
        usage = run_tap(share, start_date=_START_DATE, batch_config=batch_config)
        return usage, _rows_in(Path(root), file_format, compression) if count else 0


def _rows_in(folder: Path, file_format: str, compression: str) -> int:
    if file_format == "parquet":
        return int(run([sys.executable, "-m", "benchmarks.limit", folder]).tail)
    rows = 0
    for path in folder.iterdir():
        with (gzip.open if compression == "gzip" else open)(path, "rb") as lines:
            rows += sum(1 for _ in lines)
    return rows


_PATHS: dict[str, Callable[..., tuple[Usage, int]]] = {
    "limit": _limit,
    "baseline": _baseline,
    "RECORDs": _records,
    "Parquet batches": partial(_batches, "parquet", "none"),
    "JSONL batches": partial(_batches, "jsonl", "none"),
    "JSONL batches, gzip": partial(_batches, "jsonl", "gzip"),
}


def cpu(bench: Bench) -> Figures:
    """Measure every path, and set each against the limit and the baseline."""
    start_up = _cpu_seconds(bench, START_UP)
    whole = _cpu_seconds(bench, replace(shape_of(bench.cpu_rows), words=bench.cpu_words))
    rows = bench.cpu_rows - START_UP.rows
    per_row = {name: (whole[name] - start_up[name]) / rows * 1e6 for name in _PATHS}
    for name, cost in per_row.items():
        yield (
            f"CPU, {name}",
            (
                f"{cost:.2f} µs a row after {start_up[name]:.2f} s of start-up; "
                f"{cost / per_row['limit']:.1f} times the limit; "
                f"{per_row['baseline'] / cost:.1f} times less than the baseline"
            ),
        )


def _cpu_seconds(bench: Bench, shape: Shape) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in _PATHS}
    with serving(shape, bench.workspace) as share:
        for name, path in _PATHS.items():
            require_rows(name, path(share, count=True)[1], shape.rows)
        # In rounds, so that a busy moment does not fall on one path alone.
        for _ in range(bench.repeats):
            for name, path in _PATHS.items():
                times[name].append(path(share, count=False)[0].cpu_seconds)
    return {name: statistics.median(seconds) for name, seconds in times.items()}
