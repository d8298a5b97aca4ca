"""PostgreSQL's connection parameters, from `copy_url` and from target-postgres's variables.

The tap parses a connection string itself, because libpq's errors quote a malformed one, password
included.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from tap_atlassian_datalake.errors import SettingsError, keep_secret

# SQLAlchemy's `+driver` is allowed, so that the loader's own URL can be used.
_URI = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<hosts>[^/?]*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
# A host with any other character is most likely the end of a password that was not encoded.
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<name>[\w.%~-]*))(?::(?P<port>\d*))?")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})|%00")
_KEYWORD_AND_VALUE = re.compile(
    r"\s*(?P<keyword>\w+)\s*=\s*(?:'(?P<quoted>(?:[^'\\]|\\.)*)'|(?![\s'])(?P<bare>(?:[^\s\\]|\\.)*))",
    re.DOTALL | re.ASCII,
)
_SECRETS = ("password", "sslpassword", "oauth_client_secret")
_CERTIFICATES = ("sslrootcert", "sslcert", "sslkey")


def parameters(connection_string: str) -> dict[str, str]:
    """Give libpq's parameters for `copy_url`, or for the loader's database if that is empty.

    The loader's TLS settings apply in both cases, except where the string has its own.

    Raises:
        ValueError: The string is neither a URI nor a list of `keyword=value`.
    """
    given = parse(connection_string) if connection_string else _loader_connection()
    for name in _SECRETS:
        keep_secret(given.get(name, ""))
    return _loader_tls() | given


def has_loader_variables() -> bool:
    """Tell whether target-postgres's variables name a database."""
    return bool(_loader_setting("sqlalchemy_url") or _loader_setting("database"))


def parse(connection_string: str) -> dict[str, str]:
    """Split a URI or a list of `keyword=value` as libpq does, or raise ValueError."""
    if "\0" in connection_string:
        raise ValueError
    if parts := _URI.fullmatch(connection_string):
        return _parse_uri(parts)
    found, position = {}, 0
    while position < len(connection_string):
        if not (pair := _KEYWORD_AND_VALUE.match(connection_string, position)):
            raise ValueError
        value = pair["quoted"] or pair["bare"] or ""
        found[pair["keyword"]] = re.sub(r"(?s)\\(.)", r"\1", value)
        position = pair.end()
    return found


def uri(parameters: Mapping[str, str]) -> str:
    """Write parameters as a URI that libpq cannot fail to parse."""
    return f"postgresql://?{urlencode(parameters, quote_via=quote, errors='surrogateescape')}"


def with_certificate_files(parameters: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Write each certificate or key that is given as PEM text to a file, and name that file."""
    result = dict(parameters)
    for name in _CERTIFICATES:
        if "-----BEGIN" in result.get(name, ""):
            file = folder / name
            # libpq refuses a key that other users can read.
            file.touch(0o600)
            file.write_text(result[name], encoding="utf-8")
            result[name] = str(file)
    return result


def _parse_uri(parts: re.Match[str]) -> dict[str, str]:
    if _BAD_ESCAPE.search(parts[0]):
        raise ValueError
    hosts, ports = [], []
    for address in parts["hosts"].split(","):
        if not (host := _HOST_AND_PORT.fullmatch(address)):
            raise ValueError
        hosts.append(host["ipv6"] or host["name"])
        ports.append(host["port"] or "")
    named = {name: parts[name] for name in ("user", "password", "dbname")}
    named |= {"host": ",".join(hosts), "port": ",".join(ports)}
    found = {name: _decoded(value) for name, value in named.items() if value}
    for pair in filter(None, (parts["query"] or "").split("&")):
        name, value = map(_decoded, pair.split("="))
        # libpq takes JDBC's spelling too.
        found |= {"sslmode": "require"} if (name, value) == ("ssl", "true") else {name: value}
    return found


def _decoded(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def _loader_connection() -> dict[str, str]:
    """Read the loader's variables: Meltano hands every plugin all of .env."""
    if _loader_uses_tunnel():
        raise SettingsError(
            "the loader connects through an SSH tunnel, which the tap cannot open. Open one "
            "yourself (ssh -L), and set `copy_url` to its local end."
        )
    if url := _loader_setting("sqlalchemy_url"):
        return parse(url)
    given = {
        name: value for name in ("port", "user", "password") if (value := _loader_setting(name))
    }
    return given | {
        "host": _loader_setting("host") or "localhost",
        "dbname": _loader_setting("database"),
    }


def _loader_uses_tunnel() -> bool:
    """Read both forms of the setting: one variable for each member, or one JSON object."""
    try:
        enabled_in_object = json.loads(_loader_setting("ssh_tunnel") or "{}").get("enable")
    except (ValueError, AttributeError):
        enabled_in_object = True
    return bool(enabled_in_object) or _is_on("ssh_tunnel_enable")


def _loader_tls() -> dict[str, str]:
    """Translate the loader's TLS settings, with the loader's default for the mode."""
    tls = {
        "sslmode": _loader_setting("ssl_mode") or ("verify-full" if _is_on("ssl_enable") else ""),
        "sslrootcert": _loader_setting("ssl_certificate_authority"),
    }
    if _is_on("ssl_client_certificate_enable"):
        key = _loader_setting("ssl_client_private_key")
        tls |= {"sslcert": _loader_setting("ssl_client_certificate"), "sslkey": key}
        # A key that lacks its PEM header is taken for a file's name, which an error may quote.
        if not os.path.exists(key):  # noqa: PTH110 - Path.exists raises on a long name
            keep_secret(key)
    return {name: value for name, value in tls.items() if value}


def _is_on(name: str) -> bool:
    return _loader_setting(name).strip().lower() not in {"", "false", "0", "no", "off"}


def _loader_setting(name: str) -> str:
    return os.environ.get(f"TARGET_POSTGRES_{name.upper()}", "")
