"""Measures a first load into PostgreSQL, through a plain pipe and with the ledger on.

Wall times include start-up.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow.dataset as ds

from benchmarks.database import SCHEMA, checksum, running_postgres
from benchmarks.dataset import COLUMNS
from benchmarks.measures import Bench, Figures, require_rows, shape_of
from benchmarks.processes import BIN, Share, run, serving
from tap_atlassian_datalake.singer.backlog import MAX_WAITING_BYTES
from tests.e2e.postgres import Database

_KEY = "workspace_id, envelope_fields_resource_ari_value"
# dlt gives doubles and timestamps other SQL types, so loads are compared by these columns.
_COMPARED = f"{_KEY}, summary, due_date, time_spent_seconds"
_COPY_BLOCK_BYTES = 128 * 1024
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class _Load:
    seconds: float
    loader_megabytes: float
    waiting_bytes: int


def load(bench: Bench) -> Figures:
    """Compare target-postgres-arrow with bare binary COPY and with dlt's merge."""
    if not find_spec("dlt"):
        sys.exit("This measure needs dlt: start it with `uv run --group benchmark`.")
    rows = bench.load_rows
    with serving(shape_of(rows), bench.workspace) as share, tempfile.TemporaryFile() as dump:
        with running_postgres() as database:
            ours = _arrow_load(share, database)
            yield from _arrow_figures(rows, ours)
            loaded = checksum(database, _COMPARED)
            definition = _dump(database, dump)
        with running_postgres() as database:
            seconds = _bare_copy(database, definition, dump)
        ratio = f"target-postgres-arrow takes {ours.seconds / seconds:.2f} times as long"
        yield f"Bare binary COPY, {rows:,} rows", f"{_rate(rows, seconds)}; {ratio}"
        with running_postgres() as database, tempfile.TemporaryDirectory() as folder:
            address = "postgresql://{user}:{password}@{host}:{port}/{database}"
            arguments = (share.profile_path, address.format(**database.settings), folder)
            seconds = run([sys.executable, "-m", "benchmarks.dlt_merge", *arguments]).wall_seconds
            if checksum(database, _COMPARED) != loaded:
                sys.exit("dlt and target-postgres-arrow loaded different rows")
        ratio = f"target-postgres-arrow is {seconds / ours.seconds:.1f} times as fast"
        yield f"dlt, Arrow merge, {rows:,} rows", f"{_rate(rows, seconds)}; {ratio}"


def large_load(bench: Bench) -> Figures:
    """Measure the loader's memory and the size of the waiting files, on a large table."""
    rows = bench.large_load_rows
    with serving(shape_of(rows), bench.workspace) as share, running_postgres() as database:
        yield from _arrow_figures(rows, _arrow_load(share, database))


def stock_load(bench: Bench) -> Figures:
    """Time RECORDs into target-postgres, with the settings of meltano.yml."""
    rows = bench.pipeline_rows
    with serving(shape_of(rows), bench.workspace) as share, running_postgres() as database:
        stock = _pipe(share, database, "target-postgres", batches=False)
    yield f"RECORDs into target-postgres, {rows:,} rows", _rate(rows, stock.seconds)


def _arrow_load(share: Share, database: Database) -> _Load:
    return _pipe(share, database, "target-postgres-arrow", batches=True)


def _arrow_figures(rows: int, result: _Load) -> Figures:
    yield (
        f"target-postgres-arrow, {rows:,} rows",
        (
            f"{_rate(rows, result.seconds)}; the loader peaks at {result.loader_megabytes:.0f} MB; "
            f"{result.waiting_bytes >> 20} MiB of files wait, of {MAX_WAITING_BYTES >> 20} allowed"
        ),
    )


def _pipe(share: Share, database: Database, loader: str, *, batches: bool) -> _Load:
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile() as log:
        folder = Path(name)
        (files := folder / "batches").mkdir()
        tap: dict[str, Any] = {
            "profile_path": str(share.profile_path),
            "ledger_path": str(folder / "ledger"),
            "tombstone_activation": "lowest",
        }
        if batches:
            encoding, storage = {"format": "arrow"}, {"root": str(files)}
            tap["batch_config"] = {"encoding": encoding, "storage": storage, "batch_size": 100_000}
        target = {"default_target_schema": SCHEMA, "hard_delete": True, "validate_records": False}
        (folder / "tap.json").write_text(json.dumps(tap))
        (folder / "target.json").write_text(json.dumps(target | database.settings))
        command = [BIN / "tap-atlassian-datalake", "--config", folder / "tap.json"]
        with (
            _watching_size(files) as sizes,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as source,
        ):
            command = ["env", "PGTZ=UTC", BIN / loader, "--config", folder / "target.json"]
            usage = run(command, stdin=source.stdout)
        if source.returncode:
            log.seek(0)
            sys.exit(f"The tap failed:\n{log.read().decode()[-4000:]}")
    source_files = ds.dataset(list(share.folder.glob("*.parquet")))
    live = source_files.count_rows(~ds.field("envelope_fields_is_tombstone"))
    (copied,) = database.query(f"SELECT count(*) FROM {SCHEMA}.issues")  # noqa: S608
    require_rows(loader, copied["count"], live)
    return _Load(usage.wall_seconds, usage.peak_megabytes, max(sizes))


@contextmanager
def _watching_size(folder: Path) -> Iterator[list[int]]:
    sizes, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                sizes.append(sum(entry.stat().st_size for entry in entries))

    threading.Thread(target=watch).start()
    try:
        yield sizes
    finally:
        done.set()


def _dump(database: Database, file: Any) -> str:
    """Write the share's columns to a file in binary COPY format, and return their definitions."""
    statement = f"COPY {SCHEMA}.issues ({', '.join(COLUMNS)}) TO STDOUT (FORMAT binary)"
    with database.connect() as connection, connection.cursor().copy(statement) as copy:
        file.writelines(copy)
    found = database.query(
        "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'issues'"
    )
    types = {column["column_name"]: column["data_type"] for column in found}
    return ", ".join(f"{name} {types[name]}" for name in COLUMNS)


def _bare_copy(database: Database, definition: str, file: Any) -> float:
    """Time a COPY of ready-made bytes, which measures the server alone."""
    database.query(f"CREATE TABLE issues ({definition}, PRIMARY KEY ({_KEY}))")
    file.seek(0)
    started = time.perf_counter()
    with (
        database.connect() as connection,
        connection.cursor().copy("COPY issues FROM STDIN (FORMAT binary)") as copy,
    ):
        while block := file.read(_COPY_BLOCK_BYTES):
            copy.write(block)
            # Otherwise libpq would queue the file, and spend its time moving the queue.
            while connection.pgconn.flush():
                select.select([], [connection], [])
    return time.perf_counter() - started


def _rate(rows: int, seconds: float) -> str:
    return f"{seconds:.1f} s, {rows / seconds:,.0f} rows a second"
