"""`--about`, meltano.yml, the Hub definition and the settings page describe the same tap."""

import json
import re

import pytest

from scripts.write_settings import current_texts, leaves
from tests.e2e.hub import hub_definition
from tests.e2e.packages import REPOSITORY
from tests.e2e.project import TAP, declared_plugin, project_file
from tests.support.process import run_tap_inline


@pytest.fixture(scope="module")
def about():
    return run_tap_inline(None, "--about", "--format=json").ok().json


def test_lists_of_settings_are_current():
    for file, text in current_texts().items():
        assert file.read_text(encoding="utf-8") == text, "Run scripts/write_settings.py."


def test_definitions_give_the_taps_capabilities_and_python_versions(about):
    for plugin in (declared_plugin(project_file(), TAP), hub_definition()):
        assert sorted(plugin["capabilities"]) == sorted(about["capabilities"])
    assert hub_definition()["supported_python_versions"] == about["supported_python_versions"]


def test_settings_page_gives_every_setting_and_its_default(about):
    page = (REPOSITORY / "docs" / "reference" / "settings.md").read_text()
    documented = dict(re.findall(r"^\| `([a-z_.]+)` \|([^|]*)\|", page, re.MULTILINE))
    settings = dict(leaves(about["settings"]))

    assert documented.keys() == settings.keys()
    for name, rules in settings.items():
        if "default" in rules and name != "ledger_ignores":
            default = json.dumps(rules["default"]).strip('"')
            assert documented[name].strip() == f"`{default}`", name
