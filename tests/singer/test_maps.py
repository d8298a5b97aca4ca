import hashlib
import json
import logging

import pyarrow as pa
import pytest
from singer_sdk.mapper import PluginMapper

from tests.delta.cases import every_type
from tests.delta.serving import serve
from tests.singer.runs import ARI, KEY, STAMP, load, properties, schema_message, sync, things
from tests.support.logs import logged, refusal
from tests.support.rows import ari, row
from tests.support.target import Target

FLATTEN = {"flattening_enabled": True, "flattening_max_depth": 2}
PERSON = pa.struct([("id", pa.int64()), ("tags", pa.list_(pa.string()))])
KEPT = {name: name for name in KEY}
HASHED_KEY = {"id": f"md5({ARI})", "__key_properties__": ["id"]}

# Name: (settings, the streams that they send).
MAPS = {
    "empty": ({"things": {}}, ["things"]),
    "filter": ({"things": {"__filter__": "name.startswith('thing')"}}, ["things"]),
    "filter on the flag": (
        {"things": {"__filter__": "not envelope_fields_is_tombstone"}},
        ["things"],
    ),
    "mask": ({"things": {"name": "md5(self)", "loud": "name.upper()"}}, ["things"]),
    "removed columns": ({"things": {"name": None, STAMP: "__NULL__"}}, ["things"]),
    "removed mark": ({"things": {"_sdc_deleted_at": None}}, ["things"]),
    "else": ({"things": {**KEPT, "name": "name", "__else__": None}}, ["things"]),
    "alias": ({"things": {"__alias__": "stuff", "name": "name[:2]"}}, ["stuff"]),
    "source": ({"copy": {"__source__": "things", "name": "sha256(name)"}}, ["things", "copy"]),
    "source alone": ({"copy": {"__source__": "things"}, "things": None}, ["copy"]),
    "source with else": ({"copy": {"__source__": "things"}, "__else__": "__NULL__"}, ["copy"]),
    "glob": ({"th*": {"__alias__": "'raw_' + __stream_name__", "n": "name[0]"}}, ["raw_things"]),
    "new key": ({"things": {**HASHED_KEY, ARI: None}}, ["things"]),
    "masked key": ({"things": {ARI: "md5(config['salt'] + self)"}}, ["things"]),
    "new key with else": ({"things": {**HASHED_KEY, "__else__": None}}, ["things"]),
}
every_map = pytest.mark.parametrize(("maps", "streams"), MAPS.values(), ids=MAPS)
flat_or_not = pytest.mark.parametrize("flattening", [{}, FLATTEN], ids=["nested", "flat"])


def people(share):
    table = share.add_table("things", {"name": "string", "person": PERSON})
    table.add_file([row(n, name=f"thing {n}", person={"id": n, "tags": ["a"]}) for n in (1, 2, 3)])
    return table


def settings_for(maps, flattening):
    return {"stream_maps": maps, "stream_map_config": {"salt": "pepper"}, **flattening}


MARKS = {"_sdc_deleted_at", "envelope_fields_is_tombstone"}


def unmarked(mapping):
    return {name: value for name, value in mapping.items() if name not in MARKS}


def test_path_by_row_gives_the_messages_of_the_fast_path(share):
    data, _ = every_type()
    serve(share, data)

    fast, mapped = (
        sync(share).ok(),
        sync(share, stream_maps={"things": {"__filter__": "True"}}).ok(),
    )

    def text(run):
        messages = [*run.of_type("SCHEMA"), *run.of_type("RECORD")]
        return [json.dumps(each | {"time_extracted": None}, sort_keys=True) for each in messages]

    assert len(text(fast)) == 1 + len(data)
    assert text(mapped) == text(fast)


def test_flattening_keeps_every_value(share):
    data, expected = every_type(["top", "struct"])
    serve(share, data)

    run = sync(share, **FLATTEN).ok()

    for record, nested in zip(run.records(), expected, strict=True):
        for name, value in nested.items():
            if name.endswith("_struct"):
                assert record.get(f"{name}__v") == (value and value["v"])
            else:
                assert record[name] == value
    assert properties(run)["money_struct__v"]["scale"] == 2


