"""A folder of Parquet files, to which a model of target-parquet appends."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.copy.pipelines import found, numbers, tables_of
from tests.copy.test_lookups import assert_keys_of_every_type_are_found, keys_of, opened
from tests.copy.test_values import SETTINGS, add_tables, assert_exact
from tests.copy.warehouses import ModelParquetPipeline
from tests.e2e.tables import add_things
from tests.support.logs import failure
from tests.support.rows import number


@pytest.fixture
def pipeline(share, tmp_path):
    return ModelParquetPipeline(share, tmp_path)


def replace_column(folder, name, change):
    (file,) = folder.iterdir()
    table = pq.ParquetFile(file).read()
    values = pa.array(map(change, table[name].to_pylist()), table[name].type)
    pq.write_table(table.set_column(table.schema.get_field_index(name), name, values), file)


def test_every_type_passes_until_a_flattened_member_is_damaged(share, pipeline):
    add_tables(share)
    pipeline.settings |= SETTINGS
    pipeline.run()
    assert_exact(pipeline.verify())

    replace_column(pipeline.folder / "every_type", "struct__count", lambda n: n and n - 1)
    replace_column(
        pipeline.folder / "every_type", "array", lambda text: None if text == "[]" else text
    )
    run = pipeline.verify()

    assert tables_of(run)["every_type"]["columns"] == ["array", "struct"]
    assert numbers(run, "different", "every_type") == [1, 2]


def test_each_keys_newest_row_counts_and_a_lost_file_is_repaired(share, pipeline):
    things = add_things(share)
    pipeline.run()
    (first,) = (pipeline.folder / "things").iterdir()
    things.add_column("colour")
    things.put(1, name="edited", colour="red")
    things.delete(2)
    pipeline.run()
    assert found(pipeline.verify()) == {}
    with opened(pipeline) as table:
        assert table.count_live(keys_of(1, 2, 3)) == 2
    with duckdb.connect() as database:
        database.execute(pipeline.tap("--views", target_load_method=None).ok().stdout)
        names = database.execute("SELECT name FROM things_live ORDER BY name").fetchall()
    assert names == [("edited",), ("thing 3",), ("thing 4",), ("thing 5",)]

    (second,) = set(first.parent.iterdir()) - {first}
    second.unlink()

    assert found(pipeline.verify("--repair")) == {"different": 1, "extra": 1}
    assert sorted(map(number, pipeline.run().records())) == [1, 2]
    assert found(pipeline.verify()) == {}


def test_of_two_rows_with_one_time_the_later_counts(share, pipeline):
    add_things(share)
    pipeline.run()
    (file,) = (pipeline.folder / "things").iterdir()
    sound = pq.ParquetFile(file).read()
    replace_column(file.parent, "name", str.upper)
    pq.write_table(pa.concat_tables([pq.ParquetFile(file).read(), sound[:4]]), file)

    assert found(pipeline.verify()) == {"different": 1}


def test_check_copy_resends_the_rows_of_a_lost_file(share, pipeline):
    things = add_things(share)
    pipeline.run()
    (first,) = (pipeline.folder / "things").iterdir()
    things.put(6)
    pipeline.run()
    assert not pipeline.run(check_copy=True).records()

    first.unlink()

    assert sorted(map(number, pipeline.run(check_copy=True).records())) == [1, 2, 3, 4, 5]


def test_keys_of_every_type_are_found(share, pipeline):
    def lose_the_second_row(_):
        (file,) = (pipeline.folder / "things").iterdir()
        pq.write_table(pq.ParquetFile(file).read().take([0, 2]), file)

    pipeline.execute = lose_the_second_row

    assert_keys_of_every_type_are_found(share, pipeline, {})


def test_unusable_files_fail_their_table_and_a_wrong_folder_the_run(share, pipeline):
    for name in ("damaged", "undated", "things"):
        add_things(share, name)
    pipeline.run()
    (pipeline.folder / "damaged" / "more.parquet").write_text("not Parquet")
    (undated,) = (pipeline.folder / "undated").iterdir()
    pq.write_table(pq.ParquetFile(undated).read().drop_columns("_sdc_extracted_at"), undated)

    tables = tables_of(pipeline.verify())
    elsewhere = pipeline.verify(copy_url=f"parquet:///{pipeline.folder}/typo")

    assert "more.parquet" in tables["damaged"]["error"]
    assert "add_record_metadata" in tables["undated"]["error"]
    assert tables["things"]["error"] is None
    assert "is not a folder" in failure(elsewhere, "--verify")
