"""The project's logging.yaml, named by a Meltano that starts in another folder."""

import re
import shutil
import sys

import pytest

from tests.e2e.packages import REPOSITORY, run

# A Meltano of its own, as from pipx, does not have the repository on its import path.
MELTANO = f"""
import sys
sys.path = [path for path in sys.path if path not in ("", {str(REPOSITORY)!r})]
from meltano.cli import main
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("by_option", [True, False], ids=["options", "variables"])
def test_log_config_works_from_another_folder(tmp_path, by_option):
    (project := tmp_path / "project").mkdir()
    for name in ("logging.yaml", "console_log.py", "meltano.yml"):
        shutil.copy(REPOSITORY / name, project)
    config = str(project / "logging.yaml")
    options = ["--log-config", config, "--cwd", project] if by_option else []
    variables = {"MELTANO_CLI_LOG_CONFIG": config, "MELTANO_PROJECT_ROOT": str(project)}

    listed = run(
        *(sys.executable, "-c", MELTANO, *options, "state", "list"),
        cwd=tmp_path,
        env={} if by_option else variables,
    ).ok()

    # In the short format, the message follows the time.
    assert re.search("^[0-9:]{8} No state IDs found", listed.stderr, re.MULTILINE), listed.stderr
