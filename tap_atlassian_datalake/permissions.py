"""Keeps what the tap writes from the other users of the machine, as it holds the share's data.

A folder with the setgid bit is shared on purpose, so its group may use what is written there.
"""

import stat
from pathlib import Path


def file_mode(folder: Path) -> int:
    """Return the mode for a new file in an existing folder."""
    return 0o660 if _is_shared(folder) else 0o600


def make_folder(path: Path) -> None:
    """Create a folder and its missing parents. A folder that exists is left as it is."""
    if path.is_dir():
        return
    make_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    if _is_shared(path.parent):
        # The umask would take the group's right to write from `mkdir`'s mode.
        path.chmod(0o770 | stat.S_ISGID)


def _is_shared(folder: Path) -> bool:
    return bool(folder.stat().st_mode & stat.S_ISGID)
