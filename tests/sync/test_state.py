"""What state holds, which state is accepted, and how often it is written."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from unittest.mock import ANY

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tap_atlassian_datalake.errors import StateError
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.state import StateWriter
from tap_atlassian_datalake.sync.bookmark import Bookmark, Delivered
from tap_atlassian_datalake.sync.events import Checkpoint
from tap_atlassian_datalake.sync.state_format import read_bookmarks, write_bookmark
from tests.support import catalog
from tests.support.tables import NOW, row
from tests.sync.job import activations, sent

KEYS = list(write_bookmark(Bookmark()))
# Saved by the first release. Users hold state like it, so it is never regenerated.
FORMAT_1 = json.loads(Path(__file__).with_name("state_format_1.json").read_text())
FORMAT_2 = json.loads(Path(__file__).with_name("state_format_2.json").read_text())


def still_kept(saved):
    """A released bookmark as it is written again. Two of its keys no longer say anything."""
    kept = {name: saved[name] for name in saved.keys() - {"read_again", "workspace_match"}}
    return kept | {"state_format": 4}


def things(**bookmark):
    return {"bookmarks": {"things": bookmark}}


def test_a_bookmark_holds_the_standard_keys(job, table):
    job.sync()
    assert job.saved()["replication_key"] == "row_refreshed_at"
    assert job.saved()["replication_key_value"] == "2025-03-10T12:00:00.000000+00:00"


def test_every_state_has_every_key_and_is_flat(job, table, enhanced):
    runs = [job.fail_at(table.files[1]), job.sync(), job.sync(emit_activate_version_messages=False)]
    states = [message["value"] for run in runs for message in run.of_type("STATE")]
    bookmarks = [each for state in states for each in state["bookmarks"].values() if each]
    assert {tuple(each) for each in bookmarks} == {tuple(KEYS)}
    assert {each["state_format"] for each in bookmarks} == {4}
    assert not [value for each in bookmarks for value in each.values() if isinstance(value, dict)]


def test_the_docs_name_every_key():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "state.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []


@pytest.mark.parametrize("value", ["2025-03-05T18:00:00Z", "2025-03-05 20:00+02:00", "2025-03-05"])
def test_the_standard_keys_alone_are_valid_state(job, table, value):
    job.target.state = things(replication_key="row_refreshed_at", replication_key_value=value)
    assert sent(job.sync()) == [2, 3]
    assert sent(job.sync()) == []


def test_a_bookmark_on_another_column_is_not_used(job, table):
    job.target.state = things(replication_key="updated_at", replication_key_value="2025-03-10")
    assert sent(job.sync()) == [1, 2, 3]


@pytest.mark.parametrize("state", [{}, {"bookmarks": None}, {"bookmarks": {}}, things()], ids=str)
def test_empty_state_is_no_state(job, table, state):
    job.target.state = state
    assert sent(job.sync()) == [1, 2, 3]


def test_the_state_of_a_stream_that_is_not_run_is_kept(job, table, share):
    share.add_table("others")
    job.catalog = catalog.deselect_stream(catalog.discover(share.config()), "others")
    job.target.state = {"bookmarks": {"others": FORMAT_1["bookmarks"]["others"]}}
    job.sync()
    assert job.saved("others") == FORMAT_1["bookmarks"]["others"]


@pytest.mark.parametrize(
    ("state", "quote"),
    [
        (["a list"], "['a list']"),
        ({"bookmarks": 7}, "7"),
        ({"bookmarks": {"things": "text"}}, "'text'"),
        (things(replication_key_value="yesterday"), "'yesterday'"),
        (things(replication_key_value="2025-02-30"), "'2025-02-30'"),
        (things(replication_key_value=1741608000), "1741608000"),
        (things(state_format=0), "is 0"),
        (things(state_format="1"), "'1'"),
        (things(state_format=1, version=True), "True"),
        (things(state_format=1, version=1 << 63), str(1 << 63)),
        (things(state_format=1, pending="half"), "'half'"),
        (things(state_format=5, version="of a new kind"), "5, from a newer tap"),
    ],
    ids=str,
)
def test_unreadable_or_newer_state_is_refused_with_its_value(job, table, state, quote):
    job.target.state = state
    run = job.tap()
    assert (run.exit_code, run.stdout) == (1, "")
    (line,) = (line for line in run.stderr.splitlines() if "failed" in line)
    assert quote in line


def test_saved_state_of_format_1_opens_whole():
    opened = {stream: write_bookmark(each) for stream, each in read_bookmarks(FORMAT_1).items()}
    for stream, saved in FORMAT_1["bookmarks"].items():
        assert opened[stream] == opened[stream] | still_kept(saved)


def test_saved_state_of_format_2_opens_whole_and_is_continued_from(job, table):
    saved = FORMAT_2["bookmarks"]["things"]
    opened = write_bookmark(read_bookmarks(FORMAT_2)["things"])
    assert opened == opened | still_kept(saved) | {"target_columns": ANY}
    columns = [
        [a, name, t, sent] for a, t, sent, *names in opened["target_columns"] for name in names
    ]
    assert sorted(columns) == sorted(saved["target_columns"])
    # The test's server has another port on each run.
    address = job.tap().state["bookmarks"]["things"]["table_address"]
    job.target.state = things(**saved | {"table_address": address, "ledger_ignores": []})
    table.put(4)
    assert sent(job.sync()) == [4]


def test_saved_state_of_format_3_opens_whole():
    saved = json.loads((Path(__file__).parents[1] / "ledger/format_2/state.json").read_text())
    opened = write_bookmark(read_bookmarks(saved)["things"])
    assert opened == opened | still_kept(saved["bookmarks"]["things"])


def test_state_of_format_3_is_smaller_than_format_2():
    opened = write_bookmark(read_bookmarks(FORMAT_2)["things"])
    old = FORMAT_2["bookmarks"]["things"]
    assert len(json.dumps(opened["target_columns"])) < 0.7 * len(json.dumps(old["target_columns"]))


def test_saved_state_of_format_1_is_continued_from(job, table, share):
    others = share.add_table("others")
    for n in (1, 2, 3):
        others.put(n)
    share.clock.advance(hours=1)
    table.delete(1)
    job.target.state = FORMAT_1
    run = job.sync(workspace_ids=["workspace-a"])
    assert (sent(run), sent(run, "others")) == ([1], [3])
    assert activations(run) == [1741608001000, 1]


_moments = st.sampled_from(
    ["0001-01-01", "9999-12-31T23:59:59.999999Z", "0001-01-01T00:00+99:99", "2025-03-10T11:00Z"]
)
_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | _moments,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None)
@given(_json, st.dictionaries(st.sampled_from(KEYS), _json, max_size=3))
def test_any_state_is_read_or_refused(anything, damage):
    damaged = things(**FORMAT_1["bookmarks"]["others"] | damage)
    for state in (anything, {"bookmarks": anything}, things(**damage), damaged):
        with suppress(StateError):
            for bookmark in read_bookmarks(state).values():
                written = json.loads(json.dumps(write_bookmark(bookmark)))
                assert read_bookmarks(things(**written)) == {"things": bookmark}


def _well_typed(key):
    """Values that pass as this key's, found by trying each kind."""
    texts = ["", "whole", "incremental", "\ud800", "0001-01-01", "9999-12-31T23:59:59.999999Z"]
    accepted = [None]
    for value in [
        *texts,
        "2025-03-10T11:00Z",
        True,
        False,
        0,
        1,
        (1 << 63) - 2,
        [],
        [""],
        ["\ud800"],
    ]:
        with suppress(StateError):
            read_bookmarks(things(**{"state_format": 1, key: value}))
            accepted.append(value)
    return st.tuples(st.just(key), st.sampled_from(accepted))


