"""Records the outcome of each stream in a run, for `sync_runs` and `summary_path`."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime

from tap_atlassian_datalake.errors import OutputError, Stopped, TapError
from tap_atlassian_datalake.reports.report import Row
from tap_atlassian_datalake.singer import run_stream
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.state import StateWriter
from tap_atlassian_datalake.sync.job import Job
from tap_atlassian_datalake.sync.stats import Stats


@dataclass(kw_only=True)
class RunRow(Row):
    """One stream in one run."""

    run_id: str
    previous_run_id: str | None
    # `succeeded`, `failed`, `stopped` or `not started`.
    status: str
    rows: int
    deletes: int
    late: int | None
    unchanged: int | None
    started_at: datetime | None
    finished_at: datetime | None
    mode: str | None
    reason: str | None
    bookmark: datetime | None


class RunLog:
    """Collects a run's outcomes. It exists before the settings are read, which may fail too."""

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self.clock, self.started_at = clock, clock()
        self.run_id = str(uuid.uuid4())
        self.previous_run_id: str | None = None
        self._stats: dict[str, Stats] = {}
        self._times: dict[str, tuple[datetime, datetime]] = {}

    def follow(self, jobs: Iterable[Job]) -> dict[str, Stats]:
        """Give each job the totals that its sync will fill in."""
        stats = {job.name: Stats(bookmark=job.saved) for job in jobs}
        self._stats |= stats
        return stats

    @contextmanager
    def timing(self, stream: str) -> Iterator[None]:
        """Note when a stream's sync starts and ends."""
        started_at = self.clock()
        try:
            yield
        finally:
            self._times[stream] = started_at, self.clock()

    @contextmanager
    def sending(self, output: Output, state: StateWriter) -> Iterator[None]:
        """Send `sync_runs` however the block ends."""

        def send(ending: BaseException | None) -> None:
            run_stream.send(output, state, self.run_id, map(asdict, self.rows(ending)))

        try:
            yield
        except BaseException as ending:
            # If the output is gone too, the first failure is still the one to report.
            with suppress(OutputError):
                send(ending)
            raise
        send(None)

    def rows(self, ending: BaseException | None) -> list[RunRow]:
        """Describe each stream. `ending` is what cut the run short, if anything did."""
        return [self._row(name, stats, ending) for name, stats in self._stats.items()]

    def _row(self, stream: str, stats: Stats, ending: BaseException | None) -> RunRow:
        status, error = stats.status, str(stats.error) if stats.error else None
        if ending and status in {"stopped", "not started"}:
            error = cause_of(ending)
            status = "failed" if status == "stopped" and isinstance(ending, Exception) else status
        started_at, finished_at = self._times.get(stream, (None, None))
        return RunRow(
            stream,
            error,
            run_id=self.run_id,
            previous_run_id=self.previous_run_id,
            status=status,
            rows=stats.rows,
            deletes=stats.deletes,
            late=stats.late,
            unchanged=stats.unchanged,
            started_at=started_at,
            finished_at=finished_at,
            mode=stats.mode,
            reason=stats.reason,
            bookmark=stats.bookmark.cursor.value,
        )


def cause_of(ending: BaseException) -> str:
    """Say what ended a run. Only the tap's own errors are quoted, as others may hold a secret."""
    if isinstance(ending, TapError):
        return str(ending)
    if isinstance(ending, Stopped | KeyboardInterrupt | SystemExit):
        return "a signal stopped the run."
    return f"a fault in the tap ({type(ending).__name__}). Its log says more."
