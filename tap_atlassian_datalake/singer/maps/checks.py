"""Refuses stream maps that would send what they are meant to hide. The SDK accepts them all.

The rule:

1. A column or a row that one map hides may not be sent by a map that overrides it, unless that map
   is for fewer streams and names the column, or has a filter of its own.
2. A name that is a near miss of a stream, an option or a column that is sent is refused.
3. A new column may resemble an old one if it is computed from the table's columns and neither
   hashes nor misspells the old one, as in `created_dt: created_at[:10]`.

A `__source__` copy counts as a map for fewer streams. spelling.py defines a near miss.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from singer_sdk.helpers._flattening import flatten_key, get_flattening_options

from tap_atlassian_datalake.atlassian import BOOKKEEPING_COLUMNS
from tap_atlassian_datalake.delta.schema import Struct, walk
from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.singer import meltano
from tap_atlassian_datalake.singer.maps import spelling
from tap_atlassian_datalake.singer.maps.definitions import (
    ELSE,
    FILTER,
    Definition,
    StreamDefinitions,
    read_definitions,
)
from tap_atlassian_datalake.sync.spec import DELETED_AT, StreamSpec

logger = logging.getLogger(__name__)


def check_maps(
    config: Mapping[str, Any], specs: Sequence[StreamSpec], tables: Mapping[str, Collection[str]]
) -> None:
    """Apply the rule to the streams that will be sent. `tables` has every column of every table."""
    _check_passed_by_meltano(config)
    for definition in read_definitions(config):
        matched_tables = [name for name in tables if definition.matches(name)]
        if not matched_tables:
            _check_stream_name(config, definition, specs)
            continue
        known = {DELETED_AT}.union(*(tables[name] for name in matched_tables))
        _check_option_names(definition, known)
        matched_specs = [spec for spec in specs if definition.matches(spec.name)]
        for spec in matched_specs:
            maps = StreamDefinitions.of(config, spec.name)
            _check_column_names(config, definition, spec, known)
            _check_hidden_columns(definition, maps, spec)
            _check_filter(definition, maps, spec.name)
            _warn_of_clear_values(definition, maps, spec)
        for name in sorted(definition.removed_columns - known) if matched_specs else ():
            logger.warning(
                "The stream map `%s` removes `%s`, which is not a column. Check its spelling.",
                *(definition.name, name),
            )


def _check_passed_by_meltano(config: Mapping[str, Any]) -> None:
    """Refuse an entry that the user wrote, and that Meltano left out of the tap's config."""
    passed = dict(meltano.dotted(config.get("stream_maps", {})))
    for name, value in meltano.dotted(meltano.as_written("stream_maps")):
        if name not in passed and value != {}:
            raise SettingsError(
                f"Meltano did not pass on `{name}` of `stream_maps`, so it would not apply. "
                "Write `__NULL__` in place of null, and `\\.` for a dot within a name."
            )


def _check_hidden_columns(hiding: Definition, maps: StreamDefinitions, spec: StreamSpec) -> None:
    """Refuse another map of the table that sends a column which `hiding` hides."""
    columns = _selected(spec)
    for sender in () if hiding.is_copy else maps.sent:
        is_narrower = sender.is_narrower_than(hiding)
        if sender == hiding or (is_narrower and hiding.removes_stream):
            continue
        sent = sender.unnamed(columns) if is_narrower else sender.revealed(columns, beyond=hiding)
        if leaked := min(sent - hiding.in_clear(columns), default=None):
            step = f"Hide it in `{sender.name}` too"
            if hiding.removes_stream:
                step = f"Put `{hiding.name}` last"
            elif is_narrower:
                step += f", or write `{leaked}: {leaked}` there to send it"
            raise SettingsError(_overridden(hiding, f"`{leaked}` of {spec.name}", sender, step))


def _check_filter(hiding: Definition, maps: StreamDefinitions, stream: str) -> None:
    """Refuse another map of the table that sends rows which the filter of `hiding` leaves out."""
    for sender in () if hiding.is_copy else maps.sent:
        is_narrower = sender.is_narrower_than(hiding)
        if hiding.conditions <= sender.conditions or (is_narrower and FILTER in sender.entries):
            continue
        step = f"Repeat the filter in `{sender.name}`, joined by `and` to any that is there"
        if is_narrower:
            step = f"Give `{sender.name}` that `{FILTER}`, or `{FILTER}: 'True'` to send every row"
        message = _overridden(hiding, f"part of {stream} by its filter", sender, step)
        if not sender.is_copy:
            raise SettingsError(message)
        # A copy with every row, beside a filtered stream, is a common use of `__source__`.
        logger.warning("%s: %s", stream, message)


