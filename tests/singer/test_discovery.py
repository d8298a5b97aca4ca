import pyarrow as pa
import pytest

from tests.singer.runs import ARI, KEY, STAMP, properties, sync, things
from tests.support import catalog as catalogs
from tests.support import faults
from tests.support.logs import logged, refusal
from tests.support.process import run_tap_inline

ENHANCED = "jira_issue_enhanced_table"


def stream_names(share, **settings):
    return [
        each["tap_stream_id"] for each in catalogs.discover(share.config(**settings))["streams"]
    ]


def describing(name):
    return lambda request: faults.metadata(request) and request.segments[-2] == name


def test_every_table_is_a_selected_stream_and_no_data_is_downloaded(share):
    share.page_size = 1
    for name, place in [("a", {}), ("b", {}), ("c", {"schema": "x"}), ("d", {"share": "y"})]:
        share.add_table(name, **place).put(1)

    catalog = catalogs.discover(share.config())

    assert [each["stream"] for each in catalog["streams"]] == ["a", "b", "c", "d"]
    assert all(catalogs.metadata(catalog, name)["selected"] for name in "abcd")
    assert not share.requests_to(faults.query) + share.requests_to(faults.storage)


@pytest.mark.parametrize(
    ("naming", "name"),
    [
        (None, "Jira_issue_v2"),
        ("schema_table", "my_lake__Jira_issue_v2"),
        ("share_schema_table", "acme_com__my_lake__Jira_issue_v2"),
    ],
)
def test_stream_name_joins_its_parts_without_dots_or_hyphens(share, naming, name):
    share.add_table("Jira-issue.v2", share="acme.com", schema="my-lake").put(1)

    assert stream_names(share, stream_naming=naming) == [name]
    assert len(sync(share, stream_naming=naming).ok().records(name)) == 1


@pytest.mark.parametrize("other", ["a_b", "a-b", "A_B"])
def test_two_tables_with_one_stream_name_are_refused_until_named_apart(share, other):
    share.add_table("a_b", schema="one")
    share.add_table(other, schema="two")

    error = refusal(sync(share, "--discover"))

    assert all(part in error for part in ("`stream_naming`", "site.one.a_b", f"site.two.{other}"))
    assert len(stream_names(share, stream_naming="schema_table")) == 2
    assert stream_names(share, schemas=["ONE"]) == ["a_b"]


@pytest.mark.parametrize(
    ("name", "columns", "cursor"),
    [
        ("things", {STAMP: "timestamp"}, STAMP),
        ("things", {STAMP.upper(): "timestamp"}, STAMP.upper()),
        ("things", {STAMP: "string"}, None),
        ("things", {"updated_at": "timestamp"}, None),
        (ENHANCED, {STAMP: "timestamp"}, None),
    ],
)
def test_only_a_table_with_a_refresh_stamp_is_incremental(share, name, columns, cursor):
    share.add_table(name, columns, metadata_columns=False)

    entry = catalogs.entry(catalogs.discover(share.config()), name)

    assert entry["replication_method"] == ("INCREMENTAL" if cursor else "FULL_TABLE")
    assert entry.get("replication_key") == cursor


@pytest.mark.parametrize(
    ("name", "columns", "key"),
    [
        ("things", [ARI, "workspace_id", "issue_id"], KEY),
        ("things", [ARI], [ARI]),
        ("jira_project", ["project_id", ARI], [ARI]),
        ("jira_project", ["project_id", "workspace_id"], ["workspace_id", "project_id"]),
        (ENHANCED, ["issue_id", "workspace_id"], ["workspace_id", "issue_id"]),
        (ENHANCED, ["issue_id"], ["issue_id"]),
        ("things", ["issue_id", "workspace_id"], []),
    ],
)
def test_key_is_the_resource_or_else_a_documented_business_id(share, name, columns, key):
    share.add_table(name, dict.fromkeys(columns, "string"), metadata_columns=False)

    run = sync(share, "--discover").ok()

    assert catalogs.entry(run.json, name)["key_properties"] == key
    assert catalogs.metadata(run.json, name)["table-key-properties"] == key
    assert ("a target will append its rows" in logged(run, "WARNING")) == (not key)


def test_key_cursor_flag_and_mark_are_automatic(share):
    things(share)

    items = catalogs.entry(catalogs.discover(share.config()), "things")["metadata"]

    automatic = {i["breadcrumb"][-1] for i in items if i["metadata"]["inclusion"] == "automatic"}
    assert automatic == {*KEY, STAMP, "envelope_fields_is_tombstone", "_sdc_deleted_at"}


