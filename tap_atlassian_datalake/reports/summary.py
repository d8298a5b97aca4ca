"""Logs the summary that ends a run."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime

from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.stats import Stats

logger = logging.getLogger(__name__)


def log_summary(all_stats: Mapping[str, Stats], now: datetime) -> None:
    """Log a line for each stream, then the names of those that failed."""
    for name, stats in all_stats.items():
        logger.info(
            "Summary of %s: %s; %s read, %s skipped%s; %s sent, %s%s; %s.",
            name,
            _outcome(stats),
            layout.counted(stats.files_read, "file"),
            f"{stats.files_skipped:,}",
            f" ({stats.files_seen:,} seen before)" if stats.files_seen else "",
            layout.counted(stats.rows, "row"),
            layout.counted(stats.deletes, "delete"),
            f", {stats.unchanged:,} unchanged" if stats.unchanged else "",
            _freshness(stats, now),
        )
    if failed := [name for name, stats in all_stats.items() if stats.error]:
        log_failed_tables(failed, len(all_stats))


def log_failed_tables(failed: Sequence[str], total: int) -> None:
    """Log the names of the tables that failed. Each one's cause has been logged before."""
    logger.error("%d of %d tables failed: %s.", len(failed), total, ", ".join(failed))


def _outcome(stats: Stats) -> str:
    if stats.status == "succeeded":
        return "skipped" if stats.mode == Mode.SKIPPED else f"{stats.mode} read"
    return "ended in the error above" if stats.error else stats.status


def _freshness(stats: Stats, now: datetime) -> str:
    bookmark = stats.bookmark.cursor.value
    if bookmark is None:
        return "no bookmark"
    age = layout.duration((now - bookmark).total_seconds())
    return f"bookmark {layout.moment(bookmark)}, {age} old"
