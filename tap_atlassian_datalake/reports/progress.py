"""The summary that ends a run."""

import logging
from collections.abc import Mapping

from tap_atlassian_datalake.sync.events import Tally

logger = logging.getLogger(__name__)


def log_summary(tallies: Mapping[str, Tally]) -> None:
    """Log one line for each stream."""
    for name, tally in tallies.items():
        logger.info(
            "%s: %d files read, %d skipped, %d rows, %d deletes.",
            name,
            tally.files_read,
            tally.files_skipped,
            tally.rows,
            tally.deletes,
        )
