"""A synthetic issue table in Atlassian's shape: 13 metadata columns and 12 of content."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tap_atlassian_datalake.demo.envelope import ARI, METADATA_COLUMNS, STAMP, TOMBSTONE
from tap_atlassian_datalake.demo.parquet import parquet_bytes, statistics
from tap_atlassian_datalake.demo.snapshot import DataFile

CONTENT_COLUMNS = {
    "issue_id": "string",
    "project_id": "string",
    "summary": "string",
    "description": "string",
    "status": "string",
    "assignee_account_id": "string",
    "created_at": "timestamp",
    "due_date": "date",
    "story_points": "double",
    "time_spent_seconds": "long",
    "votes": "long",
    "is_flagged": "boolean",
}
COLUMNS = CONTENT_COLUMNS | METADATA_COLUMNS
# Later than every generated stamp.
_REFRESHED_AT = datetime(2025, 1, 2, tzinfo=timezone.utc)
_CHUNK_ROWS = 50_000
_TOMBSTONE_SHARE = 0.01
_YEAR_MICROSECONDS = 365 * 86_400 * 1_000_000
_FIRST_STAMP = int(datetime(2024, 1, 1, tzinfo=timezone.utc).timestamp()) * 1_000_000
_TIMESTAMP = pa.timestamp("us", "UTC")
_SITE = "5f0c3a52-7d1e-4b7a-9c55-0d6f1e2a8b34"


def write_table(folder: Path, rows: int, files: int, words: int) -> None:
    """Write a table's Parquet files, each with one row group and a JSON file of statistics.

    `words` is the mean length of a description. Files are cached in a sibling folder and
    hard-linked, so tables that need the same file share it.
    """
    file_cache = folder.with_name("files")
    for directory in (file_cache, folder):
        directory.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        first, end = rows * number // files, rows * (number + 1) // files
        data, stats = (
            file_cache / f"{first}-{end}-{words}.{suffix}" for suffix in ("parquet", "json")
        )
        if not stats.exists():
            table = pa.concat_tables(_chunks(first, end, words))
            pq.write_table(table, data, row_group_size=len(table), store_schema=False)
            stats.write_text(json.dumps(statistics(table, [STAMP])))
        for path in (data, stats):
            with suppress(FileExistsError):
                (folder / f"{number:06}{path.suffix}").hardlink_to(path)


def tiny_files(count: int) -> Iterator[DataFile]:
    """Yield files of ten rows with only the metadata columns, made by renaming one file's keys."""
    table = _rows(np.arange(10), words=1).select(list(METADATA_COLUMNS))
    keys = pa.array(f"ari:cloud:jira:{_SITE}:issue/XXXXXXXX{n}" for n in range(len(table)))
    table = table.set_column(table.column_names.index(ARI), ARI, keys)
    content, stats = parquet_bytes(table, compression="none"), statistics(table, [STAMP])
    for number in range(count):
        yield DataFile(str(number), content.replace(b"X" * 8, b"%08d" % number), stats=stats)


def refreshed(path: Path) -> Path:
    """Return a copy of a file in which one row in a hundred has another summary and a new stamp."""
    copy = path.with_suffix(".refreshed")
    if not copy.exists():
        table = pq.read_table(path)
        live = np.flatnonzero(~table[TOMBSTONE].to_numpy())
        step = len(live) // (count := len(table) // 100)
        chosen = np.isin(np.arange(len(table)), live[::step][:count])
        for name, value in {"summary": "edited", STAMP: _REFRESHED_AT}.items():
            values = pc.if_else(chosen, pa.scalar(value, table[name].type), table[name])
            table = table.set_column(table.column_names.index(name), name, values)
        pq.write_table(table, copy, row_group_size=len(table), store_schema=False)
    return copy


def totals(paths: Sequence[Path]) -> list[int]:
    """Count the live rows, and sum their seconds spent and the characters of their texts."""
    sums = np.zeros(3, np.int64)
    for path in paths:
        columns = ["time_spent_seconds", "summary", "description"]
        seconds, *texts = pq.read_table(path, columns=columns, filters=~pc.field(TOMBSTONE)).columns
        characters = sum(pc.sum(pc.utf8_length(each)).as_py() for each in texts)
        sums += [len(seconds), pc.sum(seconds).as_py(), characters]
    return sums.tolist()