def _overridden(hiding: Definition, hidden: str, sender: Definition, next_step: str) -> str:
    why = "only the last map that matches a stream applies"
    if sender.is_copy:
        why = "a `__source__` copy starts from the table itself"
    return (
        f"the stream map `{hiding.name}` hides {hidden}, but `{sender.name}` would send it, "
        f"as {why}. {next_step}."
    )


def _check_column_names(
    config: Mapping[str, Any], hiding: Definition, spec: StreamSpec, known: Collection[str]
) -> None:
    """Refuse a near miss of a column or a struct's member that is sent. Warn of a doubtful one."""
    maps, columns = StreamDefinitions.of(config, spec.name), _selected(spec)
    senders = maps.sent if hiding in maps.overridden else [hiding]
    sent = set().union(*(sender.unnamed(columns) for sender in senders)) - set(hiding.columns)
    own = {field.name for field in spec.columns}
    expressions = hiding.expressions(columns)
    flattening = get_flattening_options(config)  # type: ignore[arg-type]
    for fields in walk(Struct(spec.selected)):
        column, *members = path = [field.name for field in fields]
        flat_name = flatten_key(
            path[-1], path[:-1], flattening.separator, max_key_length=flattening.max_key_length
        )
        for name in hiding.columns if column in sent else ():
            entry = spelling.Entry(name, expressions.get(name), is_known=name in known)
            if name not in own and entry.misspells(path, flat_name):
                reach = "A map cannot reach into a column: deselect the member, or hide"
                raise SettingsError(
                    f"the stream map `{hiding.name}` names `{name}`, which is not a column of "
                    f"{spec.name}, so `{'.'.join(path)}` would be sent as it is. "
                    f"{reach if members else 'Write'} `{column}`. "
                    f"If it may be sent, add `{column}: {column}`."
                )
            if column not in _impersonal(spec) and entry.may_mean(path, is_new=name not in own):
                logger.warning(
                    "%s: the stream map `%s` names `%s`, but `%s` is still sent. "
                    "Deselect that if it must not be, or else add `%s: %s`.",
                    *(spec.name, hiding.name, name, ".".join(path), column, column),
                )


def _check_stream_name(
    config: Mapping[str, Any], hiding: Definition, specs: Sequence[StreamSpec]
) -> None:
    """For a map that matches no table: refuse it if it is a near miss of one, and else warn."""
    if hiding.removes_stream and spelling.same_letters(hiding.name, ELSE):
        raise SettingsError(
            f"`stream_maps` has `{hiding.name}`, which is no option. Write `{ELSE}`."
        )
    for spec in () if hiding.is_copy else specs:
        names = (spec.name, *(mapped.alias for mapped in spec.maps))
        if any(spelling.misspells_stream(hiding.name, name) for name in names) and any(
            sender.in_clear(_selected(spec)) - hiding.in_clear(_selected(spec))
            or hiding.conditions - sender.conditions
            for sender in StreamDefinitions.of(config, spec.name).sent
        ):
            raise SettingsError(
                f"the stream map `{hiding.name}` matches no table, so what it hides would be sent "
                f"from {spec.name}. Put its rules under `{spec.name}`, or remove it."
            )
    logger.warning("The stream map `%s` matches no stream. Check its spelling.", hiding.name)


def _check_option_names(hiding: Definition, known: Collection[str]) -> None:
    for written, option in spelling.misspelt_options(hiding):
        if written not in known:
            raise SettingsError(
                f"the stream map `{hiding.name}` has `{written}`, which is neither a column nor "
                f"an option. Write `{option}`."
            )


def _warn_of_clear_values(hiding: Definition, maps: StreamDefinitions, spec: StreamSpec) -> None:
    """Warn of a column that is sent in clear beside its digest, or beside a copy that hides it."""
    columns = _selected(spec)
    hashed = hiding.hashed(columns)
    beside_digest = hashed & hiding.unnamed(columns)
    beside_copy = (hashed | hiding.removed_columns) & maps.own.unnamed(columns)
    in_clear = (beside_digest | beside_copy) - _impersonal(spec)
    for column in sorted(in_clear) if hiding in maps.sent else ():
        logger.warning(
            "%s: the stream map `%s` masks `%s`, which is also sent as it is. In the map "
            "that sends it, add `%s: __NULL__`, or `%s: %s` if it may be sent.",
            *(spec.name, hiding.name, column, column, column, column),
        )


def _selected(spec: StreamSpec) -> list[str]:
    return [field.name for field in spec.selected]


def _impersonal(spec: StreamSpec) -> set[str]:
    """Return the columns that bring no warning: the key, and Atlassian's bookkeeping columns."""
    return {*spec.key, *BOOKKEEPING_COLUMNS}
