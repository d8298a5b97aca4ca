"""What a user would write in place of the tap. These run in an environment of their own.

Each takes a profile, a destination, a working folder, and `first` or `second`. A destination is a
PostgreSQL address or a DuckDB file's path. A second run takes only the rows that are stamped after
the copy's newest, so it would miss a late row, or one that left with no tombstone.
"""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

KEY = ("workspace_id", "envelope_fields_resource_ari_value")
STAMP = "row_refreshed_at"
TOMBSTONE = "envelope_fields_is_tombstone"
_PARALLEL_DOWNLOADS = 4


def download(profile_path: str, folder: str) -> list[str]:
    """Download the table's files, and return their paths."""
    profile = json.loads(Path(profile_path).read_text())
    url = f"{profile['endpoint']}/shares/share/schemas/jira/tables/issues/query"
    headers = {
        "Authorization": f"Bearer {profile['bearerToken']}",
        "Content-Type": "application/json",
    }
    with urlopen(Request(url, b"{}", headers)) as reply:
        files = [line["file"] for line in map(json.loads, reply) if "file" in line]

    def fetch(file: dict[str, str]) -> str:
        path = Path(folder, f"{file['id']}.parquet")
        with urlopen(file["url"]) as reply, path.open("wb") as saved:
            shutil.copyfileobj(reply, saved, 1024 * 1024)
        return str(path)

    with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as threads:
        return list(threads.map(fetch, files))
