"""What becomes of a snapshot when the copy's table loses rows and columns, or changes a type."""

import pytest

from tests.dbt import warehouses
from tests.support.process import run_tap_inline
from tests.support.rows import number, row

pytestmark = pytest.mark.extended


@pytest.fixture(params=warehouses.NAMES)
def warehouse(request, once, tmp_path):
    return warehouses.open_warehouse(request.param, request, once, tmp_path)


def test_erasure_leaves_only_the_history_of_what_the_copy_still_has(warehouse, share, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "roles.yml").write_text("snapshots: [people]")
    config = share.config(target_load_method="upsert", copy_schema=warehouse.schema)

    def load(people):
        types = {c: "string" if isinstance(v, str) else "long" for c, v in people[0].items()}
        share.add_table("people", types).add_file([row(n, **p) for n, p in enumerate(people)])
        warehouse.append(run_tap_inline(config).ok())
        run_tap_inline(config, "--dbt", project).ok()
        warehouse.adapt(project)

    def erase(columns):
        arguments = ("--args", f"{{columns: {columns}}}")
        return warehouse.dbt(project, "run-operation", "erase_from_snapshots", *arguments)

    first = {"name": "Old", "email": "secret@example.com", "phone": "secret", "desk": 7}
    load([first, first | {"name": "secret"}])
    warehouse.build(project)
    share.drop_table("people")
    cascade = "cascade" if warehouse.target == "postgres" else ""
    warehouse.execute(f"drop table {warehouse.prefix}{warehouse.schema}.people {cascade}")
    load([{"name": "New", "email": "masked", "desk": "7b"}])
    # fakesnow cannot create a second snapshot's temporary table, nor bqemulator rename a column.
    is_taken_twice = warehouse.target in {"duckdb", "postgres"}
    warehouse.build(project, *(() if is_taken_twice else ("--select", "stg_people")))
    before = warehouse.rows("snap_people")
    if is_taken_twice:
        (old_desk,) = (column for column in before[0] if column.startswith("desk_until_"))
        assert {(r["desk"], r[old_desk]) for r in before} == {("7b", None), (None, 7)}

    assert "no snapshot has a column e_mail" in erase("[e_mail]").stdout
    assert warehouse.rows("snap_people") == before
    erased = erase("[Email]")

    assert erased.exit_code == 0, erased.stdout
    rows = warehouse.rows("snap_people")
    assert "secret" not in str(rows)
    assert {(number(r), r["name"]) for r in rows} == {(0, "Old"), (1, None)} | (
        {(0, "New")} if is_taken_twice else set()
    )
