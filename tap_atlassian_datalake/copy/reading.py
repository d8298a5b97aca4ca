"""Reads a snapshot of the share and the copy's tables side by side, into their comparisons."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from threading import Event

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.copy.comparison import Comparison
from tap_atlassian_datalake.copy.pending import stamped_from
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.duplicates.check import find_repeats
from tap_atlassian_datalake.sync.keys import KeyLog
from tap_atlassian_datalake.sync.scan import TableScan
from tap_atlassian_datalake.sync.stats import Stats


@contextmanager
def compare(
    scan: TableScan, comparisons: Sequence[Comparison], start_date: datetime | None, stats: Stats
) -> Iterator[None]:
    """Fill and finish the comparisons, and close them when the block ends.

    Rows stamped before `start_date` may be in the copy or not.
    """
    with ExitStack() as stack:
        for comparison in comparisons:
            stack.enter_context(closing(comparison))
        _read_both(scan, comparisons, start_date if scan.spec.cursor else None, stats)
        for comparison in comparisons:
            comparison.finish()
        yield


def _read_both(
    scan: TableScan, comparisons: Sequence[Comparison], start_date: datetime | None, stats: Stats
) -> None:
    stop = Event()
    with ThreadPoolExecutor(1) as pool, closing(_newest_rows(scan, stats)) as share:
        copy_reads = [pool.submit(comparison.add_copy, stop) for comparison in comparisons]
        try:
            for file, batch in share:
                for comparison in comparisons:
                    _add_share(scan, comparison, file, batch, start_date)
                # The rest of the share is not worth downloading if the copy cannot be read.
                if any(read.done() and read.exception() for read in copy_reads):
                    break
            for read in copy_reads:
                read.result()
        finally:
            stop.set()


def _newest_rows(
    scan: TableScan, stats: Stats
) -> Generator[tuple[SharedFile, pa.RecordBatch], None, None]:
    """Yield the share's rows as a sync would send them, which is the newest of each key."""
    with closing(KeyLog(scan.spec)) as keys:
        repeats = find_repeats(scan, keys, scan.files)
    for file, parts in scan.read_counted(scan.files, stats):
        for part in repeats.newest_rows(file, parts):
            stats.rows += part.batch.num_rows
            yield file, part.batch


def _add_share(
    scan: TableScan,
    comparison: Comparison,
    file: SharedFile,
    batch: pa.RecordBatch,
    start_date: datetime | None,
) -> None:
    """Map a batch and add it. It is split by its marks first, since a map may drop any row."""
    stamps, stream, next_run = (
        scan.rules.stamps(batch),
        comparison.table.stream,
        comparison.next_run,
    )
    promised = stamped_from(start_date, stamps)
    new = next_run.reads(file, stamps) if next_run else pa.repeat(value=False, size=len(stamps))
    masks = {
        (False, False): pc.and_not(promised, new),
        (True, False): pc.and_(promised, new),
        (False, True): pc.invert(promised),
    }
    batch = scan.rules.outgoing(batch)
    for (is_new, optional), mask in masks.items():
        if mask.true_count:
            rows = batch.filter(mask) if mask.false_count else batch
            mapped = stream.apply(rows, filtered_as_deleted=scan.filtered_at(stream))
            comparison.add_share(mapped, is_new=is_new, optional=optional)
