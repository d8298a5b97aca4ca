"""The ledger: a record of each key that was sent to the target, with a fingerprint of its row.

The rest of the tap sees it only as a `Tracker`. docs/architecture.md states its invariants.

| Module | Job |
|---|---|
| `tracker` | Implements `Tracker` for one table, with a ledger for each alias |
| `changes` | Compares one read's rows with a ledger, and finds the keys that have left |
| `ledger` | Appends entries to one ledger, marks them for resending, and compacts them |
| `buffer` | Writes changes to a ledger before their rows are sent |
| `skipping` | Lets a whole read skip the files that it has seen, and checks them |
| `alias_files`, `seen_files` | Hold and store a summary of each of those files |
| `siblings` | Deals with the other ledgers in the same folder |
| `sampling`, `stored_read` | Keep what `check_copy` and `--verify` need to know |
| `entries`, `fingerprints` | Turn rows into entries, and say what an entry means |
| `index`, `merge` | Search and sort entries |
| `segments`, `folder` | Store entries as Parquet files, on local disk or S3 |
"""

from tap_atlassian_datalake.sync.ledger.tracker import LedgerTracker

__all__ = ["LedgerTracker"]
