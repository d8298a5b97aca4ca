from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pytest

from tap_atlassian_datalake.demo.snapshot import InlineVector, protocol_action
from tests.delta.serving import column, failure, serve
from tests.support.deletion_vectors import inline_vector, stored_vector
from tests.support.process import run_tap_inline
from tests.support.rows import NOW

both_kinds = pytest.mark.parametrize("vector", [inline_vector, stored_vector])


def serve_with_vector(share, data, vector, **options):
    snapshot = serve(share, data, **options).snapshot()
    files = [replace(snapshot.files[0], deletion_vector=vector)]
    protocol = protocol_action(["deletionVectors"])
    share.serve("things", replace(snapshot, protocol=protocol, files=files))


@both_kinds
def test_deleted_rows_are_dropped_across_batches_and_row_groups(share, vector):
    edges = {0, 15, 16, 271, 272, 65_535, 65_536, 69_999, 70_000, 89_999}
    deleted = edges | set(range(100, 64_000)) | set(range(66_000, 90_000, 2))
    serve_with_vector(share, {"v": range(90_000)}, vector(deleted), row_group_size=70_000)

    assert column(share) == [n for n in range(90_000) if n not in deleted]


@both_kinds
def test_positions_count_the_rows_of_skipped_row_groups(share, vector):
    stamps = [NOW - timedelta(days=day) for day in (9, 9, 0, 0, 9, 9, 0, 0)]
    data = {"v": range(8), "row_refreshed_at": stamps}
    serve_with_vector(share, data, vector({0, 3, 6}), row_group_size=2)

    run = run_tap_inline(share.config(start_date=NOW.isoformat())).ok()

    assert [record["v"] for record in run.records()] == [2, 7]


@both_kinds
@pytest.mark.parametrize(("deleted", "left"), [(set(), [[0], [1], [2]]), ({0, 1, 2}, [])])
def test_vector_may_hold_no_row_or_all(share, vector, deleted, left):
    serve_with_vector(share, {"v": [[0], [1], [2]]}, vector(deleted))

    assert column(share) == left


def test_inline_example_of_deltas_protocol_is_read(share):
    vector = InlineVector("wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L", 40, 6)
    serve_with_vector(share, {"v": range(30)}, vector)

    assert set(range(30)) - set(column(share)) == {3, 4, 7, 11, 18, 29}


def test_vector_is_read_at_its_offset_in_a_file_that_holds_several(share):
    first, second = stored_vector({0}), stored_vector({1, 2})
    both = replace(second, content=first.content + second.content[1:], offset=len(first.content))
    serve_with_vector(share, {"v": range(4)}, both)

    assert column(share) == [0, 3]


STORED = stored_vector({1})


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        (replace(STORED, content=STORED.content[:-5] + b"\1" + STORED.content[-4:]), "checksum"),
        (replace(STORED, size=STORED.size - 1), "size"),
        (replace(STORED, cardinality=2), "number of rows"),
        (replace(inline_vector({1}), z85="é"), "not Z85"),
        (replace(inline_vector({1}), size=12), "bitmap cannot be read"),
        (inline_vector({3}), "a row that it does not have"),
        (inline_vector({2**40}), "a row that it does not have"),
    ],
    ids=["checksum", "size", "count", "text", "cut", "next row", "far row"],
)
def test_damaged_vector_fails_the_table(share, vector, cause):
    serve_with_vector(share, pa.table({"v": range(3)}), vector)

    assert cause in failure(share)
