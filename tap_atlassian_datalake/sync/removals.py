"""Guards against a read that removes much of a table: a limit before it, and a warning after it.

A ledger gives exact numbers. Without one, they are estimated from the counts in state.
"""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.scan import TableScan
from tap_atlassian_datalake.sync.spec import DELETED_AT
from tap_atlassian_datalake.sync.tracker import Removals, Tracker

logger = logging.getLogger(__name__)


def require_few_removals(scan: TableScan, tracker: Tracker) -> None:
    """Fail the table if the read would remove more rows than `max_removal_percent` allows.

    This reads the key columns first, because a tombstone erases its row as soon as it is sent.
    """
    limit = scan.context.settings.max_removal_percent
    if limit is None or not scan.plan.start.unfinished:
        return
    removed, live_before = tracker.count_removals(scan) or _estimate_before_read(scan)
    if 100 * min(removed, live_before) > limit * live_before:
        raise TableError(
            f"the read would remove {removed:,} of its {live_before:,} live rows, which is more "
            f"than `max_removal_percent` ({limit:g}). Nothing was removed. If the share is right, "
            "run once with that setting at 100."
        )


def warn_of_many_removals(stream: str, removals: Removals) -> None:
    """Warn if a read removed over half of a table, as when a share was emptied by mistake."""
    removed, live_before = removals
    if live_before and 2 * removed > live_before:
        logger.warning(
            "%s: this read removes %s of its %s live rows. Check that the share is as it should "
            "be. `max_removal_percent` would stop such a read.",
            stream,
            f"{min(removed, live_before):,}",
            f"{live_before:,}",
        )


def estimate_after_read(scan: TableScan, bookmark: Bookmark, new_tombstones: int) -> Removals:
    """Estimate what a read removed: the fall in live rows, or else its new tombstones."""
    live_before = scan.plan.start.history.live_rows or 0
    if bookmark.unfinished and bookmark.reads_every_row and bookmark.activation:
        return Removals(live_before - bookmark.unfinished.live_rows, live_before)
    return Removals(new_tombstones, live_before)


def count_new_tombstones(scan: TableScan, batch: pa.RecordBatch) -> int:
    """Count the tombstones that are stamped after the bookmark, once for each alias."""
    is_tombstone, bookmark = scan.rules.is_tombstone(batch), scan.plan.start.cursor.value
    if is_tombstone is None or bookmark is None:
        return 0
    is_new = pc.greater(scan.rules.stamps(batch), bookmark).fill_null(fill_value=True)
    return int(pc.and_(is_tombstone, is_new).true_count) * len(scan.spec.maps)


def _estimate_before_read(scan: TableScan) -> Removals:
    start, files = scan.plan.start, scan.files
    if not (live_before := start.history.live_rows):
        if start.history.synced_at and live_before is None:
            logger.warning(
                "%s: `max_removal_percent` applies once a whole read has counted the table's rows.",
                scan.spec.name,
            )
        return Removals(0, 0)
    if start.reads_every_row:
        by_file = scan.read_keys((*files.to_read, *files.delivered))
        live_after = sum(rows[DELETED_AT].null_count for _, keys in by_file for _, rows in keys)
        return Removals(live_before - live_after, live_before)
    parts = (part for _, parts in scan.read(files.to_read, keys_only=True) for part in parts)
    return Removals(sum(count_new_tombstones(scan, part.batch) for part in parts), live_before)
