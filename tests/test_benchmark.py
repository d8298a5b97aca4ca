"""The benchmark still runs, and its paths deliver the same rows. No figure is judged here."""

import pkgutil
from types import SimpleNamespace

import pytest

from benchmarks.__main__ import MEASURES
from benchmarks.cpu import every_path
from benchmarks.load import large_load
from benchmarks.measures import require_rows
from benchmarks.processes import Shape, serving


@pytest.mark.extended
def test_every_path_delivers_the_whole_table(tmp_path):
    with serving(Shape(rows=2000, files=1, words=5), tmp_path) as share:
        delivered = {name: path(share, count=True)[1] for name, path in every_path().items()}

    assert delivered == dict.fromkeys(every_path(), 2000)
    assert len(delivered) == 7


@pytest.mark.extended
def test_both_loaders_deliver_a_first_load_and_its_changes(tmp_path):
    bench = SimpleNamespace(workspace=tmp_path, large_rows=2000)

    assert len(list(large_load(bench))) == 4


@pytest.mark.parametrize("measure", MEASURES.values())
def test_every_measure_can_be_imported(measure):
    assert callable(pkgutil.resolve_name(f"benchmarks.{measure}"))


def test_a_path_that_loses_a_row_ends_the_benchmark():
    with pytest.raises(SystemExit, match="delivered 9 rows, not 10"):
        require_rows("RECORDs", 9, 10)
