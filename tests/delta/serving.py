"""A table without Atlassian's columns, and what the tap makes of it."""

import pyarrow as pa

from tap_atlassian_datalake.demo.envelope import TOMBSTONE
from tests.support import logs
from tests.support.process import run_tap_inline


def serve(share, data, columns=None, *, column_mapping=None, **file_options):
    """Share `things` with one file. Its columns have the data's own types unless given."""
    data = data if isinstance(data, bytes | pa.Table) else pa.table(data)
    columns = columns or {field.name: field.type for field in data.schema}
    table = share.add_table(
        "things", columns, metadata_columns=False, column_mapping=column_mapping
    )
    table.add_file(data, **file_options)
    return table


def content(records):
    """The records without the columns that the tap adds."""
    return [
        {k: v for k, v in each.items() if not k.startswith(("_sdc_", TOMBSTONE))}
        for each in records
    ]


def sent(share, **options):
    """The records of a run that succeeds, as `content` gives them."""
    return content(run_tap_inline(share.config(), **options).ok().records())


def column(share, name="v"):
    return [record[name] for record in sent(share)]


def failure(share, **options):
    """The line that says why `things` failed."""
    run = run_tap_inline(share.config(max_retries=0), **options)
    assert not run.of_type("ACTIVATE_VERSION", "things")
    return logs.failure(run, "things")
