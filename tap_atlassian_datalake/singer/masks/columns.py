"""Decides which masks apply to each column of a table, and applies them at any depth."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tap_atlassian_datalake import atlassian
from tap_atlassian_datalake.delta.arrays import list_with, map_with, struct_with
from tap_atlassian_datalake.delta.schema import Array, DeltaType, Field, Map, Primitive
from tap_atlassian_datalake.singer.masks import text
from tap_atlassian_datalake.singer.masks.patterns import REPLACING, Action, Mask
from tap_atlassian_datalake.sync.spec import StreamSpec

# A column's name, followed by the names of any struct members.
Path = tuple[str, ...]

_FOR_VALUES = {
    Action.SHA256: text.hex_digests,
    Action.REDACT_EMAILS: text.redact_emails,
    Action.QUOTE_FORMULAS: text.quote_formulas,
}
# The keys of a map must stay distinct.
_FOR_MAP_KEYS = {Action.SHA256: text.hex_digests, Action.REDACT_EMAILS: text.hash_if_address}


@dataclass(frozen=True)
class TableMasks:
    """The actions for each column or member of one table that a mask changes, in their order."""

    actions: Mapping[Path, tuple[Action, ...]]

    @classmethod
    def of(cls, masks: Sequence[Mask], spec: StreamSpec) -> "TableMasks":
        """Apply the masks' patterns to the selected columns."""
        actions = {}
        for fields in spec.column_paths():
            path = path_of(fields)
            matched = {mask.action for mask in masks if _applies(mask, spec, path)}
            if winners := _winners(matched, fields[-1].type):
                actions[path] = winners
        return cls(actions)

    def within(self, columns: Iterable[str]) -> dict[str, list[str]]:
        """Name the actions for these columns and their members, by dotted name in sorted order."""
        names = set(columns)
        return {
            ".".join(path): [action.value for action in actions]
            for path, actions in sorted(self.actions.items())
            if path[0] in names
        }

    def replaces(self, path: Path) -> bool:
        """Tell whether nothing is left of the values of this column or member."""
        return not REPLACING.isdisjoint(self.actions.get(path, ()))

    def column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        """Give one column of a batch, masked."""
        is_masked = any(path[0] == name for path in self.actions)
        return self._masked(batch[name], (name,)) if is_masked else batch[name]

    def _masked(self, values: pa.Array, path: Path, *, is_map_key: bool = False) -> pa.Array:
        actions, kind = self.actions.get(path, ()), values.type
        if Action.ERASE in actions:
            return pa.nulls(len(values), kind)
        if pa.types.is_struct(kind):
            members = [
                self._masked(member, (*path, name), is_map_key=is_map_key)
                for name, member in zip(kind.names, values.flatten(), strict=True)
            ]
            return struct_with(values, kind.names, members)
        if pa.types.is_map(kind):
            keys = self._masked(values.keys, path, is_map_key=True)
            return map_with(values, keys, self._masked(values.items, path, is_map_key=is_map_key))
        if pa.types.is_list(kind):
            return list_with(values, self._masked(values.values, path, is_map_key=is_map_key))
        functions = _FOR_MAP_KEYS if is_map_key else _FOR_VALUES
        for action in actions:
            if pa.types.is_string(kind) and action in functions:
                values = functions[action](values)
        return values


def is_bookkeeping(column: str) -> bool:
    """Tell whether Atlassian puts this column around the content of every row."""
    name = column.lower()
    is_named = name in {*atlassian.BOOKKEEPING_COLUMNS, atlassian.WORKSPACE}
    return is_named or name.startswith(atlassian.ENVELOPE_PREFIX)


def is_text(kind: DeltaType) -> bool:
    """Tell whether a type is text, or arrays and maps that hold text outside any struct."""
    match kind:
        case Array(element):
            return is_text(element)
        case Map(key, value):
            return is_text(key) or is_text(value)
    return isinstance(kind, Primitive) and kind.arrow == pa.string()


def path_of(fields: Iterable[Field]) -> Path:
    """Give the names of the fields that lead to a column or member."""
    return tuple(field.name for field in fields)


def _applies(mask: Mask, spec: StreamSpec, path: Path) -> bool:
    is_spared = mask.pattern.has_wildcard and (path[0] in spec.key or is_bookkeeping(path[0]))
    return mask.pattern.matches(spec.name, path) and not is_spared


def _winners(matched: set[Action], kind: DeltaType) -> tuple[Action, ...]:
    if Action.ERASE in matched:
        return (Action.ERASE,)
    if not is_text(kind):
        return ()
    if Action.SHA256 in matched:
        return (Action.SHA256,)
    return tuple(action for action in Action if action in matched)
