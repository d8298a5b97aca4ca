"""The share's comments reach dbt's documentation, as text."""

import json
from dataclasses import replace

from tests.dbt.running import QUIET, preloaded_dbt
from tests.e2e.packages import run
from tests.support.delta_types import find_field
from tests.support.process import run_tap_inline

TABLE_COMMENT = "Every thing: {% if %} {{ env_var('UNSET') }}"
COLUMN_COMMENTS = {
    "plain": "The thing's name.",
    "jinja": "{{ 7 * 7 }} {# x #} {% endraw %} {{ doc('missing') }} {% docs x %}",
    "yaml": '- a: &b "c" # d\n---\n\t!!python/none \\n 漢字 🙂\r\n',
    "number": "010",
}


def test_dbt_shows_each_comment_as_it_was_written(share, once, installed_project, tmp_path):
    comments = COLUMN_COMMENTS | {"masked": "An address."}
    table = share.add_table("things", dict.fromkeys(comments, "string"))
    for name, comment in comments.items():
        find_field(table.schema, name)["metadata"]["comment"] = comment
    table.commit()
    snapshot = table.snapshot()
    metadata = snapshot.metadata | {"description": TABLE_COMMENT}
    share.serve("things", replace(snapshot, metadata=metadata))
    (tmp_path / "roles.yml").write_text("snapshots: [things]")
    config = share.config(stream_maps={"things": {"masked": "sha256(masked) if masked else None"}})
    run_tap_inline(config, "--dbt", tmp_path).ok()

    dbt = preloaded_dbt(once, installed_project)
    env = QUIET | {"TARGET_DUCKDB_PATH": "copy.duckdb"}
    run(dbt, "parse", "--profiles-dir=.", "--target=duckdb", cwd=tmp_path, env=env).ok()

    manifest = json.loads((tmp_path / "target" / "manifest.json").read_text())
    nodes = {n["name"]: n for n in (manifest["nodes"] | manifest["sources"]).values()}
    for name in ("things", "stg_things"):
        assert nodes[name]["description"].startswith(f"{TABLE_COMMENT}\n\nThe ")
    for name in ("stg_things", "snap_things"):
        columns = nodes[name]["columns"]
        assert columns["masked"]["description"] == "The copy's column masked (text)."
        for column, comment in COLUMN_COMMENTS.items():
            expected = f"{comment}\n\nThe copy's column {column} (text)."
            assert columns[column]["description"] == expected
