"""Reads a snapshot of the share and the copy's tables side by side."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from threading import Event

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.copy.comparison import Comparison
from tap_atlassian_datalake.copy.pending import NextRun, stamped_from
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.duplicates import DuplicateCheck
from tap_atlassian_datalake.sync.scan import TableScan
from tap_atlassian_datalake.sync.stats import Stats


def read_both(
    scan: TableScan,
    comparisons: Sequence[Comparison],
    next_run: NextRun,
    start_date: datetime | None,
    stats: Stats,
) -> None:
    """Fill the comparisons. Rows stamped before `start_date` may be in the copy or not."""
    stop = Event()
    with ThreadPoolExecutor(1) as pool, closing(_as_sent_in_turn(scan, stats)) as share:
        copy_reads = [pool.submit(each.add_copy, stop) for each in comparisons]
        try:
            for file, batch in share:
                stamps = scan.rules.stamps(batch)
                promised = stamped_from(start_date if scan.spec.cursor else None, stamps)
                _add(scan, comparisons, batch, next_run.reads(file, stamps), promised)
                # The rest of the share is not worth downloading if the copy cannot be read.
                if any(each.done() and each.exception() for each in copy_reads):
                    break
            for each in copy_reads:
                each.result()
        finally:
            stop.set()


def _as_sent_in_turn(
    scan: TableScan, stats: Stats
) -> Generator[tuple[SharedFile, pa.RecordBatch], None, None]:
    """As in a sync, the last row of each key is its newest."""
    with closing(DuplicateCheck()) as duplicates:
        for file, parts in scan.read_planned(stats):
            for part in duplicates.watch(scan, file, parts):
                stats.rows += part.batch.num_rows
                yield file, part.batch
        yield from duplicates.rows_to_resend(scan)


def _add(
    scan: TableScan,
    comparisons: Sequence[Comparison],
    batch: pa.RecordBatch,
    new: pa.Array,
    promised: pa.Array,
) -> None:
    """Split the rows by their marks first, since a map may drop any of them."""
    batch = scan.rules.outgoing(batch)
    masks = {
        (False, False): pc.and_not(promised, new),
        (True, False): pc.and_(promised, new),
        (False, True): pc.invert(promised),
    }
    for (is_new, optional), mask in masks.items():
        rows = batch.filter(mask) if mask.false_count else batch
        for each in comparisons if rows.num_rows else ():
            stream = each.table.stream
            # Under another key, a row that is filtered out may share that of one that passes.
            mapped = stream.apply(rows, filtered_as_deleted=scan.filtered_at(stream))
            each.add_share(mapped, is_new=is_new, optional=optional)
