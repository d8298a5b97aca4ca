"""With a ledger, only differences are sent, and deletes need nothing of the target."""

import json
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tap_atlassian_datalake.sync.ledger import index, merge
from tests.support import catalog
from tests.support.logs import logged
from tests.support.tables import row, tombstone
from tests.support.target import Target
from tests.sync.job import ENHANCED, activations, issues, sent

ARI = "envelope_fields_resource_ari_value"


def changes(run, stream=ENHANCED, key="issue_id"):
    """The keys that a run sent as live rows, and as deletes."""
    rows = run.rows(stream)
    return tuple(
        sorted(each[key] for each in rows if bool(each["_sdc_deleted_at"]) == deleted)
        for deleted in (False, True)
    )


@pytest.mark.usefixtures("either_output")
@pytest.mark.parametrize("honours_activation", [False, True])
def test_a_rebuilt_table_sends_its_changes_and_its_deletes(job, enhanced, honours_activation):
    job.target = Target(hard_delete=True, honours_activation=honours_activation)
    job.sync()
    enhanced.overwrite([*issues(1, 4), *issues(2, name="done")])

    run = job.sync()

    assert changes(run) == (["2", "4"], ["3"])
    assert "2 rows and 1 delete sent, 1 unchanged" in run.stderr
    job.assert_exact(enhanced, ENHANCED)
    enhanced.compact()
    assert changes(job.sync()) == ([], [])


def test_a_tenth_of_a_percent_is_found_across_partitions_on_disk(job, enhanced, monkeypatch):
    monkeypatch.setattr(merge, "PARTITION_ROWS", 300)
    monkeypatch.setattr(index, "CACHE_BYTES", 10_000)
    rows = {n: issues(n)[0] for n in range(5000)}
    enhanced.overwrite(rows.values())
    job.sync()
    for step in range(3):
        edited, gone = [f"{n + step}" for n in range(100, 600, 100)], [f"{1000 + step}"]
        rows |= {int(n): issues(n, name="edited")[0] for n in edited}
        del rows[1000 + step]
        enhanced.overwrite(rows.values())
        assert changes(job.sync()) == (edited, gone)
    job.assert_exact(enhanced, ENHANCED)


def test_an_unchanged_full_table_downloads_nothing(job, enhanced):
    job.sync()
    enhanced.commit()
    assert "skipped, as the table has not changed" in job.sync().stderr
    assert not job.downloads


@pytest.mark.usefixtures("either_output")
def test_a_mass_restamp_sends_only_real_edits_then_and_later(job, table, share):
    job.sync()
    share.clock.advance(hours=1)
    table.put(1, name="edited")
    table.restamp()
    restamped_at = share.clock.now

    assert len(job.sync().rows("things")) == 1
    assert job.bookmark == restamped_at
    table.put(2, name="edited")
    assert changes(job.sync(), "things", "name") == (["edited"], [])
    assert [each["name"] for each in job.target.live_rows("things")] == ["edited"] * 2 + ["first"]


def test_with_nothing_ignored_a_restamp_is_a_change(job, table, share):
    job.sync()
    table.restamp(share.clock.advance(hours=1))
    job.sync()
    job.sync(ledger_ignores=[])
    job.assert_exact(table)
    table.restamp(share.clock.advance(hours=1))
    assert sent(job.sync(ledger_ignores=[])) == [1, 2, 3]


def test_a_delivered_tombstone_is_not_sent_again(job, table):
    job.sync()
    table.delete(1)
    assert sent(job.sync()) == [1]
    table.compact()
    assert sent(job.sync()) == []


def test_a_read_that_skips_rows_keeps_their_activation_version(job, table):
    job.target = Target(hard_delete=True)
    (version,) = activations(job.sync())
    table.remove(1)
    assert (activations(job.sync()), job.saved()["version"]) == ([1], version)
    job.assert_exact(table)


def test_a_site_that_leaves_the_list_is_deleted_and_a_new_one_sent_alone(job, empty):
    empty.append([row(1), row(2, workspace_id="b")])
    job.sync(workspace_ids=["b"])
    assert sent(job.sync(workspace_ids=["b", "workspace-a"])) == [1]
    assert sent(job.sync(workspace_ids=["workspace-a"])) == [2]
    assert job.held() == [1]


def test_a_start_date_deletes_the_rows_that_left_and_not_the_older_ones(job, table):
    job.sync()
    table.remove(2)
    job.settings["start_date"] = "2025-03-09"
    job.sync()
    job.sync(full_refresh=True)
    assert job.held() == [1, 3]
    job.sync()
    job.sync()
    assert not job.downloads


def test_a_row_that_stops_passing_a_filter_is_deleted_and_no_other_key_is_sent(job, table):
    table.put(4, name="secret")
    job.settings["stream_maps"] = {"things": {"__filter__": "name != 'secret'"}}
    assert sent(job.sync()) == [1, 2, 3]
    table.put(1, name="secret")
    table.put(5, name="secret")
    assert sent(job.sync()) == [1]
    assert job.held() == [2, 3]


