"""Generates and serves one share, in its own process so that its cost is not measured.

It prints the share's profile, and serves until its standard input closes. Each line there names a
change to make, or asks for the `requests` or `downloads` so far, or for the table's `totals`.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.changes import CHANGES
from benchmarks.dataset import COLUMNS, tiny_files, totals, write_table
from tap_atlassian_datalake.demo.envelope import METADATA_COLUMNS
from tap_atlassian_datalake.demo.loopback import Reply, Request
from tap_atlassian_datalake.demo.server import SharingServer
from tap_atlassian_datalake.demo.snapshot import (
    DataFile,
    Snapshot,
    TableName,
    metadata_action,
    protocol_action,
    size_of,
    struct_type,
)
from tap_atlassian_datalake.demo.storage import STORAGE_ROOT


class _Server(SharingServer):
    """Delays its replies, and notes each request and the size of each download."""

    api_delay = 0.0
    storage_delay = 0.0
    downloads: list[int]
    request_paths: list[object]

    def respond(self, request: Request) -> Reply:
        self.request_paths.append(request.segments)
        is_download = request.segments[0] == STORAGE_ROOT
        time.sleep(self.storage_delay if is_download else self.api_delay)
        reply = super().respond(request)
        if is_download:
            self.downloads.append(int(reply.headers["Content-Length"]))
        return reply


def _snapshot(shape: argparse.Namespace) -> Snapshot:
    if shape.tiny_files:
        columns, listed = METADATA_COLUMNS, list(tiny_files(shape.tiny_files))
    else:
        write_table(shape.folder, shape.rows, shape.files, shape.words)
        files = [
            DataFile(path.stem, path, stats=json.loads(path.with_suffix(".json").read_text()))
            for path in sorted(shape.folder.glob("*.parquet"))
        ]
        columns = COLUMNS
        listed = [replace(f, id=f"{f.id}-{copy}") for copy in range(shape.copies) for f in files]
    metadata = metadata_action(shape.folder.name, struct_type(columns))
    return Snapshot(1, protocol_action(), metadata, listed)


def _changed(snapshot: Snapshot, how: str) -> Snapshot:
    files = CHANGES[how](snapshot.files)
    features = {"deletionVectors" for file in files if file.deletion_vector}
    return Snapshot(snapshot.version + 1, protocol_action(features), snapshot.metadata, files)


def main() -> None:
    """Serve the share that the arguments describe."""
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for name in ("rows", "files", "words", "tables", "copies", "tiny_files"):
        parser.add_argument(f"--{name}", type=int)
    for name in ("api_delay", "storage_delay"):
        parser.add_argument(f"--{name}", type=float)
    parser.add_argument("--name")
    shape = parser.parse_args()
    snapshot = _snapshot(shape)
    names = [shape.name, *(f"issues_{number}" for number in range(1, shape.tables))]
    server = _Server({TableName("share", "jira", name): lambda: snapshot for name in names})
    server.api_delay, server.storage_delay = shape.api_delay, shape.storage_delay
    server.downloads, server.request_paths = [], []
    with server.running():
        print(json.dumps(server.profile), flush=True)
        for command in map(str.strip, sys.stdin):
            if command == "downloads":
                reply, server.downloads = [len(server.downloads), sum(server.downloads)], []
            elif command == "requests":
                reply, server.request_paths = len(server.request_paths), []
            elif command == "totals":
                reply = totals([file.content for file in snapshot.files])
            else:
                old, snapshot = {file.id for file in snapshot.files}, _changed(snapshot, command)
                reply = sum(size_of(file.content) for file in snapshot.files if file.id not in old)
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
