"""Runs Meltano from a Dagster step, apart from other steps and for no longer than the step."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path


@dataclass(frozen=True)
class Pipeline:
    """A Meltano project whose plugins are installed, and the two that copy the share."""

    project: Path
    extractor: str
    loader: str
    environment: str = "production"


class MeltanoStep:
    """One step's Meltano commands. No two steps that run at once may have the same `name`."""

    def __init__(self, pipeline: Pipeline, name: str, **extractor_settings: object) -> None:
        self._pipeline = pipeline
        self.folder = pipeline.project / "output" / "dagster" / pipeline.environment / name
        self._prefix = pipeline.extractor.upper().replace("-", "_")
        self._env = os.environ | {
            "MELTANO_ENVIRONMENT": pipeline.environment,
            "MELTANO_SYS_DIR_ROOT": str(self.folder),
            "MELTANO_AUTO_INSTALL": "false",
        }
        self.configure(**extractor_settings)

        # Runs of one plugin overwrite each other's catalog and state in `.meltano/run`. So each
        # step has a system folder of its own, which links to the plugins and Meltano's database.
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True)
        for shared in ("extractors", "loaders", "utilities", "meltano.db"):
            if (path := pipeline.project.resolve() / ".meltano" / shared).exists():
                (self.folder / shared).symlink_to(path)

    def configure(self, **extractor_settings: object) -> None:
        """Override settings of the extractor."""
        for name, value in extractor_settings.items():
            self._env[f"{self._prefix}_{name.upper()}"] = str(value)

    def run(self, *arguments: str, check: bool = True) -> bytes:
        """Run `meltano`, and return its standard output. Its log goes to the step's."""
        # A step that is killed cannot stop Meltano, which would then share a state with the retry.
        # This shell's input closes however the step ends, and it then kills its process group.
        watcher = ["sh", "-c", "read _; kill -s KILL 0"]
        with subprocess.Popen(watcher, stdin=subprocess.PIPE, preexec_fn=os.setpgrp) as group:
            return subprocess.run(
                ["meltano", *arguments],
                cwd=self._pipeline.project,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                preexec_fn=partial(os.setpgid, 0, group.pid),
                check=check,
            ).stdout
