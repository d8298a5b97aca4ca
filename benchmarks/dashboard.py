"""The size of the dashboard's file, for marts that are made directly by SQL in DuckDB."""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.measures import Bench, Figures
from benchmarks.processes import BIN
from tests.dashboard.marts import make_marts
from tests.e2e.packages import run


def dashboard(bench: Bench) -> Figures:
    """Write the page for the same issues in few projects and in many, with two years of history."""
    for projects in (40, 2000):
        with tempfile.TemporaryDirectory(dir=bench.workspace) as name:
            folder = Path(name)
            make_marts(
                folder / "copy.duckdb", projects=projects, issues=bench.mart_issues, labels=2000
            )
            config = {"demo": True, "copy_url": "duckdb:///copy.duckdb"}
            (folder / "tap.json").write_text(json.dumps(config))
            flags = ("--config", "tap.json", "--dashboard", "page.html", "--json")
            started = time.perf_counter()
            report = run(BIN / "tap-atlassian-datalake", *flags, cwd=folder).ok().json
            seconds = time.perf_counter() - started
            megabytes = (folder / "page.html").stat().st_size / 1e6
        choices = f"{report['projects']:,} projects and {report['slices']:,} slices"
        yield (
            f"`--dashboard`, {bench.mart_issues:,} issues in {projects:,} projects",
            f"{megabytes:.1f} MB in {seconds:.0f} s, with {choices} to choose from",
        )
