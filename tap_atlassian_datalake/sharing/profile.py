"""Reads and checks a profile: the share's credentials file, saved or pasted into a setting."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tap_atlassian_datalake.errors import CredentialsError, SettingsError, keep_secret
from tap_atlassian_datalake.parsing import parse_saved_object, parse_timestamp, unpadded
from tap_atlassian_datalake.settings import Settings

if TYPE_CHECKING:
    from delta_sharing.protocol import DeltaSharingProfile

logger = logging.getLogger(__name__)

NEW_CREDENTIALS = "Ask an organization admin to create new credentials for the data share."
EXPIRY_NOTICE = timedelta(days=14)
MAX_PROFILE_BYTES = 1024 * 1024

_REQUIRED_TEXT = {
    "bearer_token": {"bearer_token": "bearerToken"},
    "basic": {"username": "username", "password": "password"},
    "oauth_client_credentials": {"client_id": "clientId", "client_secret": "clientSecret"},
    "oauth_jwt_bearer_private_key_jwt": {"client_id": "clientId", "issuer": "issuer"},
}


@dataclass(frozen=True)
class Profile:
    """Where a share is, and how to sign in."""

    endpoint: str = field(repr=False)
    kind: str
    expires_at: datetime | None
    # delta-sharing's own repr shows the token.
    credentials: "DeltaSharingProfile" = field(repr=False)

    def require_unexpired(self, now: datetime) -> None:
        """Refuse expired credentials, and warn of those that expire soon."""
        if self.expires_at is None:
            return
        when = self.expires_at.isoformat(timespec="seconds")
        if self.expires_at <= now:
            raise CredentialsError(
                f"the profile's credentials expired at {when}. {NEW_CREDENTIALS}"
            )
        if self.expires_at - now <= EXPIRY_NOTICE:
            logger.warning("The profile's credentials expire at %s. %s", when, NEW_CREDENTIALS)


def load_profile(settings: Settings) -> Profile:
    """Read the profile from whichever setting holds it."""
    if settings.profile_path:
        return parse_profile(_read_file(settings.profile_path), "the file at `profile_path`")
    if isinstance(settings.profile, str) and _looks_like_path(settings.profile):
        raise SettingsError("`profile` holds a path, not a profile. Move it to `profile_path`.")
    return parse_profile(settings.profile or "", "`profile`")


def parse_profile(content: str | bytes | Mapping[str, Any], source: str) -> Profile:
    """Parse a profile. Errors never quote it, since a token could be anywhere in a bad one."""
    try:
        fields = content if isinstance(content, Mapping) else parse_saved_object(content)
        return _build(fields)
    except ValueError as error:
        raise SettingsError(
            f"{source} is not a usable profile: {error}. "
            "Use the credentials.share file exactly as it was downloaded."
        ) from None


def is_token(text: str) -> bool:
    """Return whether text is valid in a header. requests' own error would show the text."""
    return bool(text) and text.isascii() and text.isprintable()


def _looks_like_path(setting: str) -> bool:
    """Return whether a value has a file's extension. If so, it is no token and may be shown."""
    return Path(setting.strip().strip("\"'")).suffix.lower() in {".share", ".json", ".txt"}


def _read_file(setting: str) -> bytes:
    try:
        # Unlike Path.expanduser, this leaves an unknown `~name` as it is.
        with Path(os.path.expanduser(setting)).open("rb") as file:  # noqa: PTH111
            content = file.read(MAX_PROFILE_BYTES + 1)
    except (OSError, ValueError) as error:
        shown = f" ({setting})" if _looks_like_path(setting) else ""
        reason = error.strerror if isinstance(error, OSError) else "not a path"
        raise SettingsError(
            f"cannot read the file at `profile_path`{shown}: {reason}. "
            "Point it at the share's credentials.share file."
        ) from None
    if len(content) > MAX_PROFILE_BYTES:
        raise SettingsError(
            "the file at `profile_path` is over 1 MiB, too large to be a profile. "
            "Point it at the share's credentials.share file."
        )
    return content


def _build(given: Mapping[str, Any]) -> Profile:
    from delta_sharing.protocol import DeltaSharingProfile

    fields = {
        name: unpadded(value) if isinstance(value, str) else value for name, value in given.items()
    }
    version = fields.get("shareCredentialsVersion")
    if version not in (1, 2, "1", "2"):
        raise ValueError("its `shareCredentialsVersion` is neither 1 nor 2")
    kind = "bearer_token" if int(version) == 1 else str(fields.get("type"))
    if kind not in _REQUIRED_TEXT:
        raise ValueError(f"its `type` is none of {', '.join(_REQUIRED_TEXT)}")
    try:
        credentials = DeltaSharingProfile.from_json(fields)
    except KeyError as error:
        raise ValueError(f"it has no `{error.args[0]}`") from None
    except (AttributeError, TypeError):
        raise ValueError("one of its fields has the wrong type") from None

    _require_credentials(credentials, kind)
    endpoint = credentials.endpoint.rstrip("/")
    return Profile(endpoint, kind, _expiry(fields.get("expirationTime")), credentials)


def _require_credentials(credentials: "DeltaSharingProfile", kind: str) -> None:
    for attribute, name in _REQUIRED_TEXT[kind].items():
        value = getattr(credentials, attribute)
        if not (isinstance(value, str) and value):
            raise ValueError(f"its `{name}` is empty or not text")
        if not (is_token(value) if kind == "bearer_token" else value.isprintable()):
            raise ValueError(f"its `{name}` holds a line break or another stray character")
    for secret in (credentials.bearer_token, credentials.password, credentials.client_secret):
        keep_secret(secret or "")
    _require_url(credentials.endpoint, "endpoint")
    if kind.startswith("oauth"):
        _require_url(credentials.token_endpoint, "tokenEndpoint")


def _require_url(url: str | None, name: str) -> None:
    try:
        parts = urlsplit(url or "")
        usable = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f"its `{name}` is not an http or https URL")


def _expiry(text: object) -> datetime | None:
    try:
        return parse_timestamp(text) if text else None
    except ValueError:
        # The server refuses an expired token anyway, so an unreadable date need not stop a sync.
        logger.warning("The profile's `expirationTime` is not ISO 8601, so it is not checked.")
        return None
