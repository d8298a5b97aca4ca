"""Lets `--verify` and `check_copy` read the model `Target` as if it were a database."""

import contextlib
from unittest import mock

import pyarrow as pa

from tap_atlassian_datalake.commands import verify
from tap_atlassian_datalake.copy import check, loaders, values
from tests.support.target import DELETED_AT


class ModelDatabase:
    address, schema, loader = "model", "atlassian", loaders.POSTGRES
    # The model keeps only the newest row of each key, whatever the method.
    load_method = None

    def __init__(self, target):
        self._target, self.activates = target, target.honours_activation

    def table_for(self, alias):
        return alias

    def columns(self, table):
        return dict.fromkeys(self._target.columns(table), "text")

    def read_live(self, table, columns, live):
        yield _batch(self._live_rows(table), columns)

    def find_live(self, table, key, wanted, columns, live):
        wanted = set(map(tuple, wanted))
        rows = self._live_rows(table)
        yield _batch([row for row in rows if tuple(row[c.name] for c in key) in wanted], columns)

    def close(self):
        pass

    def _live_rows(self, table):
        return [row for row in self._target.rows(table) if row[DELETED_AT] is None]


def _batch(rows, columns):
    """Spell the rows as a database would."""
    texts = (pa.array([row[column.name] for row in rows]).cast(pa.string()) for column in columns)
    spelled = map(values.from_share, texts, (column.kind for column in columns))
    return pa.record_batch(list(spelled), [column.name for column in columns])


@contextlib.contextmanager
def reading_from(current_target):
    """Have the tap connect to the target that this function gives at the time."""

    def connect(settings, **options):
        return ModelDatabase(current_target())

    with (
        mock.patch.object(check, "connect", connect),
        mock.patch.object(verify, "connect", connect),
    ):
        yield
