"""`--check`: tests whether the credentials, the API, storage and each table can be used."""

import io
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime

from tap_atlassian_datalake.errors import CredentialsError, RunError, TableError, TapError
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.report import Report, Row, describe_streams, failures
from tap_atlassian_datalake.sharing.client import Listing, SharingClient
from tap_atlassian_datalake.sharing.links import Links
from tap_atlassian_datalake.sharing.profile import Profile
from tap_atlassian_datalake.sharing.storage import Storage
from tap_atlassian_datalake.sharing.transport import host_of
from tap_atlassian_datalake.singer.catalog import FULL_TABLE, INCREMENTAL
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import Job, TableJob

_PARQUET_MAGIC = b"PAR1"
_LABEL_WIDTH = len("Credentials  ")
_WIDEST_LIST = len("Reader features")


@dataclass
class CheckRow(Row):
    """How one table would be read."""

    table: str | None = None
    method: str | None = None
    key: tuple[str, ...] | None = None
    partitions: tuple[str, ...] | None = None
    reader_features: tuple[str, ...] | None = None


@dataclass
class _Step:
    """The outcome of one step of the check. `ok` stays None if the check did not get this far."""

    ok: bool | None = None
    error: str | None = None

    def fail(self, error: TapError) -> None:
        self.ok, self.error = False, str(error)


@dataclass
class _CredentialsStep(_Step):
    kind: str | None = None
    expires_at: datetime | None = None


@dataclass
class _HostStep(_Step):
    hosts: list[str] = field(default_factory=list)


def check(
    load_profile: Callable[[], Profile],
    connect: Callable[[], tuple[Sequence[Job], RunContext]],
    now: datetime,
) -> Report:
    """Take the first steps of a run one at a time, so that a failure shows which one it is."""
    findings = _Findings()
    try:
        findings.gather(load_profile, connect)
    except RunError as error:
        findings.other_error = str(error)
    return findings.report(now)


class _Findings:
    """Runs the steps of the check, and collects their outcomes."""

    def __init__(self) -> None:
        self.credentials, self.api, self.storage = _CredentialsStep(), _HostStep(), _HostStep()
        self.rows: list[CheckRow] = []
        self.other_error: str | None = None
        # For each storage host, a listing cut down to one file there.
        self._samples: dict[str, Listing] = {}

    def gather(
        self,
        load_profile: Callable[[], Profile],
        connect: Callable[[], tuple[Sequence[Job], RunContext]],
    ) -> None:
        try:
            profile = load_profile()
        except RunError as error:
            self.credentials.fail(error)
            return
        self.credentials.kind, self.credentials.expires_at = profile.kind, profile.expires_at
        self.api.hosts = [host_of(profile.endpoint)]
        try:
            jobs, context = connect()
            self.credentials.ok = self.api.ok = True
            self.rows = describe_streams(
                jobs,
                CheckRow,
                lambda job, row: self._fill(context.client, job, row),
                context.settings.max_parallel_downloads,
            )
            self._read_storage(context.client)
        except CredentialsError as error:
            self.credentials.fail(error)
        except TableError as error:
            self.api.fail(error)

    def report(self, now: datetime) -> Report:
        steps = {"credentials": self.credentials, "api": self.api, "storage": self.storage}
        lines = [
            _step_line(
                "Credentials", self.credentials, _describe_credentials(self.credentials, now)
            ),
            _step_line("API", self.api, ", ".join(self.api.hosts)),
            _step_line("Storage", self.storage, self._hosts_to_allow()),
        ]
        if self.other_error:
            lines.append(_step_line("Settings", _Step(ok=False, error=self.other_error), ""))
        text = layout.sections("\n".join(lines), _streams_table(self.rows), failures(self.rows))
        error = next(filter(None, (step.error for step in steps.values())), self.other_error)
        return Report(self.rows, text, error, {name: asdict(step) for name, step in steps.items()})

    def _fill(self, client: SharingClient, job: TableJob, row: CheckRow) -> None:
        spec = job.spec
        row.table, row.key = str(spec.table), spec.key
        row.method = INCREMENTAL if spec.cursor else FULL_TABLE
        row.partitions, row.reader_features = spec.head.partition_columns, spec.head.reader_features
        listing = client.list_files(spec.table, None)
        for host, file in {host_of(file.url): file for file in listing.files}.items():
            self._samples.setdefault(host, replace(listing, files=(file,)))

    def _read_storage(self, client: SharingClient) -> None:
        """Read the first bytes of one file from each storage host."""
        self.storage.hosts = sorted(self._samples)
        for host in self.storage.hosts:
            listing, start = self._samples[host], io.BytesIO()
            storage = Storage(client.transport, Links(client, listing, pinned=False))
            try:
                storage.copy(listing.files[0], 0, len(_PARQUET_MAGIC), start)
                _require_parquet(host, start.getvalue())
            except TableError as error:
                self.storage.fail(error)
                return
            self.storage.ok = True

    def _hosts_to_allow(self) -> str:
        if self.storage.hosts:
            return f"a firewall must allow {', '.join(self.storage.hosts)}"
        return "no table listed a file" if self.api.ok and self.credentials.ok else ""


def _require_parquet(host: str, start: bytes) -> None:
    if start != _PARQUET_MAGIC:
        raise TableError(
            f"storage ({host}) sent something other than a Parquet file. "
            "Check for a proxy that answers in its place."
        )


def _describe_credentials(credentials: _CredentialsStep, now: datetime) -> str:
    if credentials.kind is None:
        return ""
    kind, end = credentials.kind.replace("_", " "), credentials.expires_at
    if end is None:
        return f"{kind}, no expiry stated"
    if end <= now:
        return f"{kind}, expired {layout.moment(end)}"
    return (
        f"{kind}, expires {layout.moment(end)} (in {layout.duration((end - now).total_seconds())})"
    )


def _step_line(label: str, step: _Step, detail: str) -> str:
    verdict = {True: "ok", False: "failed", None: "not checked"}[step.ok]
    first, *rest = [*filter(None, (step.error, detail))] or [""]
    lines = [f"{label:{_LABEL_WIDTH}}{verdict}{first and ': '}{first}"]
    lines += [f"{'':{_LABEL_WIDTH}}({text})" for text in rest]
    return "\n".join(layout.paragraph(line, _LABEL_WIDTH) for line in lines)


def _streams_table(rows: Sequence[CheckRow]) -> str:
    if not rows:
        return ""
    footnotes: dict[str, str] = {}

    def listed(names: Sequence[str] | None) -> str | None:
        """Join names for a cell. A long list, such as the usual key, becomes a footnote."""
        text = ", ".join(names or ())
        if len(text) > _WIDEST_LIST:
            return footnotes.setdefault(text, f"[{len(footnotes) + 1}]")
        return text or None

    table = layout.table(
        ("Stream", "Method", "Key", "Partitions", "Reader features"),
        [
            (
                row.stream,
                layout.ERROR if row.error else row.method,
                *map(listed, (row.key, row.partitions, row.reader_features)),
            )
            for row in rows
        ],
    )
    legend = (layout.paragraph(f"{mark} {text}") for text, mark in footnotes.items())
    return layout.sections(table, "\n".join(legend))
