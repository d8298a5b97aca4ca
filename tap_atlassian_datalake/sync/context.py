"""What all the reads of one run share."""

from dataclasses import dataclass
from datetime import datetime

from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.client import SharingClient


@dataclass(frozen=True)
class RunContext:
    """The connection to the share, the settings, and the time at which the run started."""

    client: SharingClient
    settings: Settings
    started_at: datetime