@every_map
@flat_or_not
def test_live_rows_are_mapped_as_the_sdk_maps_them(share, maps, streams, flattening, tmp_path):
    people(share)
    # With one ledger, the second run would erase the columns that only the first one sent.
    plain = sync(share, ledger_path=str(tmp_path / "plain")).ok()
    settings = settings_for(maps, flattening)
    mapper = PluginMapper(json.loads(json.dumps(settings)), logging.getLogger(__name__))
    mapper.register_raw_stream_schema("things", schema_message(plain)["schema"], KEY)

    run = sync(share, **settings).ok()

    assert [message["stream"] for message in run.of_type("SCHEMA")] == streams
    for name, sdk in zip(streams, mapper.stream_maps["things"][-len(streams) :], strict=True):
        nulls = dict.fromkeys(properties(run, name))
        mapped = [unmarked(nulls | sdk.transform(record)) for record in plain.records()]
        assert list(map(unmarked, run.records(name))) == mapped
        # The ledger's tombstones have only the map's key, so the table's own key may be null.
        declared, expected = properties(run, name), sdk.transformed_schema["properties"]
        for column in expected.keys() & set(KEY) - set(sdk.transformed_key_properties):
            assert declared.pop(column)["type"] == ["string", "null"]
            del expected[column]
        assert unmarked(declared) == unmarked(expected)
        assert schema_message(run, name)["key_properties"] == sdk.transformed_key_properties


@pytest.mark.slow
@every_map
@flat_or_not
def test_tombstone_removes_its_row_through_any_map(share, maps, streams, flattening):
    table, target, settings = (
        people(share),
        Target(hard_delete=True),
        settings_for(maps, flattening) | {"emit_activate_version_messages": True},
    )
    load(share, target, **settings)
    before = {name: target.rows(name) for name in streams}
    share.clock.advance(hours=7)
    table.delete(2, by="vector")

    run = load(share, target, **settings)

    assert [message["stream"] for message in run.of_type("ACTIVATE_VERSION")] == streams
    for name in streams:
        (message,) = (m for m in run.of_type("RECORD", name) if "version" not in m)
        assert message["record"]["_sdc_deleted_at"] == "2025-03-10T19:00:00.000000+00:00"
        assert set(message["record"]) == set(properties(run, name))
        key = schema_message(run, name)["key_properties"]
        others = [old for old in before[name] if any(old[k] != message["record"][k] for k in key)]
        assert len(others) == 2
        assert target.rows(name) == others


def test_tombstone_reveals_no_column_that_the_map_hides(share):
    things(share).delete(1)
    maps = {"things": {**HASHED_KEY, ARI: "md5(self)"}}

    run = sync(share, stream_maps=maps).ok()

    (tombstone,) = (record for record in run.records() if record["_sdc_deleted_at"])
    assert tombstone["id"] == hashlib.md5(ari(1).encode()).hexdigest()
    assert all(record[ARI] != ari(n) for record in run.records() for n in (1, 2, 3))


@pytest.mark.parametrize("key", ["name", "md5(name)", "str(name)", "f'{workspace_id}/{name}'"])
def test_key_built_from_purged_content_fails_rather_than_lose_the_delete(share, key):
    things(share).delete(1)

    run = sync(share, stream_maps={"things": {"id": key, "__key_properties__": ["id"]}})

    assert "even in a tombstone" in refusal(run)
    assert not run.of_type("ACTIVATE_VERSION")


def test_expression_that_trips_on_a_live_row_fails_only_its_table(share):
    things(share, name="a").put(4, name=None)
    things(share, name="b")

    run = sync(share, stream_maps={"*": {"name": "name.upper()"}})

    assert "a failed: the stream map could not be applied to a row" in refusal(run)
    assert len(run.records("b")) == 3


@pytest.mark.parametrize(
    "maps", [{"things": None}, {"th*": "__NULL__"}, {"__else__": None, "kept": {}}], ids=str
)
def test_removed_stream_is_neither_read_nor_sent_nor_bookmarked(share, maps):
    things(share)
    things(share, name="kept")

    run = sync(share, stream_maps=maps).ok()

    assert {message.get("stream") for message in run.messages} == {"kept", None}
    assert not run.state["bookmarks"].get("things")
    assert not [each for each in share.requests if each.segments[-2:] == ["things", "query"]]


