"""Measures the CPU time per row of each way to turn the same Parquet files into output."""

import gzip
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.measures import START_UP, Bench, Figures, require_rows, shape_of
from benchmarks.processes import BIN, Share, Usage, run, run_tap, serving

# This date admits every row, but still makes the tap send a hint and compare every stamp.
_START_DATE = "2020-01-01"
_SHORT_TEXT_WORDS = 40
# The baseline is so slow that a small table is enough to measure it.
_BASELINE_ROWS = 50_000
_MASKS = {
    "no mask": {},
    "`redact_emails` on every column": {"*.*": "redact_emails"},
    "`sha256` on one column": {"issues.summary": "sha256"},
}
# Into a pipe, the tap would wait a while for a loader to remove its Arrow files.
_TAP_WITHOUT_TARGET = ("sh", "-c", 'exec "$0" "$@" > /dev/null', BIN / "tap-atlassian-datalake")

# One way to read a share. It returns its usage and, if `count` is set, the number of rows it wrote.
_Runner = Callable[..., tuple[Usage, int]]


@dataclass(frozen=True)
class _Cost:
    """The seconds of start-up, and the microseconds per row in each round."""

    start_up: float
    rounds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def __str__(self) -> str:
        return (
            f"{self.median:.2f} µs a row ({min(self.rounds):.2f} to {max(self.rounds):.2f}) "
            f"after {self.start_up:.2f} s of start-up"
        )


def every_path() -> dict[str, _Runner]:
    """Return each way to turn the share's files into rows, by name."""
    return {
        "limit": _limit,
        "baseline": _baseline,
        "RECORDs": _records,
        "Arrow batches": partial(_batches, "arrow", "none"),
        "Parquet batches": partial(_batches, "parquet", "none"),
        "JSONL batches": partial(_batches, "jsonl", "none"),
        "JSONL batches, gzip": partial(_batches, "jsonl", "gzip"),
    }


def cpu(bench: Bench) -> Figures:
    """Measure every path, and compare each with bare decoding (the limit) and the baseline."""
    costs = _costs(bench, every_path(), bench.cpu_words)
    for name, cost in costs.items():
        yield (
            f"CPU, {name}",
            (
                f"{cost}; {cost.median / costs['limit'].median:.1f} times the limit; "
                f"{costs['baseline'].median / cost.median:.1f} times less than the baseline"
            ),
        )


def short_text(bench: Bench) -> Figures:
    """Compare RECORDs with bare decoding on short text, where the tap's overhead shows most."""
    limit, records = _costs(
        bench, {"limit": _limit, "RECORDs": _records}, _SHORT_TEXT_WORDS
    ).values()
    yield f"CPU at {_SHORT_TEXT_WORDS} words, limit", str(limit)
    yield (
        f"CPU at {_SHORT_TEXT_WORDS} words, RECORDs",
        f"{records}; {records.median / limit.median:.1f} times the limit",
    )


def masks(bench: Bench) -> Figures:
    """Compare first loads of RECORDs, with a ledger, under each mask and under none."""

    def first_load(masks: Mapping[str, str], share: Share, *, count: bool) -> tuple[Usage, int]:
        with tempfile.TemporaryDirectory() as folder:
            usage = run_tap(share, ledger_path=folder, masks=masks, count=count)
        return usage, usage.records

    paths = {name: partial(first_load, masks) for name, masks in _MASKS.items()}
    costs = _costs(bench, paths, bench.cpu_words)
    for name, cost in costs.items():
        yield f"CPU, {name}", f"{cost}; {cost.median / costs['no mask'].median:.2f} times no mask"


def _costs(bench: Bench, paths: Mapping[str, _Runner], words: int) -> dict[str, _Cost]:
    rows = {
        name: min(bench.cpu_rows, _BASELINE_ROWS) if path is _baseline else bench.cpu_rows
        for name, path in paths.items()
    }
    seconds: dict[tuple[str, int], list[float]] = {}
    with ExitStack() as stack:
        shares = {
            size: stack.enter_context(
                serving(replace(shape_of(size), words=words), bench.workspace)
            )
            for size in {START_UP.rows, *rows.values()}
        }
        # Interleave the paths, so that a busy spell on the machine does not slow only one of them.
        for round_number in range(bench.repeats):
            for name, path in paths.items():
                for size in (START_UP.rows, rows[name]):
                    usage, delivered = path(shares[size], count=not round_number)
                    if not round_number:
                        require_rows(name, delivered, size)
                    seconds.setdefault((name, size), []).append(usage.cpu_seconds)
    costs = {}
    for name, size in rows.items():
        start_up = statistics.median(seconds[name, START_UP.rows])
        rounds = [(whole - start_up) / (size - START_UP.rows) for whole in seconds[name, size]]
        costs[name] = _Cost(start_up, [per_row * 1e6 for per_row in rounds])
    return costs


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
        usage = run_tap(
            share, program=_TAP_WITHOUT_TARGET, start_date=_START_DATE, batch_config=batch_config
        )
        return usage, _rows_in(Path(root), file_format, compression) if count else 0


def _rows_in(folder: Path, file_format: str, compression: str) -> int:
    if file_format != "jsonl":
        script = "import sys, pyarrow.dataset as d; print(d.dataset(sys.argv[1], format=sys.argv[2]).count_rows())"  # noqa: E501
        return int(run([sys.executable, "-c", script, folder, file_format]).tail)
    rows = 0
    for path in folder.iterdir():
        with (gzip.open if compression == "gzip" else open)(path, "rb") as lines:
            rows += sum(1 for _ in lines)
    return rows
