"""The entries of `stream_maps`, and which of them the SDK applies to a stream."""

import fnmatch
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tap_atlassian_datalake.singer.maps.expressions import Copy, Digest, Expression, conditions_of

ELSE, FILTER, SOURCE, KEY = "__else__", "__filter__", "__source__", "__key_properties__"
OPTIONS = (ELSE, FILTER, SOURCE, KEY, "__alias__")
REMOVALS = (None, "__NULL__")
_VARYING_NAMES = re.compile(r"\b(now|utcnow|today|rand|randint|fake|Faker)\b")


@dataclass(frozen=True)
class Definition:
    """One map: an entry of `stream_maps`. Its body is null if it removes the stream."""

    name: str
    body: Any

    @property
    def entries(self) -> Mapping[str, Any]:
        """The map's options and columns."""
        return self.body if isinstance(self.body, dict) else {}

    @property
    def columns(self) -> dict[str, str | None]:
        """The expression of each column that the map names, or None for a removed column."""
        return {
            name: None if expression in REMOVALS else expression
            for name, expression in self.entries.items()
            if name not in OPTIONS
        }

    @property
    def removed_columns(self) -> set[str]:
        """The names that the map sets to null or `__NULL__`."""
        return {name for name, text in self.columns.items() if text is None}

    @property
    def conditions(self) -> set[str]:
        """The conditions that a row must meet to pass the map's filter."""
        text = self.entries.get(FILTER)
        return set() if text is None else conditions_of(str(text))

    @property
    def may_vary(self) -> bool:
        """Whether the map may give one row different results, as it uses the time or chance."""
        return any(_VARYING_NAMES.search(str(text)) for text in self.entries.values())

    @property
    def removes_stream(self) -> bool:
        """Whether the map sends nothing."""
        return self.body in REMOVALS

    @property
    def is_copy(self) -> bool:
        """Whether the map adds a stream by `__source__`, beside the table's own stream."""
        return SOURCE in self.entries

    def matches(self, stream: str) -> bool:
        """Return whether the map names the stream, or has a pattern that matches it."""
        source = self.entries.get(SOURCE, self.name)
        return source == stream or fnmatch.fnmatch(stream, str(source))

    def is_narrower_than(self, other: "Definition") -> bool:
        """Return whether the map is a copy, or is for some of the streams of the other map."""
        return self.is_copy or fnmatch.fnmatch(self.name, other.name)

    def expressions(self, columns: Collection[str]) -> dict[str, Expression]:
        """Parse the map's expressions, for a stream that has these columns."""
        parsed = {}
        for name, text in self.columns.items():
            # The SDK reports a bad expression if its map applies, and ignores it otherwise.
            with suppress(SyntaxError, IndexError):
                if isinstance(text, str):
                    parsed[name] = Expression(text, name, columns)
        return parsed

    def unnamed(self, columns: Collection[str]) -> set[str]:
        """Return the columns that the map sends because it does not name them."""
        if self.removes_stream or ELSE in self.entries:
            return set()
        return set(columns) - set(self.columns)

    def in_clear(self, columns: Collection[str]) -> set[str]:
        """Return the columns whose values the map sends unchanged, under any name."""
        operations = (expression.operation for expression in self.expressions(columns).values())
        copied = {operation.column for operation in operations if isinstance(operation, Copy)}
        return self.unnamed(columns) | copied

    def revealed(self, columns: Collection[str], beyond: "Definition") -> set[str]:
        """Return the columns that the map may send in whole or in part.

        A digest reveals nothing. An entry that the map `beyond` has too is not counted.
        """
        inputs = (
            expression.inputs
            for name, expression in self.expressions(columns).items()
            if not isinstance(expression.operation, Digest)
            and self.columns[name] != beyond.columns.get(name)
        )
        return self.unnamed(columns).union(*inputs)

    def hashed(self, columns: Collection[str]) -> set[str]:
        """Return the columns that the map hashes, other than to make its key."""
        key = self.entries.get(KEY) or ()
        expressions = self.expressions(columns).items()
        return set().union(*(parsed.hashed for name, parsed in expressions if name not in key))


@dataclass(frozen=True)
class StreamDefinitions:
    """The maps that match one stream.

    The SDK applies every `__source__` copy. Of the other maps it applies only the last, `own`.
    """

    overridden: tuple[Definition, ...]
    own: Definition
    copies: tuple[Definition, ...]

    @classmethod
    def of(cls, config: Mapping[str, Any], stream: str) -> "StreamDefinitions":
        """Find the maps that match a stream, as the SDK does."""
        matching = [entry for entry in read_definitions(config) if entry.matches(stream)]
        default = Definition(stream, None if ELSE in config.get("stream_maps", {}) else {})
        *overridden, own = [entry for entry in matching if not entry.is_copy] or [default]
        return cls(tuple(overridden), own, tuple(entry for entry in matching if entry.is_copy))

    @property
    def sent(self) -> tuple[Definition, ...]:
        """The map of each stream that the target gets, in the SDK's order."""
        return tuple(entry for entry in (self.own, *self.copies) if not entry.removes_stream)


def read_definitions(config: Mapping[str, Any]) -> list[Definition]:
    """Return the maps in their order, without options such as `__else__`."""
    entries = config.get("stream_maps", {}).items()
    return [Definition(name, body) for name, body in entries if not name.startswith("__")]
