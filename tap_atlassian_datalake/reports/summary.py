"""Logs a line for each table as it ends, and the total that ends a run."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime

from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.stats import Stats

logger = logging.getLogger(__name__)


def log_table(name: str, stats: Stats, now: datetime) -> None:
    """Log how a table was read and why, and what was sent."""
    logger.info(
        "Summary of %s: %s; %s read, %s skipped%s; %s%s; %s.",
        name,
        _outcome(stats),
        layout.counted(stats.files_read, "file"),
        f"{stats.files_skipped:,}",
        f" ({stats.files_seen:,} seen before)" if stats.files_seen else "",
        _sent(stats.rows, stats.deletes, stats.late or 0),
        f", {stats.unchanged:,} unchanged" if stats.unchanged else "",
        _freshness(stats, now),
    )


def log_total(all_stats: Mapping[str, Stats]) -> None:
    """Log what the run has sent, then the names of the tables that failed."""
    tables = all_stats.values()
    rows, deletes = sum(stats.rows for stats in tables), sum(stats.deletes for stats in tables)
    logger.info(
        "Total: %s of %s synced; %s.",
        f"{sum(stats.status in {'succeeded', 'sampled'} for stats in tables):,}",
        layout.counted(len(tables), "table"),
        _sent(rows, deletes, sum(stats.late or 0 for stats in tables)),
    )
    if failed := [name for name, stats in all_stats.items() if stats.error]:
        log_failed_tables(failed, len(all_stats))


def log_failed_tables(failed: Sequence[str], total: int) -> None:
    """Log the names of the tables that failed. Each one's cause has been logged before."""
    logger.error("%d of %d tables failed: %s.", len(failed), total, ", ".join(failed))


def _sent(rows: int, deletes: int, late: int) -> str:
    sent = f"{layout.counted(rows - deletes, 'row')} and {layout.counted(deletes, 'delete')} sent"
    return f"{sent} ({late:,} that the bookmark alone would have missed)" if late else sent


def _outcome(stats: Stats) -> str:
    if stats.status == "succeeded":
        mode = "skipped" if stats.mode == Mode.SKIPPED else f"{stats.mode} read"
        return mode if stats.mode == Mode.INCREMENTAL else f"{mode}, as {stats.reason}"
    return "ended in the error above" if stats.error else stats.status


def _freshness(stats: Stats, now: datetime) -> str:
    bookmark = stats.bookmark.cursor.value
    if bookmark is None:
        return "no bookmark"
    age = layout.duration((now - bookmark).total_seconds())
    return f"bookmark {layout.moment(bookmark)}, {age} old"
