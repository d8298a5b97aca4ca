"""Asks the share which tables it has and what they hold. It downloads no data."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

from singer_sdk.singerlib import Catalog

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sharing.protocol import TableName, short_digest
from tap_atlassian_datalake.sharing.read_ahead import ReadAhead
from tap_atlassian_datalake.singer import run_stream
from tap_atlassian_datalake.singer.catalog import REFRESH_CATALOG, discovered_spec, name_streams
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.spec import StreamSpec

logger = logging.getLogger(__name__)


def shared_tables(context: RunContext) -> dict[str, TableName]:
    """List the share's tables, by their streams' names."""
    return name_streams(context.client.list_tables(), context.settings.stream_naming)


def discover(
    context: RunContext, tables: Mapping[str, TableName], catalog: Catalog | None
) -> Iterator[tuple[str, StreamSpec | TableError]]:
    """Describe every table, or with a catalog those that it selects. One may fail alone."""
    names = list(tables)
    if catalog is not None:
        if unknown := [name for name in tables if name not in catalog]:
            logger.warning(
                "The share has tables that the catalog lacks, so they are not sent: %s. %s",
                ", ".join(unknown),
                REFRESH_CATALOG,
            )
        names = [name for name, entry in catalog.items() if entry.metadata.resolve_selection()[()]]
        # Its setting, not the catalog, turns the run log on.
        names = [name for name in names if name in tables or name != run_stream.NAME]

    def describe(name: str) -> StreamSpec | TableError:
        if name not in tables:
            return TableError(
                "the catalog selects it, but the share has no such table, or `shares` or `schemas` "
                f"leaves it out. Deselect it. {REFRESH_CATALOG}"
            )
        try:
            spec = discovered_spec(name, tables[name], context.client.read_head(tables[name]))
        except TableError as error:
            return error
        # The sample's server takes another port on each run.
        server = "demo" if context.settings.demo else context.client.profile.endpoint
        return replace(spec, address=short_digest(f"{server}#{spec.table}".lower()))

    with ReadAhead(describe, names, context.settings.max_parallel_api_calls) as described:
        for name, description in described:
            yield name, description.result()
