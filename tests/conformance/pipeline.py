"""An extractor and a loader, installed and run by Meltano in a copy of this repository."""

import contextlib
import json
import os
import shlex
import shutil

import yaml

from tests.e2e.packages import borrow_bytecode, clean_environment, clone_work_tree, run
from tests.e2e.project import MELTANO, TAP, declared_plugin, variable_for
from tests.support.messages import parse_lines
from tests.support.preloaded import MELTANO_LIBRARIES, TAP_LIBRARIES, preload

# Set-ups name their schema after the environment, so this keeps the story out of production's.
ENVIRONMENT = "conformance"
BREAK_INPUT = "CONFORMANCE_BREAK_INPUT"
SOURCES = "TESTS_LOADER_SOURCES"
"""Names a stand-in for https://github.com, such as a `file://` folder of clones."""
# Stands in for the loader's program. It keeps a copy of the input, and may cut the last line short.
LOADER_WRAPPER = """#!/bin/sh
if [ -n "${variable}" ]; then sed '$ s/..$//'; else cat; fi > {messages}
exec {loader} "$@" < {messages}
"""


def plugins_of(setup):
    """The names of the extractor and the loader that a set-up file's job runs."""
    (job,) = yaml.safe_load(setup.read_text())["jobs"]
    (task,) = job["tasks"]
    extractor, loader = task.split()
    return extractor, loader


@contextlib.contextmanager
def installed_pipeline(folder, share, extractor, loader, variables, setup=None):
    """Yield a `Pipeline` that reads `share`.

    `variables` hold the loader's credentials. `setup` is a set-up file to add to the project.
    """
    root = clone_work_tree(folder / "project")
    for file in root.glob("loaders/*.yml"):
        if setup:  # It takes the place of any set-up that has the same plugins.
            file.unlink()
        elif source := os.environ.get(SOURCES):
            file.write_text(file.read_text().replace("https://github.com", source))
    if setup:
        shutil.copy(setup, root / "loaders" / "setup.yml")
    environment = {"environments": [{"name": ENVIRONMENT}]}
    (root / "loaders" / "environment.yml").write_text(yaml.safe_dump(environment))
    variables = {**variables, variable_for(TAP, "profile"): json.dumps(share.profile)}
    with contextlib.ExitStack() as servers:
        pipeline = Pipeline(root, extractor, loader, variables)
        pipeline.install(servers.callback)
        yield pipeline


class Pipeline:
    def __init__(self, root, extractor, loader, variables):
        self.root = root
        self.extractor = extractor
        self.loader = loader
        self._variables = variables
        self._meltano = root.with_name("meltano")
        self._messages = root.with_name("messages.jsonl")

    def install(self, at_end):
        """Install both plugins, and read the settings that Meltano gives them."""
        environment = clean_environment(self._variables)
        preload(MELTANO, MELTANO_LIBRARIES, self._meltano, at_end, environment)
        self.meltano("install", self.extractor, self.loader).ok()
        for venv in self.root.glob(".meltano/*/*/venv"):
            borrow_bytecode(venv)
            self._keep_python_path(venv)
        (tap,) = self.root.glob(f".meltano/extractors/*/venv/bin/{TAP}")
        preload(tap.rename(tap.with_suffix(".py")), TAP_LIBRARIES, tap, at_end, environment)
        self._wrap_loader()
        self.tap_settings = self.meltano("invoke", "--dump=config", self.extractor).ok().json
        self.loader_settings = self.meltano("invoke", "--dump=config", self.loader).ok().json

    def meltano(self, *arguments, variables=None):
        command = (self._meltano, f"--environment={ENVIRONMENT}", *arguments)
        return run(*command, cwd=self.root, env={**self._variables, **(variables or {})})

    def run(self, *options, variables=None, **tap_settings):
        """Run the pipeline once, with these settings and variables added."""
        self._messages.write_text("")
        added = {variable_for(self.extractor, k): str(v) for k, v in tap_settings.items()}
        plugins = (self.extractor, self.loader)
        return self.meltano("run", *options, *plugins, variables=added | (variables or {}))

    def verify(self):
        return self.meltano("invoke", self.extractor, "--verify")

    def messages(self):
        """What the loader was sent in the last run."""
        return parse_lines(self._messages.read_text(encoding="utf-8"))

    def _keep_python_path(self, venv):
        """Restore the PYTHONPATH that Meltano drops, which keeps a process on loopback."""
        if path := self._variables.get("PYTHONPATH"):
            (packages,) = venv.glob("lib/*/site-packages")
            (packages / "python_path.pth").write_text(f"import sys; sys.path.insert(0, {path!r})\n")

    def _wrap_loader(self):
        files = [self.root / "meltano.yml", *self.root.glob("loaders/*.yml")]
        loaders = [
            loader
            for file in files
            for loader in yaml.safe_load(file.read_text()).get("plugins", {}).get("loaders", ())
        ]
        declared = declared_plugin({"plugins": {"loaders": loaders}}, self.loader)
        name = declared.get("executable", self.loader)
        (program,) = self.root.glob(f".meltano/loaders/*/venv/bin/{name}")
        original = program.rename(program.with_suffix(".original"))
        paths = {"messages": shlex.quote(str(self._messages)), "loader": shlex.quote(str(original))}
        program.write_text(LOADER_WRAPPER.format(variable=BREAK_INPUT, **paths))
        program.chmod(0o755)
