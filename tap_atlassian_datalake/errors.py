"""The tap's exceptions, and the redaction that keeps secrets out of their messages."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

_QUERY_STRING = re.compile(r"""\?[^\s"'<>?]*=[^\s"'<>]*""")
_SECRET_PATTERNS = (
    # A link's signature, when it appears without its link or percent-encoded inside another link.
    re.compile(
        r"""((?:signature|credential|security-token|\bsig)(?:=|%3D))[^\s"'<>]+""", re.IGNORECASE
    ),
    # A secret in a profile that was pasted into the wrong place, and so never met `keep_secret`.
    re.compile(r"""((?:bearerToken|clientSecret|password)\\?["']\s*:\s*\\?["'])[^"']+"""),
    # A proxy's password.
    re.compile(r"(://)[^\s/]+(?=@)"),
)
_LONGEST_QUOTE = 200
_LONGEST_MESSAGE = 600
# Masking a shorter secret would mangle ordinary words, and would hide nothing.
_SHORTEST_SECRET = 6
_secrets: set[str] = set()


def keep_secret(secret: str) -> None:
    """Register a secret for `redact` to mask, since a server may echo what it was sent."""
    if len(secret) >= _SHORTEST_SECRET:
        _secrets.update((secret, quote(secret, safe=""), json.dumps(secret)[1:-1]))


def redact(text: str) -> str:
    """Mask the secrets in a text, and remove query strings, which hold links' signatures."""
    # Longest first, as one secret may hold another.
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = text.replace(secret, "<secret>")
    text = _QUERY_STRING.sub("", text)
    for pattern in _SECRET_PATTERNS:
        text = pattern.sub(r"\1<secret>", text)
    return text


def excerpt(text: str, longest: int = _LONGEST_MESSAGE) -> str:
    """Redact a text from outside the tap, and cut it to a readable length.

    Redaction comes first, because a secret that was cut in half would not be recognized.
    """
    text = redact(text)
    return text if len(text) <= longest else f"{text[:longest]}..."


def quoted(value: object) -> str:
    """Return a value's repr for use in an error, redacted and cut to a readable length."""
    return excerpt(repr(value), _LONGEST_QUOTE)


class TapError(Exception):
    """An expected failure. Its message is one line: the cause, then the next step."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(redact(message).split()))


class RunError(TapError):
    """A failure that affects every table, so the run stops at once."""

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
    """A failure of one table. The run goes on with the other tables."""


class TransientError(TableError):
    """A request failed, and may succeed if it is retried."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class SnapshotMovedError(TableError):
    """The table changed while it was being read, so the read must be planned again."""


class Stopped(BaseException):
    """A signal asked the run to end. As with KeyboardInterrupt, `except Exception` misses it."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


@contextmanager
def working_on(stream: str) -> Iterator[None]:
    """Attach the stream's name to any `RunError` that the block raises.

    An OSError is reported as a failure of the temporary folder.
    """
    try:
        yield
    except RunError as error:
        error.stream = stream
        raise
    except OSError as error:
        failure = OutputError(
            f"cannot use the temporary folder: {error.strerror or error}. "
            "Free some space there, or set TMPDIR to a larger one."
        )
        failure.stream = stream
        raise failure from None
