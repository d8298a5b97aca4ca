"""`--describe` shows sizes and columns, guesses which are personal, and prints no value."""

import os
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tap_atlassian_datalake.delta import sample
from tests.reports.running import picked, rows_of, table_row, tap
from tests.singer.runs import ARI
from tests.support import faults
from tests.support.delta_types import find_field
from tests.support.process import run_tap_inline
from tests.support.rows import row

ADDRESS = "someone@corp.example"


def personal(run, stream="things"):
    return [column["name"] for column in rows_of(run)[stream]["columns"] if column["personal"]]


def with_comments(share, table):
    find_field(table.schema, "name")["metadata"]["comment"] = "Its name, {{ 1 / 0 }}\ud800."
    table.commit()
    snapshot = table.snapshot()
    metadata = snapshot.metadata | {"description": "Every thing."}
    share.serve("things", replace(snapshot, metadata=metadata))


def test_tables_come_largest_first_with_their_sizes_and_columns(share):
    share.add_table("a_small_one").put(1)
    share.add_table("empty")
    large = share.add_table(
        "things", {"name": "string", "tags": pa.list_(pa.struct({"id": pa.int64()}))}
    )
    for first in (0, 50):
        large.add_file([row(n) for n in range(first, first + 50)])
    large.remove(1, by="vector")
    with_comments(share, large)

    run = tap(share, "--describe", "--json").ok()

    assert list(rows_of(run)) == ["things", "a_small_one", "empty"]
    described, size = rows_of(run)["things"], sum(len(file.content) for file in large.files)
    assert picked(described, "rows", "bytes", "files", "comment") == (99, size, 2, "Every thing.")
    assert [picked(column, "name", "type", "comment") for column in described["columns"][:2]] == [
        ("name", "string", "Its name, {{ 1 / 0 }}?."),
        ("tags", "array<struct<id:long>>", None),
    ]
    assert table_row(tap(share, "--describe"), "things")[:2] == ["things", "99"]


def test_comments_reach_the_catalog_and_send_no_row_again(share):
    table = share.add_table()
    table.put(1)
    state = tap(share).ok().state
    with_comments(share, table)

    catalog = tap(share, "--discover").ok().json

    schema = catalog["streams"][0]["schema"]
    assert schema["description"] == "Every thing."
    assert schema["properties"]["name"]["description"].startswith("Its name")
    assert not tap(share, state=state, catalog=catalog).ok().records()


@pytest.mark.parametrize(
    ("table", "column", "kind", "value", "expected"),
    [
        ("things", "emailAddress", "string", None, True),
        ("things", "Last Name", "string", None, True),
        ("things", "date_of_birth", "date", None, True),
        ("things", "owner", pa.struct({"name": pa.string()}), None, True),
        ("atlassian_account", "name", "string", None, True),
        ("things", "summary", "string", f"Ask {ADDRESS}.", True),
        ("things", "note", "string", "Call +44 20 7946 0000", True),
        ("things", "watchers", pa.list_(pa.string()), [ADDRESS], True),
        ("jira_project", "name", "string", "Apollo", False),
        ("things", "email_verified", "boolean", True, False),
        ("things", "description", "string", "Ship v1.2 @ 2025-01-31T09:00:00+01:00", False),
        ("things", "assignee_account_id", "string", "712020:abc", False),
    ],
    ids=str,
)
def test_personal_is_guessed_from_names_and_values(share, table, column, kind, value, expected):
    share.add_table(table, {column: kind}).add_file([row(1, **{column: value})])
    assert personal(tap(share, "--describe", "--json").ok(), table) == [column] * expected


@pytest.mark.parametrize(
    ("column", "kind", "values", "expected"),
    [
        ("login", "string", [ADDRESS, "", None], {"login": "sha256"}),
        ("value", "string", [ADDRESS, ADDRESS, "5"], {"value": "redact_emails"}),
        ("pager", "string", ["+44 20 7946 0000"], {"pager": "sha256"}),
        ("note", "string", ["Call +44 20 7946 0000"], {}),
        ("birthday", "date", [None], {"birthday": "erase"}),
        ("cc", pa.list_(pa.string()), [[ADDRESS, "team"]], {"cc": "redact_emails"}),
        (
            "owner",
            pa.list_(pa.struct({"team": pa.string(), "name": pa.string(), "phone": pa.int64()})),
            [None],
            {"owner.name": "sha256", "owner.phone": "erase"},
        ),
        (ARI, "string", [f"user/{ADDRESS}"], {ARI: "sha256"}),
    ],
    ids=str,
)
def test_each_column_gets_a_mask_that_keeps_its_other_values(share, column, kind, values, expected):
    table = share.add_table("things", {} if column == ARI else {column: kind})
    table.add_file([row(n) | {column: value} for n, value in enumerate(values)])

    masks = tap(share, "--describe", "--json").ok().json["masks"]

    assert masks == {"*.*": "redact_emails"} | {f"things.{k}": v for k, v in expected.items()}
    assert ADDRESS not in tap(share, masks=masks).ok().stdout