def test_a_newer_row_that_a_filter_refuses_takes_back_the_older(job, empty):
    empty.add_file([row(1, name="open")])
    empty.add_file([row(1, version=2, name="secret")])
    job.sync(stream_maps={"things": {"__filter__": "name != 'secret'"}})
    assert job.held() == []


@pytest.mark.parametrize("expression", ["md5(issue_id)", "issue_id + 'é\"'", "int(issue_id)"])
def test_a_key_that_a_map_makes_is_deleted_under_each_alias(job, enhanced, expression):
    copy = {"__source__": ENHANCED, "id": expression, "__key_properties__": ["id"]}
    job.settings["stream_maps"] = {"copy": copy, ENHANCED: {"__alias__": "plain"}}
    job.sync()
    enhanced.overwrite(issues(1, 2))

    run = job.sync()

    assert len(run.records()) == 2
    for alias in ("copy", "plain"):
        assert sorted(each["issue_id"] for each in job.target.rows(alias)) == ["1", "2"]


def test_a_new_filter_deletes_what_it_refuses(job, enhanced):
    job.sync()
    job.sync(stream_maps={ENHANCED: {"__filter__": "issue_id != '2'"}})
    assert [each["issue_id"] for each in job.target.live_rows(ENHANCED)] == ["1", "3"]


def test_a_change_that_a_map_removes_sends_nothing(job, enhanced):
    job.settings["stream_maps"] = {ENHANCED: {"name": None}}
    job.sync()
    enhanced.overwrite(issues(1, 2, 3, name="other"))
    assert not job.sync().records()


def test_a_mask_on_an_ignored_column_overwrites_it_once(job, table, share):
    job.sync()
    for salt in ("a", "b"):
        job.settings["stream_maps"] = {"things": {"shard_id": "config['salt']"}}
        job.settings["stream_map_config"] = {"salt": salt}
        job.sync()
        assert {each["shard_id"] for each in job.target.live_rows("things")} == {salt}
    table.restamp(share.clock.advance(hours=1))
    assert not job.sync().records()


def test_a_ledger_that_is_turned_on_later_warns_once_of_older_leftovers(job, enhanced):
    job.sync(ledger_path=None)
    job.settings["emit_activate_version_messages"] = False
    assert "--verify --repair" in logged(job.sync(), "WARNING")
    assert not logged(job.sync(), "WARNING")
    assert not logged(job.sync(full_refresh=True), "WARNING")


@pytest.mark.parametrize("by_row", [(0, 0, 0), (1, 1, 1), (0, 1, 0), (1, 0, 1)], ids=str)
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("long", [-(2**63), 5]),
        ("boolean", [True, False]),
        ("double", [1e-7, 1e300]),
        ("float", [0.1, 2.0]),
        ("decimal(38,18)", [Decimal("1e-18"), Decimal(0)]),
        ("binary", [b"\xff\x00", b""]),
        ("date", [date.min, date.max]),
        ("timestamp_ntz", [datetime.fromisoformat(f"2025-01-01 00:00:0{n}") for n in (0, 1)]),
        ("timestamp", [datetime(1, 1, 1, 0, 0, 0, 1, timezone.utc), datetime.now(timezone.utc)]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_key_of_any_plain_type_is_deleted(job, share, kind, values, by_row):
    table = share.add_table("typed", {"id": kind}, metadata_columns=False, key=["id"])
    job.catalog = catalog.set_key(catalog.discover(share.config()), "typed", ["id"])
    for kept, has_filter in zip((values, values[1:], []), by_row, strict=True):
        job.settings["stream_maps"] = {"typed": {"__filter__": "True"}} if has_filter else {}
        table.overwrite([{"id": value} for value in kept])
        deletes = [each for each in job.sync().rows("typed") if each["_sdc_deleted_at"]]
        assert len(deletes) == (kept != values)
        job.assert_exact(table, "typed")


@pytest.mark.parametrize(
    ("kind", "value", "expression"),
    [
        ("timestamp", datetime(2025, 1, 2, tzinfo=timezone.utc), "id[:19] + 'Z'"),
        ("timestamp", datetime(2025, 1, 2, tzinfo=timezone.utc), "id[:10]"),
        ("long", 5, "id * 1.0"),
    ],
    ids=str,
)
def test_a_key_that_a_map_spells_otherwise_is_not_deleted(job, share, kind, value, expression):
    """A database takes both spellings for one key."""
    table = share.add_table("typed", {"id": kind}, metadata_columns=False, key=["id"])
    table.append([{"id": value}])
    job.catalog = catalog.set_key(catalog.discover(share.config()), "typed", ["id"])
    job.sync()
    for maps in ({"typed": {"id": expression}}, {}):
        run = job.tap(stream_maps=maps).ok()
        job.target.state = run.state
        assert [each["_sdc_deleted_at"] for each in run.rows("typed")] == [None]
        assert "before the map changed" in logged(run, "WARNING")


TEXTS, NUMBERS = pa.list_(pa.string()), pa.list_(pa.int64())
PAIR = pa.struct({"x": pa.string(), "y": pa.string()})


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (
            "string",
            [(None, ""), ("", None), ("", ""), (None, None), ("xy", ""), ("x", "y"), ("y", "x")],
        ),
        ("long", [(None, 0), (0, None), (0, 0), (1, 2), (2, 1), (None, None), (1, 1)]),
        ("boolean", [(None, False), (False, None), (False, False), (True, False), (False, True)]),
        (
            TEXTS,
            [
                (None, []),
                ([], []),
                ([None], []),
                ([""], []),
                ([], [""]),
                (["x", "y"], []),
                (["xy"], []),
            ],
        ),
        (NUMBERS, [([1], [2]), ([1, 2], []), ([2, 1], []), ([], [1, 2])]),
        (PAIR, [(None, None), ({}, None), ({"x": ""}, None), ({"y": ""}, None), (None, {"y": ""})]),
        (
            pa.map_(pa.string(), pa.int64()),
            [(None, []), ([], []), ([("a", None)], []), ([("a", 0)], [])],
        ),
    ],
    ids=["string", "long", "boolean", "strings", "longs", "struct", "map"],
)
def test_the_fingerprint_tells_near_rows_apart(job, share, kind, rows):
    table = share.add_table("things", {"a": kind, "b": kind})
    pairs = [(old, new) for old in rows for new in rows]
    for side in (0, 1):
        table.overwrite([row(n, a=pair[side][0], b=pair[side][1]) for n, pair in enumerate(pairs)])
        run = job.sync()
    assert sent(run) == [n for n, (old, new) in enumerate(pairs) if old != new]


