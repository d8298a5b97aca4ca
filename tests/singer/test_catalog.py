"""What a given catalog chooses: streams, columns, key and method."""

import pyarrow as pa
import pytest

from tests.singer.runs import ARI, KEY, STAMP, load, properties, schema_message, sync, things
from tests.support import catalog as catalogs
from tests.support import faults
from tests.support.logs import failure, logged, refusal
from tests.support.rows import row
from tests.support.target import Target

ENHANCED = "jira_issue_enhanced_table"
PERSON = pa.struct([("id", pa.int64()), ("contact", pa.struct([("email", pa.string())]))])
ADA = {"id": 1, "contact": {"email": "secret@example.com"}}


def discover(share):
    return catalogs.discover(share.config())


def hints(share):
    return [request.json.get("jsonPredicateHints") for request in share.requests_to(faults.query)]


def test_deselected_stream_is_neither_asked_for_nor_sent(share):
    things(share)
    things(share, name="others")
    catalog = catalogs.deselect_stream(discover(share), "others")
    share.requests.clear()

    run = sync(share, catalog=catalog).ok()

    assert {message.get("stream") for message in run.messages} == {"things", None}
    assert not [request for request in share.requests if "others" in request.segments]


def test_only_automatic_columns_survive_deselecting_all(share):
    things(share)
    catalog = discover(share)
    for name in catalogs.entry(catalog, "things")["schema"]["properties"]:
        changes = {"selected": False, "inclusion": "available"}
        catalog = catalogs.set_metadata(catalog, "things", changes, name)

    run = sync(share, catalog=catalog).ok()

    kept = {*KEY, STAMP, "envelope_fields_is_tombstone", "_sdc_deleted_at"}
    assert set(properties(run)) == kept
    assert [set(record) for record in run.records()] == [kept] * 3


def test_stream_with_no_selected_column_fails(share):
    share.add_table("things", metadata_columns=False)
    catalog = catalogs.deselect_column(discover(share), "things", "name")

    assert "none of its columns is selected" in refusal(sync(share, catalog=catalog))


@pytest.mark.parametrize(
    ("path", "left"),
    [(["contact"], {"id": 1}), (["contact", "email"], {"id": 1, "contact": {}})],
)
@pytest.mark.parametrize(
    "settings", [{}, {"stream_maps": {"things": {"__filter__": "True"}}}], ids=["arrow", "by row"]
)
def test_deselected_member_is_in_neither_schema_nor_records(share, path, left, settings):
    share.add_table("things", {"person": PERSON}).add_file([row(1, person=ADA), row(2)])
    catalog = catalogs.deselect_member(discover(share), "things", "person", *path)

    run = sync(share, catalog=catalog, **settings).ok()

    assert [record["person"] for record in run.records()] == [left, None]
    assert "email" not in run.stdout


def test_stale_catalog_is_told_of_new_columns_members_and_tables(share):
    table = share.add_table("things", {"person": pa.struct([("id", pa.int64())]), "old": "long"})
    catalog = discover(share)
    table.schema = share.add_table("newcomer", {"person": PERSON, "size": "long"}).schema
    table.add_file([row(1, person=ADA, size=5)])

    run = sync(share, catalog=catalog).ok()

    columns, tables = sorted(logged(run, "WARNING").splitlines(), reverse=True)
    assert "person.contact, size" in columns
    assert "newcomer" in tables
    assert "--refresh-catalog" in columns
    assert "--refresh-catalog" in tables
    (record,) = run.records()
    assert record["person"] == {"id": 1}
    assert not {"size", "old"} & {*record, *properties(run)}


def test_fresh_catalog_brings_no_warning(share):
    things(share)
    things(share, name=ENHANCED)

    assert not logged(sync(share, catalog=discover(share)).ok(), "WARNING")


def test_catalogs_types_do_not_override_the_tables_and_are_named(share):
    columns = {"name": "string", "person": PERSON, "sizes": pa.list_(pa.int64())}
    share.add_table("things", columns | dict.fromkeys(["day", "either", "same", "bare"], "string"))
    catalog = discover(share)
    stated = catalogs.entry(catalog, "things")["schema"]["properties"]
    stated |= {"name": {"type": "integer"}, "same": {"type": "string"}, "bare": {}}
    stated["either"] = {"anyOf": [{"type": "null"}, {"type": "number"}]}
    stated["day"]["format"] = "date"
    stated["sizes"]["items"]["type"] = stated["person"]["properties"]["id"]["type"] = ["string"]

    run = sync(share, catalog=catalog).ok()

    assert properties(run) == properties(sync(share).ok())
    assert "type to name, person, sizes, day, either, but the table's" in logged(run, "WARNING")


@pytest.mark.parametrize("given", ["none", "fresh", "partial"])
def test_table_that_only_state_still_knows_is_named(share, given):
    for name in ("gone", "things", "unwanted"):
        things(share, name=name)
    state = sync(share).ok().state
    state["bookmarks"]["sync_runs"] = {"run_id": "1"}
    share.drop_table("gone")
    catalog = {
        "none": None,
        "fresh": catalogs.deselect_stream(discover(share), "unwanted"),
        "partial": {"streams": [{"tap_stream_id": "things"}]},
    }[given]

    run = sync(share, catalog=catalog, state=state)

    assert "Drop gone there" in failure(run, "gone")
    assert "1 of " in logged(run, "ERROR")


