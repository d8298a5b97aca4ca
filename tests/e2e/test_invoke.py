"""A flag for a person at a terminal, by way of `meltano invoke`."""

from tests.e2e.project import POSTGRES, TAP
from tests.e2e.tables import add_things
from tests.support import faults


def test_plan_describes_the_next_run_and_changes_nothing(project, share):
    things = add_things(share, files=2)

    def plan(*options):
        (stream,) = (
            project.meltano("invoke", TAP, "--plan", "--json", *options).ok().json["streams"]
        )
        return stream["stream"], stream["mode"], stream["files"], stream["max_rows"]

    def saved_state():
        return project.meltano("state", "get", f"production:{TAP}-to-{POSTGRES}").ok().stdout

    project.run()
    share.clock.advance(days=1)
    things.put(11, name="added")
    share.requests.clear()
    state = project.root / "state.json"
    state.write_text(saved_state())

    # `meltano invoke` gives the tap no state by itself.
    assert plan() == ("things", "whole", 3, 11)
    assert plan("--state", state) == ("things", "incremental", 1, 1)
    assert not share.requests_to(faults.storage)
    assert saved_state() == state.read_text()