@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    "old", [row(1, name="old"), tombstone(1, version=1)], ids=["row", "delete"]
)
def test_the_ledger_ends_with_the_newest_row_of_a_repeated_key(job, empty, old, order, one_file):
    rows = [old, row(1, version=2, name="new")]
    empty.add_file(rows[1:])
    job.sync()
    empty.overwrite([])
    for part in [order] if one_file else [order[:1], order[1:]]:
        empty.add_file([rows[at] for at in part])
    job.sync()
    job.assert_exact(empty)
    empty.overwrite(rows[1:])
    assert sent(job.sync()) == []


def test_a_stream_with_no_key_has_no_ledger(job, share, folder):
    share.add_table("plain", metadata_columns=False).add_file([{"name": "kept"}])
    assert len(job.sync().records()) == 1
    assert not folder.exists()


def test_the_ledger_holds_no_content(job, table, folder):
    job.sync()
    (file,) = folder.rglob("*.parquet")
    stored = pq.read_table(file, partitioning=None).to_pydict()
    assert list(stored) == ["hash", "fingerprint", "key_0", "key_1", "sequence"]
    assert sorted(key.decode() for key in stored["key_1"]) == [r[ARI] for r in table.live_rows()]


def test_plan_says_what_the_ledger_skips_and_writes_nothing(job, table, enhanced, folder):
    job.sync()
    files = sorted(folder.rglob("*"))

    planned = {each["stream"]: each for each in job.tap("--plan", "--json").ok().json["streams"]}

    assert (planned[ENHANCED]["mode"], planned[ENHANCED]["files_skipped"]) == ("skipped", 3)
    assert planned["things"]["ledger_rows"] == 3
    assert "The ledger skips these rows unless they have changed: 3 of" in job.tap("--plan").stdout
    assert job.tap("--test").ok().records()
    assert sorted(folder.rglob("*")) == files


def test_a_renamed_member_of_an_array_is_a_change(job, share):
    table = share.add_table("things", {"items": pa.list_(pa.struct({"a": pa.string()}))})
    table.put(1, items=[{"a": "x"}])
    job.sync()
    table.schema = json.loads(json.dumps(table.schema).replace('"a"', '"b"'))
    table.overwrite([row(1, items=[{"b": "x"}])])
    job.sync()
    job.assert_exact(table)


def test_a_new_column_is_filled_even_if_it_is_ignored(job, table, share):
    job.catalog = catalog.deselect_column(catalog.discover(share.config()), "things", "shard_id")
    job.sync()
    job.catalog = None
    job.sync()
    job.assert_exact(table)


def test_a_refused_row_does_not_delete_the_row_that_has_its_mapped_key(job, empty):
    steps = {"id": "'one'", "__key_properties__": ["id"], "__filter__": "name == 'current'"}
    job.settings["stream_maps"] = {"things": steps}
    empty.append([row(1, name="current"), row(2, name="old")])
    job.sync()
    empty.put(2, name="older")
    job.sync()
    assert [each["name"] for each in job.target.live_rows("things")] == ["current"]
