"""Reads the templates, and writes names into SQL, Jinja and YAML so that they stay text."""

import hashlib
import re
import textwrap
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

PACKAGE = "atlassian_datalake"

_TEMPLATES = Path(__file__).with_name("templates")
_SHORT_MACRO_NAMES = {"column": "model_column", "stored": "copy_column", "type": "sql_type"}
_WORDS = re.compile(r"[\w ]+")
_DIGEST_LENGTH = 8


def template(path: str) -> str:
    """Read a file that is the same in every project."""
    return (_TEMPLATES / path).read_text(encoding="utf-8")


def templates(*folders: str) -> dict[str, str]:
    """Read every SQL and YAML template under these folders, by its path in the project."""
    paths = (
        path.relative_to(_TEMPLATES).as_posix()
        for folder in folders
        for path in sorted((_TEMPLATES / folder).rglob("*"))
        if path.suffix in {".sql", ".yml"}
    )
    return {path: template(path) for path in paths}


def safe_names(names: Collection[str], max_length: int) -> dict[str, str]:
    """Give each name a distinct one of lower-case ASCII letters, digits and underscores.

    dbt does not escape what it quotes, so only such names are safe everywhere in a project.
    """
    slugs = {name: re.sub(r"[^a-z0-9_]+", "_", name.lower()) for name in names}
    taken = list(slugs.values())

    def safe(name: str, slug: str) -> str:
        is_distinct = name == slug or (slug.strip("_") and taken.count(slug) == 1)
        if is_distinct and 0 < len(slug) <= max_length:
            return slug
        digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:_DIGEST_LENGTH]
        return f"{slug[: max_length - _DIGEST_LENGTH - 1]}_{digest}"

    return {name: safe(name, slug) for name, slug in slugs.items()}


def jinja_literal(value: str | Collection[Any]) -> str:
    """Write a text, list or mapping in Jinja, with no character that dbt's scanners look for."""
    if isinstance(value, str):
        escaped = (
            char if char.isprintable() and char not in "\\'{}%#" else _escape(ord(char))
            for char in value
        )
        return f"'{''.join(escaped)}'"
    if isinstance(value, Mapping):
        entries = (f"{jinja_literal(key)}: {jinja_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    return f"[{', '.join(map(jinja_literal, value))}]"


def jinja_text(text: str) -> str:
    """Write a template that renders as this text."""
    return text if _WORDS.fullmatch(text) else f"{{{{ {jinja_literal(text)} }}}}"


def jinja_sql(sql: str) -> str:
    """Write a template that renders as this SQL, and that reads like it where it can."""
    # A line break is escaped too, since indenting the query would change a literal that has one.
    return jinja_text(sql) if re.search(r"[{}\r\n]", sql) else sql


def short_macro_names(*names: str) -> str:
    """Write Jinja that gives short names to the macros that a model calls for each column."""
    return "".join(f"{{%- set {n} = {PACKAGE}.{_SHORT_MACRO_NAMES[n]} -%}}\n" for n in names)


def ref(model: str) -> str:
    """Refer to one of our models, even from a project that has its own of that name."""
    return f"{{{{ ref('{PACKAGE}', '{model}') }}}}"


def select(columns: Collection[str], *clauses: str) -> str:
    """Lay out a query with a line for each column and clause."""
    return "\n".join(["select", ",\n".join(f"    {column}" for column in columns), *clauses, ""])


def indented(sql: str) -> str:
    """Indent a query that stands inside another."""
    return textwrap.indent(sql, "    ")


def to_yaml(document: Any) -> str:
    """Write YAML in the order given."""
    return yaml.safe_dump(document, sort_keys=False, width=100)


def _escape(code: int) -> str:
    return f"\\x{code:02x}" if code <= 0xFF else f"\\U{code:08x}"  # noqa: PLR2004
