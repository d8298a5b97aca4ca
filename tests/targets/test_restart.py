"""PostgreSQL restarts during a load. The loader prints no STATE, and the next run mends all."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.e2e.packages import run
from tests.e2e.postgres import control_postgres, start_postgres
from tests.targets.loading import Copy, batch, schema, state
from tests.targets.test_failures import BLOCKED, LOADER


@pytest.fixture
def own_server():
    """A server that no other test uses, and its folder."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        yield start_postgres(Path(folder), stack.callback), Path(folder)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_restart_in_mid_load_is_mended_by_the_next_run(own_server, tmp_path, mode):
    postgres, folder = own_server
    copy = Copy(postgres, "copy")
    copy.load(schema()).ok()
    config, lines = tmp_path / "target.json", tmp_path / "messages"
    config.write_text(json.dumps(copy.settings))

    def messages():
        first = batch(tmp_path / "1", id=[1], name=["a"])
        return [schema(), first, batch(tmp_path / "2", id=[2, 3], name=["b", "c"]), state(1)]

    lines.write_text("\n".join(map(json.dumps, messages())))
    with ThreadPoolExecutor(1) as threads, closing(postgres.connect()) as other:
        # The loader has to wait to learn whether this key is taken.
        other.execute("BEGIN; INSERT INTO copy.things (id) VALUES (3)")
        loading = threads.submit(run, LOADER, "--config", config, "--input", lines, cwd=tmp_path)
        while not postgres.query(f"SELECT pid {BLOCKED}"):
            assert not loading.done(), loading.result().stderr
            time.sleep(0.05)
        control_postgres(folder, "restart", mode)
    cut = loading.result()

    assert (cut.exit_code, cut.stdout) == (1, "")
    assert "things: PostgreSQL is not available" in cut.stderr
    assert "Traceback" not in cut.stderr
    copy.load(*messages()).ok()
    assert copy.rows() == [(1, "a"), (2, "b"), (3, "c")]
    assert copy.state == {"number": 1}
