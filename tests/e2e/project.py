"""A Meltano project in a temporary folder, made from the repository's meltano.yml."""

import contextlib
import copy
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml
from dotenv import set_key

from tests.e2e.packages import REPOSITORY, TIMEOUT_SECONDS, borrow_bytecode, clean_environment, run
from tests.support.preloaded import (
    MELTANO_LIBRARIES,
    TAP_LIBRARIES,
    TARGET_POSTGRES_LIBRARIES,
    preload,
)
from tests.support.process import Run

MELTANO = Path(sys.executable).with_name("meltano")
TAP = "tap-atlassian-datalake"
ARROW_TAP = "tap-atlassian-datalake-arrow"
ARROW_LOADER = "target-postgres-arrow"
DUCKDB = "target-duckdb"
DUCKDB_ARROW = "target-duckdb-arrow"
POSTGRES = "target-postgres"
PATCHED_POSTGRES = "patched-target-postgres"
POSTGRES_WITH_EXTRAS = "target-postgres-extras"
"""The same loader, with the packages that it needs to read Parquet and S3."""


def project_file():
    """meltano.yml, fit for a project in another folder."""
    patches = shlex.quote(str(REPOSITORY / "loaders" / "patches"))
    text = (REPOSITORY / "meltano.yml").read_text()
    return yaml.safe_load(text.replace("-e loaders/patches", f"-e {patches}"))


def declared_plugin(definition, name):
    (plugin,) = (p for kind in definition["plugins"].values() for p in kind if p["name"] == name)
    return plugin


def plugin_in_production(definition, name):
    (production,) = (e for e in definition["environments"] if e["name"] == "production")
    return declared_plugin(production["config"], name)


def variable_for(plugin, setting):
    return f"{plugin}_{setting}".upper().replace("-", "_").replace(".", "_")


class Project:
    """Settings go into .env, as a user's do. The environment is `production` by default."""

    def __init__(self, root, definition, executable=MELTANO):
        self.root = root
        self.executable = executable
        self.definition = copy.deepcopy(definition)
        self.save()

    @classmethod
    def install(cls, root, wheel, at_end):
        """Install the plugins, with the tap from its wheel in place of the checkout."""
        definition = project_file()
        declared_plugin(definition, TAP)["pip_url"] = shlex.quote(f"{wheel}[s3,verify]")
        declared_plugin(definition, ARROW_LOADER)["pip_url"] = shlex.quote(f"{wheel}[postgres]")
        declared_plugin(definition, DUCKDB_ARROW)["pip_url"] = shlex.quote(f"{wheel}[duckdb]")
        env = clean_environment()
        meltano = preload(MELTANO, MELTANO_LIBRARIES, root / "meltano", at_end, env)
        project = cls(root, definition, meltano)
        extras = f"{declared_plugin(definition, POSTGRES)['pip_url']} singer-sdk[parquet,s3]"
        project.add("loaders", name=POSTGRES_WITH_EXTRAS, inherit_from=POSTGRES, pip_url=extras)
        project.meltano("install").ok()
        for venv in root.glob(".meltano/*/*/venv"):
            borrow_bytecode(venv)
        for program, libraries in [
            (project.program("extractors", TAP), TAP_LIBRARIES),
            (project.program("loaders", POSTGRES), TARGET_POSTGRES_LIBRARIES),
            (project.program("loaders", POSTGRES, PATCHED_POSTGRES), TARGET_POSTGRES_LIBRARIES),
            (project.program("loaders", POSTGRES_WITH_EXTRAS, POSTGRES), TARGET_POSTGRES_LIBRARIES),
        ]:
            preload(program.rename(program.with_suffix(".py")), libraries, program, at_end, env)
        return project

    def copy(self, root):
        """A project with these installed plugins, and no settings or state."""
        (root / ".meltano").mkdir(parents=True)
        for kind in ("extractors", "loaders"):
            (root / ".meltano" / kind).symlink_to(self.root / ".meltano" / kind)
        # Meltano would take a second to create its database.
        shutil.copy(self.root / ".meltano" / "meltano.db", root / ".meltano")
        return Project(root, self.definition, self.executable)

    def add(self, kind, **plugin):
        self.definition["plugins"][kind].append(plugin)
        self.save()

    def save(self):
        (self.root / "meltano.yml").write_text(yaml.safe_dump(self.definition))

    def use_short_log(self):
        """Log as the repository's project does."""
        shutil.copy(REPOSITORY / "logging.yaml", self.root)

    def program(self, kind, name, executable=None):
        return self.root / ".meltano" / kind / name / "venv" / "bin" / (executable or name)

    def saved_state(self, extractor=TAP, loader=POSTGRES):
        """The production job's state, read from its file: `meltano state get` takes seconds."""
        path = self.root / "output" / "state" / f"production:{extractor}-to-{loader}" / "state.json"
        return json.loads(path.read_text())["completed"]["singer_state"]

    def configure(self, plugin, **settings):
        """Set settings. Spell a nested one with underscores in place of its dots."""
        for name, value in settings.items():
            text = value if isinstance(value, str) else json.dumps(value)
            set_key(self.root / ".env", variable_for(plugin, name), text)

    def meltano(self, *arguments, environment="production"):
        return run(self.executable, f"--environment={environment}", *arguments, cwd=self.root)

    def run(self, *options, loader=POSTGRES, environment="production"):
        """Run the pipeline, which must succeed."""
        return self.meltano("run", *options, TAP, loader, environment=environment).ok()

    @contextlib.contextmanager
    def start(self, *options, extractor=TAP, loader=POSTGRES, environment="production"):
        """Yield a running pipeline, whose processes end with the block."""
        with (
            tempfile.NamedTemporaryFile() as log,
            psutil.Popen(
                [MELTANO, f"--environment={environment}", "run", *options, extractor, loader],
                cwd=self.root,
                env=clean_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as process,
        ):
            try:
                yield Pipeline(process, Path(log.name))
            finally:
                with contextlib.suppress(psutil.NoSuchProcess):
                    for each in (*process.children(recursive=True), process):
                        each.kill()


class Pipeline:
    """A `meltano run` in progress."""

    def __init__(self, process, log):
        self._process = process
        self._log = log

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert self._process.poll() is None, self._log.read_text()
            assert time.monotonic() < deadline, self._log.read_text()
            time.sleep(0.1)

    def signal_tap(self, number):
        (tap,) = (
            child
            for child in self._process.children()
            if any(Path(word).name == TAP for word in child.cmdline())
        )
        tap.send_signal(number)

    def finish(self):
        return Run(self._process.wait(TIMEOUT_SECONDS), "", self._log.read_text())
