"""Generates and serves one share, in its own process so that its cost is not measured.

It prints the share's profile, and serves until its standard input closes. Each line there names a
change to make.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.dataset import COLUMNS, edited, increment, write_table
from tap_atlassian_datalake.demo.envelope import STAMP
from tap_atlassian_datalake.demo.loopback import Reply, Request
from tap_atlassian_datalake.demo.parquet import parquet_bytes, statistics
from tap_atlassian_datalake.demo.server import SharingServer
from tap_atlassian_datalake.demo.snapshot import (
    DataFile,
    Snapshot,
    TableName,
    metadata_action,
    protocol_action,
    struct_type,
)
from tap_atlassian_datalake.demo.storage import STORAGE_ROOT


class _SlowServer(SharingServer):
    api_delay = 0.0
    storage_delay = 0.0

    def respond(self, request: Request) -> Reply:
        time.sleep(self.storage_delay if request.segments[0] == STORAGE_ROOT else self.api_delay)
        return super().respond(request)


def _snapshot(folder: Path, copies: int) -> Snapshot:
    files = [
        DataFile(path.stem, path, stats=json.loads(path.with_suffix(".json").read_text()))
        for path in sorted(folder.glob("*.parquet"))
    ]
    listed = [replace(file, id=f"{file.id}-{copy}") for copy in range(copies) for file in files]
    return Snapshot(
        1, protocol_action(), metadata_action(folder.name, struct_type(COLUMNS)), listed
    )


def _changed(snapshot: Snapshot, how: str) -> Snapshot:
    if how == "edit":
        files = [
            replace(file, id=f"{file.id}-edited", content=edited(file.content))
            for file in snapshot.files
        ]
    else:
        rows = increment(snapshot.files[0].content)
        stats = statistics(rows, [STAMP])
        files = [*snapshot.files, DataFile("increment", parquet_bytes(rows), stats=stats)]
    return replace(snapshot, version=snapshot.version + 1, files=files)


def main() -> None:
    """Serve the share that the arguments describe."""
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for name in ("rows", "files", "words", "tables", "copies"):
        parser.add_argument(f"--{name}", type=int)
    for name in ("api_delay", "storage_delay"):
        parser.add_argument(f"--{name}", type=float)
    parser.add_argument("--name")
    shape = parser.parse_args()
    write_table(shape.folder, shape.rows, shape.files, shape.words)
    snapshot = _snapshot(shape.folder, shape.copies)
    names = [shape.name, *(f"issues_{number}" for number in range(1, shape.tables))]
    server = _SlowServer({TableName("share", "jira", name): lambda: snapshot for name in names})
    server.api_delay, server.storage_delay = shape.api_delay, shape.storage_delay
    with server.running():
        print(json.dumps(server.profile), flush=True)
        for command in sys.stdin:
            snapshot = _changed(snapshot, command.strip())
            print(flush=True)


if __name__ == "__main__":
    main()
