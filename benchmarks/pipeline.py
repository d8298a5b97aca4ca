"""Measures `meltano run` into PostgreSQL, by each route that meltano.yml offers."""

import shlex
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.database import SCHEMA, checksum, running_postgres
from benchmarks.dataset import COLUMNS
from benchmarks.measures import START_UP, Bench, Figures, shape_of
from benchmarks.processes import Shape, serving
from tests.e2e.packages import build_wheel
from tests.e2e.project import (
    ARROW_LOADER,
    ARROW_TAP,
    POSTGRES,
    TAP,
    Project,
    declared_plugin,
    project_file,
)

# Each route's extractor and loader.
_ROUTES = {
    "RECORDs": (TAP, POSTGRES),
    "Arrow batches": (ARROW_TAP, ARROW_LOADER),
}


def installed_project(folder: Path) -> Project:
    """Install meltano.yml's plugins, with the tap from its wheel."""
    wheel, definition = build_wheel(folder / "dist"), project_file()
    declared_plugin(definition, TAP)["pip_url"] = shlex.quote(str(wheel))
    declared_plugin(definition, ARROW_LOADER)["pip_url"] = shlex.quote(f"{wheel}[postgres]")
    installed = Project(folder, definition)
    installed.meltano("install").ok()
    return installed


def pipeline(bench: Bench) -> Figures:
    """Time a first load by each route, and check that all routes load the same rows."""
    with tempfile.TemporaryDirectory() as name, running_postgres() as server:
        folder = Path(name)
        installed = installed_project(folder)

        def load(route: str, shape: Shape) -> tuple[float, object]:
            extractor, loader = _ROUTES[route]
            database = server.create_another()
            project = installed.copy(folder / database.name)
            project.configure(loader, **database.settings, default_target_schema=SCHEMA)
            with serving(shape, bench.workspace) as share:
                project.configure(TAP, profile_path=str(share.profile_path))
                started = time.perf_counter()
                project.meltano("run", extractor, loader).ok()
                return time.perf_counter() - started, checksum(database, ", ".join(COLUMNS))

        # A plugin's first run compiles its imports.
        load("RECORDs", START_UP)
        load("Arrow batches", START_UP)
        rows, results = bench.pipeline_rows, set()
        for route in _ROUTES:
            seconds, result = load(route, shape_of(rows))
            results.add(result)
            if len(results) > 1:
                sys.exit(f"{route} loaded other rows than RECORDs did")
            yield f"`meltano run`, {route}, {rows:,} rows", f"{seconds:.1f} s with start-up"