def test_the_printed_masks_hide_the_columns_and_nothing_prints_a_value(share):
    names = ["email", "e.mail", "to[0]", 'it\'s: a "name"\n', "é"]
    columns = dict.fromkeys(names, "string") | {"cc": pa.list_(pa.string())}
    table = share.add_table("things", columns)
    table.add_file([row(1, cc=[ADDRESS], **dict.fromkeys(names, ADDRESS)), row(2), row(3)])
    table.delete(3)

    text, report = tap(share, "--describe").ok(), tap(share, "--describe", "--json").ok()

    settings = yaml.safe_load(text.stdout[text.stdout.index("masks:") :])
    assert settings == {"masks": report.json["masks"]}
    masked = tap(share, **settings).ok()
    assert len(masked.records()) == 3
    for run in (text, report, masked):
        assert ADDRESS not in run.stdout + run.stderr


def test_only_a_few_bytes_of_a_large_file_are_read(share, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_BYTES", 100_000)
    table = share.add_table("things", {"note": "string", "body": "string"}, metadata_columns=False)
    rows = pa.table(
        {"note": [ADDRESS] * 4000, "body": [os.urandom(500).hex() for _ in range(4000)]}
    )
    content = pa.BufferOutputStream()
    pq.write_table(rows, content, row_group_size=1000)
    table.add_file(content.getvalue().to_pybytes())

    run = tap(share, "--describe", "--json").ok()

    columns = rows_of(run)["things"]["columns"]
    assert [picked(column, "personal", "sampled") for column in columns] == [
        (True, True),
        (False, False),
    ]
    ranges = (
        r.headers["range"].removeprefix("bytes=").split("-")
        for r in share.requests_to(faults.data_file)
    )
    assert sum(int(last) - int(first) for first, last in ranges) < len(table.files[0].content) / 20
    assert rows_of(run)["things"]["unsampled_text_columns"] == ["body"]
    assert table_row(tap(share, "--describe"), "body") == ["body", "string", "not", "sampled"]


def test_a_column_of_an_unknown_type_and_a_broken_map_do_not_stop_it(share):
    table = share.add_table("things", {"name": "string", "extra": "string"})
    table.put(1)
    find_field(table.schema, "extra")["type"] = "variant"
    table.commit()

    run = tap(share, "--describe", "--json", stream_maps={"things": {"nmae": None}}).ok()

    assert picked(rows_of(run)["things"]["columns"][1], "type", "sampled") == ("variant", False)


def test_a_table_that_fails_stays_in_its_row_and_shows_no_link(share):
    share.add_table("others").put(1)
    table = share.add_table()
    table.put(1)
    share.always(faults.status(403), faults.storage_of(table))

    run = tap(share, "--describe", "--json", max_retries=0)

    assert run.exit_code == 1
    assert [bool(rows_of(run)[name]["error"]) for name in ("things", "others")] == [True, False]
    assert "signature" not in (run.stdout + run.stderr).lower()


def test_a_few_addresses_among_story_points_go_and_the_points_stay(share):
    values = [ADDRESS] * 8 + ["5"] * 1187
    table = share.add_table("jira_issue_field", {"value": "string"})
    table.add_file([row(n, value=value) for n, value in enumerate(values)])

    masks = tap(share, "--describe", "--json").ok().json["masks"]

    sent = [record["value"] for record in tap(share, masks=masks).ok().records()]
    assert sent == ["[email]"] * 8 + ["5"] * 1187


def test_the_masks_for_the_sample_hide_its_addresses():
    masks = run_tap_inline({"demo": True}, "--describe", "--json").ok().json["masks"]
    assert masks["atlassian_account.email"] == masks["atlassian_account.name"] == "sha256"
    assert "@example.com" not in run_tap_inline({"demo": True, "masks": masks}).ok().stdout
