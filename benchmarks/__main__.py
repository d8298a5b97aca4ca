"""Runs the measures and prints them as a Markdown table."""

import argparse
import compileall
import os
import pkgutil
import platform
import sysconfig
import tempfile
from pathlib import Path

from benchmarks import measures

# Each measure is imported just before it runs. Those with heavy imports come last, because a child
# process's reported peak memory is never less than its parent's.
MEASURES = {
    "cpu": "cpu:cpu",
    "short-text": "cpu:short_text",
    "masks": "cpu:masks",
    "memory": "measures:memory",
    "latency": "measures:latency",
    "planning": "measures:planning",
    "ledger": "ledger:ledger",
    "large-ledger": "ledger:large_ledger",
    "first-load": "release:first_load",
    "later-runs": "release:later_runs",
    "whole-read": "whole_reads:whole_read",
    "many-files": "whole_reads:many_files",
    "verify": "verify:verify",
    "check-copy": "verify:check_copy",
    "warehouse-verify": "warehouses:warehouse_verify",
    "postgres-load": "load:postgres_load",
    "duckdb-load": "load:duckdb_load",
    "large-load": "load:large_load",
    "record-load": "load:record_load",
    "workers": "workers:workers",
    "postgres-workers": "workers:postgres_workers",
    "others-rows": "workers:others_rows",
    "pipeline": "pipeline:pipeline",
    "marts": "marts:marts",
    "duckdb-marts": "marts:duckdb_marts",
    "dashboard": "dashboard:dashboard",
    "churn": "churn:churn",
    "s3-requests": "s3_requests:s3_requests",
}


def main() -> None:
    """Run the measures that the command line names, or all."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=MEASURES, help="may be repeated")
    parser.add_argument("--workspace", type=Path, help="a folder that keeps the generated shares")
    parser.add_argument("--cpu-rows", type=int, default=1_000_000)
    parser.add_argument(
        "--cpu-words", type=int, default=measures.START_UP.words, help="mean words in a description"
    )
    parser.add_argument("--large-rows", type=int, default=10_000_000)
    parser.add_argument("--load-rows", type=int, default=1_000_000)
    parser.add_argument("--verify-rows", type=int, default=5_000_000, help="also of check-copy")
    parser.add_argument("--many-files", type=int, default=100_000)
    parser.add_argument("--row-microseconds", type=int, default=300, help="of workers' loader")
    parser.add_argument("--release", default="d128755", help="the commit to compare the tap with")
    parser.add_argument("--memory-rows", type=int, default=4_000_000)
    parser.add_argument("--pipeline-rows", type=int, default=100_000, help="also of record-load")
    parser.add_argument("--mart-issues", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median")
    sizes = vars(parser.parse_args())
    chosen = sizes.pop("only") or MEASURES
    # Each program must find its imports compiled, as it does where users run it.
    for folder in (
        Path(__file__).parents[1] / "tap_atlassian_datalake",
        sysconfig.get_path("purelib"),
    ):
        compileall.compile_dir(folder, quiet=2)
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| Measure | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        workspace = Path(sizes.pop("workspace") or temporary).resolve()
        workspace.mkdir(parents=True, exist_ok=True)
        bench = measures.Bench(workspace, **sizes)
        for name, measure in MEASURES.items():
            if name in chosen:
                for subject, result in pkgutil.resolve_name(f"benchmarks.{measure}")(bench):
                    print(f"| {subject} | {result} |", flush=True)


if __name__ == "__main__":
    main()
