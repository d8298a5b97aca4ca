"""Measures loads into PostgreSQL and DuckDB, through a plain pipe, beside the peers' loads.

Times include start-up. CPU time is that of every process but the share's server.
"""

import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.database import SCHEMA
from benchmarks.destinations import DuckDB, Postgres
from benchmarks.measures import Bench, Figures, median_by, shape_of
from benchmarks.processes import BIN, Share, Usage, install, pipe, run, serving

Destination = Postgres | DuckDB
# One way to load a share. Its last arguments are a working folder, and `first` or `second`.
_Route = Callable[[Share, Destination, Path, str], list[Usage]]
_PEERS = {"the DuckDB script": "duckdb_script", "dlt": "dlt_pipeline"}
_RUNS = {"first": "first load", "second": "second run, 1% changed"}


@dataclass(frozen=True)
class _Load:
    seconds: float
    # The peer's process, or the tap's and the loader's.
    processes: list[Usage]
    server_cpu_seconds: float

    def __str__(self) -> str:
        cpu = [*(each.cpu_seconds for each in self.processes), self.server_cpu_seconds]
        return (
            f"{self.seconds:.1f} s; CPU {' + '.join(f'{each:.1f}' for each in cpu if each)} s; "
            f"{' + '.join(f'{each.peak_megabytes:.0f}' for each in self.processes)} MB"
        )


def load(kind: type[Destination], bench: Bench) -> Figures:
    """Compare a first load, and a second run after every file is rewritten, with the peers'."""
    requirements = Path(__file__).with_name("peers") / "requirements.txt"
    python = install(bench.workspace / "peers", "-r", requirements) / "python"
    routes = {kind.loader: _ours} | {name: partial(_peer, python, m) for name, m in _PEERS.items()}
    loads = defaultdict(list)
    # Interleave the routes, so that a busy spell on the machine does not slow only one of them.
    for _, name in product(range(bench.repeats), routes):
        for which, result in _loads(bench, bench.load_rows, kind, routes[name]).items():
            loads[which, name].append(result)
    medians = {key: median_by(runs, lambda each: each.seconds) for key, runs in loads.items()}
    for which, name in product(_RUNS, routes):
        result, ours = medians[which, name], medians[which, kind.loader]
        ratio = (
            "" if result is ours else f"; we take {ours.seconds / result.seconds:.2f} times that"
        )
        yield (
            f"{kind.__name__}, {bench.load_rows:,} rows, {_RUNS[which]}, {name}",
            f"{result}{ratio}",
        )


postgres_load = partial(load, Postgres)
duckdb_load = partial(load, DuckDB)


def large_load(bench: Bench) -> Figures:
    """Measure the memory of the tap and of each loader, on a large table."""
    for kind in (Postgres, DuckDB):
        for which, result in _loads(bench, bench.large_rows, kind, _ours).items():
            yield f"{kind.loader}, {bench.large_rows:,} rows, {_RUNS[which]}", str(result)


def record_load(bench: Bench) -> Figures:
    """Time a first load of RECORDs into target-postgres, and into our two loaders."""
    rows = bench.pipeline_rows
    for kind, loader in [
        (Postgres, "target-postgres"),
        *((k, k.loader) for k in (Postgres, DuckDB)),
    ]:
        route = partial(_ours, loader=loader, batches=False)
        (first,) = _loads(bench, rows, kind, route, ["first"]).values()
        yield (
            f"RECORDs into {loader}, {rows:,} rows",
            f"{first}; {rows / first.seconds:,.0f} a second",
        )


def _loads(
    bench: Bench, rows: int, kind: type[Destination], route: _Route, runs: Iterable[str] = _RUNS
) -> dict[str, _Load]:
    """Load a new database, and check the copy after each run."""
    loads = {}
    with (
        serving(shape_of(rows), bench.workspace) as share,
        kind.create() as destination,
        tempfile.TemporaryDirectory() as folder,
    ):
        for which in runs:
            if which == "second":
                share.change("refresh")
            # So that the writes of an earlier load do not slow this one.
            os.sync()
            cpu_before, started = destination.cpu_seconds(), time.perf_counter()
            processes = route(share, destination, Path(folder), which)
            seconds = time.perf_counter() - started
            loads[which] = _Load(seconds, processes, destination.cpu_seconds() - cpu_before)
            if (copied := destination.totals()) != (shared := share.totals()):
                sys.exit(f"After {route}, the copy sums up to {copied} and the share to {shared}")
    return loads


def _ours(  # noqa: PLR0913
    share: Share,
    destination: Destination,
    folder: Path,
    which: str,
    *,
    loader: str | None = None,
    batches: bool = True,
) -> list[Usage]:
    """Run the tap into a loader, with the settings of meltano.yml but for `check_copy`."""
    tap = {
        "profile_path": str(share.profile_path),
        "ledger_path": str(folder / "ledger"),
        "target_load_method": "upsert",
        "emit_activate_version_messages": loader == "target-postgres",
    }
    if batches:
        encoding, storage = {"format": "arrow"}, {"root": str(folder / "batches")}
        tap["batch_config"] = {"encoding": encoding, "storage": storage, "batch_size": 100_000}
    target = {"default_target_schema": SCHEMA, "hard_delete": True, "validate_records": False}
    (folder / "tap.json").write_text(json.dumps(tap))
    (folder / "target.json").write_text(json.dumps(target | destination.settings))
    state = ["--state", folder / "state.json"] if which == "second" else []
    usages = pipe(
        [BIN / "tap-atlassian-datalake", "--config", folder / "tap.json", *state],
        [
            "env",
            "PGTZ=UTC",
            BIN / (loader or destination.loader),
            "--config",
            folder / "target.json",
        ],
    )
    (folder / "state.json").write_bytes(usages[-1].tail.splitlines()[-1])
    return usages


def _peer(  # noqa: PLR0913, PLR0917
    python: Path, module: str, share: Share, destination: Destination, folder: Path, which: str
) -> list[Usage]:
    arguments = (share.profile_path, destination.address, folder, which)
    return [run([python, "-m", f"benchmarks.peers.{module}", *arguments])]
