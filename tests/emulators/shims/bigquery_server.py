"""Run bqemulator: `bigquery_server.py PROJECT REST_PORT GRPC_PORT`.

Its own command downloads DuckDB's spatial and avro extensions as it starts. Neither is needed.
"""

import sys

from bqemulator.cli import main
from bqemulator.storage.engine import DuckDBEngine
from offline_duckdb import forbid_downloads

forbid_downloads()
DuckDBEngine._load_spatial = lambda _: None  # noqa: SLF001
DuckDBEngine._load_format_extensions = lambda _: None  # noqa: SLF001
project, rest_port, grpc_port = sys.argv[1:]
sys.argv[1:] = [
    *("start", "--project", project, "--log-level", "warning"),
    *("--rest-host", "127.0.0.1", "--rest-port", rest_port),
    *("--grpc-host", "127.0.0.1", "--grpc-port", grpc_port),
]
main()
