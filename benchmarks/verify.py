"""Measures `--verify` and `check_copy` against PostgreSQL."""

import json
import statistics
import sys
import tempfile

from benchmarks.database import running_postgres
from benchmarks.measures import Bench, Figures, require_rows, shape_of
from benchmarks.processes import run, run_tap, serving

_SMALL_TABLE_ROWS = 10_000
_KEY = "workspace_id, envelope_fields_resource_ari_value"


def verify(bench: Bench) -> Figures:
    """Time `--verify` on an exact copy and on a wholly different one, against a bare read."""
    rows = bench.verify_rows
    with serving(shape_of(rows), bench.workspace) as share, running_postgres() as database:
        url = "postgresql://{user}@{host}:{port}/{database}".format(**database.settings)
        helper = (sys.executable, "-m", "benchmarks.bare_copy")
        live = int(run([*helper, "fill", share.folder, url]).tail)
        bare = run([*helper, "read", share.folder, url])
        require_rows("The bare read", int(bare.tail), rows + live)
        yield (
            f"Reading the files and the copy bare, {rows:,} rows",
            f"{bare.wall_seconds:.1f} s; {bare.cpu_seconds:.1f} s of CPU",
        )
        for schema, different in {"exact": 0, "damaged": live}.items():
            settings = {"copy_url": url, "copy_schema": schema}
            usage = run_tap(share, "--verify", "--json", exit_code=int(different > 0), **settings)
            (table,) = json.loads(usage.tail)["streams"]
            found = [table[name] for name in ("rows", "missing", "extra", "different")]
            if found != [live, 0, 0, different]:
                sys.exit(f"--verify misjudged the {schema} copy: {found}")
            seconds = usage.wall_seconds
            yield (
                f"--verify, {rows:,} rows, {different:,} of them different",
                (
                    f"{seconds:.1f} s, {rows / seconds:,.0f} rows a second; "
                    f"{seconds / bare.wall_seconds:.1f} times the bare read; "
                    f"{usage.cpu_seconds:.1f} s of CPU; {usage.peak_megabytes:.0f} MB"
                ),
            )


def check_copy(bench: Bench) -> Figures:
    """Time the check of a sound copy within quiet runs, for a small table and a large one."""
    for rows in (_SMALL_TABLE_ROWS, bench.verify_rows):
        with (
            serving(shape_of(rows), bench.workspace) as share,
            running_postgres() as database,
            tempfile.TemporaryDirectory() as folder,
        ):
            url = "postgresql://{user}@{host}:{port}/{database}".format(**database.settings)
            run([sys.executable, "-m", "benchmarks.bare_copy", "fill", share.folder, url])
            database.query(f"ALTER TABLE exact.issues ADD PRIMARY KEY ({_KEY})")
            settings = {"ledger_path": folder, "copy_url": url, "copy_schema": "exact"}
            state, times = run_tap(share, **settings).state, []
            for _ in range(3 * bench.repeats):
                program = (sys.executable, "-m", "benchmarks.timed_check")
                usage = run_tap(share, program=program, state=state, check_copy=True, **settings)
                require_rows("a quiet run", usage.records, 0)
                times.append(json.loads(usage.tail.splitlines()[-1]))
        table, connection = (
            1000 * statistics.median(column) for column in zip(*times, strict=True)
        )
        yield (
            f"`check_copy`, {rows:,} rows",
            f"{table:.0f} ms a table; {connection:.0f} ms to connect, once a run",
        )
