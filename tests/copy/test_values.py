"""An exact copy of every type shows no difference, and the smallest damage shows."""

import pyarrow as pa
import pytest

from tap_atlassian_datalake.targets.postgres.target import TargetPostgresArrow
from tests.copy.pipelines import found, numbers, tables_of, where
from tests.e2e.tables import add_every_type
from tests.support.rows import NOW, row

# The same values by way of the SDK, which gives each as JSON text.
BY_ROW = {"__source__": "every_type", "__filter__": "True", "Shout": "str(long).upper()"}
SETTINGS = {"stream_maps": {"site-By_Row": BY_ROW}}
DIGIT = "'12345678901234567890.123456789012345679'"
# By column: the row, and a wrong value that is as near as can be to the right one.
DAMAGE = {
    "boolean": (1, "NULL"),
    "long": (3, "9007199254740992"),
    "double": (1, "1e-323"),
    "float": (1, "-0.10000000149"),
    "decimal": (2, DIGIT),
    "string": (2, "string || ' '"),
    "binary": (2, "'00fe'"),
    "date": (3, "'2024-02-28'"),
    "timestamp": (3, "'2025-03-09 02:30:00.000002'"),
    "timestamp_ntz": (4, "'infinity'"),
    "map": (2, """'{"1": 0.5}'"""),
    "struct": (2, "replace(struct::text, '807', '806')::json"),
}


def add_tables(share, without=()):
    add_every_type(share, without)
    nested = {
        "doubles": pa.list_(pa.float64()),
        "flags": pa.list_(pa.bool_()),
        "longs": pa.list_(pa.int64()),
        "names": pa.map_(pa.string(), pa.string()),
        "details": pa.struct(
            {
                "total": pa.int64(),
                "seen": pa.timestamp("us", "UTC"),
                "tags": pa.list_(pa.string()),
                "owner": pa.struct({"name": pa.string(), "score": pa.float64()}),
            }
        ),
    }
    awkward = row(
        1,
        Mixed_Case=-0.0,
        doubles=[1e22, 1e-7, 2.0, -0.0, 1.7976931348623157e308, None],
        flags=[True, None],
        longs=[2**63 - 1],
        names=[("zz", 'é"\\\n'), ("aaa", ""), ("b", None)],
        details={"total": 2**63 - 1, "seen": NOW, "owner": {"name": "12", "score": 2.0}},
    )
    columns = {name: kind for name, kind in nested.items() if name not in without}
    awkward = {name: value for name, value in awkward.items() if name not in without}
    share.add_table("Awkward", {"Mixed_Case": "double", **columns}).add_file([awkward])


def assert_exact(run):
    assert [row["rows"] for row in run.ok().json["streams"]] == [1, 4, 4]
    assert not any(row["pending"] or row["copy_only_columns"] for row in run.json["streams"])


def assert_each_damage_shows(pipeline, damage, tables):
    pipeline.execute(
        *(
            f'UPDATE "{table}" SET "{column}" = {value} {where(n)}'
            for table in tables
            for column, (n, value) in damage.items()
        )
    )
    run = pipeline.verify()
    for table in tables:
        assert found(run, table) == {"different": 4}
        assert set(tables_of(run)[table]["columns"]) == set(damage)
        assert numbers(run, "different", table) == [1, 2, 3, 4]


def test_postgres_copy_of_every_type_passes_until_a_value_is_damaged(share, pipeline):
    add_tables(share)
    pipeline.settings |= SETTINGS
    pipeline.database.query(f"ALTER DATABASE {pipeline.database.name} SET DateStyle = German")
    pipeline.run()

    assert_exact(pipeline.verify())
    damage = DAMAGE | {"array": (2, "ARRAY['a', '', '']"), "string": (1, "NULL")}
    assert_each_damage_shows(pipeline, damage, ["every_type", "By_Row"])


def test_duckdb_copy_of_every_type_passes_until_a_value_is_damaged(share, duckdb_pipeline):
    add_tables(share)
    duckdb_pipeline.settings |= SETTINGS
    duckdb_pipeline.run()

    assert_exact(duckdb_pipeline.verify())
    damage = DAMAGE | {"array": (2, """'["a", "", ""]'"""), "date": (3, "'no date'")}
    assert_each_damage_shows(duckdb_pipeline, damage, ["every_type", "by_row"])


@pytest.mark.parametrize("encoding", ["arrow", "jsonl"])
def test_copy_loaded_from_batch_files_passes(share, pipeline, tmp_path, encoding):
    add_tables(share)
    batches = {"encoding": {"format": encoding}, "storage": {"root": str(tmp_path)}}
    pipeline.settings |= SETTINGS | {"batch_config": batches}
    pipeline.target.settings["interpret_content_encoding"] = True
    if encoding == "arrow":
        pipeline.target.target = TargetPostgresArrow

    assert pipeline.run().of_type("BATCH")
    assert_exact(pipeline.verify())


def test_value_that_a_narrower_column_rounded_is_different(share, pipeline):
    share.add_table("things", {"size": "double"}).add_file([row(1, size=0.5), row(2, size=2.0)])
    pipeline.run()
    pipeline.execute("ALTER TABLE things ALTER size TYPE bigint")

    assert numbers(pipeline.verify(), "different") == [1]


def test_values_that_trade_places_are_different(share, pipeline):
    things = share.add_table("things", {"a": "string", "b": "string"})
    things.add_file([row(1, a="x", b="y"), row(2, a="xy", b=""), row(3, a="", b=None)])
    pipeline.run()
    pipeline.execute(
        f"UPDATE things SET a = b, b = a {where(1, 3)}",
        f"UPDATE things SET a = 'x', b = 'y' {where(2)}",
    )

    assert found(pipeline.verify()) == {"different": 3}
