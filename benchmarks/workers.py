"""Measures what workers gain, and what each pays for the rows of the others."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.database import SCHEMA, checksum, running_postgres
from benchmarks.dataset import COLUMNS
from benchmarks.measures import START_UP, Bench, Figures, require_rows, shape_of
from benchmarks.processes import BIN, Share, Usage, pipe, run_tap, serving

_MOST_WORKERS = 1024


def workers(bench: Bench) -> Figures:
    """Time one worker and eight, each into a loader that takes a fixed time for a row."""
    rows, seconds = bench.load_rows, {}
    loader = (sys.executable, "-m", "benchmarks.slow_loader", str(bench.row_microseconds / 1e6))
    with serving(shape_of(rows), bench.workspace) as share:
        for count in (1, 8):
            seconds[count], loads = _load(share, count, lambda _: loader)
            require_rows("the workers", sum(int(load.tail) for load in loads), rows)
            yield (
                f"{count} worker(s), {rows:,} rows, loaded in {bench.row_microseconds} µs each",
                f"{seconds[count]:.1f} s; {seconds[1] / seconds[count]:.1f} times as fast as one",
            )


def postgres_workers(bench: Bench) -> Figures:
    """Time one worker and two into target-postgres, and check that they load the same rows."""
    rows, seconds, results = bench.pipeline_rows, {}, set()
    for count in (1, 2):
        with serving(shape_of(rows), bench.workspace) as share, running_postgres() as database:
            config = {"default_target_schema": SCHEMA, "validate_records": False}
            config |= {"hard_delete": True, **database.settings}

            def loader(folder: Path, config: Any = config) -> Sequence[str | Path]:
                (path := folder / "target.json").write_text(json.dumps(config))
                return "env", "PGTZ=UTC", BIN / "target-postgres", "--config", path

            # Two loaders would race to create the table.
            with serving(START_UP, bench.workspace) as tiny:
                _load(tiny, 1, loader)
            database.query(f"TRUNCATE {SCHEMA}.issues")
            seconds[count], _ = _load(share, count, loader)
            results.add(checksum(database, ", ".join(COLUMNS)))
        if len(results) > 1:
            sys.exit("two workers loaded other rows than one did")
        yield (
            f"{count} worker(s) into target-postgres, {rows:,} rows",
            f"{seconds[count]:.1f} s; {seconds[1] / seconds[count]:.2f} times as fast as one",
        )


def others_rows(bench: Bench) -> Figures:
    """Measure a worker's CPU for a row that is not its own, as one of so many that few are."""
    seconds = []
    for shape in (START_UP, shape_of(bench.cpu_rows)):
        with serving(shape, bench.workspace) as share, tempfile.TemporaryDirectory() as folder:
            settings = {"ledger_path": folder, "worker_count": _MOST_WORKERS}
            runs = (run_tap(share, worker_index=n, **settings) for n in range(bench.repeats))
            seconds.append(statistics.median(usage.cpu_seconds for usage in runs))
    cost = 1e6 * (seconds[1] - seconds[0]) / (bench.cpu_rows - START_UP.rows)
    yield "CPU, a row of another worker", f"{cost:.2f} µs a row"


def _load(
    share: Share, count: int, loader: Callable[[Path], Sequence[str | Path]]
) -> tuple[float, list[Usage]]:
    """Run this many pairs of tap and loader at once, and return the time until all have ended."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(count) as threads:
        folder = Path(name)
        command = loader(folder)

        def worker(index: int) -> Usage:
            settings = {"profile_path": str(share.profile_path), "ledger_path": name}
            settings |= {"worker_count": count, "worker_index": index}
            (config := folder / f"tap-{index}.json").write_text(json.dumps(settings))
            tap = [BIN / "tap-atlassian-datalake", "--config", config]
            return pipe(tap, command)[1]

        started = time.perf_counter()
        usages = list(threads.map(worker, range(count)))
        return time.perf_counter() - started, usages
