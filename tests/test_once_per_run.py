"""A server that is missing skips every test that needs it, not only the first."""

import pytest

from tests.support.once import OncePerRun


def test_each_test_is_skipped_when_the_program_is_missing(tmp_path):
    def start_server(folder):
        assert not list(folder.iterdir())
        (folder / "log").touch()
        pytest.skip("the server is not installed")

    once = OncePerRun(tmp_path)
    for _ in range(2):
        with pytest.raises(pytest.skip.Exception):
            once.make("server", start_server)
