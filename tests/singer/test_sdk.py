"""The SDK's standard suite, and the tap used as a library."""

from contextlib import closing

import pytest
from singer_sdk.testing import SuiteConfig, get_tap_test_class

from tap_atlassian_datalake.errors import SettingsError, TableError
from tap_atlassian_datalake.tap import TapAtlassianDatalake
from tests.singer.runs import things
from tests.support import catalog as catalogs
from tests.support import faults
from tests.support.process import Run
from tests.support.target import Target

TestSampleWithRecordLimit = get_tap_test_class(
    TapAtlassianDatalake, config={"demo": True}, suite_config=SuiteConfig(max_records_limit=25)
)
TestSampleWithoutRecordLimit = get_tap_test_class(
    TapAtlassianDatalake, config={"demo": True}, suite_config=SuiteConfig(max_records_limit=None)
)


@pytest.fixture
def sync_all(share, capfd, monkeypatch):
    monkeypatch.setattr(TapAtlassianDatalake, "clock", staticmethod(share.clock))

    def run(settings=None, **inputs):
        config = share.config(max_retries=0, **settings or {})
        with closing(TapAtlassianDatalake(config=config, **inputs)) as tap:
            tap.sync_all()
        return Run(0, *capfd.readouterr())

    return run


@pytest.mark.parametrize("with_catalog", [False, True])
def test_sync_all_keeps_an_exact_copy_from_run_to_run(share, sync_all, with_catalog):
    tables = {name: things(share, name=name) for name in ("quiet", "things")}
    catalog = catalogs.discover(share.config()) if with_catalog else None
    target = Target(hard_delete=True)
    target.load(sync_all(catalog=catalog))
    share.clock.advance(hours=1)
    tables["things"].delete(1)

    second = sync_all(catalog=catalog, state=target.state)
    target.load(second)

    assert not second.records("quiet")
    assert not sync_all(catalog=catalog, state=target.state).records()
    for name, table in tables.items():
        assert target.live_rows(name) == table.live_rows()


def test_sync_all_raises_a_tables_failure_and_leaves_state_to_go_on_from(share, sync_all, capfd):
    things(share, name="first")
    table, target = things(share), Target()
    fault = share.always(faults.status(500), on=faults.storage_of(table))
    with pytest.raises(TableError):
        sync_all()
    target.load(capfd.readouterr().out)
    fault.cancel()

    second = sync_all(state=target.state)
    target.load(second)

    assert not second.records("first")
    assert target.live_rows("things") == table.live_rows()


def test_sync_all_refuses_two_streams_with_one_alias(share, sync_all, capfd):
    things(share, name="left")
    things(share, name="right")
    maps = {"*": {"__alias__": "both"}}

    with pytest.raises(SettingsError, match="would delete the other's rows"):
        sync_all(settings={"stream_maps": maps, "emit_activate_version_messages": True})

    assert not capfd.readouterr().out
