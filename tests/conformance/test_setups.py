"""What every set-up file and the Hub definition must say, whichever loaders a run tests."""

import pytest
import yaml

from tests.conformance.pipeline import plugins_of
from tests.e2e.hub import hub_defaults
from tests.e2e.packages import REPOSITORY
from tests.e2e.project import declared_plugin
from tests.singer.runs import sync, things
from tests.support.rows import number

SETUPS = sorted((REPOSITORY / "loaders").glob("*.yml"))


def tap_config(setup):
    extractor, _ = plugins_of(setup)
    return declared_plugin(yaml.safe_load(setup.read_text()), extractor)["config"]


@pytest.mark.parametrize("setup", SETUPS, ids=lambda path: path.stem)
def test_setup_needs_only_credentials_and_is_documented(setup):
    _, loader = plugins_of(setup)
    config = tap_config(setup)

    assert "$" not in declared_plugin(yaml.safe_load(setup.read_text()), loader)["pip_url"]
    # With no URL, the check would look at target-postgres's tables.
    assert config.get("check_copy", False) == bool(config["copy_url"])
    assert f"| `{setup.stem}` |" in (REPOSITORY / "docs" / "guides" / "loaders.md").read_text()


def test_no_two_setups_share_a_ledger():
    paths = [path for setup in SETUPS if (path := tap_config(setup).get("ledger_path"))]

    assert len(paths) == len(set(paths)) == len(SETUPS) - 1  # CSV needs none.


def test_hubs_defaults_send_every_row_and_the_deletes_and_never_activate(share):
    defaults = hub_defaults()
    table = things(share)
    first = sync(share, **defaults).ok()
    table.remove(2)

    second = sync(share, state=first.state, **defaults).ok()

    deleted = {number(record): bool(record["_sdc_deleted_at"]) for record in second.records()}
    assert deleted == {1: False, 2: True, 3: False}
    assert first.of_type("ACTIVATE_VERSION") + second.of_type("ACTIVATE_VERSION") == []
