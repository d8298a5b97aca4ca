"""Measures whole reads that skip the files which the ledger has seen."""

import tempfile

from benchmarks.ledger import EVERY_FILE
from benchmarks.measures import Bench, Figures, require_rows, shape_of
from benchmarks.processes import Shape, Share, Usage, run_tap, serving


class _Job:
    """Runs the tap on one share, keeping its state and its ledger."""

    def __init__(self, share: Share, folder: str) -> None:
        self._share, self._state = share, None
        self.settings = {"ledger_path": folder}

    def sync(self) -> tuple[Usage, int, int]:
        """Return the run's usage, and the number and the bytes of its downloads."""
        usage = run_tap(self._share, state=self._state, **self.settings)
        self._state = usage.state
        return usage, *self._share.downloads()


def whole_read(bench: Bench) -> Figures:
    """Measure the time and the downloads of a whole read after each kind of change."""
    rows = bench.large_rows
    with serving(shape_of(rows), bench.workspace) as share, tempfile.TemporaryDirectory() as folder:
        job = _Job(share, folder)
        require_rows("a first load", job.sync()[0].records, rows)
        job.settings |= EVERY_FILE
        every_file, _, table_bytes = job.sync()
        require_rows("an unchanged table", every_file.records, 0)
        subject = f"Whole read, {rows:,} rows"
        yield (
            f"{subject}, skipping no file",
            f"{_cost(every_file)}; {table_bytes / 1e6:,.0f} MB fetched",
        )
        for change in ("drop a file", "vector"):
            written = share.change(change)
            usage, _, fetched = job.sync()
            yield (
                f"{subject}, {change}",
                (
                    f"{_cost(usage)}; {usage.wall_seconds / every_file.wall_seconds:.3f} of that "
                    f"time; {fetched / 1e6:,.1f} MB fetched, for {written / 1e6:.1f} MB of new "
                    f"files; {usage.records:,} rows sent"
                ),
            )


def many_files(bench: Bench) -> Figures:
    """Measure how the cost of whole reads grows with the number of files."""
    for files in (bench.many_files // 10, bench.many_files):
        shape = Shape(10 * files, files, tiny_files=files)
        with serving(shape, bench.workspace) as share, tempfile.TemporaryDirectory() as folder:
            job = _Job(share, folder)
            first = job.sync()[0]
            require_rows("a first load", first.records, shape.rows)
            usages = {"first load": first, "unchanged": job.sync()[0]}
            share.change("late row")
            usages["one new file"] = job.sync()[0]
        require_rows("one new file", usages["one new file"].records, 1)
        for name, usage in usages.items():
            yield f"{files:,} files, {name}", _cost(usage)


def _cost(usage: Usage) -> str:
    seconds = f"{usage.wall_seconds:.1f} s, {usage.cpu_seconds:.1f} s of CPU"
    return f"{seconds}, {usage.peak_megabytes:.0f} MB"