@pytest.mark.slow
@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from(["things", "others"]),
    st.lists(st.one_of(*map(_well_typed, KEYS)), min_size=1, max_size=4),
)
def test_state_with_its_values_mixed_up_is_run_or_refused(job, table, stream, damage):
    table_id = FORMAT_1["bookmarks"]["things"]["table_id"]
    saved = FORMAT_1["bookmarks"][stream] | {"table_id": table_id}
    job.target.state = things(**saved | dict(damage))
    run = job.tap(workspace_ids=["workspace-a"])
    causes = ("state of things", "match no row", "the key changed", "its ledger cannot be used")
    assert run.exit_code == 0 or any(cause in run.stderr for cause in causes), run.stderr


@pytest.mark.slow
def test_checkpoints_do_not_swamp_the_output_of_thousands_of_files(job, empty, share):
    files = 2000
    empty.add_file([row(0, NOW - timedelta(days=1))])
    job.sync()
    # One file under many ids, with a stamp that the bound refuses, is the least output per file.
    template = empty.add_file([row(0, NOW - timedelta(days=2))], stats=False)
    copies = [replace(template, id=f"{n:032}") for n in range(files)]
    share.serve("things", replace(empty.snapshot(), files=copies))
    run = job.sync(max_parallel_downloads=4)
    assert len(job.saved()["delivered"].split()) == files
    assert len(run.stdout) < 100 * files


def test_checkpoints_keep_pace_with_a_long_read(capsys):
    output = Output()
    keeper, rows = StateWriter(output, {}, {}), b" " * 2000 + b"\n"
    digests = [f"{n:011}" for n in range(10_000)]
    for count in range(len(digests)):
        output.write(rows)
        keeper.offer(
            "things",
            Checkpoint(lambda n=count: Bookmark(delivered=Delivered(frozenset(digests[:n])))),
        )
    states = [line for line in capsys.readouterr().out.splitlines() if line.strip()]
    assert sum(map(len, states)) < output.bytes_written / 10
    newest = json.loads(states[-1])["value"]["bookmarks"]["things"]
    assert len(newest["delivered"].split()) > 0.8 * len(digests)
