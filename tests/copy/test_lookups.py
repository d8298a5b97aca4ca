"""`CopyTable.count_live` and `missing_columns`, by which a run checks the copy cheaply."""

from contextlib import closing, contextmanager
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from tap_atlassian_datalake.copy.table import CopyTable
from tap_atlassian_datalake.copy.url import connect
from tap_atlassian_datalake.tap import TapAtlassianDatalake
from tap_atlassian_datalake.targets.postgres.target import TargetPostgresArrow
from tests.copy.pipelines import where
from tests.e2e.tables import add_things
from tests.support import catalog
from tests.support.rows import NOW, WORKSPACE, ari, row

UTC = timezone.utc
BY_ROW = {"things": {"__filter__": "True"}}
# For each type, the values of three rows.
KEYS = {
    "string": ("'; DROP TABLE things; --", 'é "漢" 🙂 \\ %s $1 ? {a,b}', "NULL"),
    "long": (-(2**63), 2**63 - 1, 9007199254740993),
    "float": (0.1, 3.4e38, 2.0),
    "double": (0.30000000000000004, 1e22, 5e-324),
    "boolean": (True, False, True),
    "binary": (b"\xff", b"\x00", b"abc"),
    "date": (date.min, date.max, date(2024, 2, 29)),
    "timestamp": (NOW, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
    "timestamp_ntz": (datetime.fromisoformat("2025-03-09T02:30:00.000010"),) * 3,
    "decimal(38,18)": (Decimal("1.50"), Decimal(100), Decimal("-0.000000000000000001")),
}


@contextmanager
def opened(pipeline):
    """The copy's table for the share's only stream."""
    config = pipeline.share.config(**pipeline.settings)
    tap = TapAtlassianDatalake(config=config, catalog=pipeline.catalog)
    (job,) = tap.jobs
    with closing(connect(tap.settings)) as database:
        yield CopyTable(database, job.spec, job.spec.maps[0], ())


def keys_in(table):
    spelled = pa.concat_batches(list(table.live_rows()))
    return table.as_sent(spelled.select(list(table.stream.key)))[0]


def keys_of(*numbers):
    names = ["workspace_id", "envelope_fields_resource_ari_value"]
    return pa.record_batch([[WORKSPACE] * len(numbers), list(map(ari, numbers))], names)


def assert_keys_of_every_type_are_found(share, pipeline, maps):
    names = [f"k{position}" for position in range(len(KEYS))]
    rows = [dict(zip(names, key, strict=True)) for key in zip(*KEYS.values(), strict=True)]
    things = share.add_table("things", dict(zip(names, KEYS, strict=True)))
    things.add_file([row(number, **key) for number, key in enumerate(rows, 1)])
    pipeline.catalog = catalog.set_key(catalog.discover(share.config()), "things", names)
    pipeline.settings["stream_maps"] = maps
    pipeline.run()
    with opened(pipeline) as table:
        keys = keys_in(table)
        if maps:
            # As the map spells them, which for a decimal is not as the copy's keys are spelled.
            keys = table.stream.apply(share_rows(table, rows)).select(names)
        assert table.count_live(keys) == 3

    pipeline.execute(f"DELETE FROM things {where(2)}")

    with opened(pipeline) as table:
        assert table.count_live(keys) == 2


def share_rows(table, rows):
    return pa.RecordBatch.from_pylist(rows, table._spec.no_rows().schema)  # noqa: SLF001


@pytest.mark.parametrize("maps", [{}, BY_ROW], ids=["in Arrow", "by row"])
@pytest.mark.parametrize("database", ["pipeline", "duckdb_pipeline"])
def test_keys_of_every_type_are_found(share, request, database, maps):
    assert_keys_of_every_type_are_found(share, request.getfixturevalue(database), maps)


def test_keys_that_the_fast_loader_stored_are_found(share, pipeline, tmp_path):
    batches = {"encoding": {"format": "arrow"}, "storage": {"root": str(tmp_path)}}
    pipeline.settings["batch_config"] = batches
    pipeline.target.settings["interpret_content_encoding"] = True
    pipeline.target.target = TargetPostgresArrow

    assert_keys_of_every_type_are_found(share, pipeline, {})


def test_marked_row_is_not_live_and_a_repeated_key_counts_once(share, pipeline):
    add_things(share).delete(1)
    pipeline.target.settings["hard_delete"] = False
    pipeline.run()
    pipeline.execute(
        "ALTER TABLE things DROP CONSTRAINT things_pkey",
        f"INSERT INTO things SELECT * FROM things {where(2)}",
    )

    with opened(pipeline) as table:
        assert table.count_live(keys_of(1, 2, 3, 99)) == 2


def test_missing_columns_and_a_missing_table_are_told(share, pipeline):
    long_name = "é" * 40
    share.add_table("things", {"name": "string", "other": "string"}).put(1)
    pipeline.target.settings |= {"add_record_metadata": False, "activate_version": False}
    pipeline.run()
    pipeline.settings["stream_maps"] = {"things": {long_name: "other"}}
    pipeline.execute(f'ALTER TABLE things DROP name, ADD "{long_name}" text')
    with opened(pipeline) as table:
        assert (table.missing_columns, table.own_columns) == (["name"], [])

    pipeline.execute("DROP TABLE things")

    with opened(pipeline) as table:
        assert (table.exists, table.count_live(keys_of(1))) == (False, 0)


def test_lookup_in_a_large_table_uses_its_primary_key(share, pipeline, monkeypatch):
    add_things(share)
    pipeline.run()
    pipeline.execute(
        "INSERT INTO things (workspace_id, envelope_fields_resource_ari_value) "
        f"SELECT '{WORKSPACE}', n FROM generate_series(1, 60000) AS n",
        "ANALYZE things",
    )
    with opened(pipeline) as table:
        queries, run_query = [], table.database._query  # noqa: SLF001
        monkeypatch.setattr(
            table.database, "_query", lambda *query: queries.append(query) or run_query(*query)
        )
        assert table.count_live(keys_of(*range(300))) == 5

    ((sql, keys),) = queries
    with pipeline.database.connect() as connection:
        plan = str(connection.execute(f"EXPLAIN {sql.replace('$1', '%s')}", [keys]).fetchall())
    assert "Index Scan using things_pkey" in plan
    assert "Index Cond" in plan


def test_columns_of_any_table_stream_in_their_own_types(share, pipeline):
    add_things(share)
    pipeline.execute(
        "CREATE SCHEMA marts",
        "CREATE VIEW marts.days AS SELECT DATE '2024-02-29' AS day, 3 AS issues, 'x' AS other",
    )
    settings = TapAtlassianDatalake(config=share.config(**pipeline.settings)).settings

    with closing(connect(settings, "marts")) as database:
        (batch,) = database.read_columns("days", ["issues", "day"])

    assert batch.to_pylist() == [{"issues": 3, "day": date(2024, 2, 29)}]