def test_stream_that_else_had_removed_is_sent_whole_once_it_is_back(share):
    table, target = things(share), Target()
    copy = {"copy": {"__source__": "things"}}
    load(share, target, stream_maps={**copy, "__else__": None})

    load(share, target, stream_maps=copy)

    assert target.live_rows("things") == table.live_rows()


def test_changed_map_resends_its_own_stream_and_no_other(share):
    things(share)
    things(share, name="others")
    target = Target()
    load(share, target, stream_maps={"things": {"__filter__": "name != 'thing 1'"}})

    run = load(share, target, stream_maps={"things": {"__filter__": "name != 'thing 2'"}})

    assert [each["name"] for each in target.live_rows("things")] == ["thing 1", "thing 3"]
    assert not run.records("others")


def test_order_of_maps_resends_a_table_only_if_another_map_then_applies(share):
    things(share)
    things(share, name="others")
    hashed, fixed = {"things": {"name": "md5(self)"}}, {"*": {"name": "'hidden'"}}
    state = sync(share, stream_maps=hashed | fixed).ok().state

    run = sync(share, state=state, stream_maps=fixed | hashed).ok()

    assert "the order of the stream's maps changed" in run.stderr
    assert run.records()[0]["name"] == hashlib.md5(b"thing 1").hexdigest()
    assert not run.records("others")


@pytest.mark.parametrize(
    ("settings", "digest"),
    [
        ({"stream_maps": {"*": {"name": None}, "things": {"name": "md5(self)"}}}, "AiUFzhBdKbk"),
        ({"stream_maps": {"things": HASHED_KEY, "__else__": None}}, "pj-AsVNGNhI"),
        (FLATTEN, "rHN8CO0T6qw"),
    ],
    ids=["two maps", "new key", "flattening"],
)
def test_state_of_the_first_release_sends_nothing_again(share, settings, digest):
    things(share)
    state = sync(share, **settings).ok().state
    state["bookmarks"]["things"].pop("stream_map_order")
    state["bookmarks"]["things"]["stream_map"] = digest

    assert not sync(share, state=state, **settings).ok().records()


@pytest.mark.parametrize(
    "settings",
    [
        {"stream_maps": {"things": {"name": "name +"}}},
        {"stream_maps": {"things": {"name": ""}}},
        {"stream_maps": {"things": {ARI: None}}},
        {"stream_maps": {"things": {"__key_properties__": ["nope"]}}},
        {"stream_maps": {"things": {"__key_properties__": 5}}},
        {"stream_maps": {"things": {"__alias__": "2025"}}},
        {"stream_maps": {"things": {"__source__": "things"}}},
        {"stream_maps": {"things": "others"}},
        {"stream_maps": {"__filter__": "False"}},
        {"flattening_enabled": True},
        {**FLATTEN, "flattening_max_key_length": 30},
    ],
    ids=str,
)
def test_invalid_map_stops_the_run_before_any_message(share, settings):
    things(share, name="a")
    things(share)

    run = sync(share, **settings)

    assert "Correct" in refusal(run)
    assert not run.messages


def test_key_changed_by_a_map_comes_with_advice_to_drop_the_table(share):
    things(share)
    state, maps = sync(share).ok().state, {"things": HASHED_KEY}

    changed = sync(share, state=state, stream_maps=maps)

    assert "to ['id'], and a target keeps the old key. Drop the table" in refusal(changed)
    assert not changed.records()


def test_value_that_json_cannot_hold_fails_only_its_table(share):
    things(share, name="a")
    things(share, name="b")

    run = sync(share, stream_maps={"a": {"name": "name.encode('utf-16')"}})

    assert "a failed: the stream map gives a value that JSON cannot hold" in refusal(run)
    assert len(run.records("b")) == 3


def test_struct_that_becomes_null_clears_its_flattened_columns(share):
    share.add_table("things", {"person": PERSON}).put(1, person=None)

    (record,) = sync(share, **FLATTEN).ok().records()

    assert (record["person__id"], record["person__tags"]) == (None, None)


@pytest.mark.parametrize("key", [None, []])
def test_map_that_removes_the_key_sends_an_empty_one_and_warns(share, key):
    things(share)

    run = sync(share, stream_maps={"things": {"__key_properties__": key}}).ok()

    assert schema_message(run)["key_properties"] == []
    assert "will append its rows" in logged(run, "WARNING")
