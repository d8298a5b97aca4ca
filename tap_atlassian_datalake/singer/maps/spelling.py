"""Decides whether a name in a map or a mask is a near miss of a stream, a column or an option."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from tap_atlassian_datalake.singer.maps.definitions import OPTIONS, Definition
from tap_atlassian_datalake.singer.maps.expressions import Expression

# Shorter words are one letter away from too many others.
_SHORTEST_WITH_TYPO = 4
_MIN_SIMILARITY = 0.8


@dataclass(frozen=True)
class Entry:
    """A name that a map removes or gives a value to.

    The methods compare it with a `path`: a column's name, followed by the names of any members.
    """

    name: str
    # None if the map removes the name.
    expression: Expression | None
    # Whether some table that the map matches has this column. If so, the name is not a typo.
    is_known: bool

    def misspells(self, path: Sequence[str], flat_name: str) -> bool:
        """Return whether the entry must have been meant to hide this column or member."""
        name, expression, dotted = self.name, self.expression, ".".join(path)
        if expression is None:
            is_near = resembles(name, dotted) or same_letters(name, path[-1])
            is_typo = not self.is_known and (is_near or fnmatch.fnmatch(dotted, name))
            return is_typo or name == flat_name or same_letters(name, dotted)
        if expression.only_looks_up and path[0] in expression.inputs:
            return False
        if len(path) > 1:
            return name.casefold() in {dotted.casefold(), flat_name.casefold()}
        is_typo = not self.is_known and one_typo_apart(name, dotted)
        is_new_column = _is_new_column(name, expression, dotted)
        return same_letters(name, dotted) or (is_typo and not is_new_column)

    def may_mean(self, path: Sequence[str], *, is_new: bool) -> bool:
        """Return whether an entry that is not refused might be meant to hide this path."""
        dotted, inputs = ".".join(path), self.expression and self.expression.inputs
        if inputs:
            return is_new and path[0] not in inputs and one_typo_apart(self.name, dotted)
        names_a_member = len(path) > 1 and self.name == path[-1]
        return names_a_member or bool(is_new and self.expression and resembles(self.name, dotted))


def _is_new_column(name: str, expression: Expression, column: str) -> bool:
    """Return whether a name that is one letter away from a column's was chosen on purpose."""
    if re.fullmatch(rf"{re.escape(column)}_?\d", name):
        return True
    if not expression.inputs or column in expression.hashed or sorted(name) == sorted(column):
        return False
    # `created_dt` and `issue_ids` keep every long word of the old name. `sumary` does not.
    long_words = {word for word in _words(column) if len(word) >= _SHORTEST_WITH_TYPO}
    keeps_words = all({word, f"{word}s"} & _words(name) for word in long_words)
    return keeps_words or column not in expression.inputs


def misspells_stream(name: str, stream: str) -> bool:
    """Return whether a map's name or pattern is a near miss of a stream's name."""
    # Either name may start with a schema's name, as targets and `stream_naming` write it.
    table, streams_table = (re.split(r"[.-]|__", text)[-1] for text in (name, stream))
    return (
        one_typo_apart(name, stream)
        or (same_letters(table, streams_table) and (table == name or streams_table == stream))
        or any(
            fnmatch.fnmatch(text.casefold(), name.casefold()) for text in (stream, streams_table)
        )
        or ("*" in name and one_typo_apart(name, stream[: name.index("*")]))
        or _is_part_of(name, stream)
    )


def misspells_column(pattern: str, path: Sequence[str]) -> bool:
    """Return whether a name or pattern is a near miss of a column's or a member's name."""
    dotted = ".".join(path)
    return one_typo_apart(pattern, dotted) or _is_part_of(pattern, dotted)


def misspelt_options(definition: Definition) -> Iterator[tuple[str, str]]:
    """Yield each near miss of an option or of `__NULL__` in a map, with its right spelling."""
    for name, text in definition.columns.items():
        if text and text.isidentifier() and one_typo_apart(text, "__NULL__"):
            yield text, "__NULL__"
        # `source` and `_source` are fair names for a new column.
        if text is None or name.startswith("__") or name.endswith("_"):
            yield from ((name, option) for option in OPTIONS if resembles(name, option))


def same_letters(name: str, other: str) -> bool:
    """Return whether two names differ at most in case, spaces and punctuation."""
    return _letters(name) == _letters(other) != ""


def one_typo_apart(name: str, other: str) -> bool:
    """Like `same_letters`, but one letter may be missing, extra, wrong or swapped with the next."""
    first, second = _letters(name), _letters(other)
    if max(len(first), len(second)) < _SHORTEST_WITH_TYPO:
        return same_letters(name, other)
    while first and first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    swapped = first[1::-1] + first[2:]
    return second in {first[1:], swapped} or second[1:] in {first, first[1:]}


def resembles(name: str, other: str) -> bool:
    """Like `one_typo_apart`, but a long name may have several typos."""
    similarity = SequenceMatcher(None, _letters(name), _letters(other)).ratio()
    return one_typo_apart(name, other) or similarity >= _MIN_SIMILARITY


def _is_part_of(name: str, whole: str) -> bool:
    """Return whether every word of a name is in a longer name, give or take a typo."""
    words = _words(name) - {""}
    return bool(words) and all(
        any(one_typo_apart(word, other) for other in _words(whole)) for word in words
    )


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", name.casefold()))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
