"""The share's side of a simulated history: two tables, and what Atlassian may do to them."""

import itertools
from collections import defaultdict
from datetime import timedelta

from hypothesis import strategies as st

from tap_atlassian_datalake.demo.envelope import ARI, STAMP, TOMBSTONE, VERSION, WORKSPACE_ID
from tests.support.delta_types import find_field
from tests.support.tables import ari, number, row, tombstone

THINGS = "things"
ENHANCED = "jira_issue_enhanced_table"
WORKSPACES = ("workspace-a", "workspace-b")
LONGEST_COMMIT_DELAY_MINUTES = 360
TOMBSTONE_LIFE = timedelta(days=37)

_entities = st.integers(0, 5)
_ways = st.sampled_from(["rewrite", "vector", "inline"])
_delays = st.sampled_from([0, 0, 1, 200, LONGEST_COMMIT_DELAY_MINUTES])


def _change(name, *arguments):
    return st.tuples(st.just(name), *arguments)


# Each is the name of a method of `Site`, then its arguments. A negative delay is a future stamp.
row_changes = st.one_of(
    _change("put", _entities, _delays | st.just(-3000), _ways),
    _change("delete", _entities, _delays, _ways),
    _change("append_newer", _entities, st.booleans()),
    _change("append_older", _entities, _delays, st.booleans()),
    _change("drop_superseded", _ways),
    _change("vanish", _entities, _ways),
    _change("compact"),
    _change("restamp"),
    _change("rebuild_enhanced", st.dictionaries(_entities, st.sampled_from("aab"))),
    _change("rebuild_enhanced", st.dictionaries(_entities, st.sampled_from("aab"))),
)
# What an increment alone cannot find, among the ordinary changes.
_late = st.sampled_from([0, 400, 20 * 1440, 400 * 1440])
unruly_changes = st.one_of(
    _change("put", _entities, _late, _ways),
    _change("delete", _entities, _late, _ways),
    _change("append_older", _entities, st.sampled_from([-400, 0, 20 * 1440]), st.booleans()),
    _change("drop_newest", _entities, _ways),
    _change("vanish", _entities, _ways),
    _change("append_newer", _entities, st.booleans()),
    row_changes,
)
time_changes = _change("wait", st.sampled_from([1, 100, 400, 12 * 1440, 29 * 1440, 40 * 1440]))
table_changes = st.one_of(
    _change("add_column"),
    _change("drop_column"),
    _change("widen"),
    _change("recreate", st.sets(_entities)),
)


def key_of(record):
    return record[WORKSPACE_ID], record.get(ARI) or record["issue_id"]


def _workspace(n):
    return WORKSPACES[n % 2]


