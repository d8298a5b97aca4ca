"""A long run shares its histories among several seeds, which xdist spreads over the cores:

SIMULATION_HISTORIES=2000 SIMULATION_SEED=7 SIMULATION_SEEDS=20 pytest -rP tests/simulation
"""

import math
import os

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tap_atlassian_datalake.sync import plan
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import Totals
from tests.simulation.defaults import Defaults
from tests.simulation.machine import History
from tests.simulation.two_jobs import TwoJobs
from tests.simulation.with_ledger import LedgerHistory
from tests.simulation.workers import Workers

HISTORIES = int(os.environ.get("SIMULATION_HISTORIES", "3"))
STEPS = int(os.environ.get("SIMULATION_STEPS", "7"))
SEED = int(os.environ.get("SIMULATION_SEED", "0"))
SEEDS = range(SEED, SEED + int(os.environ.get("SIMULATION_SEEDS", "1")))

pytestmark = pytest.mark.slow


def simulate(machine, histories, with_seed=0):
    options = settings(
        max_examples=histories,
        stateful_step_count=STEPS,
        deadline=None,
        database=None,
        # A history is short, and shrinking one would take thousands of syncs.
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(with_seed)(lambda: machine()), settings=options)  # noqa: PLW0108


@pytest.mark.parametrize("with_seed", SEEDS)
@pytest.mark.parametrize(
    "machine",
    [Defaults, Workers, LedgerHistory, History, TwoJobs],
    ids=["defaults", "workers", "settings", "no_ledger", "two_jobs"],
)
def test_the_copy_is_exact_after_any_history(machine, with_seed):
    histories = math.ceil(HISTORIES / len(SEEDS))
    History.counts.clear()
    simulate(machine, histories, with_seed)
    print(dict(History.counts))  # noqa: T201
    assert History.counts["histories"] >= histories


def test_the_simulation_catches_a_tap_without_a_lookback(monkeypatch):
    monkeypatch.setattr(plan, "look_back", lambda value, settings, now: value)
    with pytest.raises(AssertionError, match="the copy of things is wrong"):
        simulate(History, 300)


def test_the_simulation_catches_an_activation_sent_before_the_rows():
    class ActivatesFirst(History):
        def tamper(self, messages):
            first = {"SCHEMA": 0, "ACTIVATE_VERSION": 1}
            return sorted(messages, key=lambda message: first.get(message["type"], 2))

    with pytest.raises(AssertionError, match="a run removed live rows"):
        simulate(ActivatesFirst, 300)


def test_the_simulation_catches_a_ledger_that_never_doubts(monkeypatch):
    monkeypatch.setattr(Ledger, "has_uncommitted_writes", False)
    with pytest.raises(AssertionError, match=r"the copy of \w+ is wrong"):
        simulate(LedgerHistory, 300)


def test_the_simulation_catches_totals_that_cover_only_keys(monkeypatch):
    of = Totals.of
    monkeypatch.setattr(Totals, "of", lambda hashes, fingerprints: of(hashes, 0 * fingerprints))
    with pytest.raises(AssertionError, match=r"the copy of \w+ is wrong"):
        simulate(Defaults, 300)
