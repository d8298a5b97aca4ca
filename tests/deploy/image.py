"""Replays the Dockerfile in a folder, for machines that have no Docker engine.

A new virtual environment stands in for the base image, and a folder for `/project`. An instruction
that this module does not know fails the test, so the replay cannot drift from the Dockerfile.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from string import Template

from tests.e2e.packages import REPOSITORY, TIMEOUT_SECONDS, clean_environment, uv
from tests.support.process import Run

# They save a minute, and change no installed file.
BUILD_ARGUMENTS = {"UV_NO_CACHE": "false", "UV_COMPILE_BYTECODE": "false"}
IS_ROOT = os.geteuid() == 0


def instructions():
    """The Dockerfile's instructions, as pairs of a word and the rest."""
    text = re.sub(r"(?m)^\s*#.*\n|\\\n", "", (REPOSITORY / "Dockerfile").read_text())
    return [tuple(line.split(maxsplit=1)) for line in text.splitlines() if line.strip()]


@dataclass
class Image:
    """The result of a replay."""

    project: Path
    env: dict = field(default_factory=dict)
    user: dict = field(default_factory=dict)
    command: list = field(default_factory=list)

    def run(self, *command, **env):
        """Run as `docker run --rm` does. Only root can change to the image's user."""
        folders = (self.project / ".meltano", self.project / "output")
        built = {path for folder in folders for path in folder.iterdir()}
        try:
            return self.execute(command or self.command, env)
        finally:
            for path in {path for folder in folders for path in folder.iterdir()} - built:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def execute(self, command, env):
        finished = subprocess.run(
            command,
            cwd=self.project,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            check=False,
            **(self.user if IS_ROOT else {}),
        )
        return Run(finished.returncode, finished.stdout, finished.stderr)


def build(context, folder):
    """Replay the Dockerfile on the files of `context`."""
    image, arguments = Image(folder / "project"), {}
    for word, text in instructions():
        rest = text.replace("/project", str(image.project))
        match word:
            case "FROM":
                image.env = _base_environment(folder)
            case "WORKDIR":
                assert text == "/project"
                image.project.mkdir()
            case "ENV":
                image.env |= _variables(rest, image.env)
            case "ARG":
                given = _variables(rest, image.env)
                arguments |= {name: BUILD_ARGUMENTS.get(name, given[name]) for name in given}
            case "COPY":
                _copy(context, image.project, *rest.split())
            case "RUN":
                image.execute(["/bin/sh", "-c", rest], arguments).ok()
            case "USER":
                user, group = map(int, rest.split(":"))
                image.user = {"user": user, "group": group, "extra_groups": []}
            case "CMD":
                image.command = json.loads(rest)
            case _:
                raise AssertionError(f"The replay does not know {word}.")
    return image


def _base_environment(folder):
    # root's own Python may be in a folder that is closed to the image's user.
    python = "/usr/bin/python3" if IS_ROOT else sys.executable
    uv("venv", "--seed", "--python", python, "base", cwd=folder)
    dropped = ("UV_PYTHON", "XDG_", "PYTHONPATH")
    env = {name: text for name, text in clean_environment().items() if not name.startswith(dropped)}
    return env | {"PATH": f"{folder}/base/bin:/usr/bin:/bin", "UV_PYTHON_PREFERENCE": "only-system"}


def _variables(text, env):
    pairs = (word.split("=", 1) for word in shlex.split(text))
    return {name: Template(value).substitute(env) for name, value in pairs}


def _copy(context, project, source, destination):
    rules = re.findall(r"(?m)^(!?)([^#\s].*)", (context / ".dockerignore").read_text())
    source = context / source
    for file in [source] if source.is_file() else filter(Path.is_file, source.rglob("*")):
        if _is_in_context(file.relative_to(context), rules):
            copy = project / destination / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)


def _is_in_context(path, rules):
    """As in Docker, the last rule that matches a file or one of its folders decides."""
    names = [f"/{name}" for name in (path, *path.parents[:-1])]
    verdicts = [
        bool(negation)
        for negation, pattern in rules
        if any(fnmatch(name, pattern if pattern[:2] == "**" else f"/{pattern}") for name in names)
    ]
    return [True, *verdicts][-1]
