"""The tap piped into a loader with no Meltano, and with no setting but its credentials."""

import json
import shlex

from tests.conformance.pipeline import BREAK_INPUT, LOADER_WRAPPER
from tests.e2e.packages import run
from tests.support.messages import parse_lines


class Pipe:
    """Runs as a `Pipeline` does, and gives each run the last state that the loader printed."""

    def __init__(self, folder, share, tap, loader, loader_settings, variables):
        self.tap_settings = {"profile": share.profile}
        self._folder = folder
        self._tap = tap
        self._variables = {**variables, "XDG_STATE_HOME": str(folder / "home")}
        (folder / "tap.json").write_text(json.dumps(self.tap_settings))
        (folder / "loader.json").write_text(json.dumps(loader_settings))
        (folder / "state.json").write_text("{}")
        paths = {"messages": "messages.jsonl", "loader": shlex.quote(str(loader))}
        (folder / "loader").write_text(LOADER_WRAPPER.format(variable=BREAK_INPUT, **paths))

    def run(self, *options, variables=None):
        state = "" if "--full-refresh" in options else "--state state.json"
        script = f'"$0" --config tap.json {state} | sh loader --config loader.json'
        command = ("bash", "-o", "pipefail", "-c", script, self._tap)
        finished = run(*command, cwd=self._folder, env=self._variables | (variables or {}))
        if states := finished.stdout.splitlines():
            (self._folder / "state.json").write_text(states[-1])
        return finished

    def messages(self):
        return parse_lines((self._folder / "messages.jsonl").read_text(encoding="utf-8"))
