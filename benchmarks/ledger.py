"""Measures what the ledger costs in CPU, memory and disk."""

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.measures import START_UP, Bench, Figures, require_rows, shape_of
from benchmarks.processes import Shape, Share, Usage, run_tap, serving

# Another `on_duplicate_key` than the last read's makes a whole read download every file.
EVERY_FILE = {"on_duplicate_key": "warn"}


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


def large_ledger(bench: Bench) -> Figures:
    """Measure memory and size on disk, at full size and at a tenth of it."""
    for rows in (bench.large_rows // 10, bench.large_rows):
        shape = shape_of(rows)
        with serving(shape, bench.workspace) as share, tempfile.TemporaryDirectory() as folder:
            first, again = _load_and_compare(share, shape, folder)
            size = size_of(Path(folder))
        for name, usage in {"first load": first, "comparing every row": again}.items():
            cost = f"{usage.cpu_seconds / rows * 1e6:.2f} µs a row with start-up"
            yield f"Ledger, {rows:,} rows, {name}", f"{usage.peak_megabytes:.0f} MB; {cost}"
        yield f"Ledger, {rows:,} rows, size", f"{size / rows:.1f} bytes a row"


def size_of(folder: Path) -> int:
    """Return the number of bytes in a ledger's folder."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _load_and_compare(share: Share, shape: Shape, folder: str) -> tuple[Usage, Usage]:
    first = run_tap(share, ledger_path=folder)
    again = run_tap(share, state=first.state, ledger_path=folder, **EVERY_FILE)
    require_rows("a first load", first.records, shape.rows)
    require_rows("an unchanged table", again.records, 0)
    return first, again
