"""Different rows under a key that a stream map makes."""

import pytest

from tests.support.logs import logged, refusal
from tests.support.tables import row, tombstone
from tests.sync.job import activations

ARI = "envelope_fields_resource_ari_value"
BY_NAME = {"__key_properties__": ["name"]}
SHARED = "1 of its values belong to different rows"


@pytest.mark.parametrize(
    "maps",
    [
        {"things": BY_NAME},
        {"things": {"k": "name.upper()", "__key_properties__": ["k"]}},
        {"things": {ARI: "md5(name)"}},
        {"copy": {"__source__": "things", **BY_NAME}},
    ],
    ids=["column", "by row", "rewritten", "copy"],
)
def test_shared_key_fails_every_run_until_the_share_mends_it(job, empty, maps):
    job.settings["stream_maps"] = maps
    empty.add_file([row(1, name="same"), row(2, name="other")])
    empty.add_file([row(3, version=5, name="same")])

    for run in (job.run(), job.run()):
        assert SHARED in refusal(run)
        assert not activations(run)
    empty.remove(3)
    job.sync()

    for stream in maps:
        assert [each["envelope_fields_version"] for each in job.target.live_rows(stream)] == [1, 1]


def test_resumed_read_compares_with_the_files_that_were_sent(job, empty):
    job.settings["stream_maps"] = {"things": BY_NAME}
    empty.add_file([row(1, name="same")])
    job.fail_at(empty.add_file([row(2, name="other")]))
    empty.add_file([row(3, name="same")])

    run = job.run()

    assert not run.records()
    assert SHARED in refusal(run)


def test_shared_key_is_a_warning_on_request(job, empty):
    empty.add_file([row(1, name="same"), row(2, name="same")])

    run = job.sync(stream_maps={"things": BY_NAME}, on_duplicate_key="warn")

    assert SHARED in logged(run, "WARNING")


def test_tombstone_that_would_delete_another_row_fails(job, empty):
    empty.add_file([row(1), tombstone(1, workspace_id="workspace-b")])

    assert SHARED in refusal(job.run(stream_maps={"things": {"__key_properties__": [ARI]}}))


def test_row_versions_filtered_rows_and_two_tombstones_are_no_conflict(job, empty):
    other = {"workspace_id": "workspace-b"}
    empty.add_file([row(2, name="out", **other), row(1, version=2, name="new"), row(2), row(1)])
    empty.add_file([tombstone(3), tombstone(3, **other)])
    by_ari = {"__key_properties__": [ARI], "__filter__": "name != 'out'"}

    run = job.sync(stream_maps={"things": by_ari})

    assert "stream map" not in logged(run, "WARNING")
    assert job.held() == [1, 2]
    assert job.target.live_rows("things")[0]["name"] == "new"


def test_key_given_to_a_table_that_has_none_is_checked(job, share):
    table = share.add_table("things", {"name": "string", "n": "long"}, metadata_columns=False)
    table.add_file([{"name": name, "n": n} for name, n in [("a", 1), ("a", 2), ("b", 3), ("b", 3)]])

    assert SHARED in refusal(job.run(stream_maps={"things": BY_NAME}))


@pytest.mark.parametrize(("body", "warns"), [(BY_NAME, True), ({ARI: "md5(self)"}, False)], ids=str)
def test_only_an_increment_warns_and_only_of_a_key_that_could_merge_rows(job, empty, body, warns):
    job.settings["stream_maps"] = {"things": body}
    empty.add_file([row(1, name="a")])
    whole = job.sync()
    empty.add_file([row(2, name="b")])

    assert not logged(whole, "WARNING")
    assert ("only among the rows that it reads" in logged(job.sync(), "WARNING")) == warns
