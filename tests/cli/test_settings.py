import os
from datetime import datetime, timedelta, timezone

import pytest

from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.parsing import LATEST
from tap_atlassian_datalake.settings import Settings, Worker, checked_config
from tap_atlassian_datalake.tap import TapAtlassianDatalake
from tests.sharing.checks import add_files, assert_copies, sync
from tests.support.logs import failure
from tests.support.process import run_tap_inline
from tests.support.target import Target

BATCHES = {"encoding": {"format": "jsonl"}, "storage": {"root": "batches"}}


def read(**config):
    schema = TapAtlassianDatalake.full_config_schema()
    return Settings.from_config(checked_config({"demo": True, **config}, schema))


def test_defaults():
    assert read() == Settings(
        profile_path=None,
        profile=None,
        demo=True,
        shares=(),
        schemas=(),
        stream_naming="table",
        start_date=None,
        lookback=timedelta(hours=6),
        max_sync_gap=timedelta(days=30),
        full_resync=None,
        resend=None,
        workspace_ids=(),
        emit_activate_version_messages=None,
        on_type_change="fail",
        ledger_path=f"{os.environ['XDG_STATE_HOME']}/tap-atlassian-datalake/demo-ledger",
        ledger_ignores=(
            "dbsql_merge_at",
            "envelope_fields_tracing_source",
            "ir_refreshed_at",
            "row_refreshed_at",
            "row_refreshed_at_day",
            "row_refreshed_at_hour",
            "shard_id",
        ),
        worker=Worker(0, 1),
        max_removal_percent=None,
        skip_unchanged_full_tables=False,
        on_duplicate_key="fail",
        target_load_method=None,
        request_timeout_seconds=320,
        max_retries=5,
        max_parallel_downloads=8,
        run_log=False,
        summary_path=None,
        check_copy=False,
        copy_url=None,
        copy_schema=None,
    )


@pytest.mark.parametrize("unset", [None, "", " \n"])
def test_null_or_blank_means_unset(unset):
    names = set(TapAtlassianDatalake.setting_names()) - {"demo"}
    assert read(**dict.fromkeys(names, unset)) == read()


@pytest.mark.parametrize(
    ("name", "given", "attribute", "expected"),
    [
        ("lookback_minutes", 0, "lookback", timedelta(0)),
        ("lookback_minutes", " 90 ", "lookback", timedelta(minutes=90)),
        ("lookback_minutes", "null", "lookback", timedelta(hours=6)),
        ("max_sync_gap_days", "0.5", "max_sync_gap", timedelta(hours=12)),
        ("full_resync_days", 7, "full_resync", timedelta(days=7)),
        ("max_retries", 0, None, 0),
        ("max_retries", 3.0, None, 3),
        ("emit_activate_version_messages", False, None, False),
        ("emit_activate_version_messages", "False", None, False),
        ("skip_unchanged_full_tables", "1", None, True),
        ("shares", "a, b,", None, ("a", "b")),
        ("schemas", '["a,b"]', None, ("a,b",)),
        ("workspace_ids", ["b ", " a", "b"], None, ("a", "b")),
        ("start_date", "2025-01-31", None, datetime(2025, 1, 31, tzinfo=timezone.utc)),
        ("start_date", "2025-01-31 09:00", None, datetime(2025, 1, 31, 9, tzinfo=timezone.utc)),
        ("start_date", "2025-01-31T09:00+02", None, datetime(2025, 1, 31, 7, tzinfo=timezone.utc)),
        ("start_date", "9999-12-31T23:59:59-08:00", None, LATEST),
    ],
)
def test_value_is_read_as_it_was_meant(name, given, attribute, expected):
    assert getattr(read(**{name: given}), attribute or name) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("demo", "maybe"),
        ("profile", 5),
        ("profile_path", ["a"]),
        ("shares", [1]),
        ("schemas", "[a"),
        ("workspace_ids", ","),
        ("stream_naming", "schema"),
        ("start_date", "01/02/2025"),
        ("start_date", "2025-02-30"),
        ("start_date", "2025-01-31T09:00+99:00"),
        ("start_date", 20250131),
        ("lookback_minutes", -1),
        ("lookback_minutes", 1.5),
        ("lookback_minutes", True),
        ("max_sync_gap_days", 0),
        ("max_sync_gap_days", float("nan")),
        ("full_resync_days", "weekly"),
        ("full_resync_days", -1),
        ("worker_count", 0),
        ("worker_count", 1.5),
        ("worker_index", -1),
        ("emit_activate_version_messages", 0),
        ("skip_unchanged_full_tables", "n/a"),
        ("on_duplicate_key", "ignore"),
        ("request_timeout_seconds", 0),
        ("request_timeout_seconds", 1e12),
        ("max_retries", -1),
        ("max_parallel_downloads", 0),
        ("max_parallel_downloads", 10**9),
        ("batch_config", {"encoding": {"format": "jsonl"}}),
        ("batch_config", BATCHES | {"encoding": {"format": "csv"}}),
        ("batch_config", BATCHES | {"batch_size": 0}),
        ("stream_maps", "{"),
        ("flattening_max_depth", "deep"),
    ],
)
def test_bad_value_is_refused_by_name(name, value):
    with pytest.raises(SettingsError, match=f"`{name}"):
        read(**{name: value})


@pytest.mark.parametrize(
    "maps", [{"__else__": "None"}, {"__else__": {"a": "b"}}, {"things": {"__else__": "drop"}}]
)
def test_bad_else_in_a_stream_map_says_what_to_write(maps):
    with pytest.raises(SettingsError, match="__else__`: '__NULL__' was expected"):
        read(stream_maps=maps)


def test_all_bad_values_are_named_in_one_line_before_any_request(share):
    run = sync(share, max_retries=-1, stream_naming="x")
    assert "`max_retries`" in failure(run)
    assert "`stream_naming`" in failure(run)
    assert not share.requests


def test_bad_batch_storage_options_are_not_shown(share):
    storage = {"root": "batches", "params": "key=storage-key"}
    run = sync(share, batch_config=BATCHES | {"storage": storage})
    assert "`batch_config.storage.params`" in failure(run)
    assert "storage-key" not in run.stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "no share is configured"),
        ({"demo": False, "profile": ""}, "no share is configured"),
        ({"demo": True, "profile_path": "a"}, "`profile_path` and `demo` are set together"),
        ({"profile": "{}", "profile_path": "a"}, "`profile_path` and `profile` are set together"),
    ],
)
def test_exactly_one_source_is_required(config, message):
    assert message in failure(run_tap_inline(config))


def test_misspelt_setting_is_a_warning_with_a_guess(share):
    run = assert_copies(share, add_files(share), lookback_minute=5)
    assert "'lookback_minute'. Did you mean `lookback_minutes`?" in run.stderr


def test_extreme_values_still_sync(share):
    huge = dict.fromkeys(("lookback_minutes", "max_sync_gap_days", "full_resync_days"), 10**30)
    table, target = add_files(share), Target()
    for _ in range(2):
        assert_copies(share, table, target, start_date="0001-01-01", max_retries=10**30, **huge)
