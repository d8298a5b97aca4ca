# The tap is not listed on Meltano Hub. To submit this definition, add `repo` and `pip_url`, and
# name the variant after the account that publishes it. The Hub requires the keys of every mapping
# to be in alphabetical order.
capabilities:
- about
- activate-version
- batch
- catalog
- discover
- schema-flattening
- state
- stream-maps
- structured-logging
description: Jira and other Atlassian data, from a data share read over Delta Sharing
domain_url: https://support.atlassian.com/analytics/docs/what-is-a-data-share/
executable: tap-atlassian-datalake
keywords:
- atlassian
- delta sharing
- jira
- meltano_sdk
label: Atlassian Data Lake
maintenance_status: beta
name: tap-atlassian-datalake
namespace: tap_atlassian_datalake
next_steps: |
  Set `target_load_method`. Until you do, every run sends every row, since a loader may keep only
  the rows of its last run.

  - `upsert`, for a loader that replaces rows by their key, as most for databases do.
  - `append-only`, for a loader that only adds rows, as target-parquet does.
  - `overwrite`, for a loader that replaces its table on each run, as target-csv does.

  To try the tap without an Atlassian account, set `demo` to `true`.
quality: unknown
settings:
# Written by scripts/write_settings.py.
- description: Path of the share's `credentials.share` file.
  kind: string
  label: Profile path
  name: profile_path
- description: Content of the `credentials.share` file, in place of `profile_path`.
  kind: string
  label: Profile
  name: profile
  sensitive: true
- description: Read the built-in synthetic sample share. The default is `false`.
  kind: boolean
  label: Demo
  name: demo
- description: Read only these shares. Case does not matter.
  kind: array
  label: Shares
  name: shares
- description: Read only these schemas. Case does not matter.
  kind: array
  label: Schemas
  name: schemas
- description: Which parts of a table's full name make its stream's name, joined by `__`. One of `table`, `schema_table`, `share_schema_table`. The default is `"table"`.
  kind: string
  label: Stream naming
  name: stream_naming
- description: Leave out rows refreshed before this date or timestamp (UTC unless it has a zone). Incremental streams only.
  kind: date_iso8601
  label: Start date
  name: start_date
- description: How far behind the bookmark to look for rows that were committed late. The default is `360`.
  kind: integer
  label: Lookback minutes
  name: lookback_minutes
- description: Read a table whole after a longer gap between syncs, as its tombstones may be gone. The default is `30`.
  kind: string
  label: Maximum sync gap in days
  name: max_sync_gap_days
- description: How often to check each table's whole list of files, or 0 for every run. The default is 0 with a ledger, and 7 with none.
  kind: string
  label: Full resync days
  name: full_resync_days
- description: Send every row this often, whatever the ledger says.
  kind: string
  label: Resend days
  name: resend_days
- description: Keep only these sites, in tables that have `workspace_id`.
  kind: array
  label: Workspace IDs
  name: workspace_ids
- description: 'What to do to the columns that each `table.column` pattern matches: `sha256`, `redact_emails`, `erase` or `quote_formulas`.'
  kind: object
  label: Masks
  name: masks
- description: Turn on for target-postgres, which then removes deleted rows instead of marking them.
  kind: boolean
  label: Emit ACTIVATE_VERSION messages
  name: emit_activate_version_messages
- description: What to do when a column's type differs from the one that the target was sent. One of `fail`, `warn`. The default is `"fail"`.
  kind: string
  label: On type change
  name: on_type_change
- description: 'Where to remember the keys sent: a folder, or an `s3://`, `gs://`, `az://` or `postgresql://` URL. `postgresql://` alone is the copy''s database. The default is in the user''s state folder.'
  kind: string
  label: Ledger path
  name: ledger_path
  sensitive: true
- description: Columns whose change alone sends nothing. The default is `["row_refreshed_at", "row_refreshed_at_day", "row_refreshed_at_hour", "dbsql_merge_at", "ir_refreshed_at", "envelope_fields_tracing_source", "shard_id"]`.
  kind: array
  label: Ledger ignores
  name: ledger_ignores
- description: How many jobs share the rows of each table, by a hash of the key.
  kind: integer
  label: Worker count
  name: worker_count
- description: Which of those jobs this one is, from 0.
  kind: integer
  label: Worker index
  name: worker_index