class Site:
    """Under `row_changes`, commits are within the lookback, and versions in stamp order."""

    def __init__(self, share, *, partitioned, vacuum):
        options = {"partition_by": [WORKSPACE_ID] if partitioned else [], "vacuum": vacuum}
        self.clock = share.clock
        self.things = share.add_table(THINGS, {"name": "string", "size": "integer"}, **options)
        columns = dict.fromkeys(["issue_id", WORKSPACE_ID, "name"], "string")
        self.enhanced = share.add_table(ENHANCED, columns, metadata_columns=False, **options)
        self.tables = {THINGS: self.things, ENHANCED: self.enhanced}
        # Keys that left `things` with no tombstone.
        self.vanished = set()
        self._columns = ["name"]
        self._column_numbers = itertools.count()
        self._edits = 0
        for n, days in enumerate([50, 3, 3, 0]):
            self.put(n, days * 1440, "rewrite")
        self.rebuild_enhanced(dict.fromkeys([0, 1, 2], "a"))

    def apply(self, change):
        name, *arguments = change
        getattr(self, name)(*arguments)

    def versions(self):
        """The rows of each key of `things`, oldest first."""
        rows = defaultdict(list)
        for each in sorted(self.things.rows(), key=lambda each: each[VERSION]):
            rows[key_of(each)].append(each)
        return dict(rows)

    def put(self, n, delay, by):
        stamp = self.clock.ago(minutes=delay)
        self.things.put(n, stamp=stamp, by=by, workspace_id=_workspace(n), **self._content())

    def delete(self, n, delay, by):
        if self._versions_of(n):
            stamp = self.clock.ago(minutes=delay)
            self.things.delete(n, stamp=stamp, by=by, workspace_id=_workspace(n))

    def append_newer(self, n, deleted):
        if rows := self._versions_of(n):
            stamp = max(self.clock.now, rows[-1][STAMP])
            self._append_version(rows[-1], +1, stamp, deleted)

    def append_older(self, n, delay, deleted):
        if rows := self._versions_of(n):
            self._append_version(rows[0], -1, rows[0][STAMP] - timedelta(minutes=delay), deleted)

    def drop_superseded(self, by):
        doomed = [old for rows in self.versions().values() for old in rows[:-1]]
        self.things.remove_where(doomed.__contains__, by=by)

    def drop_newest(self, n, by):
        if rows := self._versions_of(n):
            self.things.remove_where(rows[-1].__eq__, by=by)

    def vanish(self, n, by):
        self.vanished.add((_workspace(n), ari(n)))
        self.things.remove(n, by=by)

    def compact(self):
        for table in self.tables.values():
            table.compact()

    def restamp(self):
        self.things.restamp()

    def rebuild_enhanced(self, entities):
        """With so few names, rows often stay as they were, or go back to that."""
        self.enhanced.overwrite([])
        for n in sorted(entities):
            issue = {"issue_id": str(n), WORKSPACE_ID: _workspace(n), "name": entities[n]}
            self.enhanced.add_file([issue])

    def wait(self, minutes):
        oldest = self.clock.advance(minutes=minutes) - TOMBSTONE_LIFE
        expired = {
            key
            for key, (*_, newest) in self.versions().items()
            if newest[TOMBSTONE] and newest[STAMP] < oldest
        }
        if expired:
            self.things.remove_where(lambda old: key_of(old) in expired)

    def add_column(self):
        self._columns.append(f"column_{next(self._column_numbers)}")
        self.things.add_column(self._columns[-1])

    def drop_column(self):
        if len(self._columns) > 1:
            self._alter(self._columns.pop(), None)

    def widen(self):
        if self._type_of("size") == "integer":
            self._alter("size", "long")

    def retype(self):
        self._alter("size", "integer" if self._type_of("size") == "double" else "double")

    def _type_of(self, name):
        return find_field(self.things.schema, name)["type"]

    def _alter(self, name, kind):
        """Give a column of nulls another type, or drop any column."""
        rows = [{k: v for k, v in each.items() if k != name} for each in self.things.rows()]
        fields = [
            f | {"type": kind} if f["name"] == name else f for f in self.things.schema["fields"]
        ]
        self.things.schema = self.things.schema | {"fields": [f for f in fields if f["type"]]}
        self.things.overwrite(rows)

    def recreate(self, entities):
        """The new table's rows are stamped long before any bookmark."""
        stamp = self.clock.ago(days=60)
        self.things.recreate(
            [row(n, stamp, workspace_id=_workspace(n), **self._content()) for n in sorted(entities)]
        )

    def _versions_of(self, n):
        return self.versions().get((_workspace(n), ari(n)))

    def _append_version(self, neighbour, step, stamp, deleted):
        n = number(neighbour)
        place = {
            "version": neighbour[VERSION] + step,
            "generation": neighbour["envelope_fields_generation_counter"],
            "workspace_id": _workspace(n),
        }
        new = tombstone(n, stamp, **place) if deleted else row(n, stamp, **place, **self._content())
        self.things.append([new])

    def _content(self):
        self._edits += 1
        return dict.fromkeys(self._columns, f"edit {self._edits}")
