"""`--verify`, `--repair` and `check_copy` on a table that workers load into PostgreSQL."""

import pytest

from tests.copy.pipelines import found, where
from tests.support.tables import row

COUNT = 3


@pytest.fixture
def pipeline(pipeline, tmp_path):
    pipeline.settings |= {"ledger_path": str(tmp_path), "emit_activate_version_messages": True}
    return pipeline


@pytest.fixture
def table(share):
    table = share.add_table()
    table.add_file([row(n, name="first") for n in range(12)])
    return table


@pytest.fixture
def run_workers(pipeline, share):
    states = {}

    def run(**settings):
        for index in range(COUNT):
            share.clock.advance(seconds=1)
            worker = {"worker_count": COUNT, "worker_index": index}
            run = pipeline.tap(state=states.get(index), **worker, **settings).ok()
            pipeline.target.load(run.stdout).ok()
            states[index] = run.state

    return run


def test_verify_checks_and_repairs_the_whole_table(pipeline, table, run_workers):
    run_workers()
    assert found(pipeline.verify()) == {}
    for n in range(3):
        table.put(n, name="edited")
    pipeline.execute(f"DELETE FROM things {where(*range(4, 12))}")

    assert found(pipeline.verify(worker_count=COUNT, worker_index=1))["missing"] == 8
    assert found(pipeline.verify("--repair")) == {"missing": 8, "pending": 3}
    run_workers()

    assert found(pipeline.verify()) == {}


@pytest.mark.parametrize("damage", ["DROP TABLE things", "ALTER TABLE things DROP shard_id"])
def test_check_copy_refills_every_workers_rows(pipeline, table, run_workers, damage):
    run_workers()
    pipeline.execute(damage)

    run_workers(check_copy=True)

    assert found(pipeline.verify(ledger_ignores=[])) == {}