- description: Fail a table before a read removes more than this share of its live rows. By default a read fails if over half of them, and over 1,000, would go with no tombstone.
  kind: string
  label: Maximum removal in percent
  name: max_removal_percent
- description: Send nothing for a full-table stream whose table has not changed since its last read. The default is `false`.
  kind: boolean
  label: Skip unchanged full tables
  name: skip_unchanged_full_tables
- description: How the target loads rows. With `upsert` or `append-only`, even full-table streams send only changes. With `overwrite` or `unknown`, every run sends every live row. One of `upsert`, `append-only`, `overwrite`, `unknown`.
  kind: string
  label: Target load method
  name: target_load_method
  value: unknown
- description: What to do when different rows share a key and neither is newer. One of `fail`, `warn`. The default is `"fail"`.
  kind: string
  label: On duplicate key
  name: on_duplicate_key
- description: How long any request may wait for the API or storage to answer. The default is `320`.
  kind: string
  label: Request timeout in seconds
  name: request_timeout_seconds
- description: Retries in a row without progress. The default is `5`.
  kind: integer
  label: Maximum retries
  name: max_retries
- description: How many files to download at once. The default is `8`.
  kind: integer
  label: Maximum parallel downloads
  name: max_parallel_downloads
- description: Add the stream `sync_runs`, with a row for each stream in each run. The default is `false`.
  kind: boolean
  label: Run log
  name: run_log
- description: A file to which each run writes its outcome as JSON.
  kind: string
  label: Summary path
  name: summary_path
- description: Before each run, look up a sample of rows in the copy, and mend it if any are lost. The default is `false`.
  kind: boolean
  label: Check copy
  name: check_copy
- description: The copy's address in PostgreSQL, DuckDB, Snowflake, BigQuery or a Parquet folder.
  kind: string
  label: Copy URL
  name: copy_url
  sensitive: true
- description: The database schema that holds the copy.
  kind: string
  label: Copy schema
  name: copy_schema
- description: Format of batch files. One of `arrow`, `jsonl`, `parquet`.
  kind: string
  label: Batch format
  name: batch_config.encoding.format
- description: Compression of batch files. One of `gzip`, `none`.
  kind: string
  label: Batch compression
  name: batch_config.encoding.compression
- description: Folder, `file://` or `s3://` URL that receives batch files.
  kind: string
  label: Batch root
  name: batch_config.storage.root
- description: Start of each batch file's name.
  kind: string
  label: Batch prefix
  name: batch_config.storage.prefix
- description: Options for the storage's fsspec file system.
  kind: object
  label: Batch storage options
  name: batch_config.storage.params
  sensitive: true
- description: Most rows in one batch file.
  kind: integer
  label: Batch size
  name: batch_config.batch_size
- description: Rename, mask or filter columns and rows, as in any Meltano SDK tap.
  kind: object
  label: Stream Maps
  name: stream_maps
- description: Values that stream map expressions read from `config`.
  kind: object
  label: User Stream Map Configuration
  name: stream_map_config
- description: Seed of `fake` in stream map expressions. Needs the `faker` package.
  kind: string
  label: Faker Seed
  name: faker_config.seed
- description: Locale of `fake` in stream map expressions. Needs the `faker` package.
  kind: string
  label: Faker Locale
  name: faker_config.locale
- description: Send each member of a struct as a column of its own.
  kind: boolean
  label: Enable Schema Flattening
  name: flattening_enabled
- description: How many levels to flatten.
  kind: integer
  label: Max Flattening Depth
  name: flattening_max_depth
- description: Longest name of a flattened column.
  kind: integer
  label: Max Key Length
  name: flattening_max_key_length
- description: What joins the parts of a flattened column's name.
  kind: string
  label: Flattening Separator
  name: flattening_separator
# End.
- description: The loader's time zone in PostgreSQL. Any other zone would shift every timestamp.
  env: PGTZ
  hidden: true
  kind: string
  label: PostgreSQL time zone
  name: _pgtz
  value: UTC
settings_group_validation:
- - profile_path
  - target_load_method
- - profile
  - target_load_method
- - demo
  - target_load_method
supported_python_versions:
- '3.10'
- '3.11'
- '3.12'
- '3.13'
# A cached catalog hides new tables and columns. Meltano reads this key from a lock file, but the
# Hub's schema does not list it, so a submission must add it there.
use_cached_catalog: false
variant: community
