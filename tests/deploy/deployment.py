"""A copy of deploy/dagster in a Meltano project, and runs of real Dagster on it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass

import psutil

from tests.dbt.running import QUIET
from tests.e2e.packages import REPOSITORY, TIMEOUT_SECONDS, clean_environment, run

_EVENT = re.compile(
    r" - (?P<run>[0-9a-f-]{36}) - (?P<pid>\d+) - (?P<step>\S+) - (?P<kind>[A-Z_]+) - (?P<text>.*)"
)
_EXECUTOR = {"max_concurrent": 4, "start_method": {"forkserver": {}}}


@dataclass(frozen=True)
class Event:
    """A line of Dagster's log. `step` is the name of the op, without that of its graph."""

    run: str
    pid: int
    step: str
    kind: str
    text: str


class Deployment:
    """All launches append to one log, which so has their events in order."""

    def __init__(self, project, programs, meltano):
        self.folder = project.root / "deploy" / "dagster"
        shutil.copytree(REPOSITORY / "deploy" / "dagster", self.folder)
        self.edit("atlassian_assets.py", "delay=30", "delay=2")
        home, path = project.root / "dagster_home", project.root / "bin"
        home.mkdir()
        self.edit("dagster.yaml", "end_seconds: 300", "end_seconds: 1\n  poll_interval_seconds: 1")
        shutil.copy(self.folder / "dagster.yaml", home)
        path.mkdir()
        (path / "meltano").symlink_to(meltano)
        self._programs, self._log = programs, home / "log"
        self._log.touch()
        self._env = QUIET | {
            "DAGSTER_HOME": str(home),
            "DAGSTER_DISABLE_TELEMETRY": "true",
            "PATH": f"{path}{os.pathsep}{os.environ['PATH']}",
        }

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def describe(self, *streams):
        """Write the fields of `--describe --json` that the assets use."""
        tables = [{"stream": stream, "comment": None} for stream in streams]
        (self.folder / "tables.json").write_text(json.dumps({"streams": tables}))

    def python(self, code):
        return run(self._programs / "python", "-c", code, cwd=self.folder, env=self._env)

    def launch(self, *arguments):
        """Start a `dagster` command that runs a job."""
        config = json.dumps({"execution": {"config": {"multiprocess": _EXECUTOR}}})
        (config_file := self._log.with_name("run.yaml")).write_text(config)
        return self.start("dagster", *arguments, f"--config={config_file}")

    @contextlib.contextmanager
    def start(self, program, *arguments):
        """Yield one of Dagster's programs, running. Its processes are killed as the block ends."""
        with (
            self._log.open("a") as log,
            psutil.Popen(
                [self._programs / program, *arguments, "--python-file=definitions.py"],
                cwd=self.folder,
                env=clean_environment(self._env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as process,
        ):
            try:
                yield process
            finally:
                with contextlib.suppress(psutil.NoSuchProcess):
                    for child in (process, *process.children(recursive=True)):
                        with contextlib.suppress(psutil.NoSuchProcess):
                            child.kill()

    @property
    def log(self):
        return re.sub(r"\x1b\[[\d;]*m", "", self._log.read_text())

    def events(self, *kinds):
        return [
            Event(run, int(pid), step.rpartition(".")[2], kind, text)
            for run, pid, step, kind, text in _EVENT.findall(self.log)
            if kind in kinds
        ]

    def wait_until(self, condition, launch):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert launch.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(0.2)
