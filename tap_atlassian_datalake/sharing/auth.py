"""Builds the Authorization header for each kind of profile.

delta-sharing exchanges OAuth credentials with no timeout and lets a .netrc replace them, so the
exchange goes through the tap's own transport.
"""

import base64
import threading
import time
import uuid
from pathlib import Path

from tap_atlassian_datalake.errors import CredentialsError, TransientError, keep_secret
from tap_atlassian_datalake.parsing import parse_json
from tap_atlassian_datalake.sharing.profile import NEW_CREDENTIALS, Profile, is_token
from tap_atlassian_datalake.sharing.transport import Transport, describe

_ASSERTION_SECONDS = 120
_DEFAULT_TOKEN_SECONDS = 3600


class Authorization:
    """The source of the header's value. It fetches and renews an OAuth token if one is needed."""

    def __init__(self, profile: Profile, transport: Transport) -> None:
        self._kind = profile.kind
        self._credentials = profile.credentials
        self._transport = transport
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = 0.0

    def header(self) -> str:
        """Return the header's value for the next request."""
        if self._kind == "bearer_token":
            return f"Bearer {self._credentials.bearer_token}"
        if self._kind == "basic":
            return _basic(self._credentials.username, self._credentials.password)
        with self._lock:
            if not self._token or time.monotonic() >= self._renew_at:
                self._exchange()
            return f"Bearer {self._token}"

    def discard(self, refused_header: str) -> bool:
        """Forget a refused OAuth token, and return whether a new one can be fetched."""
        with self._lock:
            # Another thread may have replaced it already, and a new token may void the last.
            if refused_header == f"Bearer {self._token}":
                self._token = ""
        return self._kind.startswith("oauth")

    def _exchange(self) -> None:
        """Exchange the profile's credentials for an OAuth access token."""
        credentials = self._credentials
        headers = {"Accept": "application/json"}
        if self._kind == "oauth_client_credentials":
            headers["Authorization"] = _basic(credentials.client_id, credentials.client_secret)
            form = {"grant_type": "client_credentials", "scope": credentials.scope}
        else:
            grant = "urn:ietf:params:oauth:grant-type:jwt-bearer"
            form = {"grant_type": grant, "assertion": self._assertion()}
        url = credentials.token_endpoint
        with self._transport.open("the token endpoint", "POST", url, headers, data=form) as reply:
            if not reply.ok:
                raise CredentialsError(
                    f"the token endpoint refused the profile's credentials: {describe(reply)}. "
                    f"{NEW_CREDENTIALS}"
                )
            body = reply.content
        try:
            granted = parse_json(body)
            token = granted["access_token"].strip()
            lifetime = float(granted.get("expires_in") or _DEFAULT_TOKEN_SECONDS)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            token = ""
        if not is_token(token):
            raise TransientError("the token endpoint's reply holds no access token.")
        keep_secret(token)
        self._token, self._renew_at = token, time.monotonic() + lifetime / 2

    def _assertion(self) -> str:
        """Return a JWT that is signed with the profile's private key."""
        from jwcrypto import common, jwk, jwt

        credentials, key = self._credentials, self._credentials.private_key
        now = int(time.time())
        claims = {
            "iss": credentials.client_id,
            "aud": credentials.issuer,
            "resource": credentials.audience,
            "scope": credentials.scope,
            "iat": now,
            "exp": now + _ASSERTION_SECONDS,
            "jti": str(uuid.uuid4()),
        }
        try:
            assertion = jwt.JWT(
                header={"alg": key["algorithm"] or "RS256", "kid": key["keyId"]},
                claims={name: value for name, value in claims.items() if value},
            )
            pem = Path(key["privateKeyFile"]).expanduser().read_bytes()
            assertion.make_signed_token(jwk.JWK.from_pem(pem))
        except (OSError, RuntimeError, ValueError, TypeError, common.JWException):
            raise CredentialsError(
                "cannot sign with the profile's `privateKeyFile`. "
                "Check that it is a readable PEM key that suits the profile's `algorithm`."
            ) from None
        signed = str(assertion.serialize())
        keep_secret(signed)
        return signed


def _basic(user: str, password: str) -> str:
    encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
    keep_secret(encoded)
    return f"Basic {encoded}"
