"""`--verify` and `--views` tell live rows by `target_load_method`, here in real databases."""

import pytest

from tests.copy.pipelines import found, numbers, where
from tests.copy.test_lookups import keys_of, opened
from tests.e2e.tables import add_things
from tests.reports.running import rows_of

KEY = "workspace_id, envelope_fields_resource_ari_value"


@pytest.fixture(params=["pipeline", "duckdb_pipeline"])
def loaded(request, share):
    """Five rows, in a table that has no primary key."""
    pipeline = request.getfixturevalue(request.param)
    add_things(share)
    pipeline.run()
    pipeline.execute(
        "CREATE TABLE loaded AS SELECT * FROM things",
        "DROP TABLE things",
        "ALTER TABLE loaded RENAME TO things",
    )
    return pipeline


def append(number, extracted_at, name="NULL", deleted_at="NULL"):
    return (
        f"INSERT INTO things ({KEY}, _sdc_extracted_at, name, _sdc_deleted_at) "
        f"SELECT {KEY}, {extracted_at}, {name}, {deleted_at} FROM things {where(number)}"
    )


@pytest.mark.parametrize("method", ["append-only", "unknown"])
def test_table_that_may_be_appended_to_is_read_by_each_keys_newest_row(loaded, method):
    loaded.settings["target_load_method"] = method
    loaded.execute(
        append(1, "'2001-01-01'", "'older'"),
        append(2, "'2001-01-01'", deleted_at="'2001-01-01'"),
        append(3, "'2101-01-01'", deleted_at="'2101-01-01'"),
        append(4, "'2101-01-01'", "'newer'"),
        append(5, "NULL", "'undated'"),
    )

    run = loaded.verify()
    count_sql = rows_of(loaded.tap("--audit", "--json").ok())["things"]["count_sql"]
    loaded.execute(
        loaded.tap("--views").ok().stdout,
        f"DELETE FROM things WHERE ({count_sql.rstrip(';')}) <> 4",
        "CREATE TABLE viewed AS SELECT * FROM things_live",
    )

    assert found(run) == {"missing": 1, "different": 1}
    assert (numbers(run, "missing"), numbers(run, "different")) == ([3], [4])
    with opened(loaded) as table:
        assert table.count_live(keys_of(1, 2, 3, 4, 5)) == 4
    # The view's rows, read as an upserted table, are the same rows.
    as_viewed = {"stream_maps": {"things": {"__alias__": "viewed"}}, "target_load_method": "upsert"}
    assert found(loaded.verify(**as_viewed), "viewed") == found(run)


def test_every_row_of_an_overwritten_table_is_live(loaded):
    loaded.settings["target_load_method"] = "overwrite"
    loaded.execute(f"UPDATE things SET _sdc_deleted_at = '2001-01-01' {where(1)}")

    assert found(loaded.verify()) == {}
    assert loaded.tap("--views").ok().stdout.endswith('FROM "things";\n')


def test_damage_to_an_overwritten_table_is_left_to_the_next_run(loaded):
    loaded.settings["target_load_method"] = "overwrite"
    loaded.execute(
        f"DELETE FROM things {where(1)}", f"INSERT INTO things ({KEY}) VALUES ('workspace-a', 'x')"
    )

    run = loaded.verify("--repair", state=loaded.target.state)

    assert found(run) == {"missing": 1, "extra": 1}
    assert rows_of(run)["things"]["error"].endswith("The next run replaces the table.")
    assert (rows_of(run)["things"]["notes"], run.json["reload_command"]) == ([], None)
