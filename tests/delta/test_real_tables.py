"""Tables written by Spark and Databricks give the rows that their authors expect."""

import pytest

from tests.delta.serving import sent
from tests.support.delta_log import TABLE_NAMES, expected_rows, read_snapshot
from tests.support.rows import in_order

STATED_BY_AUTHORS = {
    "table-with-dv-small": [{"value": n} for n in range(1, 9)],
    "table_with_column_mapping": [
        {"Company Very Short": company, "Super Name": name}
        for company, name in [
            ("BME", "Timothy Lamb"),
            ("BMS", "Mr. Daniel Ferguson MD"),
            ("BMS", "Stephanie Mcgrath"),
            ("BMS", "Anthony Johnson"),
            ("BMS", "Nathan Bennett"),
        ]
    ],
    "table_with_edge_timestamps": [
        {
            "BIG_DATE": f"9999-12-{day}T00:00:00.000000+00:00",
            "NORMAL_DATE": f"2022-0{n}-01T00:00:00.000000+00:00",
            "SOME_VALUE": n,
        }
        for day, n in [(31, 1), (30, 2)]
    ],
    "timestamp-truncation-stats": [
        {"id": n, "ts_col": f"1970-01-01T00:00:{second:09.6f}+00:00"}
        for n, second in enumerate([1, 2, 3, 4.0005, 7, 8], 1)
    ],
}


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_table_gives_its_authors_rows(share, delta_tables, name):
    share.serve("real", read_snapshot(delta_tables / name / "delta"))
    expected = expected_rows(delta_tables / name) or STATED_BY_AUTHORS[name]
    if name == "data-reader-partition-values":
        # Its authors read this zoneless value in their own zone, and mark their answer as wrong.
        for row in expected:
            row["as_timestamp"] = row["as_timestamp"] and row["as_timestamp"].replace("T18", "T11")

    assert in_order(sent(share)) == in_order(expected)
