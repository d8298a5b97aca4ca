"""Refuses a read that would remove much of a table, as when a share was emptied by mistake."""

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sync.ledger import LedgerRead

# By default, this many rows may always leave with no tombstone, and so may half of a table.
FEW_DEPARTURES = 1000
_ALLOW_ONCE = (
    "Nothing was removed. If the share is right, allow it for one run: "
    "TAP_ATLASSIAN_DATALAKE_MAX_REMOVAL_PERCENT=100 meltano run ..., or without Meltano, "
    "set `max_removal_percent` to 100."
)


def require_few_removals(ledger: LedgerRead, settings: Settings) -> None:
    """Fail the table before any row, because a tombstone erases its row as soon as it is sent."""
    limit = settings.max_removal_percent
    if limit is None:
        departed = ledger.count_departures()
        if departed > FEW_DEPARTURES and 2 * departed > (live := ledger.count_live_rows()):
            raise TableError(
                f"the read would remove {departed:,} of its {live:,} live rows, and the share has "
                f"no tombstone for them. {_ALLOW_ONCE}"
            )
        return
    removed = ledger.count_removals()
    if removed and 100 * min(removed, live := ledger.count_live_rows()) > limit * live:
        raise TableError(
            f"the read would remove {min(removed, live):,} of its {live:,} live rows, which is "
            f"more than `max_removal_percent` ({limit:g}). {_ALLOW_ONCE}"
        )