@pytest.mark.parametrize("with_catalog", [False, True])
def test_schema_has_the_tables_types_and_only_the_key_is_not_nullable(share, with_catalog):
    def nullable(kind, **rules):
        return {"type": [kind, "null"], **rules}

    moment = nullable("string", format="date-time")
    money = nullable("string", format="x-singer.decimal", precision=38, scale=4)
    cases = {
        ARI: ("string", {"type": ["string"]}),
        "flag": ("boolean", nullable("boolean")),
        **{kind: (kind, nullable("integer")) for kind in ("byte", "short", "integer", "long")},
        **{kind: (kind, nullable("number")) for kind in ("float", "double")},
        "money": ("decimal(38,4)", money),
        "text": ("string", nullable("string")),
        "bytes": ("binary", nullable("string", contentEncoding="base16")),
        "day": ("date", nullable("string", format="date")),
        "moment": ("timestamp", moment),
        "local": ("timestamp_ntz", moment),
        "struct": (
            pa.struct([("m", pa.decimal128(38, 4))]),
            nullable("object", properties={"m": money}),
        ),
        "map": (
            pa.map_(pa.int8(), pa.bool_()),
            nullable("object", additionalProperties=nullable("boolean")),
        ),
        "labels": (pa.list_(pa.string()), nullable("array", items=nullable("string"))),
        "rows": (pa.list_(pa.struct([("a", pa.int8())])), nullable("array")),
    }
    share.add_table("things", {name: c[0] for name, c in cases.items()}, metadata_columns=False)
    catalog = catalogs.discover(share.config()) if with_catalog else None

    run = sync(share, catalog=catalog).ok()

    marks = {"_sdc_deleted_at": moment, "envelope_fields_is_tombstone": nullable("boolean")}
    assert properties(run) == {n: c[1] for n, c in cases.items()} | marks


def test_table_that_cannot_be_described_is_listed_and_fails_only_its_own_sync(share):
    things(share, name="broken")
    things(share)
    fault = share.always(faults.status(403), on=describing("broken"))

    discovery = sync(share, "--discover").ok()
    without_catalog = sync(share)
    fault.cancel()
    with_catalog = sync(share, catalog=discovery.json)

    assert "broken cannot be synced" in logged(discovery, "WARNING")
    assert "broken failed" in refusal(without_catalog)
    assert "--refresh-catalog" in refusal(with_catalog)
    for run in (without_catalog, with_catalog):
        assert len(run.records("things")) == 3
        assert not run.of_type("SCHEMA", "broken")


def test_tombstone_flag_of_another_type_fails_the_table(share):
    columns = {ARI: "string", "envelope_fields_is_tombstone": "string"}
    share.add_table("things", columns, metadata_columns=False)

    assert "`envelope_fields_is_tombstone` is not a boolean" in refusal(sync(share))


def test_test_flag_sends_one_row_of_each_stream_and_neither_state_nor_activation(share):
    things(share)
    things(share, name=ENHANCED)
    share.add_table("empty")

    run = sync(share, "--test").ok()

    assert [(message["type"], message["stream"]) for message in run.messages] == [
        ("SCHEMA", "empty"),
        ("SCHEMA", ENHANCED),
        ("RECORD", ENHANCED),
        ("SCHEMA", "things"),
        ("RECORD", "things"),
    ]


def test_test_flag_fails_when_storage_refuses(share):
    things(share)
    share.always(faults.status(403), on=faults.storage)

    assert "things failed" in refusal(sync(share, "--test", max_retries=0))


def test_schema_test_sends_the_schemas_of_a_sync_and_lists_no_files(share):
    things(share)
    things(share, name="others")

    run = sync(share, "--test=schema").ok()

    assert not share.requests_to(faults.query)
    assert run.messages == sync(share).ok().of_type("SCHEMA")


def test_schema_test_names_a_table_that_fails_and_goes_on(share):
    things(share, name="broken")
    things(share)
    share.always(faults.status(403), on=describing("broken"))

    run = sync(share, "--test=schema")

    assert "broken failed" in refusal(run)
    assert [message["stream"] for message in run.messages] == ["things"]


def test_about_needs_no_settings_and_lists_the_capabilities():
    about = run_tap_inline(None, "--about", "--format=json").ok().json

    expected = {
        "catalog",
        "discover",
        "state",
        "about",
        "stream-maps",
        "schema-flattening",
        "batch",
    }
    assert expected <= set(about["capabilities"])
    assert about["settings"]["properties"]["profile"]["secret"]
    assert {"stream_maps", "flattening_enabled"} <= set(about["settings"]["properties"])
