"""An extractor that inherits from the tap has all of the tap's masks and maps, or stops."""

import pytest

from tests.e2e.project import TAP, declared_plugin, plugin_in_production
from tests.support.rows import row

RULES = {
    "masks": ({"*.*": "redact_emails"}, {"things.name": "erase"}),
    "stream_maps": ({"things": {"__filter__": "True"}}, {"things": {"name": "__NULL__"}}),
}


@pytest.mark.parametrize(
    ("setting", "place"),
    [
        ("masks", "the environment `production`"),
        ("masks", ".env"),
        ("stream_maps", "the environment `production`"),
    ],
)
def test_rule_that_meltano_drops_from_an_heir_stops_the_run(project, share, setting, place):
    share.add_table().add_file([row(1, name="Ada Lovelace")])
    on_the_plugin, elsewhere = RULES[setting]
    declared_plugin(project.definition, TAP)["config"][setting] = on_the_plugin
    if place == ".env":
        project.configure(TAP, **{setting: elsewhere})
    else:
        plugin_in_production(project.definition, TAP)["config"][setting] = elsewhere
    project.add("extractors", name="heir", inherit_from=TAP)
    project.add("extractors", name="second-heir", inherit_from="heir")

    run = project.meltano("invoke", "second-heir")

    assert run.exit_code == 1
    assert f"`things.name` of `{setting}` is set in {place}" in run.stderr
    assert "Lovelace" not in run.stdout
