import json

import delta_sharing
import pytest


@pytest.fixture
def official_client(tmp_path):
    """A function that reads a server's table with `load_as_pandas`."""

    def read(server, table, **options):
        (name,) = (name for name in server.tables if name.table == table)
        profile = tmp_path / "credentials.share"
        profile.write_text(json.dumps(server.profile))
        return delta_sharing.load_as_pandas(f"{profile}#{'.'.join(name)}", **options)

    return read
