"""The server behind the `share` fixture: the sample's own, with a request log and faults."""

import contextlib
import math
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tap_atlassian_datalake.demo.server import SharingServer
from tap_atlassian_datalake.demo.snapshot import Snapshot, TableName
from tap_atlassian_datalake.demo.storage import storage_error
from tests.support import faults
from tests.support.tables import Clock, Table

SHARE = "site"
SCHEMA = "lake"


@dataclass
class Injection:
    """A scripted fault. `hits` counts the requests that it has affected."""

    fault: Callable
    on: Callable
    times: float
    skip: int
    hits: int = 0

    def claims(self, request):
        if self.hits >= self.times or not self.on(request):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True

    def cancel(self):
        self.times = 0


class FaultServer(SharingServer):
    """Serves test tables, logs each `Request` in `requests`, and fails as it is told to.

    Set `page_size` to page the lists, `token` to revoke the profile, and
    `link_lifetime_seconds` for links that expire by themselves.
    """

    def __init__(self):
        super().__init__({})
        self.clock = Clock()
        self.requests = []
        self._test_tables = []
        self._injections = []
        self._gates = []
        self._errors = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def running(self):
        """Listen until the block ends, then raise any error met by a fault or a callback."""
        with super().running():
            try:
                yield
            finally:
                self.clear_faults()
        if self._errors:
            raise self._errors[0]

    def config(self, **settings):
        """The tap's settings for this server."""
        return {"profile": self.profile, **settings}

    def add_table(self, name="things", columns=None, *, share=SHARE, schema=SCHEMA, **options):
        """Share a new, empty `Table` that follows `clock`. The options are `Table`'s."""
        table = Table(columns, name=f"{share}.{schema}.{name}", clock=self.clock, **options)
        self._test_tables.append(table)
        self.serve(name, table.snapshot, share=share, schema=schema)
        return table

    def serve(self, name, source, *, share=SHARE, schema=SCHEMA):
        """Share a `Snapshot`, or a function that gives the newest one."""
        snapshot = (lambda: source) if isinstance(source, Snapshot) else source
        self.tables = self.tables | {TableName(share, schema, name): snapshot}

    def drop_table(self, name):
        self.tables = {at: source for at, source in self.tables.items() if at.table != name}

    def inject(self, fault, on=faults.anything, *, times=1, skip=0):
        """Apply a fault to `times` matching requests (None: all), after `skip` of them.

        Faults that meet in one request nest, with the first injected outermost.
        """
        injection = Injection(fault, on, math.inf if times is None else times, skip)
        with self._lock:
            self._injections.append(injection)
            if isinstance(fault, faults.Gate):
                self._gates.append(fault)
        return injection

    def always(self, fault, on=faults.anything):
        """Apply a fault to every matching request."""
        return self.inject(fault, on, times=None)

    def before(self, on, callback, *, nth=1):
        """Call `callback()` just before the nth matching request from now is answered."""
        return self.inject(faults.call(callback), on, skip=nth - 1)

    def clear_faults(self):
        with self._lock:
            self._injections.clear()
            while self._gates:
                self._gates.pop().release()

    def expire_links(self):
        """Make every link given out so far answer 403."""
        self.storage.signing_key = secrets.token_bytes(32)

    def requests_to(self, matcher):
        return [request for request in self.requests if matcher(request)]

    def respond(self, request):
        with self._lock:
            self.requests.append(request)
        try:
            return self._respond_through(tuple(self._injections), request)
        except ConnectionError:
            raise
        except Exception as error:
            self._errors.append(error)
            raise

    def _respond_through(self, injections, request):
        for at, injection in enumerate(injections):
            with self._lock:
                claimed = injection.claims(request)
            if claimed:
                rest = partial(self._respond_through, injections[at + 1 :])
                return injection.fault(request, rest)
        reply = super().respond(request)
        if faults.data_file(request) and reply.status < 300 and self._is_vacuumed(request):
            return storage_error(404, "NoSuchKey", "The specified key does not exist.")
        return reply

    def _is_vacuumed(self, request):
        return any(faults.file_id(request) in table.vacuumed_ids for table in self._test_tables)
