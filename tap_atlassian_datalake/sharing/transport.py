"""Sends HTTP requests to the API and to storage, with timeouts, retries, proxies and CAs."""

import logging
import os
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.cookiejar import DefaultCookiePolicy
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
import urllib3
from requests.exceptions import InvalidSchema, InvalidURL
from urllib3.exceptions import LocationValueError

from tap_atlassian_datalake.errors import (
    SettingsError,
    TableError,
    TapError,
    TransientError,
    excerpt,
)
from tap_atlassian_datalake.parsing import parse_json
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.refusals import TRANSIENT_STATUSES, refusal

logger = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 30
LONGEST_RETRY_AFTER_SECONDS = 900
# A slow query needs a long timeout, but a host that a firewall hides need not.
LONGEST_CONNECT_SECONDS = 60
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")
_ERROR_BODY_BYTES = 64 * 1024


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        # After a redirect, requests would also add credentials from .netrc.
        if self.should_strip_auth(response.request.url, prepared_request.url):  # type: ignore[no-untyped-call]
            prepared_request.headers.pop("Authorization", None)


class Transport:
    """Sends requests, and turns whatever goes wrong into the tap's own errors."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        seconds = settings.request_timeout_seconds
        self._timeouts = (min(seconds, LONGEST_CONNECT_SECONDS), seconds)
        self._session = _Session()
        # The sample share is on loopback, where no proxy could reach it.
        self._session.trust_env = not settings.demo
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        connections = settings.max_parallel_api_calls + settings.max_parallel_downloads
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=connections))
        self._ca_variable = next(filter(os.environ.get, _CA_VARIABLES), None)
        self._verify = os.environ[self._ca_variable] if self._ca_variable else True
        self._proxies: dict[tuple[str, str], Any] = {}
        # urllib3 logs whole URLs, signatures included.
        logging.getLogger("urllib3").setLevel(logging.CRITICAL)

    def close(self) -> None:
        """Close the pooled connections."""
        self._session.close()

    @contextmanager
    def open(
        self, peer: str, method: str, url: str, headers: Mapping[str, str], **content: Any
    ) -> Iterator[requests.Response]:
        """Send one request and stream its reply. `peer` names the other side in errors."""
        where = f"{peer} ({host_of(url)})"
        try:
            with self._send(method, url, headers, content) as response:
                if (status := response.status_code) in TRANSIENT_STATUSES:
                    message = f"{where} answered {describe(response)}."
                    raise refusal(message, status, retry_after=_retry_after(response))
                yield response
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise self._explain(error, where, url) from None

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Call until it succeeds, fails for good, or uses up `max_retries`."""
        retries = self._settings.max_retries
        # Half of each wait is random, so that parallel requests do not retry in step.
        half = (FIRST_WAIT_SECONDS / 2, LONGEST_WAIT_SECONDS / 2)
        backoff = tenacity.wait_exponential(*half) + tenacity.wait_random_exponential(*half)
        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(TransientError),
                stop=tenacity.stop_after_attempt(retries + 1),
                wait=lambda state: max(backoff(state), _failure(state).retry_after),
                before_sleep=lambda state: logger.warning(
                    "Retrying in %.1f s: %s", state.upcoming_sleep, _failure(state)
                ),
                reraise=True,
            )(attempt)
        except TransientError as error:
            raise TableError(
                f"{error} Gave up after {retries} retries (`max_retries`); "
                "run again to go on from here."
            ) from None

    def _send(
        self, method: str, url: str, headers: Mapping[str, str], content: Mapping[str, Any]
    ) -> requests.Response:
        try:
            # Prepared outside the session and with an `auth` that does nothing, so that neither
            # .netrc nor a user name in the URL can replace or add credentials.
            request = requests.Request(
                method, url, headers=headers, auth=lambda same: same, **content
            ).prepare()
            if url.isascii():
                # requests rewrites percent-escapes, which would break a signature.
                request.url = url
            return self._session.send(
                request,
                stream=True,
                timeout=self._timeouts,
                verify=self._verify,
                proxies=self._proxies_for(url),
            )
        except requests.RequestException:
            raise
        except (OSError, ValueError) as error:  # A missing CA file, or a malformed URL.
            raise requests.RequestException(str(error)) from None

    def _proxies_for(self, url: str) -> Any:
        """Return the proxies for a URL. They are cached by host, as finding them is slow."""
        origin = urlsplit(url)[:2]
        if origin not in self._proxies:
            trusted = self._session.trust_env
            self._proxies[origin] = requests.utils.get_environ_proxies(url) if trusted else {}
        return self._proxies[origin]

    def _explain(self, error: Exception, where: str, url: str) -> TapError:
        """Turn a failed connection into an error that names its cause and the next step."""
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        reason = excerpt(str(cause)).rstrip(".") or type(cause).__name__
        if self._ca_variable and re.search(r"CA certificate bundle|\[X509", reason):
            return SettingsError(
                f"{self._ca_variable} names no readable certificates ({self._verify}). "
                "Point it at a PEM file, or unset it."
            )
        if isinstance(cause, ssl.SSLCertVerificationError):
            return TableError(
                f"{where} showed a certificate that this machine does not trust: {reason}. "
                "Set REQUESTS_CA_BUNDLE to a file that holds your network's CA."
            )
        if isinstance(cause, TimeoutError):
            to_connect, to_answer = self._timeouts
            seconds = to_connect if isinstance(error, requests.ConnectTimeout) else to_answer
            reason = f"timed out after {seconds:g} s (`request_timeout_seconds`)"
        # A malformed proxy address is not shown: nothing says where its password ends.
        proxy = requests.utils.select_proxy(url, self._proxies.get(urlsplit(url)[:2]))
        if proxy and isinstance(error, (InvalidURL, InvalidSchema, LocationValueError)):
            return SettingsError(
                f"the proxy for {where} is not a usable address. Write HTTPS_PROXY and HTTP_PROXY "
                "as http://user:password@host:port, with any symbols in the password escaped."
            )
        if proxy:
            where += " through the proxy"
        return TransientError(
            f"the connection to {where} broke or could not be made: {reason}. "
            "Check that this machine may reach that host."
        )


def host_of(url: str) -> str:
    """Return a URL's host and port, which are safe to show and which a firewall must allow."""
    return urlsplit(url).netloc.rpartition("@")[2]


def describe(response: requests.Response) -> str:
    """Return a refusal's status and the server's own reason."""
    body = b""
    with suppress(requests.RequestException):
        for chunk in response.iter_content(_ERROR_BODY_BYTES):
            body += chunk
            if len(body) >= _ERROR_BODY_BYTES:
                break
    reason = excerpt(_reason(body)).rstrip(". ")
    return f"{response.status_code} ({reason})" if reason else str(response.status_code)


def _reason(body: bytes) -> str:
    with suppress(ValueError):
        if isinstance(reply := parse_json(body), dict):
            names = ("errorCode", "error_code", "error", "message", "error_description")
            return ": ".join(str(reply[name]) for name in names if reply.get(name))
    # The rest of a storage error repeats the request's signature and access key.
    code = re.search(rb"<Code>(\w+)</Code>", body)
    return code[1].decode() if code else ""


def _retry_after(response: requests.Response) -> float:
    try:
        seconds = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0
    return min(seconds, LONGEST_RETRY_AFTER_SECONDS)


def _failure(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()
