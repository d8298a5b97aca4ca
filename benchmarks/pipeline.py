"""`meltano run` into a real PostgreSQL, with the project's defaults and with `fast-load`."""

import sys
import time

from benchmarks.dataset import COLUMNS
from benchmarks.measures import START_UP, Bench, Figures, shape_of
from benchmarks.processes import Shape, serving
from tests.e2e.packages import build_wheel
from tests.e2e.postgres import running_postgres
from tests.e2e.project import POSTGRES, TAP, Project

_SCHEMA = "copy"
_ROW = f"ROW({', '.join(COLUMNS)}, _sdc_deleted_at)::text"
_CHECKSUM = f"SELECT count(*) AS rows, sum(hashtextextended({_ROW}, 0)) FROM {_SCHEMA}.issues"  # noqa: S608


def pipeline(bench: Bench) -> Figures:
    """Wall time of a first load in each environment, and whether the results are the same."""
    folder = bench.workspace / "meltano"
    folder.mkdir()
    installed = Project.install(folder, build_wheel(bench.workspace / "dist"))
    with running_postgres() as server:

        def load(environment: str, shape: Shape) -> tuple[float, object]:
            database = server.create_another()
            project = installed.copy(bench.workspace / database.name)
            project.configure(POSTGRES, **database.settings, default_target_schema=_SCHEMA)
            with serving(shape, bench.workspace) as share:
                project.configure(TAP, profile_path=str(share.profile_path))
                started = time.perf_counter()
                project.run(environment=environment)
                return time.perf_counter() - started, database.query(_CHECKSUM)

        # The first run compiles the plugins' imports.
        load("production", START_UP)
        rows, seconds, results = bench.pipeline_rows, {}, []
        for environment in ("production", "fast-load"):
            start_up, _ = load(environment, START_UP)
            seconds[environment], result = load(environment, shape_of(rows))
            results.append(result)
            rate = rows / (seconds[environment] - start_up)
            yield (
                f"`meltano run`, {environment}, {rows:,} rows",
                (
                    f"{seconds[environment]:.1f} s; {rate:,.0f} rows a second "
                    f"after {start_up:.1f} s of start-up"
                ),
            )
    if results[0] != results[1]:
        sys.exit(f"The two environments loaded different rows: {results}")
    ratio = seconds["production"] / seconds["fast-load"]
    yield "fast-load against production", f"{ratio:.1f} times faster, with identical rows"
