import pytest

from tests.dashboard.marts import make_marts
from tests.support.process import run_tap_inline
from tests.support.rows import NOW


@pytest.fixture
def copy(tmp_path):
    make_marts(path := tmp_path / "copy.duckdb")
    return path


@pytest.fixture
def page(tmp_path):
    return tmp_path / "new folder" / "page.html"


@pytest.fixture
def write(share, copy, page):
    def write(*flags, now=NOW, **settings):
        config = share.config(copy_url=f"duckdb:///{copy}", **settings)
        return run_tap_inline(config, "--dashboard", page, *flags, now=now)

    return write
