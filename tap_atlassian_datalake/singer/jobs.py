"""Each table's job, made once from discovery, the catalog, the stream maps and state."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from singer_sdk.singerlib import Catalog

from tap_atlassian_datalake.errors import SettingsError, TableError
from tap_atlassian_datalake.sharing.protocol import short_digest
from tap_atlassian_datalake.singer.catalog import chosen_spec
from tap_atlassian_datalake.singer.maps.build import build_maps, order_digest
from tap_atlassian_datalake.singer.maps.checks import check_maps
from tap_atlassian_datalake.singer.maps.definitions import StreamDefinitions
from tap_atlassian_datalake.singer.masks.checks import check_masks
from tap_atlassian_datalake.singer.selection import check_exclusions
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.job import DepartedTable, FailedTable, Job, TableJob
from tap_atlassian_datalake.sync.spec import StreamSpec, table_name


def make_jobs(
    tables: Mapping[str, StreamSpec | TableError],
    catalog: Catalog | None,
    config: Mapping[str, Any],
    bookmarks: Mapping[str, Bookmark],
) -> list[Job]:
    """Give the jobs in the order of their names. A table that its maps remove has none."""
    jobs: list[Job] = []
    for name, table in sorted(tables.items()):
        saved = bookmarks.get(name, Bookmark())
        try:
            if isinstance(table, TableError):
                raise table
            spec = chosen_spec(table, catalog.get_stream(name) if catalog else None)
        except TableError as error:
            jobs.append(FailedTable(name, saved, error))
            continue
        maps, digest = build_maps(config, spec)
        if maps:
            spec = replace(spec, maps=maps, map_digest=digest, map_order=order_digest(config, name))
            jobs.append(TableJob(name, saved, _with_expression_digests(spec, config)))
    overwrites = config.get("target_load_method") == "overwrite"
    if config.get("emit_activate_version_messages") and not overwrites:
        _require_one_stream_per_table([job for job in jobs if isinstance(job, TableJob)])
    return jobs


def require_working_masks(
    jobs: Sequence[Job],
    shared: Collection[str],
    tables: Mapping[str, StreamSpec | TableError],
    catalog: Catalog | None,
    config: Mapping[str, Any],
) -> None:
    """Check the maps against every table. Of one that is not selected, only the catalog tells."""
    columns: dict[str, Collection[str]] = dict.fromkeys(shared, ())
    columns |= {name: entry.schema.properties or () for name, entry in (catalog or {}).items()}
    for name, table in tables.items():
        if isinstance(table, StreamSpec):
            columns[name] = [field.name for field in table.columns]
    specs = [job.spec for job in jobs if isinstance(job, TableJob)]
    check_masks(config, specs, columns)
    check_maps(config, specs, columns)
    check_exclusions(config, specs, columns)


def departed_tables(
    shared: Collection[str], catalog: Catalog | None, bookmarks: Mapping[str, Bookmark]
) -> list[DepartedTable]:
    """Give the tables that only state still knows. One that the catalog has is another matter."""
    known = {*shared, *(catalog or ())}
    departed = []
    for name, saved in sorted(bookmarks.items()):
        if name not in known and not saved.is_empty:
            tables = sorted({table_name(old.alias) for old in saved.columns if old.sent}) or [name]
            error = TableError(
                "it is no longer in the share, or `shares`, `schemas` or `stream_naming` has "
                f"changed, and its rows are still in the target. Drop {', '.join(tables)} there. "
                "Later runs do not fail for this."
            )
            departed.append(DepartedTable(name, saved, error))
    return departed


def _with_expression_digests(spec: StreamSpec, config: Mapping[str, Any]) -> StreamSpec:
    """Add digests of the expressions that decide which rows are sent, and under which keys."""

    def digest(expressions: object) -> str:
        reads_config = "config" in str(expressions)
        return short_digest(expressions, config.get("stream_map_config") if reads_config else None)

    filters, key_maps = {}, []
    definitions = StreamDefinitions.of(config, spec.name).sent
    for stream, definition in zip(spec.maps, definitions, strict=True):
        if definition.conditions:
            filters[stream.alias] = digest(sorted(definition.conditions))
        if computed := {
            name: stream.computed[name] for name in stream.key if name in stream.computed
        }:
            key_maps.append((stream.alias, digest(computed)))
    may_vary = any(definition.may_vary for definition in definitions)
    return replace(spec, filters=filters, key_maps=tuple(key_maps), maps_may_vary=may_vary)


def _require_one_stream_per_table(jobs: Sequence[TableJob]) -> None:
    """Refuse two streams that load one table, since each one's activation removes the other's."""
    owners: dict[str, str] = {}
    for job in jobs:
        for table in (table_name(stream.alias) for stream in job.spec.maps):
            # Most databases ignore case in a table's name.
            if (owner := owners.setdefault(table.lower(), job.name)) != job.name:
                raise SettingsError(
                    f"`stream_maps` sends both {owner} and {job.name} to {table}, where "
                    "each would delete the other's rows. Set `emit_activate_version_messages` "
                    "to false, or give them aliases that differ after their last hyphen."
                )