def _chunks(first: int, end: int, words: int) -> Iterator[pa.Table]:
    for start in range(first, end, _CHUNK_ROWS):
        yield _rows(np.arange(start, min(start + _CHUNK_ROWS, end)), words)


def _rows(ids: np.ndarray, words: int) -> pa.Table:
    count, random = len(ids), np.random.default_rng(int(ids[0]))
    deleted = random.random(count) < _TOMBSTONE_SHARE

    def purged(values: pa.Array, null_share: float = 0) -> pa.Array:
        return pc.if_else(deleted | (random.random(count) < null_share), None, values)

    def label(prefix: str, numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    def moments(numbers: np.ndarray) -> pa.Array:
        return pa.array(numbers, _TIMESTAMP)

    stamps = _FIRST_STAMP + random.integers(0, _YEAR_MICROSECONDS, count)
    texts = random.permutation(_CHUNK_ROWS)[:count]
    created = moments(stamps - random.integers(0, _YEAR_MICROSECONDS, count))
    columns = {
        "issue_id": purged(label("", ids + 10_000)),
        "project_id": purged(label("", random.integers(10_000, 10_200, count))),
        "summary": purged(_prose(mean_words=9).take(texts)),
        "description": purged(_prose(mean_words=words).take(texts), 0.1),
        "status": purged(pa.array(["To Do", "In Progress", "In Review", "Done"]).take(ids % 4)),
        "assignee_account_id": purged(label("712020:", random.integers(0, 5000, count)), 0.2),
        "created_at": purged(created),
        "due_date": purged(created.cast(pa.date32()), 0.6),
        "story_points": purged(pa.array(random.integers(1, 27, count) / 2), 0.4),
        "time_spent_seconds": purged(pa.array(random.integers(0, 500_000, count)), 0.3),
        "votes": purged(pa.array(random.integers(0, 20, count))),
        "is_flagged": purged(pa.array(ids % 17 == 0)),
        "envelope_fields_resource_ari_value": label(f"ari:cloud:jira:{_SITE}:issue/", ids + 10_000),
        "envelope_fields_version": pa.array(random.integers(1, 1 << 40, count)),
        "envelope_fields_generation_counter": pa.array(np.zeros(count, np.int64)),
        "envelope_fields_workspace_id_value": pa.repeat(_SITE, count),
        "envelope_fields_is_tombstone": pa.array(deleted),
        "envelope_fields_tracing_source": purged(pa.repeat("replication", count)),
        "workspace_id": pa.repeat(_SITE, count),
        "shard_id": label("shard-", ids % 16),
        STAMP: moments(stamps),
        "row_refreshed_at_day": moments(stamps).cast(pa.date32()),
        "row_refreshed_at_hour": purged(label("", stamps // 3_600_000_000 % 24)),
        "dbsql_merge_at": purged(moments(stamps + 90_000_000)),
        "ir_refreshed_at": purged(moments(stamps + 30_000_000)),
    }
    return pa.table({name: columns[name] for name in COLUMNS})


@cache
def _prose(mean_words: int) -> pa.Array:
    """Return texts of skewed length, with the quotes, line breaks and scripts of real tickets."""
    random = np.random.default_rng(mean_words)
    letters = np.array(list("etaoinshrdlcumwfgypb"))
    words = ["".join(random.choice(letters, size)) for size in random.integers(2, 10, 5000)]
    words[20:26] = ["end.\n", '"quoted"', "C:\\logs", "naïve", "ошибка", "障害"]
    # For the masks: about one description in fifty holds an address.
    words[500] = "ada@example.com"
    frequency = 1 / np.arange(1, len(words) + 1)
    lengths = np.maximum(random.exponential(mean_words, _CHUNK_ROWS).astype(np.int32), 1)
    drawn = random.choice(len(words), lengths.sum(), p=frequency / frequency.sum())
    offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, pa.array(words).take(drawn)), " ")
