"""Guesses which columns hold personal data, and which masks would hide it."""

import re
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.schema import Field, Primitive, Struct, type_name, walk
from tap_atlassian_datalake.singer.masks.columns import Path, is_text, path_of
from tap_atlassian_datalake.singer.masks.patterns import Action
from tap_atlassian_datalake.singer.masks.text import ADDRESS
from tap_atlassian_datalake.sync.json_text import column_text
from tap_atlassian_datalake.sync.spec import StreamSpec
from tap_atlassian_datalake.sync.values import clean

_PEOPLE = "account|user|person|customer|employee|member|contact|author|assignee|reporter|owner|lead"
# These match names whose words are joined by underscores, in lower case.
_PERSONAL_NAME = re.compile(
    r"(^|_)(e_?mails?|phone|mobile|address|avatar|picture|nickname|username|surname|birth\w*|ip"
    rf"|(first|last|full|given|family|{_PEOPLE})_(display_)?name)(_|$)"
)
_TABLE_OF_PEOPLE = re.compile(rf"(^|_)({_PEOPLE})s?$")
_NAME_OF_A_ROW = re.compile(r"((display|public)_)?name")
# A telephone number in its international form.
_PHONE = r"(?:^|[^\w:.])\+\d[\d ().-]{7,}\d"


def may_hold_text(field: Field) -> bool:
    """Tell whether a column is text, or is nested and so may have text inside."""
    return not isinstance(field.type, Primitive) or is_text(field.type)


def guess(spec: StreamSpec, field: Field, values: pa.Array | None) -> dict[Path, Action | None]:
    """Give the personal parts of a column, judged by their names and any sample of its values.

    Each comes with the mask for it, or with None if no mask would hide it and keep the rest.
    """
    found = dict(_by_name(spec.table.name, field))
    if values is not None and not found:
        found = dict(_by_value(field, clean(values, Counter())))
    if field.name not in spec.key:
        return found
    # Only a hash keeps the rows of a table apart.
    return {
        path: None if action is Action.ERASE else Action.SHA256 for path, action in found.items()
    }


def _by_name(table: str, field: Field) -> Iterator[tuple[Path, Action | None]]:
    is_persons_name = _TABLE_OF_PEOPLE.search(_words(table)) and _NAME_OF_A_ROW.fullmatch(
        _words(field.name)
    )
    for fields in walk(Struct((field,))):
        path, kind = path_of(fields), fields[-1].type
        # A flag such as `email_verified` is about an address, and holds none.
        if type_name(kind) == "boolean" or any(walk(kind)):
            continue
        if is_persons_name or _PERSONAL_NAME.search(_words("_".join(path))):
            yield path, Action.SHA256 if is_text(kind) else Action.ERASE


def _by_value(field: Field, values: pa.Array) -> Iterator[tuple[Path, Action | None]]:
    texts = values if values.type == pa.string() else column_text(values).texts
    has_address = pc.match_substring_regex(texts, ADDRESS).true_count
    if not (has_address or pc.match_substring_regex(texts, _PHONE).true_count):
        return
    # One value of another kind is enough to keep the column: a hash would destroy that value.
    if not pc.match_substring_regex(texts, rf"^\s*(?:{ADDRESS}|{_PHONE})?\s*$").false_count:
        yield (field.name,), Action.SHA256
    else:
        yield (field.name,), Action.REDACT_EMAILS if has_address else None


def _words(name: str) -> str:
    """Spell `displayName` and `Display Name` as `display_name`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).lower()
