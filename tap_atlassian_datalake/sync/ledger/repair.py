"""Marks keys for `--verify --repair`, which may not know which state loads the copy."""

from collections.abc import Iterable

import pyarrow as pa

from tap_atlassian_datalake.delta.batch_sizes import coalesced
from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger.siblings import of_newest_worker_count
from tap_atlassian_datalake.sync.ledger.stream_ledgers import StreamLedgers


def mark_in_every_ledger(
    context: RunContext, job: TableJob, alias: str, keys: Iterable[pa.RecordBatch]
) -> int:
    """Have the next run of each of the job's ledgers send or delete these keys, and count them.

    A ledger is created for a worker that has none. Its next run imports the keys, as any sibling's.
    """
    stream = StreamLedgers(context, job, Worker())
    ledgers, workers = of_newest_worker_count(stream.usable(alias)), stream.last_worker_count()
    lacking = {Worker(n, workers) for n in range(workers)} - {ledger.worker for ledger in ledgers}
    ledgers += [stream.create(alias, worker, first_read=None) for worker in lacking]
    count = 0
    for batch in filter(len, coalesced(iter(keys))):
        count += batch.num_rows
        for ledger in ledgers:
            ledger.mark_for_resend(stream.encoders[alias].keys(batch))
    return count
