"""The tap: wiring and flags."""

import copy
import logging
import os
import signal
import sys
import traceback
from collections.abc import Mapping
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from functools import cached_property
from typing import Any, ClassVar, cast

import click
from singer_sdk import Tap
from singer_sdk.singerlib import Catalog

from tap_atlassian_datalake import inputs
from tap_atlassian_datalake.errors import RunError, Stopped, TableError, TapError, redact
from tap_atlassian_datalake.run import sync_streams
from tap_atlassian_datalake.settings import PROPERTIES, Settings, checked_config
from tap_atlassian_datalake.sharing.client import SharingClient
from tap_atlassian_datalake.sharing.profile import load_profile, parse_profile
from tap_atlassian_datalake.singer.catalog import read_catalog
from tap_atlassian_datalake.singer.discovery import discover
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.state import StateKeeper
from tap_atlassian_datalake.singer.stop import SIGNAL_EXIT_BASE
from tap_atlassian_datalake.singer.stream import Pipeline, TableStream
from tap_atlassian_datalake.sync.bookmark import read_bookmarks
from tap_atlassian_datalake.sync.snapshot import Source

logger = logging.getLogger(__name__)


class TapAtlassianDatalake(Tap):
    """Singer tap that keeps an exact copy of an Atlassian Data Lake share."""

    name = "tap-atlassian-datalake"
    dynamic_catalog = True
    config_jsonschema: ClassVar[dict[str, Any]] = {
        "type": "object",
        "properties": copy.deepcopy(PROPERTIES),
    }

    def __init__(
        self,
        *,
        config: Mapping[str, Any] | None = None,
        catalog: Mapping[str, Any] | Catalog | None = None,
        state: Any = None,
        parse_env_config: bool = False,
        **sdk_options: Any,
    ) -> None:
        given = dict(config or {})
        if parse_env_config:
            given |= inputs.read_environment(self.setting_names())
        checked = checked_config(given, self.full_config_schema())
        self._bookmarks = read_bookmarks({} if state is None else state)
        self._resources = ExitStack()
        self.output = Output()
        # Each stream builds its own maps, from the table's types rather than the catalog's.
        sdk_options |= {"setup_mapper": False, "message_writer": self.output}
        if not (catalog is None or isinstance(catalog, Catalog)):
            catalog = read_catalog(catalog)
        saved = {"bookmarks": (state or {}).get("bookmarks") or {}}
        super().__init__(config=checked, catalog=catalog, state=saved, **sdk_options)

    @staticmethod
    def clock() -> datetime:
        """Give the time that bookmarks and versions go by."""
        return datetime.now(timezone.utc)

    @classmethod
    def full_config_schema(cls) -> dict[str, Any]:
        """Give the schema of the tap's settings together with the SDK's."""
        cls.append_builtin_config(cls.config_jsonschema)
        return cls.config_jsonschema

    @classmethod
    def setting_names(cls) -> list[str]:
        """Name every setting."""
        return list(cls.full_config_schema()["properties"])

    @cached_property
    def pipeline(self) -> Pipeline:
        """The run's connection to the share and to the target."""
        started_at, settings = self.clock(), Settings.from_config(self.config)
        if settings.demo:
            from tap_atlassian_datalake.demo import serve_sample_share

            server = self._resources.enter_context(serve_sample_share(clock=self.clock))
            profile = parse_profile(server.profile, "the sample share's profile")
        else:
            profile = load_profile(settings)
        profile.require_unexpired(started_at)
        client = SharingClient(profile, settings)
        self._resources.callback(client.transport.close)
        state = StateKeeper(self.output, cast("dict[str, Any]", self.state))
        return Pipeline(Source(client, settings, started_at), self.output, state, self._bookmarks)

    @property
    def selected_streams(self) -> list[TableStream]:
        """The streams to sync, in the order of their names."""
        return [cast("TableStream", each) for each in self.streams.values() if each.selected]

    def discover_streams(self) -> list[TableStream]:
        """Give one stream for each shared table, or for each that the catalog selects."""
        described = discover(self.pipeline.source, self.input_catalog)
        return [TableStream(self, name, self.pipeline, table) for name, table in described]

    def close(self) -> None:
        """Close the connections, and the sample share's server."""
        self._resources.close()

    @classmethod
    def get_singer_command(cls) -> click.Command:
        """Send every flag to `invoke`, where one place turns failures into exit codes."""
        command = super().get_singer_command()
        for option in command.params:
            if option.name in {"config", "discover", "test"}:
                option.callback, option.expose_value = None, True
            elif option.name in {"catalog", "state"}:
                # Read later as bytes, so that any encoding works.
                option.type, option.metavar = click.STRING, "FILENAME"
            if option.name == "test":
                option.type = click.Choice(["all", "schema", "disabled"])
        return command

    @classmethod
    def invoke(cls, *, about: bool = False, about_format: str | None = None, **flags: Any) -> None:
        """Do what the flags ask, and exit."""
        if about:
            super().invoke(about=about, about_format=about_format)
        # Encoding is paced by one pipe, so more threads would add CPU and memory but no speed.
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        try:
            succeeded = cls._start(**flags)
        except Stopped as stop:
            name = signal.Signals(stop.signal_number).name
            logger.warning("Stopped by %s. The next run goes on from the saved state.", name)
            sys.exit(SIGNAL_EXIT_BASE + stop.signal_number)
        except TapError as error:
            stream = error.stream if isinstance(error, RunError) else None
            logger.error("The run failed%s: %s", f" at {stream}" if stream else "", error)  # noqa: TRY400
            sys.exit(1)
        except Exception:  # noqa: BLE001 - a raw traceback could hold a signed link
            trace = redact(traceback.format_exc())
            logger.error("The run failed on a fault in the tap. Please report it.\n%s", trace)  # noqa: TRY400
            sys.exit(1)
        sys.exit(0 if succeeded else 1)

    @classmethod
    def _start(
        cls, config: tuple[str, ...], catalog: str | None, state: str | None, **flags: Any
    ) -> bool:
        tap = cls(
            config=inputs.read_config(config, cls.setting_names()),
            catalog=inputs.read_object("--catalog", catalog)
            if catalog and not flags["discover"]
            else None,
            state=inputs.read_state(state) if state else None,
        )
        tap.output.stop.install()
        cls.print_version(print_fn=logger.info)
        with closing(tap):
            return tap._perform(**flags)

    def _perform(self, *, discover: bool, test: str) -> bool:
        if discover:
            self._write_catalog()
        elif test == "schema":
            self.write_schemas()
        else:
            for stream in self.selected_streams:
                stream.ABORT_AT_RECORD_COUNT = 1 if test == "all" else None
            return sync_streams(self.selected_streams, self.pipeline)
        return True

    def _write_catalog(self) -> None:
        """List a table that cannot be read too, so that a sync fails on it and not in silence."""
        for stream in self.selected_streams:
            try:
                _ = stream.spec
            except TableError as error:  # noqa: PERF203
                logger.warning("%s cannot be synced as it is: %s", stream.name, error)
        self.output.write(f"{self.catalog_json_text}\n".encode())
