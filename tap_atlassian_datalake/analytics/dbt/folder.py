"""Writes the project's files, and never overwrites one that the user edited or added."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.parsing import parse_saved_object

# Each file that was written, with a digest by which to tell that it has been edited since.
MANIFEST = ".generated.json"


class Folder:
    """The project's folder, which need not exist yet."""

    def __init__(self, root: Path) -> None:
        self._root = root
        try:
            self._written = parse_saved_object(self.read(MANIFEST) or "{}")
        except ValueError as error:
            raise OutputError(
                f"{root / MANIFEST} cannot be read: {error}. Restore it, or give a new folder."
            ) from None

    def read(self, path: str) -> bytes | None:
        """Return a file's content, unless it is missing."""
        try:
            return (self._root / path).read_bytes()
        except FileNotFoundError:
            return None

    def edited(self, path: str) -> bytes | None:
        """Return a file's content, unless it is missing or still as it was written."""
        content = self.read(path)
        return None if content is None or _digest(content) == self._written.get(path) else content

    def generated_files(self) -> Iterator[tuple[str, bytes]]:
        """Yield the path and present content of each generated file that is still there."""
        for path in filter(self._is_inside, self._written):
            if (content := self.read(path)) is not None:
                yield path, content

    def write(self, files: Mapping[str, str], *, user_file: str) -> list[str]:
        """Make the folder hold these files, and name the edited files that were kept instead.

        `user_file` is meant to be edited, and may be there before the first run.
        """
        contents = {path: text.encode() for path, text in files.items()}
        stale = [path for path in self._written if path not in files and self._is_inside(path)]
        kept = [
            path
            for path in (*files, *stale)
            if (found := self.edited(path)) is not None
            # Were the user's file recorded as generated, the next run would discard its choices.
            and (path == user_file or found != contents.get(path))
        ]
        if foreign := [path for path in kept if path not in self._written and path != user_file]:
            raise OutputError(
                f"{self._root / foreign[0]} was not written by --dbt, so nothing was changed. "
                "Give a folder of its own, which your dbt project can take as a local package."
            )
        manifest = {path: _digest(content) for path, content in contents.items()}
        manifest |= {path: self._written.get(path, "") for path in kept}
        contents[MANIFEST] = f"{json.dumps(manifest, indent=2, sort_keys=True)}\n".encode()
        for path in set(stale).difference(kept):
            (self._root / path).unlink(missing_ok=True)
        for path, content in contents.items():
            if path not in kept:
                (self._root / path).parent.mkdir(parents=True, exist_ok=True)
                (self._root / path).write_bytes(content)
        self._written = manifest
        return [path for path in kept if path != user_file]

    def _is_inside(self, path: str) -> bool:
        return (self._root / path).resolve().is_relative_to(self._root.resolve())


def _digest(content: bytes) -> str:
    # Git may change line endings, which is no edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
