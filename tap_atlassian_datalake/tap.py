"""The tap's class, which connects the command line and the SDK to the runner and the reports."""

import copy
import logging
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property, partial
from typing import Any, ClassVar, cast

import click
from singer_sdk import Stream, Tap
from singer_sdk.singerlib import Catalog

from tap_atlassian_datalake import atlassian, inputs
from tap_atlassian_datalake.analytics.dbt.report import dbt
from tap_atlassian_datalake.cli import (
    chosen_report,
    exit_code,
    print_report,
    refuse_arguments,
    with_flags,
)
from tap_atlassian_datalake.commands.audit import audit
from tap_atlassian_datalake.commands.check import check
from tap_atlassian_datalake.commands.describe import describe
from tap_atlassian_datalake.commands.plan import plan
from tap_atlassian_datalake.commands.verify import verify
from tap_atlassian_datalake.commands.views import views
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.reports.report import Report
from tap_atlassian_datalake.reports.run_log import RunLog
from tap_atlassian_datalake.reports.summary_file import writing_summary
from tap_atlassian_datalake.runner import Runner
from tap_atlassian_datalake.settings import PROPERTIES, Settings, checked_config
from tap_atlassian_datalake.sharing.client import SharingClient
from tap_atlassian_datalake.sharing.profile import Profile, load_profile, parse_profile
from tap_atlassian_datalake.sharing.protocol import TableName
from tap_atlassian_datalake.singer import run_stream
from tap_atlassian_datalake.singer.batch_files import BatchSettings
from tap_atlassian_datalake.singer.catalog import read_catalog
from tap_atlassian_datalake.singer.discovery import discover, shared_tables
from tap_atlassian_datalake.singer.inheritance import require_inherited
from tap_atlassian_datalake.singer.jobs import (
    departed_tables,
    make_jobs,
    require_working_masks,
)
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.schema_changes import checked_keys, checked_schema
from tap_atlassian_datalake.singer.state import StateWriter
from tap_atlassian_datalake.singer.state_upgrade import upgraded
from tap_atlassian_datalake.singer.stream import RunStream, TableStream
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import FailedTable, Job, TableJob
from tap_atlassian_datalake.sync.spec import StreamSpec
from tap_atlassian_datalake.sync.state_format import read_bookmarks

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
        run_log: RunLog | None = None,
        **sdk_options: Any,
    ) -> None:
        given = dict(config or {})
        if parse_env_config:
            given |= inputs.read_environment(self.setting_names())
        checked = checked_config(given, self.full_config_schema())
        self._bookmarks = read_bookmarks({} if state is None else state)
        self._resources = ExitStack()
        self.output = Output()
        # Each job builds its own maps, from the table's types rather than the catalog's.
        sdk_options |= {"setup_mapper": False, "message_writer": self.output}
        if not (catalog is None or isinstance(catalog, Catalog)):
            catalog = read_catalog(catalog)
        saved = {"bookmarks": (state or {}).get("bookmarks") or {}}
        self.run_log = run_log or RunLog(self.clock)
        if checked.get("run_log"):
            self.run_log.previous_run_id = run_stream.last_run_id(saved)
        super().__init__(config=checked, catalog=catalog, state=saved, **sdk_options)

    @staticmethod
    def clock() -> datetime:
        """Give the time that bookmarks and activation versions go by."""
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
    def settings(self) -> Settings:
        """The config, with its defaults and types."""
        return Settings.from_config(self.config)

    @cached_property
    def profile(self) -> Profile:
        """Where the share is. For the sample, this starts its server."""
        if not self.settings.demo:
            return load_profile(self.settings)
        from tap_atlassian_datalake.demo import serve_sample_share

        # Meltano's default environment turns `demo` on, and hides any credentials from the tap.
        logger.info(
            "Reading the synthetic sample, as `demo` is on. Credentials are used with "
            "--environment=production."
        )
        server = self._resources.enter_context(serve_sample_share(clock=self.clock))
        return parse_profile(server.profile, "the sample share's profile")

    @cached_property
    def context(self) -> RunContext:
        """The run's connection to the share."""
        started_at, settings, profile = self.clock(), self.settings, self.profile
        profile.require_unexpired(started_at)
        settings.warn_of_risky_values(started_at)
        client = SharingClient(profile, settings, stats_column=atlassian.CURSOR)
        self._resources.callback(client.transport.close)
        return RunContext(client, settings, started_at)

    @cached_property
    def shared(self) -> dict[str, TableName]:
        """Every table of the share, by its stream's name."""
        return shared_tables(self.context)

    @cached_property
    def tables(self) -> dict[str, StreamSpec | TableError]:
        """Each shared table as the share describes it, or each that the catalog selects."""
        return dict(discover(self.context, self.shared, self.input_catalog))

    @cached_property
    def jobs(self) -> list[Job]:
        """What a run or a report works on. Making them checks the catalog and the maps."""
        require_inherited(self.config)
        jobs = make_jobs(self.tables, self.input_catalog, self.config, self._bookmarks)
        require_working_masks(jobs, self.shared, self.tables, self.input_catalog, self.config)
        if self.settings.run_log:
            aliases = [m.alias for job in jobs if isinstance(job, TableJob) for m in job.spec.maps]
            run_stream.require_free_name([*self.tables, *aliases])
        jobs = [checked_keys(self._upgraded(job), self.settings) for job in jobs]
        return [checked_schema(job, self.settings.on_type_change) for job in jobs]

    @cached_property
    def runner(self) -> Runner:
        """The run's connection to the target."""
        state = StateWriter(self.output, cast("dict[str, Any]", self.state), self._bookmarks)
        batches = self.config.get("batch_config")
        batches = batches and BatchSettings.from_config(batches)
        return Runner(self.context, self.output, state, batches, self.run_log)

    def discover_streams(self) -> list[Stream]:
        """Give one stream for each table, and the run log."""
        tables = (TableStream(self, name, each, self._sync) for name, each in self.tables.items())
        return [*tables, *([RunStream(self)] if self.settings.run_log else [])]

    def sync_all(self) -> None:  # type: ignore[misc]
        """Sync as the command line does, and raise the first table's failure."""
        with writing_summary(self.settings.summary_path, self.run_log):
            self._sync({name for name, stream in self.streams.items() if stream.selected})

    def write_schemas(self) -> None:  # type: ignore[misc]
        """Write the SCHEMA of each table that can be synced."""
        for job in self.jobs:
            if isinstance(job, TableJob):
                self.runner.write_schemas(job)
        if self.settings.run_log:
            run_stream.write_schema(self.output)

    def close(self) -> None:
        """Close the connections, and the sample share's server."""
        self._resources.close()

    @classmethod
    def get_singer_command(cls) -> click.Command:
        """Send every flag to `invoke`, where one place turns failures into exit codes."""
        return with_flags(super().get_singer_command())

    @classmethod
    def invoke(cls, *, about: bool = False, about_format: str | None = None, **flags: Any) -> None:
        """Do what the flags ask, and exit."""
        refuse_arguments()
        report = chosen_report({"about": about, **flags})
        if about:
            super().invoke(about=about, about_format=about_format)
        # Encoding is paced by one pipe, so more threads would add CPU and memory but no speed.
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        work = partial(cls._start, report, **flags)
        sys.exit(exit_code(work, report=report, as_json=flags["json"]))

    @classmethod
    def _start(
        cls,
        report: str | None,
        config: tuple[str, ...],
        catalog: str | None,
        state: str | None,
        **flags: Any,
    ) -> bool:
        uses_catalog = catalog is not None and not flags["discover"]
        given, log = inputs.read_config(config, cls.setting_names()), RunLog(cls.clock)
        is_run = report is None and flags["test"] == "disabled"
        # Checked alone, so that the summary can tell of another setting that is wrong.
        wanted = {"summary_path": given.get("summary_path") if is_run else None}
        summary_path = checked_config(wanted, cls.full_config_schema()).get("summary_path")
        # Meltano starts no sync after a failed discovery, which would leave the last summary.
        with writing_summary(summary_path, log, only_failure=flags["discover"]):
            tap = cls(
                config=given,
                catalog=inputs.read_object("--catalog", str(catalog)) if uses_catalog else None,
                state=None if state is None else inputs.read_state(state),
                run_log=log,
            )
            tap.output.stop.install()
            cls.print_version(print_fn=logger.info)
            with closing(tap):
                if report is None:
                    return tap._perform(discover=flags["discover"], test=flags["test"])
                findings = tap._report(report, flags)
        return print_report(findings, as_json=flags["json"])

    def _perform(self, *, discover: bool, test: str) -> bool:
        # Masks wait for the selection, which is made from what discovery gives.
        jobs = make_jobs(self.tables, None, self.config, {}) if discover else self.jobs
        failed = [job for job in jobs if isinstance(job, FailedTable)]
        if discover:
            for job in failed:
                logger.warning("%s cannot be synced as it is: %s", job.name, job.error)
            self.output.write(f"{self.catalog_json_text}\n".encode())
            return True
        if test == "schema":
            for job in failed:
                logger.error("%s failed: %s", job.name, job.error)
            self.write_schemas()
            return not failed
        return not self._run(self.jobs, sample=1 if test == "all" else None)

    def _run(self, jobs: Sequence[Job], sample: int | None) -> list[TableError]:
        departed = (
            [] if sample else departed_tables(self.shared, self.input_catalog, self._bookmarks)
        )
        return replace(self.runner, sample=sample).run([*jobs, *departed])

    def _upgraded(self, job: Job) -> Job:
        if isinstance(job, FailedTable):
            return job
        entry = cast("dict[str, Any]", self.state).get("bookmarks", {}).get(job.name)
        try:
            return replace(job, saved=upgraded(self.context, job.spec, job.saved, entry))
        except TableError as error:
            return FailedTable(job.name, job.saved, error)

    def _report(self, name: str, flags: Mapping[str, Any]) -> Report:  # noqa: PLR0911
        if name == "check":
            _ = self.settings  # A bad setting must not pass for bad credentials.
            return check(lambda: self.profile, lambda: (self.jobs, self.context), self.clock())
        if name == "dashboard":
            # Imported here, since it loads polars.
            from tap_atlassian_datalake.analytics.dashboard.report import dashboard

            return dashboard(self.settings, flags["dashboard"], self.clock().date())
        if name == "describe":
            return describe(self.tables, self.context)
        unselected = sorted(self.shared.keys() - self.tables.keys())
        if name == "verify":
            return verify(self.jobs, unselected, self.context, repair=flags["repair"])
        if name == "dbt":
            return dbt(self.jobs, unselected, self.settings, flags["dbt"])
        if name == "views":
            return views(self.jobs, self.settings)
        return (plan if name == "plan" else audit)(self.jobs, self.context)

    def _sync(self, names: Collection[str], sample: int | None = None) -> None:
        jobs = [job for job in self.jobs if job.name in names]
        if errors := self._run(jobs, sample):
            raise errors[0]
        # The SDK's test suite wants a STATE after its samples. A connection test takes one row.
        if sample and sample > 1:
            self.runner.state.write()
