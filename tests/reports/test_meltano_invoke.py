"""The reports through `meltano invoke`, as docs/guides/operating.md gives them."""

import json

from tests.e2e.project import TAP
from tests.support.process import run_tap_inline


def test_plan_follows_meltanos_selection_and_a_state_in_its_wrapper(installed_project, tmp_path):
    project = installed_project.copy(tmp_path)
    project.configure(TAP, _select=["jira_project.*"])
    settings = {"demo": True, "ledger_path": str(tmp_path / "output/ledger/demo")}
    state = run_tap_inline(settings | {"emit_activate_version_messages": True}).ok().state
    (tmp_path / "state.json").write_text(json.dumps({"singer_state": state}))

    project.meltano("invoke", "--dump=catalog", TAP, environment="demo").ok()
    flags = ("--plan", "--json", "--state", "state.json")
    run = project.meltano("invoke", TAP, *flags, environment="demo").ok()

    rows = run.json["streams"]
    assert [(row["stream"], row["mode"]) for row in rows] == [("jira_project", "incremental")]
