"""Models of loaders, each with a habit that the tap must allow for."""

import operator
from functools import partial
from typing import NamedTuple

from tap_atlassian_datalake.demo.envelope import TOMBSTONE
from tests.support.target import DELETED_AT, Target, rows_of


def _with_a_version(compare):
    """In SQL, a comparison with a null version is not true."""
    return lambda version, activated: version is not None and compare(version, activated)


class Appending(Target):
    """Keeps every row that it gets. Its table is a view of each key's newest row.

    The rows of one load have one time, so the view cannot tell two of them with one key apart.
    """

    def __init__(self):
        super().__init__(honours_activation=False)
        self.history = []

    def _load_row(self, table, properties, record):
        key = (id(table), *(record[name] for name in table.key))
        assert key not in self._loaded_keys, f"the view has two newest rows for {key}"
        self._loaded_keys.add(key)
        self.history.append(record)
        # An appended row has no value in a column that it was not sent with.
        table.rows.pop(key[1:], None)
        super()._load_row(table, properties, record)


class WithoutDeletedAt(Target):
    """Drops `_sdc_deleted_at`, as most SDK targets do. Only the flag tells a deleted row."""

    def _load_row(self, table, properties, record):
        super()._load_row(table, properties, record | {DELETED_AT: record[TOMBSTONE] or None})


class ReplacingFullTables(Target):
    """Replaces the table of a FULL_TABLE stream with each run's rows, as Singer allows."""

    def load(self, output, **options):
        messages = getattr(output, "messages", output)
        for message in messages:
            is_full_table = message["type"] == "SCHEMA" and not message.get("bookmark_properties")
            if is_full_table and rows_of(messages, message["stream"]):
                self.drop(message["stream"])
        super().load(messages, **options)


class Overwriting(Target):
    """Replaces a table whenever it gets its SCHEMA, as target-csv does."""

    def _declare(self, message, schemas):
        self.drop(message["stream"])
        super()._declare(message, schemas)


class Loader(NamedTuple):
    new_target: type
    settings: dict = {}  # noqa: RUF012
    # Whether a run that is cut may leave it without rows that it had.
    replaces_tables: bool = False


LOADERS = {
    "marks deletes, and keeps any one of a key's rows": Loader(partial(Target, keeps_order=False)),
    "removes a marked row": Loader(partial(Target, hard_delete=True, honours_activation=False)),
    "is emptied by an activation": Loader(
        partial(Target, hard_delete=True, removes=_with_a_version(operator.le))
    ),
    "drops _sdc_deleted_at": Loader(partial(WithoutDeletedAt, honours_activation=False)),
    "appends": Loader(Appending),
    "replaces full tables": Loader(ReplacingFullTables, replaces_tables=True),
    "upserts, and is known to": Loader(Target, {"target_load_method": "upsert"}),
    "overwrites, under the Hub's defaults": Loader(
        Overwriting, {"target_load_method": "unknown"}, replaces_tables=True
    ),
}
