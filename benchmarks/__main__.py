"""Runs the measures and prints them as a Markdown table."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import cpu, measures


def _pipeline(bench: measures.Bench) -> measures.Figures:
    # Imported last: its imports would count towards the peak memory of every later process.
    from benchmarks.pipeline import pipeline

    return pipeline(bench)


MEASURES = {
    "cpu": cpu.cpu,
    "memory": measures.memory,
    "latency": measures.latency,
    "planning": measures.planning,
    "pipeline": _pipeline,
}


def main() -> None:
    """Run the measures that the command line names, or all."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=MEASURES, help="may be repeated")
    parser.add_argument("--cpu-rows", type=int, default=1_000_000)
    parser.add_argument(
        "--cpu-words", type=int, default=measures.START_UP.words, help="mean words in a description"
    )
    parser.add_argument("--memory-rows", type=int, default=4_000_000)
    parser.add_argument("--pipeline-rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median")
    sizes = vars(parser.parse_args())
    chosen = sizes.pop("only") or MEASURES
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| Measure | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as workspace:
        bench = measures.Bench(Path(workspace), **sizes)
        for name, measure in MEASURES.items():
            if name in chosen:
                for subject, result in measure(bench):
                    print(f"| {subject} | {result} |", flush=True)


if __name__ == "__main__":
    main()
