"""Measures what the ledger costs in CPU, memory and disk."""

import statistics
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

from benchmarks.measures import START_UP, Bench, Figures, require_rows, shape_of
from benchmarks.processes import Shape, Share, Usage, run_tap, serving

_INCREMENT_ROWS = 1000
# Another `on_duplicate_key` than the last read's makes a whole read download every file.
EVERY_FILE = {"full_resync_days": 0, "on_duplicate_key": "warn"}


def ledger(bench: Bench) -> Figures:
    """Measure the CPU per row of a first load and of an unchanged table, against no ledger."""
    seconds = defaultdict(list)
    shapes = (START_UP, shape_of(bench.cpu_rows))
    with serving(shapes[0], bench.workspace) as tiny, serving(shapes[1], bench.workspace) as large:
        for _ in range(bench.repeats):
            for shape, share in zip(shapes, (tiny, large), strict=True):
                with tempfile.TemporaryDirectory() as folder:
                    plain = run_tap(share)
                    first, again = _load_and_compare(share, shape, folder)
                for name, usage in {"plain": plain, "first": first, "again": again}.items():
                    seconds[name, shape].append(usage.cpu_seconds)
    plain, first, again = (
        1e6
        * (statistics.median(seconds[name, shapes[1]]) - statistics.median(seconds[name, START_UP]))
        / (bench.cpu_rows - START_UP.rows)
        for name in ("plain", "first", "again")
    )
    yield "CPU, RECORDs with no ledger", f"{plain:.2f} µs a row"
    yield "CPU, first load with a ledger", f"{first:.2f} µs a row; {first / plain:.2f} times that"
    yield "CPU, an unchanged row", f"{again:.2f} µs a row; {again / plain:.2f} times that"


def each_key_once(bench: Bench) -> Figures:
    """Measure what the first pass of `target_load_method` adds to a first load with a ledger."""
    usages = defaultdict(list)
    shapes = (START_UP, shape_of(bench.cpu_rows))
    with serving(shapes[0], bench.workspace) as tiny, serving(shapes[1], bench.workspace) as large:
        for _, method in product(range(bench.repeats), (None, "upsert")):
            for shape, share in zip(shapes, (tiny, large), strict=True):
                with tempfile.TemporaryDirectory() as folder:
                    usage = run_tap(share, ledger_path=folder, target_load_method=method)
                require_rows("a first load", usage.records, shape.rows)
                usages[method, shape].append(usage)
    seconds = {key: statistics.median(u.cpu_seconds for u in runs) for key, runs in usages.items()}
    unset, once = (
        1e6
        * (seconds[method, shapes[1]] - seconds[method, START_UP])
        / (bench.cpu_rows - START_UP.rows)
        for method in (None, "upsert")
    )
    for name, method, cost in [("no load method", None, unset), ("`upsert`", "upsert", once)]:
        peak = max(usage.peak_megabytes for usage in usages[method, shapes[1]])
        result = f"{cost:.2f} µs a row; {cost / unset:.2f} times the first; {peak:.0f} MB"
        yield f"CPU, first load with a ledger and {name}", result


def large_ledger(bench: Bench) -> Figures:
    """Measure memory, size on disk and an increment's cost, at full size and at a tenth of it."""
    for rows in (bench.ledger_rows // 10, bench.ledger_rows):
        shape = shape_of(rows)
        with serving(shape, bench.workspace) as share, tempfile.TemporaryDirectory() as folder:
            first, again = _load_and_compare(share, shape, folder)
            size = size_of(Path(folder))
            share.change("increment")
            # The bookmark as a run with no ledger would have left it.
            bookmark = again.state["bookmarks"][shape.name] | {"ledger": [], "ledger_ignores": []}
            plain = run_tap(share, state={"bookmarks": {shape.name: bookmark}})
            increment = run_tap(share, state=again.state, ledger_path=folder)
        for usage in (plain, increment):
            require_rows("an increment", usage.records, _INCREMENT_ROWS)
        for name, usage in {"first load": first, "comparing every row": again}.items():
            cost = f"{usage.cpu_seconds / rows * 1e6:.2f} µs a row with start-up"
            yield f"Ledger, {rows:,} rows, {name}", f"{usage.peak_megabytes:.0f} MB; {cost}"
        yield f"Ledger, {rows:,} rows, size", f"{size / rows:.1f} bytes a row"
        added = increment.cpu_seconds - plain.cpu_seconds
        yield (
            f"Ledger, {rows:,} rows, an increment of {_INCREMENT_ROWS:,}",
            f"{added:.2f} CPU s more than with none; {increment.peak_megabytes:.0f} MB",
        )


def size_of(folder: Path) -> int:
    """Return the number of bytes in a ledger's folder."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _load_and_compare(share: Share, shape: Shape, folder: str) -> tuple[Usage, Usage]:
    first = run_tap(share, ledger_path=folder)
    again = run_tap(share, state=first.state, ledger_path=folder, **EVERY_FILE)
    require_rows("a first load", first.records, shape.rows)
    require_rows("an unchanged table", again.records, 0)
    return first, again
