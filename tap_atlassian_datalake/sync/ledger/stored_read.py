"""Stores in a ledger how far its last read came, for a `--verify` that is given no state."""

from dataclasses import replace
from datetime import datetime

from tap_atlassian_datalake.parsing import parse_timestamp
from tap_atlassian_datalake.sync.bookmark import Bookmark, Cursor, Delivered, History
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.segments import Footer


def with_bookmark(footer: Footer, done: Bookmark) -> Footer:
    """Add a finished read to a footer. Nothing that a quiet run changes is stored."""
    last_read = {
        "delivered": " ".join(sorted(done.delivered.files)),
        "delivered_since": _text(done.delivered.since),
        "file_list": done.history.file_list,
    }
    return replace(footer, bookmark=_text(done.cursor.value), last_read=last_read)


def sequence(ledger: Ledger) -> int:
    """Give the ledger's last write before those of a repair or of an unfinished read."""
    return max((segment.last for segment in ledger.segments if segment.is_sorted), default=0)


def bookmark(ledger: Ledger) -> Bookmark:
    """Give what is known of the bookmark as of that write."""
    footers = [segment.footer for segment in ledger.segments if segment.is_sorted]
    footer = footers[-1] if footers else Footer()
    last_read = footer.last_read or {}
    files = frozenset(last_read.get("delivered", "").split())
    return Bookmark(
        Cursor(value=_moment(footer.bookmark)),
        delivered=Delivered(files, _moment(last_read.get("delivered_since"))),
        history=History(file_list=last_read.get("file_list")),
    )


def _text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None


def _moment(text: str | None) -> datetime | None:
    return parse_timestamp(text) if text else None
