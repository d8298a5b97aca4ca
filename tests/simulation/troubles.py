"""What may go wrong with one simulated sync."""

from dataclasses import dataclass

from hypothesis import strategies as st

from tests.simulation.site import ENHANCED, THINGS, row_changes
from tests.support import faults

FAULTS = {
    "throttled": faults.status(429, {"Retry-After": "0"}),
    "unavailable": faults.status(503),
    "revoked": faults.status(401),
    "forbidden": faults.status(403),
    "gone": faults.status(404),
    "reset": faults.reset,
    "short body": faults.short_body,
    "list cut short": faults.cut_file_list(1),
    "list ends in an error": faults.end_in_error(),
    "hints ignored": faults.ignore_hints,
    "no refresh tokens": faults.no_refresh_tokens,
}


@dataclass(frozen=True)
class Fault:
    name: str
    stream: str
    on_storage: bool
    skip: int
    times: int | None


@dataclass(frozen=True)
class Interference:
    """Changes to the share just before the nth download of a stream."""

    stream: str
    nth: int
    changes: list
    links_expire: bool


@dataclass(frozen=True)
class Trouble:
    fault: Fault | None = None
    interference: Interference | None = None
    # The tap is killed, and the target never sees this many of its last messages.
    messages_lost: int = 0
    # The target commits its rows, and loses this many of the last STATE messages.
    states_lost: int = 0
    killed: bool = False

    def received(self, messages):
        """The messages that the target acts on."""
        messages = messages[: len(messages) - self.messages_lost % (len(messages) + 1)]
        states = [at for at, message in enumerate(messages) if message["type"] == "STATE"]
        lost = states[::-1][: self.states_lost]
        return [message for at, message in enumerate(messages) if at not in lost]


_streams = st.sampled_from([THINGS, THINGS, ENHANCED])
_faults = st.builds(
    Fault,
    st.sampled_from(list(FAULTS)),
    _streams,
    st.booleans(),
    st.integers(0, 3),
    st.sampled_from([1, None]),
)
_interferences = st.builds(
    Interference,
    _streams,
    st.integers(1, 4),
    st.lists(row_changes, min_size=1, max_size=2),
    st.booleans(),
)
troubles = st.builds(
    Trouble,
    st.none() | _faults,
    st.none() | _interferences,
    st.sampled_from([0, 0, 0, 1, 2, 3, 4]) | st.integers(0, 40),
    st.sampled_from([0, 0, 1, 2, 1000]),
)
# The tap itself meets no trouble.
lost_output = st.builds(
    Trouble,
    messages_lost=st.sampled_from([0, 0, 0, 2, 5]),
    states_lost=st.sampled_from([0, 0, 1000]),
)
