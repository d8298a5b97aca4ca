import pytest

from tap_atlassian_datalake.demo.envelope import TOMBSTONE
from tests.reports.running import rows_of, tap
from tests.support import catalog
from tests.support.rows import row

ENHANCED = "jira_issue_enhanced_table"


def column(copy, view, name="name"):
    return sorted(each[name] for each in copy.query(f"SELECT * FROM {view}"))


def add_things(share, name):
    table = share.add_table(name, {"name": "string", "secret": "string"})
    table.append([row(1, name="one"), row(2, name="two", **{TOMBSTONE: None}), row(3, name="x")])
    table.delete(3)
    return table


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres_copy", "duckdb_copy"])
def test_views_hold_the_live_rows_of_a_real_target(share, request, database):
    copy = request.getfixturevalue(database)
    for name in ("things", "renamed", "unflagged"):
        add_things(share, name)
    enhanced = share.add_table(ENHANCED, {"issue_id": "string"}, metadata_columns=False)
    enhanced.append([{"issue_id": "1"}])
    inputs = {
        "catalog": catalog.deselect_column(catalog.discover(share.config()), "things", "secret"),
        "stream_maps": {"renamed": {"__alias__": "lake-Items"}, "unflagged": {TOMBSTONE: None}},
    }
    copy.load(tap(share, **inputs))
    sql = tap(share, "--views", **inputs).ok().stdout

    copy.query(sql)
    copy.query(sql)

    for view in ("things_live", '"Items_live"', "unflagged_live"):
        assert column(copy, view) == ["one", "two"]
    assert len(copy.query("SELECT * FROM things")) == 3
    assert column(copy, f"{ENHANCED}_live", "issue_id") == ["1"]
    for audited in rows_of(tap(share, "--audit", "--json", **inputs).ok()).values():
        (counted,) = copy.query(audited["count_sql"])
        assert list(counted.values()) == [audited["live_rows"]]


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres_copy", "duckdb_copy"])
def test_view_outlives_a_new_column_and_shows_it_when_run_again(share, request, database):
    copy = request.getfixturevalue(database)
    dialect = {"copy_url": "duckdb:///copy.duckdb"} if database == "duckdb_copy" else {}
    table = add_things(share, "things")
    copy.load(tap(share))
    copy.query(tap(share, "--views", **dialect).ok().stdout)
    table.add_column("colour")
    table.put(1, stamp=share.clock.advance(hours=1), colour="red")
    table.put(2, colour="blue")

    copy.load(tap(share))
    assert len(column(copy, "things_live", "workspace_id")) == 2
    copy.query(tap(share, "--views", **dialect).ok().stdout)

    assert column(copy, "things_live", "colour") == ["blue", "red"]


def test_view_hides_a_row_that_left_a_full_table(share, postgres_copy):
    table = share.add_table(ENHANCED, {"issue_id": "string"}, metadata_columns=False)
    table.append([{"issue_id": "1"}, {"issue_id": "2"}])
    first = tap(share)
    postgres_copy.load(first)
    postgres_copy.query(tap(share, "--views").ok().stdout)
    table.overwrite([{"issue_id": "2"}])

    postgres_copy.load(tap(share, state=first.state))

    assert column(postgres_copy, ENHANCED, "issue_id") == ["1", "2"]
    assert column(postgres_copy, f"{ENHANCED}_live", "issue_id") == ["2"]


def test_names_are_quoted_and_a_failure_is_a_comment(share, postgres):
    add_things(share, 'say "hi"; select')
    share.add_table("broken\nname", reader_features=["unheardOf"])
    table = '"say ""hi""; select"'
    postgres.query(
        f"CREATE TABLE {table} AS SELECT null AS _sdc_deleted_at, * "
        f"FROM (VALUES (true), (null)) AS t({TOMBSTONE})"
    )

    run = tap(share, "--views")
    postgres.query(run.stdout)

    assert run.exit_code == 1
    assert postgres.query(f'SELECT count(*) FROM {table[:-1]}_live"') == [{"count": 1}]


def test_stream_copied_by_a_map_gets_a_view_for_each_table(share):
    add_things(share, "things")

    sql = tap(share, "--views", stream_maps={"twin": {"__source__": "things"}}).ok().stdout

    assert [line for line in sql.splitlines() if line.startswith("CREATE")] == [
        'CREATE OR REPLACE VIEW "things_live" AS',
        'CREATE OR REPLACE VIEW "twin_live" AS',
    ]


def test_flag_that_a_map_turns_into_text_is_not_tested(share):
    add_things(share, "things")

    sql = tap(share, "--views", stream_maps={"things": {TOMBSTONE: "str(name)"}}).ok().stdout

    assert sql.endswith('WHERE "_sdc_deleted_at" IS NULL;\n')


def test_view_name_that_postgres_would_cut_gets_a_warning(share):
    share.add_table("a" * 58)
    share.add_table("b" * 59)

    (warning,) = (x for x in tap(share, "--views").ok().stderr.splitlines() if "cuts" in x)

    assert f"{'b' * 59}_live" in warning
