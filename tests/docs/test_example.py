"""docs/example.md shows what the tap does. The page supplies both the input and the answers."""

import json
import re
from datetime import datetime
from fnmatch import fnmatchcase
from string import ascii_uppercase

import pyarrow.parquet as pq

from tests.docs.pages import code_blocks, page, tables
from tests.support.process import run_tap_inline
from tests.support.target import Target

STREAM, ID = "jira_project", "envelope_fields_resource_ari_value"
COLUMNS = {
    "workspace_id": "string",
    ID: "string",
    "name": "string",
    "row_refreshed_at": "timestamp",
    "envelope_fields_is_tombstone": "boolean",
}
# As docs/reference/ledger-format.md gives them.
DELETES = {2: "deleted by the share's tombstone", 3: "deleted by the tap's tombstone"}


def utc(text):
    return datetime.fromisoformat(f"{text}+00:00")


def share_row(row_id, name, stamp, tombstone):
    values = ("site", row_id, name or None, utc(stamp), tombstone == "yes")
    return dict(zip(COLUMNS, values, strict=True))


def shortened(real, shown):
    """A value as the page shortens it: only the fields shown, and … for any text."""
    if isinstance(shown, dict):
        return {name: shortened(real[name], value) for name, value in shown.items()}
    if isinstance(shown, list):
        return [shortened(*pair) for pair in zip(real, shown, strict=True)]
    if isinstance(shown, str) and fnmatchcase(str(real), shown.replace("…", "*")):
        return shown
    return real


def ledger_entries(folder, letters):
    """Describe the newest entry of each id. `letters` names fingerprints as they first appear."""
    files = [pq.read_table(path) for path in folder.rglob("*.sorted.parquet")]
    entries = [entry for file in files for entry in file.to_pylist()]
    entries.sort(key=lambda entry: (entry["key_1"], entry["sequence"]))
    return {
        entry["key_1"].decode(): DELETES.get(entry["fingerprint"])
        or f"fingerprint {letters.setdefault(entry['fingerprint'], ascii_uppercase[len(letters)])}"
        for entry in entries
    }


def test_each_run_logs_sends_and_stores_what_the_page_shows(share, tmp_path):
    _, *runs = page("example.md").split("\n## Run ")
    folder = tmp_path / "ledger"
    config = share.config(ledger_path=str(folder))
    table = share.add_table(STREAM, COLUMNS, metadata_columns=False)
    target, letters = Target(hard_delete=True, honours_activation=False), {}
    assert len(runs) == 3

    for section in runs:
        share_rows, outcome = tables(section)
        (log,) = code_blocks(section, "text")
        messages, state = code_blocks(section, "json")
        table.overwrite([share_row(*cells) for cells in share_rows])
        now = utc(re.search(r"^At (\S+ \S+),", section, re.MULTILINE)[1])

        run = run_tap_inline(config, state=target.state, now=now).ok()
        target.load(run)

        assert [line for line in log.splitlines() if line not in run.stderr] == [], run.stderr
        sent = [message for message in run.messages if message["type"] not in {"SCHEMA", "STATE"}]
        shown = [json.loads(line) for line in messages.splitlines()]
        assert shortened(sent, shown) == shown
        bookmark = json.loads(state)
        assert shortened(run.state["bookmarks"][STREAM], bookmark) == bookmark
        assert ledger_entries(folder, letters) == {row_id: entry for row_id, entry, _ in outcome}
        copy = {row[ID]: row["name"] for row in target.rows(STREAM)}
        assert copy == {row_id: name for row_id, _, name in outcome if name}
