"""`--verify` proves that a column which is no longer sent has been erased in the copy."""

import pytest

from tests.copy.pipelines import found, tables_of
from tests.sync.job import Job
from tests.sync.test_erasure import VALUES
from tests.targets.loading import Copy, DuckDBCopy, batching


@pytest.mark.parametrize("how", ["mapped away", "dropped"])
def test_verify_fails_until_a_run_has_erased_the_values(share, pipeline, how):
    table = share.add_table("things", {name: kind for name, (kind, _) in VALUES.items()})
    table.put(1, **{name: value for name, (_, value) in VALUES.items()})
    pipeline.run()
    pipeline.execute("ALTER TABLE things ADD note text DEFAULT 'the user''s own'")
    if how == "dropped":
        table.schema = table.schema | {"fields": table.schema["fields"][len(VALUES) :]}
        table.commit()
    else:
        pipeline.settings["stream_maps"] = {"things": dict.fromkeys(VALUES)}

    before = pipeline.verify()
    pipeline.run()

    assert before.exit_code == 1
    assert "the copy still has values in" in tables_of(before)["things"]["error"]
    assert sorted(tables_of(before)["things"]["unerased_columns"]) == sorted(VALUES)
    assert found(pipeline.verify()) == {}
    (stored,) = pipeline.database.rows("atlassian", "things")
    assert {stored[name] for name in VALUES} == {None}


@pytest.mark.parametrize("database", ["postgres", "duckdb"])
def test_arrow_batches_erase_a_column_of_each_type(share, request, tmp_path, database):
    table = share.add_table("things", {name: kind for name, (kind, _) in VALUES.items()})
    table.put(1, **{name: value for name, (_, value) in VALUES.items()})
    if database == "postgres":
        copy = Copy(request.getfixturevalue("postgres"), "atlassian")
    else:
        copy = DuckDBCopy(tmp_path / "copy.duckdb")
    job = Job(share, **batching(tmp_path))
    copy.load(job.tap().ok().stdout).ok()
    assert None not in copy.rows(columns=list(VALUES))[0]
    job.target.state = copy.state

    erasure = job.tap(stream_maps={"things": dict.fromkeys(VALUES)}).ok()
    copy.load(erasure.stdout).ok()

    assert erasure.of_type("BATCH")
    assert copy.rows(columns=list(VALUES)) == [(None,) * len(VALUES)]
