"""The loader as its users get it."""

import hashlib
import sys
from unittest import mock

import pytest

from tap_atlassian_datalake.targets.postgres.__main__ import main
from tests.e2e.copies import live_in_postgres
from tests.e2e.project import ARROW_LOADER, ARROW_TAP, TAP, declared_plugin
from tests.e2e.tables import add_every_type, add_things


@pytest.mark.extended
def test_meltano_loads_tables_of_its_own_with_the_taps_selection_and_masks(
    project, share, postgres
):
    every_type = add_every_type(share)
    every_type.delete(4)
    for name in ("things", "by_row", "unwanted"):
        add_things(share, name, rows_per_file=2)
    # A map that the SDK evaluates sends RECORDs, whose timestamps depend on PGTZ.
    maps = {"things": {"name": "md5(name)"}, "by_row": {"name": "name.upper()"}}
    declared_plugin(project.definition, TAP).update(
        select=["*.*", "!unwanted.*"], config={"stream_maps": maps}
    )
    project.save()

    project.meltano("run", ARROW_TAP, ARROW_LOADER).ok()

    schema = "atlassian_arrow_production"
    tables = postgres.query("SELECT schemaname, relname FROM pg_stat_user_tables ORDER BY 2")
    assert [tuple(each.values()) for each in tables] == [
        (schema, name) for name in ("by_row", "every_type", "things")
    ]
    copied = live_in_postgres(postgres, "every_type", every_type.schema, schema)
    assert copied == every_type.live_rows()
    assert len(postgres.rows(schema, "every_type")) == 3
    things, by_row = postgres.rows(schema, "things"), postgres.rows(schema, "by_row")
    assert {each["name"] for each in things} == {
        hashlib.md5(name).hexdigest() for name in (b"thing 1", b"thing 2")
    }
    assert {each["name"] for each in by_row} == {"THING 1", "THING 2"}
    assert len({each["row_refreshed_at"] for each in (*things, *by_row)}) == 1
    assert list((project.root / "output" / "arrow").iterdir()) == []
    verified = project.meltano("invoke", ARROW_TAP, "--verify", "--json").ok().json["streams"]
    assert [each["rows"] for each in verified] == [2, 3, 2]


def test_script_names_the_extra_that_it_lacks():
    with (
        mock.patch.dict(sys.modules, target_postgres=None),
        pytest.raises(SystemExit, match=r"tap-atlassian-datalake\[postgres\]"),
    ):
        main()
