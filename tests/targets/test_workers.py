"""Loaders that start together, as workers do, race to create the same objects."""

import threading
import time

import pytest

from tests.targets.loading import Copy, batch, schema

TABLE = "CREATE TABLE copy.things (id bigint PRIMARY KEY)"
WAITING = """
SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
"""


@pytest.mark.parametrize(
    ("existing", "racing"),
    [
        ([], "CREATE SCHEMA copy"),
        (["CREATE SCHEMA copy"], TABLE),
        (["CREATE SCHEMA copy", TABLE], "ALTER TABLE copy.things ADD name text"),
    ],
    ids=["schema", "table", "column"],
)
def test_loader_that_loses_the_race_still_loads(postgres, tmp_path, existing, racing):
    for statement in existing:
        postgres.query(statement)
    copy, finished = Copy(postgres, "copy"), threading.Event()

    def commit_once_the_loader_waits():
        while not (postgres.query(WAITING) or finished.is_set()):
            time.sleep(0.05)
        winner.execute("COMMIT")

    with postgres.connect() as winner:
        winner.execute("BEGIN")
        winner.execute(racing)
        (committer := threading.Thread(target=commit_once_the_loader_waits)).start()
        try:
            run = copy.load(schema(), batch(tmp_path / "rows.arrow", id=[1], name=["one"]))
        finally:
            finished.set()
            committer.join()

    assert run.exit_code == 0
    assert copy.rows() == [(1, "one")]
