"""Stop a pipeline's tap at a known place in the table `things`."""

import signal

import psycopg

from tests.e2e.project import POSTGRES
from tests.support import faults
from tests.support.rows import number
from tests.support.values import read_parquet


def watch_writes(postgres, schema="atlassian"):
    """A function that gives the numbers of the things that have been written since this call."""
    (now,) = postgres.query("SELECT txid_current() AS id")
    # BATCH rows carry no load time, but every write gives a row a newer transaction id.
    statement = f"SELECT * FROM {schema}.things WHERE xmin::text::bigint > {now['id']}"

    def written():
        try:
            return set(map(number, postgres.query(statement)))
        except psycopg.errors.UndefinedTable:
            return set()

    return written


def numbers_in(files):
    return {number(row) for file in files for row in read_parquet(file.content).to_pylist()}


def stop_before_last_file(project, share, postgres, things, *options, by=signal.SIGTERM):
    """Signal the tap once the target has stored every file but the last."""
    project.configure(POSTGRES, batch_size_rows=1)
    # The first download of a file is for its keys, before any row is sent.
    share.inject(faults.hang(), on=faults.download_of(things.files[-1]), times=None, skip=1)
    written, expected = watch_writes(postgres), numbers_in(things.files[:-1])
    with project.start(*options) as pipeline:
        pipeline.wait_until(lambda: written() == expected)
        pipeline.signal_tap(by)
        assert pipeline.finish().exit_code != 0
    share.clear_faults()
