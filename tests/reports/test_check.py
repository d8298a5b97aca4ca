from urllib.parse import urlsplit

import pytest

from tests.reports.running import picked, rows_of, table_row, tap
from tests.support import faults
from tests.support.process import run_tap_inline
from tests.support.rows import NOW, row

KEY = ["workspace_id", "envelope_fields_resource_ari_value"]


@pytest.fixture
def table(share):
    table = share.add_table(partition_by=["workspace_id"], column_mapping="name")
    table.append([row(1), row(2)])
    return table


def host(share):
    return urlsplit(share.profile["endpoint"]).netloc


def verdicts(run):
    return tuple(run.json[step]["ok"] for step in ("credentials", "api", "storage"))


def test_good_share_passes_each_step(share, table):
    profile = share.profile | {"expirationTime": "2025-06-08T12:00:00Z"}

    as_json = tap(share, "--check", "--json", profile=profile).ok()
    as_text = tap(share, "--check", profile=profile).ok()

    assert verdicts(as_json) == (True, True, True)
    assert as_json.json["credentials"]["expires_at"] == "2025-06-08T12:00:00+00:00"
    assert as_json.json["storage"]["hosts"] == [host(share)]
    assert "expires 2025-06-08T12:00:00Z (in 90 days)" in as_text.stdout
    assert f"must allow {host(share)}" in as_text.stdout


def test_each_table_has_its_method_key_partitions_and_features(share, table):
    share.add_table("plain", metadata_columns=False)

    rows = rows_of(tap(share, "--check", "--json").ok())
    as_text = tap(share, "--check").ok()

    fields = ("method", "key", "partitions", "reader_features")
    assert picked(rows["things"], *fields) == ("INCREMENTAL", KEY, KEY[:1], ["columnMapping"])
    assert picked(rows["plain"], *fields) == ("FULL_TABLE", [], [], [])
    assert table_row(as_text, "things")[1:] == ["INCREMENTAL", "[1]", KEY[0], "columnMapping"]
    assert f"[1] {', '.join(KEY)}" in as_text.stdout


def test_long_lists_go_below_the_table(share):
    table = share.add_table(
        partition_by=["workspace_id", "row_refreshed_at_day"],
        column_mapping="name",
        reader_features=["deletionVectors"],
    )
    table.append([row(1)])

    run = tap(share, "--check").ok()

    assert table_row(run, "things")[2:] == ["[1]", "[2]", "[3]"]
    assert run.stdout.endswith(
        "[2] workspace_id, row_refreshed_at_day\n[3] columnMapping, deletionVectors\n"
    )


def test_storage_gets_one_read_of_four_bytes(share, table):
    share.add_table("more").append([row(1)])

    tap(share, "--check").ok()

    assert [r.headers["range"] for r in share.requests_to(faults.storage)] == ["bytes=0-3"]


@pytest.mark.parametrize(
    "fault",
    [faults.reset, faults.status(403), faults.edit_body(lambda body: b"<" * len(body))],
    ids=["firewall", "refusal", "proxy page"],
)
def test_blocked_storage_is_told_apart_from_the_api(share, table, fault):
    share.always(fault, on=faults.storage)

    as_json, as_text = tap(share, "--check", "--json"), tap(share, "--check")

    assert (as_json.exit_code, as_text.exit_code) == (1, 1)
    assert verdicts(as_json) == (True, True, False)
    assert host(share) in as_json.json["storage"]["error"]
    assert rows_of(as_json)["things"]["method"] == "INCREMENTAL"
    assert table_row(as_text, "Storage")[1] == "failed:"
    signature = share.requests_to(faults.storage)[0].path.rpartition("=")[2]
    assert signature not in as_json.stdout + as_json.stderr


def test_silent_api_leaves_credentials_and_storage_unchecked(share, table):
    share.always(faults.reset, on=faults.api)

    run = tap(share, "--check", "--json")

    assert (run.exit_code, verdicts(run)) == (1, (None, False, None))
    assert host(share) in run.json["api"]["error"]


def test_revoked_token_fails_the_credentials(share, table):
    profile = share.profile
    share.token = "another-token"

    run = tap(share, "--check", "--json", profile=profile)

    assert (run.exit_code, verdicts(run)) == (1, (False, None, None))
    assert profile["bearerToken"] not in run.stdout + run.stderr


def test_expired_profile_fails_with_its_date(share, table):
    profile = share.profile | {"expirationTime": "2025-01-01T00:00:00Z"}

    run = tap(share, "--check", "--json", profile=profile)

    assert (run.exit_code, verdicts(run)) == (1, (False, None, None))
    assert run.json["credentials"]["expires_at"] == "2025-01-01T00:00:00+00:00"


def test_malformed_profile_fails_without_showing_its_token():
    run = run_tap_inline({"profile": '{"bearerToken": "hunter2-hunter2'}, "--check", now=NOW)

    assert run.exit_code == 1
    assert table_row(run, "Credentials")[1] == "failed:"
    assert "hunter2" not in run.stdout + run.stderr


def test_table_whose_files_cannot_be_listed_fails_alone(share, table):
    share.add_table("more").append([row(1)])
    share.always(faults.status(403), on=faults.query_of("things"))

    run = tap(share, "--check", "--json")

    assert (run.exit_code, verdicts(run)) == (1, (True, True, True))
    assert "403" in rows_of(run)["things"]["error"]


def test_unknown_reader_feature_fails_by_name(share):
    share.add_table(reader_features=["timeTravel9"])
    share.always(faults.force_delta_format("timetravel9"))

    run = tap(share, "--check", "--json")

    assert run.exit_code == 1
    assert "timeTravel9" in rows_of(run)["things"]["error"]


def test_share_without_files_does_not_vouch_for_storage(share):
    share.add_table()

    assert verdicts(tap(share, "--check", "--json").ok()) == (True, True, None)
    assert "not checked: no table listed a file" in tap(share, "--check").stdout
