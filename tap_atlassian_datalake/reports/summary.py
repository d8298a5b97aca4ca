"""The summary that ends a run."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime

from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.sync.events import Tally
from tap_atlassian_datalake.sync.plan import Mode

logger = logging.getLogger(__name__)


def log_summary(tallies: Mapping[str, Tally], now: datetime, outcomes: Mapping[str, str]) -> None:
    """Log a line for each stream. `outcomes` tells how one ended, where its tally cannot."""
    for name, tally in tallies.items():
        logger.info(
            "Summary of %s: %s; %s read, %s skipped; %s sent, %s; %s.",
            name,
            _outcome(tally, outcomes.get(name)),
            layout.counted(tally.files_read, "file"),
            f"{tally.files_skipped:,}",
            layout.counted(tally.rows, "row"),
            layout.counted(tally.deletes, "delete"),
            _freshness(tally, now),
        )


def log_failed_tables(failed: Sequence[str], total: int) -> None:
    """End with the tables to look up. Each cause has a line of its own."""
    logger.error("%d of %d tables failed: %s.", len(failed), total, ", ".join(failed))


def _outcome(tally: Tally, given: str | None) -> str:
    if tally.failure:
        return "ended in the error above"
    if given:
        return given
    return "skipped" if tally.mode in {None, Mode.SKIPPED} else f"{tally.mode.value} read"


def _freshness(tally: Tally, now: datetime) -> str:
    bookmark = tally.bookmark.replication_key_value
    if bookmark is None:
        return "no bookmark"
    age = layout.duration((now - bookmark).total_seconds())
    return f"bookmark {layout.moment(bookmark)}, {age} old"
