"""The ledger: a record of each key that was sent to the target, with a fingerprint of its row.

The rest of the tap sees only the names below. docs/architecture.md states the invariants.

| Module | Job |
|---|---|
| `interface` | The view, the session and the read, as they are for a table with no ledger |
| `view`, `session`, `read` | The same with one. Each alias has a ledger of its own |
| `stream_ledgers`, `siblings` | Find a job's ledgers, and deal with the others |
| `repair` | Marks keys for `--verify --repair` |
| `changes` | Compares one read's rows with a ledger, and finds the keys that have left |
| `ledger` | Appends entries to one ledger, marks them for resending, and compacts them |
| `buffer` | Writes changes to a ledger before their rows are sent |
| `skipping` | Lets a whole read skip the files that it has seen, and checks them |
| `alias_files`, `seen_files` | Hold and store a summary of each of those files |
| `sampling`, `stored_read` | Keep what `check_copy` and `--verify` need to know |
| `entries`, `fingerprints` | Turn rows into entries, and say what an entry means |
| `index`, `merge` | Search and sort entries |
| `segments`, `folder` | Store entries as Parquet files, in any of the stores |
"""

from tap_atlassian_datalake.sync.ledger.interface import (
    DamagedLedgerError,
    LedgerRead,
    LedgerSession,
    LedgerView,
)
from tap_atlassian_datalake.sync.ledger.repair import mark_in_every_ledger
from tap_atlassian_datalake.sync.ledger.view import open_ledger, uses_ledger

__all__ = [
    "DamagedLedgerError",
    "LedgerRead",
    "LedgerSession",
    "LedgerView",
    "mark_in_every_ledger",
    "open_ledger",
    "uses_ledger",
]
