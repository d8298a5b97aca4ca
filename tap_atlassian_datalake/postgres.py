"""How to connect to PostgreSQL, by a connection string or by target-postgres's variables."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tap_atlassian_datalake.errors import SettingsError, keep_secret

_SECRETS = ("password", "sslpassword", "oauth_client_secret")
_CERTIFICATES = ("sslrootcert", "sslcert", "sslkey")


def parameters(connection_string: str) -> dict[str, str]:
    """Give libpq's parameters for a connection string, or for the loader's database if it is empty.

    The loader's TLS settings apply in both cases, except where the string has its own.

    Raises:
        ValueError: The string is malformed, or nothing names a database. The error quotes nothing.
    """
    given = _parse(connection_string) if connection_string else _loader_connection()
    for name in _SECRETS:
        keep_secret(given.get(name, ""))
    return _loader_tls() | given


def has_loader_variables() -> bool:
    """Tell whether target-postgres's variables name a database."""
    return bool(_loader_setting("sqlalchemy_url") or _loader_setting("database"))


@contextmanager
def conninfo(parameters: Mapping[str, str], timeout_seconds: float) -> Iterator[str]:
    """Give a string to connect with inside the block, which holds any PEM text in files."""
    # Left alone, libpq waits for ever for a host that is silent, or that falls silent.
    seconds = str(max(round(timeout_seconds), 1))
    final = {"connect_timeout": seconds, "keepalives_idle": "60", **parameters}
    # libpq reads certificates only from files, and only while it connects.
    with tempfile.TemporaryDirectory() as folder:
        for name in _CERTIFICATES:
            if "-----BEGIN" in final.get(name, ""):
                file = Path(folder, name)
                # libpq refuses a key that other users can read.
                file.touch(0o600)
                file.write_text(final[name], encoding="utf-8")
                final[name] = str(file)
        yield make_conninfo(**final)


def _parse(connection_string: str) -> dict[str, str]:
    # SQLAlchemy's `+driver` is allowed, so that the loader's own URL can be used.
    text = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", connection_string)
    try:
        found = {name: str(value) for name, value in conninfo_to_dict(text).items()}
    except (ProgrammingError, UnicodeError):
        # libpq's message quotes the string, password included.
        raise ValueError("it is not a connection string") from None
    # An @ or a / in a password puts the rest of it here, where a failure to connect would show it.
    if "@" in found.get("host", "") or not re.fullmatch(r"[\d,]*", found.get("port", "")):
        raise ValueError("its host or its port is not valid")
    return found


def _loader_connection() -> dict[str, str]:
    """Read the loader's variables: Meltano hands every plugin all of .env."""
    if not has_loader_variables():
        raise ValueError("nothing names a database")
    if _loader_uses_tunnel():
        raise SettingsError(
            "the loader connects through an SSH tunnel, which the tap cannot open. Open one "
            "yourself (ssh -L), and set `copy_url` to its local end."
        )
    if url := _loader_setting("sqlalchemy_url"):
        return _parse(url)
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
