"""Makes up for the cases in which Meltano's `select` does not do what its patterns say."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import Any

from singer_sdk.singerlib import CatalogEntry, Metadata

from tap_atlassian_datalake.delta.schema import Struct
from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.singer import meltano
from tap_atlassian_datalake.singer.maps.definitions import StreamDefinitions
from tap_atlassian_datalake.singer.masks.checks import Fields, Tables, matches_something, near_miss
from tap_atlassian_datalake.singer.masks.columns import TableMasks, is_bookkeeping, path_of
from tap_atlassian_datalake.singer.masks.patterns import Pattern, read_masks
from tap_atlassian_datalake.sync.spec import StreamSpec


def select_whole_structs(entry: CatalogEntry) -> None:
    """Select the members of each struct that is selected while none of its members is.

    Meltano deselects everything, and then selects what a pattern names. So under
    `select: [stream.struct]` the struct arrives selected, with each of its members deselected.
    """
    # `!stream.struct.member` changes nothing in such a catalog, so only the patterns show it.
    patterns = meltano.select_patterns()
    metadata = entry.metadata
    # Only a selection by name leaves an automatic column deselected. In any other catalog, a
    # deselected member was meant.
    automatic = Metadata.InclusionType.AUTOMATIC
    if not patterns or not any(
        field.inclusion == automatic and field.selected is False for field in metadata.values()
    ):
        return
    members: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for breadcrumb in metadata:
        for end in range(2, len(breadcrumb), 2):
            members.setdefault(breadcrumb[:end], []).append(breadcrumb)
    for struct, inside in members.items():
        is_named = struct in metadata and metadata[struct].selected
        if is_named and all(metadata[member].selected is False for member in inside):
            for member in inside:
                metadata[member].selected = not _is_matched(patterns, entry.tap_stream_id, member)


def check_exclusions(
    config: Mapping[str, Any], specs: Sequence[StreamSpec], tables: Tables
) -> None:
    """Refuse a `!` pattern if what it names would still be sent. Meltano ignores it in silence."""
    written = (text for text in meltano.select_patterns() if text.startswith("!"))
    rules = [text if "." in text else f"{text}.*" for text in written]
    for rule in rules:
        pattern = Pattern.parse(rule[1:])
        if not matches_something(pattern, specs, tables) and (meant := near_miss(pattern, specs)):
            raise SettingsError(
                f"the select rule `{rule}` matches no column of the share. "
                f"Did you mean `!{meant}`? Correct the rule, or remove it."
            )
        for spec in specs:
            for fields in _in_clear(config, spec) if pattern.matches_table(spec.name) else ():
                path = path_of(fields)
                is_spared = pattern.has_wildcard and path[0] in spec.key
                if is_spared or not pattern.matches(spec.name, path):
                    continue
                if obstacle := _obstacle(rules, spec, fields):
                    raise SettingsError(
                        f"the select rule `{rule}` leaves `{'.'.join(path)}` of {spec.name} "
                        f"selected, as {obstacle}."
                    )


def _in_clear(config: Mapping[str, Any], spec: StreamSpec) -> list[Fields]:
    """Give the columns and members of content that neither a mask nor a map hides."""
    masks = TableMasks.of(read_masks(config), spec)
    columns = [field.name for field in spec.selected if not is_bookkeeping(field.name)]
    maps = StreamDefinitions.of(config, spec.name).sent
    sent = set().union(*(definition.in_clear(columns) for definition in maps))
    return [
        fields
        for fields in spec.column_paths()
        if fields[0].name in sent and not masks.replaces(path_of(fields))
    ]


def _obstacle(rules: list[str], spec: StreamSpec, fields: Fields) -> str | None:
    """Say why Meltano cannot leave out a column or member by these rules, and what would.

    None if it can. Before a flag such as --check, Meltano passes an old catalog or none.
    """
    names = (spec.name, *path_of(fields))
    if fields[0].name in spec.key:
        return f"it is in the key. Add the mask `{'.'.join(names)}: sha256`"
    breadcrumb: tuple[str, ...] = ()
    for field in fields:
        # Only a wildcard matches a dot within a name.
        breadcrumb += ("properties", field.name.replace(".", "\0"))
        if _is_matched(rules, spec.name, breadcrumb):
            return None
        if field is not fields[-1] and not isinstance(field.type, Struct):
            return f"it is inside an array or a map. Add the mask `{'.'.join(names)}: erase`"
    rule = ".".join(re.sub(r"[.\[]", "?", name) for name in names)
    return f"Meltano minds case, and takes a dot for the start of a member. Add `!{rule}`"


def _is_matched(patterns: list[str], stream: str, breadcrumb: tuple[str, ...]) -> bool:
    """Return whether a pattern matches a column or member, as Meltano would have it."""
    parts = (pattern.removeprefix("!").partition(".") for pattern in patterns)
    return any(
        fnmatch.fnmatch(stream, streams) and fnmatch.fnmatch(".".join(breadcrumb[1::2]), columns)
        for streams, _, columns in parts
    )