def test_vanished_table_fails_alone_and_only_if_it_is_selected(share):
    things(share, name="gone")
    things(share)
    catalog = discover(share)
    share.drop_table("gone")

    run = sync(share, catalog=catalog)

    assert "gone failed: the catalog selects it" in refusal(run)
    assert len(run.records("things")) == 3
    state = {"bookmarks": {"gone": run.state["bookmarks"]["things"]}}
    quiet = sync(share, catalog=catalogs.deselect_stream(catalog, "gone"), state=state).ok()
    assert not logged(quiet, "WARNING")


@pytest.mark.parametrize(
    "extra", [{}, {"metadata": [{"breadcrumb": [], "metadata": {"selected": True}}]}], ids=len
)
@pytest.mark.parametrize("args", [(), ("--test=schema",)], ids=len)
def test_hand_written_catalog_that_only_names_a_stream_selects_all_of_it(share, extra, args):
    things(share)

    run = sync(share, *args, catalog={"streams": [{"tap_stream_id": "things", **extra}]}).ok()

    assert schema_message(run) == schema_message(sync(share).ok())
    assert args or len(run.records()) == 3


@pytest.mark.parametrize(
    "stream",
    [
        "things",
        {"stream": "things"},
        {"tap_stream_id": 5},
        {"tap_stream_id": "things", "schema": []},
        {"tap_stream_id": "things", "metadata": {"selected": True}},
        {"tap_stream_id": "things", "key_properties": 5},
        {"tap_stream_id": "things", "key_properties": False},
        {"tap_stream_id": "things", "key_properties": [["name"]]},
        {"tap_stream_id": "things", "replication_key": [STAMP]},
        {"tap_stream_id": "things", "replication_method": {}},
    ],
    ids=str,
)
def test_malformed_catalog_is_refused(share, stream):
    things(share)

    assert "not a Singer catalog" in refusal(sync(share, catalog={"streams": [stream]}))


@pytest.mark.parametrize("through", ["key_properties", "table-key-properties"])
@pytest.mark.parametrize("key", [["name"], []])
def test_catalog_overrides_the_key(share, through, key):
    things(share)
    catalog = catalogs.set_key(discover(share), "things", key, through=through)
    catalog = catalogs.deselect_column(catalog, "things", "name")

    run = sync(share, catalog=catalog).ok()

    assert schema_message(run)["key_properties"] == key
    assert properties(run).get("name") == ({"type": ["string"]} if key else None)
    assert properties(run)[ARI] == {"type": ["string", "null"]}
    assert ("append its rows" in logged(run, "WARNING")) == (not key)


def test_key_that_names_no_column_fails(share):
    things(share)
    catalog = catalogs.set_key(discover(share), "things", ["nmae"])

    assert "columns that the table lacks: nmae" in refusal(sync(share, catalog=catalog))


def test_null_workspace_in_a_key_is_the_empty_string(share):
    share.add_table().add_file([row(1, workspace_id=None)])

    assert [record["workspace_id"] for record in sync(share).ok().records()] == [""]


def test_null_in_another_key_column_fails_the_table(share):
    share.add_table().add_file([row(1), row(2) | {ARI: None}])

    run = sync(share)

    assert f"things failed: the key column `{ARI}` is null" in refusal(run)
    assert not run.records()


def ask_for(catalog, stream, method, place):
    if place == "entry":
        catalogs.entry(catalog, stream)["replication_method"] = method
        return catalog
    return catalogs.set_metadata(catalog, stream, {place: method})


@pytest.mark.parametrize("place", ["entry", "replication-method", "forced-replication-method"])
def test_catalog_may_ask_for_full_table(share, place):
    table, target = things(share), Target()
    catalog = ask_for(discover(share), "things", "FULL_TABLE", place)
    load(share, target, catalog=catalog)
    table.remove(2)

    run = load(share, target, catalog=catalog)

    assert hints(share) == [None, None]
    assert not schema_message(run).get("bookmark_properties")
    assert target.live_rows("things") == table.live_rows()


@pytest.mark.parametrize("place", ["entry", "replication-method"])
def test_enhanced_table_stays_full_table_with_a_warning_and_gets_no_hint(share, place):
    things(share, name=ENHANCED)
    catalog = ask_for(discover(share), ENHANCED, "INCREMENTAL", place)
    target = Target()
    load(share, target, catalog=catalog)

    run = load(share, target, catalog=catalog, start_date="2030-01-01")

    assert "stays FULL_TABLE" in logged(run, "WARNING")
    assert hints(share) == [None, None]
    assert len(run.records()) == 3


@pytest.mark.parametrize(
    "changes", [{"replication-method": "LOG_BASED"}, {"replication-key": "name"}]
)
def test_other_method_or_cursor_is_ignored_with_a_warning(share, changes):
    things(share)

    run = sync(share, catalog=catalogs.set_metadata(discover(share), "things", changes)).ok()

    assert f"read INCREMENTAL on {STAMP}" in logged(run, "WARNING")
    assert schema_message(run)["bookmark_properties"] == [STAMP]
    assert run.state["bookmarks"]["things"]["replication_key"] == STAMP


def test_empty_selection_warns_and_hands_the_state_on(share):
    things(share)
    state = sync(share).ok().state

    run = sync(share, catalog={"streams": []}, state=state).ok()

    assert "No stream is selected" in logged(run, "WARNING")
    assert run.messages == [{"type": "STATE", "value": state}]
