"""Refuses masks that would send what they are meant to hide, or that would break the copy."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from itertools import product
from typing import Any

from tap_atlassian_datalake.delta.schema import Field, Struct, type_name, walk
from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.singer.maps import spelling
from tap_atlassian_datalake.singer.maps.definitions import FILTER, StreamDefinitions
from tap_atlassian_datalake.singer.maps.expressions import Expression
from tap_atlassian_datalake.singer.masks.columns import (
    TableMasks,
    is_bookkeeping,
    is_text,
    path_of,
)
from tap_atlassian_datalake.singer.masks.patterns import (
    REPLACING,
    Action,
    Mask,
    Pattern,
    read_masks,
)
from tap_atlassian_datalake.sync.spec import StreamSpec

logger = logging.getLogger(__name__)

# The columns of every table in the share, where they are known.
Tables = Mapping[str, Collection[str]]
# The fields that lead to a column or member.
Fields = tuple[Field, ...]


def check_masks(config: Mapping[str, Any], specs: Sequence[StreamSpec], tables: Tables) -> None:
    """Check the masks against the streams that will be sent, and every table's columns."""
    masks = read_masks(config)
    for mask in masks:
        if not matches_something(mask.pattern, specs, tables):
            _report_unmatched(mask.pattern, specs, tables)
    for spec in specs:
        applied = TableMasks.of(masks, spec)
        for mask, column in product(masks, spec.selected):
            paths = [
                fields
                for fields in walk(Struct((column,)))
                if mask.pattern.matches(spec.name, path_of(fields))
            ]
            if paths and not mask.pattern.has_wildcard:
                _check_named_column(mask, spec, paths)
            elif paths and path_of(paths[0]) not in applied.actions:
                _warn_if_passed_over(mask, spec, paths)
        _check_filters(config, applied, spec)


def matches_something(pattern: Pattern, specs: Sequence[StreamSpec], tables: Tables) -> bool:
    """Tell whether a pattern matches a column or member of the share, selected or not."""
    sent = {spec.name: spec for spec in specs}
    for table, columns in tables.items():
        if table in sent:
            paths = map(path_of, walk(Struct(sent[table].columns)))
            found = any(pattern.matches(table, path) for path in paths)
        else:
            # Nothing of this table is sent, and its members or even its columns are unknown.
            found = pattern.matches_table(table) and (
                not columns
                or "." in pattern.column
                or any(pattern.matches(table, [name]) for name in columns)
            )
        if found:
            return True
    return False


def near_miss(pattern: Pattern, specs: Sequence[StreamSpec]) -> str | None:
    """Give the pattern that was meant, if one that matches nothing nearly names what is sent."""
    named = [spec for spec in specs if pattern.matches_table(spec.name)]
    guesses = []
    for spec in named or (s for s in specs if spelling.misspells_stream(pattern.table, s.name)):
        renamed = pattern if named else Pattern(spec.name, pattern.column)
        for path in map(path_of, spec.column_paths()):
            if renamed.matches(spec.name, path):
                guesses.append(str(renamed))
            elif spelling.misspells_column(pattern.column, path):
                guesses.append(".".join((renamed.table, *path)))
    return next(iter(get_close_matches(str(pattern), guesses, n=1, cutoff=0)), None)


def _report_unmatched(pattern: Pattern, specs: Sequence[StreamSpec], tables: Tables) -> None:
    problem = f"the mask `{pattern}` matches no column of the share"
    meant = near_miss(pattern, specs)
    if pattern.has_wildcard and not meant:
        # It may be there for a table or column that is yet to come.
        logger.warning("So far, %s. Check its spelling.", problem)
        return
    names = [f"{table}.{column}" for table, columns in tables.items() for column in columns]
    guesses = [meant] if meant else get_close_matches(str(pattern), names, n=1)
    advice = f"Did you mean `{guesses[0]}`?" if guesses else "--describe lists the columns."
    raise SettingsError(f"{problem}. {advice} Correct the mask, or remove it.")


def _check_named_column(mask: Mask, spec: StreamSpec, paths: Sequence[Fields]) -> None:
    """Refuse an action that the column cannot take. `paths` are it and its members."""
    column, erases = paths[0][0].name, mask.action is Action.ERASE
    if not (erases or _has_text(paths)):
        problem = "holds no text"
        step = "Remove the mask" if column in spec.key else "Write `erase`"
    elif column in spec.key and mask.action is not Action.SHA256:
        problem, step = "is in the key, which must tell rows apart", "Write `sha256`"
    elif erases and column in {spec.roles.tombstone_flag, *spec.roles.order}:
        problem, step = "tells which version of a row is live", "Remove the mask"
    else:
        return
    raise SettingsError(
        f"the mask `{mask.pattern}` cannot be `{mask.action.value}`, since that column "
        f"{problem}. {step}."
    )


def _warn_if_passed_over(mask: Mask, spec: StreamSpec, paths: Sequence[Fields]) -> None:
    """Warn of a column that a wildcard picks by its name in order to hide it, and yet leaves."""
    path = path_of(paths[0])
    # A flag such as `email_verified` is about an address, and holds none.
    is_harmless = is_bookkeeping(path[0]) or type_name(paths[0][-1].type) == "boolean"
    if mask.action not in REPLACING or mask.pattern.column == "*" or is_harmless:
        return
    if path[0] in spec.key:
        reason, action = "is in the key", Action.SHA256
    elif mask.action is Action.SHA256 and not _has_text(paths):
        reason, action = "holds no text", Action.ERASE
    else:
        return
    logger.warning(
        "%s: the mask `%s` leaves `%s` as it is, since it %s. To hide it, add `%s: %s`.",
        *(spec.name, mask.pattern, ".".join(path), reason),
        *(".".join((spec.name, *path)), action.value),
    )


def _has_text(paths: Sequence[Fields]) -> bool:
    return any(is_text(fields[-1].type) for fields in paths)


def _check_filters(config: Mapping[str, Any], masks: TableMasks, spec: StreamSpec) -> None:
    """Refuse a filter that looks for a value which a mask has replaced, and so lets its row by."""
    columns = [field.name for field in spec.selected]
    for definition in StreamDefinitions.of(config, spec.name).sent:
        for condition in sorted(definition.conditions):
            expression = Expression(condition, FILTER, columns)
            has_digest = re.search(r"sha256\(|[0-9a-f]{64}", condition)
            is_blinded_by = {
                Action.ERASE: True,
                Action.SHA256: expression.texts and not has_digest,
                Action.REDACT_EMAILS: "@" in condition,
            }
            for column in sorted(expression.inputs):
                if any(map(is_blinded_by.get, masks.actions.get((column,), ()))):
                    raise SettingsError(
                        f"the filter of the stream map `{definition.name}` reads `{column}` of "
                        f"{spec.name} after a mask has changed it, and so would not find the "
                        "values that it names. Filter on a column that is not masked, such as "
                        "an id."
                    )
