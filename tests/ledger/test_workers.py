"""Workers share the rows of one table, and the number of them can change."""

import shutil

import pyarrow as pa
import pytest

from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sync.workers import own_rows
from tests.support.logs import logged
from tests.support.tables import ari, row
from tests.support.target import Target, rows_of
from tests.sync.job import activations, sent

ROWS = range(40)


def specified_hash(*texts):
    """The hash as docs/reference/ledger-format.md gives it."""
    h, mask = 0, (1 << 64) - 1
    for text in texts:
        data = text.encode()[-256:]
        for i, start in enumerate(range(0, len(data), 8)):
            h += int.from_bytes(data[start : start + 8], "little") * 0x9E3779B97F4A7C15**i
        h &= mask
        h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9 & mask
        h = (h ^ h >> 27) * 0x94D049BB133111EB & mask
        h ^= h >> 31
    return h


@pytest.fixture
def target():
    return Target(hard_delete=True)


@pytest.fixture
def many(empty):
    for part in (ROWS[:20], ROWS[20:]):
        empty.add_file([row(n, name=f"row {n}") for n in part])
    return empty


@pytest.fixture
def workers(new_job, target):
    """Give a function that runs some of `count` workers. An index keeps its state for any count."""
    states = {}

    def run(count, indexes=None, **options):
        runs = []
        for index in range(count) if indexes is None else indexes:
            job = new_job(worker_count=count, worker_index=index)
            job.target, target.state = target, states.get(index)
            runs.append(job.sync(**options))
            states[index] = target.state
        return runs

    return run


def test_the_hash_is_the_documented_one():
    texts = ["", "a", "é" * 200, "x" * 300 + "y", "8 bytes!", *map(ari, range(200))]
    rows = pa.record_batch({"text": texts, "number": range(-5, len(texts) - 5)})

    for index in range(7):
        expected = [
            each
            for each in rows.to_pylist()
            if specified_hash(each["text"], str(each["number"])) % 7 == index
        ]
        assert own_rows(Worker(index, 7), rows, ["text", "number"]).to_pylist() == expected
        assert not own_rows(Worker(index, 7), rows[:0], ["text"])


@pytest.mark.parametrize("keys", [range(32_000), list(map(ari, range(32_000)))], ids=["int", "ari"])
def test_consecutive_keys_are_spread_evenly(keys):
    rows = pa.record_batch({"key": keys})
    assert all(900 < len(own_rows(Worker(n, 32), rows, ["key"])) < 1100 for n in range(32))


@pytest.mark.parametrize("batches", [False, True], ids=["records", "batches"])
def test_each_row_is_sent_by_one_worker(workers, target, many, tmp_path, batches):
    config = {"encoding": {"format": "parquet"}, "storage": {"root": str(tmp_path)}}

    runs = workers(3, batch_config=config if batches else None)

    counts = [len(rows_of(run.messages, "things")) for run in runs]
    assert (sum(counts), all(counts)) == (len(ROWS), True)
    assert [activations(run) for run in runs] == [[]] * 3
    assert target.live_rows("things") == many.live_rows()


def test_edits_and_both_kinds_of_delete(workers, target, many):
    workers(3)
    many.put(1, name="edited")
    many.delete(2)
    many.remove(3)

    runs = workers(3, [2, 0, 1], full_resync_days=0)

    assert sorted(n for run in runs for n in sent(run)) == [1, 2, 3]
    assert target.live_rows("things") == many.live_rows()


def test_the_key_that_a_map_gives_picks_the_worker(workers, many):
    maps = {"things": {"label": "name.upper()", "__key_properties__": ["label"]}}
    for index, run in enumerate(workers(2, stream_maps=maps)):
        assert {specified_hash(each["label"]) % 2 for each in run.records()} == {index}


@pytest.mark.parametrize("activates", [True, False], ids=["activation", "no activation"])
def test_a_new_count_loses_no_row_and_misses_no_delete(workers, target, many, activates):
    target.honours_activation = activates
    for step, count in enumerate([1, 3, 2, 3, 1]):
        many.remove(step)
        for index in range(count):
            (run,) = workers(count, [index], emit_activate_version_messages=activates)
            deleted = [each for each in run.records() if each["_sdc_deleted_at"]]
            assert {each["envelope_fields_resource_ari_value"] for each in deleted} <= set(
                map(ari, range(step + 1))
            )
        assert target.live_rows("things") == many.live_rows()
        assert not any(map(sent, workers(count, emit_activate_version_messages=activates)))


def test_an_old_state_does_not_hold_back_a_row_that_workers_have_deleted(
    new_job, workers, target, many
):
    alone = new_job()
    target.load(alone.sync())
    original = many.rows()
    many.remove(5)
    workers(2)
    workers(2, full_resync_days=0)
    many.overwrite(original)

    target.load(alone.sync())

    assert target.live_rows("things") == many.live_rows()


def test_a_site_that_the_workers_leave_out_is_removed(workers, target, many):
    many.add_file([row(n, workspace_id="b") for n in range(100, 110)])
    workers(2)

    workers(2, workspace_ids=["b"])

    assert {each["workspace_id"] for each in target.live_rows("things")} == {"b"}


def test_workers_that_have_lost_their_ledger_fail(new_job, many, folder):
    job = new_job(worker_count=2, worker_index=0)
    job.sync()
    shutil.rmtree(folder)
    assert "its ledger cannot be used" in logged(job.run(), "ERROR")


def test_a_worker_that_is_left_with_no_keys_removes_nothing(workers, target, table):
    workers(1)
    workers(8, max_removal_percent=0)
    assert target.live_rows("things") == table.live_rows()


def test_one_workers_full_refresh_leaves_the_others_alone(workers, target, many):
    workers(2)
    workers(2, [0], full_refresh=True)

    assert not any(map(sent, workers(2)))
    assert target.live_rows("things") == many.live_rows()


def test_removals_are_counted_against_all_the_old_workers_rows(workers, many):
    workers(4)
    many.remove(*ROWS[:8])
    workers(1, max_removal_percent=25)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"worker_count": 2}, "from 0 to 1"),
        ({"worker_count": 2, "worker_index": 2}, "from 0 to 1"),
        ({"worker_index": 0}, "without `worker_count`"),
        ({"worker_count": 2, "worker_index": 0, "target_load_method": "overwrite"}, "overwrite"),
        ({"worker_count": 2, "worker_index": 0, "target_load_method": "unknown"}, "may overwrite"),
    ],
)
def test_bad_settings_are_refused(job, many, settings, cause):
    run = job.run(**settings)
    assert (bool(run.exit_code), run.messages) == (True, [])
    assert cause in run.stderr


def test_a_table_with_no_key_fails_alone(job, many, share):
    share.add_table("log", metadata_columns=False).add_file([{"name": "a"}])

    run = job.run(worker_count=2, worker_index=0)

    assert (run.exit_code, run.records("log"), bool(sent(run))) == (1, [], True)
    assert "log failed: workers cannot share it" in logged(run, "ERROR")
