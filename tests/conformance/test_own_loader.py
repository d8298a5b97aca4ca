"""The story's command, run as docs/guides/loaders.md tells a user to."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.e2e.packages import REPOSITORY, clean_environment
from tests.emulators.servers import LOOPBACK_ONLY
from tests.support.process import Run

PAGE = (REPOSITORY / "docs" / "guides" / "loaders.md").read_text(encoding="utf-8")
SECTION = PAGE.partition("## Test a loader of your own")[2]
SETUP, COMMAND, OUTPUT = re.findall(r"```\w+\n(.*?)```", SECTION, re.DOTALL)[:3]


def tell(folder, setup, command):
    (folder / "my-loader.yml").write_text(setup.replace("/tmp/story", str(folder)))
    command = (
        command.replace("uv run python", shlex.quote(sys.executable))
        .replace("my-loader.yml", str(folder / "my-loader.yml"))
        .replace("/tmp/story", str(folder))
    )
    # With no time limit of its own: each of the story's many commands has one.
    finished = subprocess.run(
        ["bash", "-c", command],
        cwd=REPOSITORY,
        env=clean_environment(LOOPBACK_ONLY),
        capture_output=True,
        text=True,
        check=False,
    )
    return Run(finished.returncode, finished.stdout, finished.stderr)


@pytest.mark.extended
def test_documented_example_passes_every_step(tmp_path):
    told = tell(tmp_path, SETUP, COMMAND)

    assert told.stdout.splitlines()[1:] == OUTPUT.splitlines(), told.stderr
    assert told.exit_code == 0


@pytest.mark.extended
def test_loader_that_overwrites_fails_when_it_is_sent_only_changes(tmp_path):
    setup = (REPOSITORY / "loaders" / "csv.yml").read_text().replace(": overwrite", ": upsert")
    setup = setup.replace("patched-target-csv", "target-csv")  # The patch would refuse.
    command = (
        "TARGET_CSV_OUTPUT_PATH=/tmp/story uv run python -m tests.conformance my-loader.yml "
        "--rows 'cat /tmp/story/{table}.csv'"
    )

    told = tell(tmp_path, setup, command)

    assert "ok       first load of every type\nFAILED   an edit: the copy's live" in told.stdout
    assert told.exit_code == 1


@pytest.mark.slow
def test_file_with_no_job_is_refused(tmp_path):
    told = tell(tmp_path, "jobs: [", COMMAND)

    assert "must have one job" in told.stderr
    assert told.exit_code == 2
