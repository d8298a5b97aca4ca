"""Reads the setting `masks`, and matches its `table.column` patterns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

from tap_atlassian_datalake.errors import SettingsError, quoted
from tap_atlassian_datalake.singer import meltano


class Action(str, Enum):
    """What a mask does."""

    ERASE = "erase"
    SHA256 = "sha256"
    REDACT_EMAILS = "redact_emails"
    QUOTE_FORMULAS = "quote_formulas"


# These leave nothing of a value.
REPLACING = {Action.ERASE, Action.SHA256}
# Words that other tools, and stream maps, have for the actions.
_SYNONYMS = {
    **dict.fromkeys(("none", "null", "__null__", "remove", "drop", "delete"), Action.ERASE),
    **dict.fromkeys(("hash", "md5"), Action.SHA256),
}


@dataclass(frozen=True)
class Pattern:
    """A stream's name and a column's, with wildcards. A struct's member is `column.member`."""

    table: str
    column: str

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        """Split at the first dot, since no stream has one. Meltano's users escape later dots."""
        table, _, column = text.replace("\\.", ".").partition(".")
        return cls(table.strip(), column.strip())

    def __str__(self) -> str:
        """Spell the pattern as it is written."""
        return f"{self.table}.{self.column}"

    @property
    def has_wildcard(self) -> bool:
        """Whether the pattern may match more than one name."""
        return any(sign in str(self) for sign in "*?[")

    def matches_table(self, stream: str) -> bool:
        """Tell whether the pattern is for this stream."""
        return _matches(stream, self.table)

    def matches(self, stream: str, path: Sequence[str]) -> bool:
        """Tell whether the pattern names this column or member, or one that contains it."""
        names = (".".join(path[: end + 1]) for end in range(len(path)))
        return self.matches_table(stream) and any(_matches(name, self.column) for name in names)


@dataclass(frozen=True)
class Mask:
    """One entry of `masks`."""

    pattern: Pattern
    action: Action


def read_masks(config: Mapping[str, Any]) -> list[Mask]:
    """Give the masks, and refuse one that is not a pattern with an action."""
    # Either may lack some masks: Meltano has no variable for a setting that is not declared.
    settings = (config.get("masks", {}), meltano.as_written("masks"))
    masks: list[Mask] = []
    for text, value in chain(*map(meltano.dotted, settings)):
        pattern = Pattern.parse(text)
        if not (pattern.table and pattern.column):
            name = pattern.table or pattern.column
            meant = "`*.*`" if name in {"*", ""} else f"`*.{name}` or `{name}.*`"
            raise SettingsError(f"the mask `{text}` is not `table.column`. Did you mean {meant}?")
        actions = value if value and isinstance(value, list) else [value]
        masks += (Mask(pattern, _action(pattern, action)) for action in actions)
    return list(dict.fromkeys(masks))


def _action(pattern: Pattern, written: Any) -> Action:
    actions = {action.value: action for action in Action}
    if isinstance(written, str) and written in actions:
        return actions[written]
    words = actions | _SYNONYMS
    guesses = get_close_matches(str(written).lower(), words, n=1)
    advice = f"Did you mean `{words[guesses[0]].value}`? " if guesses else ""
    raise SettingsError(
        f"the mask `{pattern}` has the unknown action {quoted(written)}. "
        f"{advice}The actions are {', '.join(actions)}."
    )


def _matches(name: str, pattern: str) -> bool:
    name, pattern = name.casefold(), pattern.casefold()
    # A name that has a bracket does not match itself as a pattern.
    return name.strip() == pattern or fnmatchcase(name, pattern)
