"""The ways a run fails, and the rule that keeps secrets out of what it says."""

import re

_QUERY_STRING = re.compile(r"""\?[^\s"'<>?]*=[^\s"'<>]*""")
_LONGEST_QUOTE = 200
# Masking a shorter secret would mangle ordinary words, and would hide nothing.
_SHORTEST_SECRET = 6
_secrets: set[str] = set()


def keep_secret(secret: str) -> None:
    """Mask this text in every later error, as a server may echo what it was sent."""
    if len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)


def redact(text: str) -> str:
    """Remove known secrets, and the query strings that make a link signed."""
    for secret in tuple(_secrets):
        text = text.replace(secret, "<secret>")
    return _QUERY_STRING.sub("", text)


def quoted(value: object) -> str:
    """Show a value from outside in an error, cut to a readable length."""
    text = redact(repr(value))
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


class TapError(Exception):
    """An expected failure. Its message is one line: the cause, then the next step."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(redact(message).split()))


class RunError(TapError):
    """No table can go on, so the run stops at once."""

    # The stream that was being synced, if any.
    stream: str | None = None


class SettingsError(RunError):
    """The settings, profile or catalog cannot be used."""


class StateError(RunError):
    """The saved state cannot be read."""


class CredentialsError(RunError):
    """The credentials have expired, or the server refused them."""


class OutputError(RunError):
    """The pipe closed, or a disk or batch store refused a write."""


class TableError(TapError):
    """One table cannot be copied. The others go on."""


class TransientError(TableError):
    """A request failed in a way that asking again may cure."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class SnapshotMovedError(TableError):
    """The table changed under a read, which must be planned again."""


class DuplicateKeyError(TableError):
    """Different rows share a key, and nothing says which is newer."""


class Stopped(BaseException):
    """A signal asked the run to end. Like KeyboardInterrupt, it passes `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
