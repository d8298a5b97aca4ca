"""A catalog's `maxLength`, by which a target sizes a text column."""

import pytest

from tests.singer.runs import ARI, STAMP, properties, sync, things
from tests.support import catalog as catalogs
from tests.support.logs import refusal


def with_lengths(share, **lengths):
    catalog = catalogs.discover(share.config())
    for name, length in lengths.items():
        catalogs.entry(catalog, "things")["schema"]["properties"][name]["maxLength"] = length
    return catalog


def lengths_sent(run):
    return {name: c["maxLength"] for name, c in properties(run).items() if "maxLength" in c}


def test_length_of_a_text_column_is_sent_and_no_value_is_cut(share):
    things(share)

    run = sync(share, catalog=with_lengths(share, name=3, **{ARI: 191, STAMP: 10})).ok()

    assert lengths_sent(run) == {"name": 3, ARI: 191}
    assert run.records()[0]["name"] == "thing 1"
    assert "WARNING" not in run.stderr


@pytest.mark.parametrize("stream_map", [{}, {"name": "'hidden'"}, {"copy": "name"}])
def test_new_length_sends_no_row_again(share, tmp_path, stream_map):
    things(share)
    settings = {"ledger_path": str(tmp_path), "stream_maps": {"things": stream_map}}
    first = sync(share, **settings).ok()
    share.clock.advance(days=2)

    catalog = with_lengths(share, name=64, **{ARI: 191})
    second = sync(share, catalog=catalog, state=first.state, full_resync_days=1, **settings).ok()

    assert second.records() == []
    assert lengths_sent(second)[ARI] == 191


@pytest.mark.parametrize("length", [0, -1, "64", 1.5, True])
def test_length_that_is_no_count_fails_the_table(share, length):
    things(share)

    run = sync(share, catalog=with_lengths(share, name=length))

    assert "`maxLength` of `name` is not a whole number above 0" in refusal(run)
