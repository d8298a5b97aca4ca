"""Guesses which columns hold personal data, and writes the stream maps that would mask them."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.schema import Field, Primitive, walk
from tap_atlassian_datalake.sync.json_text import column_text
from tap_atlassian_datalake.sync.values import clean

_PEOPLE = "account|user|person|customer|employee|member|contact|author|assignee|reporter|owner|lead"
# These match names whose words are joined by underscores, in lower case.
_PERSONAL_NAME = re.compile(
    r"(^|_)(e_?mails?|phone|mobile|address|avatar|picture|nickname|username|surname|birth\w*|ip"
    rf"|(first|last|full|given|family|{_PEOPLE})_(display_)?name)(_|$)"
)
_TABLE_OF_PEOPLE = re.compile(rf"(^|_)({_PEOPLE})s?$")
_NAME_OF_A_ROW = re.compile(r"((display|public)_)?name")
# An e-mail address, or a telephone number in its international form.
_PERSONAL_VALUE = r"[\w.+-]@[\w-]+\.[A-Za-z]{2}|(^|[^\w:.])\+\d[\d ().-]{7,}\d"
# The SDK gives these names other meanings in an expression.
_RESERVED_NAMES = {"config", "record", "self", "fake", "Faker", "_", "sha256"}


def holds_text(field: Field) -> bool:
    """Tell whether a column is text, or is nested and so may have text inside."""
    return not isinstance(field.type, Primitive) or _is_text(field)


def is_personal(table: str, field: Field, values: pa.Array | None) -> bool:
    """Guess from the names of a column and its members, and from any sample of its values."""
    if isinstance(field.type, Primitive) and field.type.name == "boolean":
        # A flag such as `email_verified` is about an address, and holds none.
        return False
    paths = ([field, *members] for members in [(), *walk(field.type)])
    if any(_PERSONAL_NAME.search(_words("_".join(f.name for f in path))) for path in paths):
        return True
    if _TABLE_OF_PEOPLE.search(_words(table)) and _NAME_OF_A_ROW.fullmatch(_words(field.name)):
        return True
    if values is None:
        return False
    texts = column_text(clean(values, Counter())).texts
    return bool(pc.match_substring_regex(texts, _PERSONAL_VALUE).true_count)


def masks(fields: Iterable[Field]) -> dict[str, str]:
    """Give a stream map that hashes the text columns among these, and removes the others."""
    return {field.name: _hash_of(field.name) if _is_text(field) else "__NULL__" for field in fields}


def _hash_of(column: str) -> str:
    is_plain = column.isascii() and column.isidentifier() and not keyword.iskeyword(column)
    value = column if is_plain and column not in _RESERVED_NAMES else f"record[{column!r}]"
    return f"sha256({value}) if {value} else None"


def _is_text(field: Field) -> bool:
    return isinstance(field.type, Primitive) and field.type.arrow == pa.string()


def _words(name: str) -> str:
    """Spell `displayName` and `Display Name` as `display_name`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).lower()
