requires_meltano: ">=4.4"
# Without an id, Meltano makes one up and rewrites this file.
project_id: tap-atlassian-datalake
default_environment: demo
send_anonymous_usage_stats: false
cli:
  disable_version_check: true

# Under `meltano run`, this leaves only the SDK's metrics out of the log.
env:
  TAP_ATLASSIAN_DATALAKE_LOGLEVEL: warning

# A set-up for each other destination, such as Snowflake. See docs/guides/targets.md.
include_paths:
- loaders/*.yml

# State sits beside the DuckDB files, so removing output/ starts afresh instead of leaving a
# bookmark with no rows behind it. This also creates output/, which target-duckdb does not.
state_backend:
  uri: file://${MELTANO_PROJECT_ROOT}/output/state

# Meltano keeps one state per environment, extractor and loader. Each has tables of its own here,
# because two states that load one table delete each other's rows.
environments:
- name: demo
  env:
    # Credentials meant for production may be in .env, and the tap takes only one source.
    TAP_ATLASSIAN_DATALAKE_PROFILE: ""
    TAP_ATLASSIAN_DATALAKE_PROFILE_PATH: ""
  config:
    plugins:
      extractors:
      - name: tap-atlassian-datalake
        config:
          demo: true
          copy_url: duckdb:///${MELTANO_PROJECT_ROOT}/output/demo.duckdb
      loaders:
      - name: target-postgres
        config:
          default_target_schema: atlassian_demo

- name: production
  config:
    plugins:
      extractors:
      - name: tap-atlassian-datalake
        config:
          check_copy: true
      loaders:
      - name: target-postgres
        config:
          default_target_schema: atlassian

# A plugin that has a namespace is defined here, so Meltano asks the Hub for nothing.
plugins:
  extractors:
  - name: tap-atlassian-datalake
    namespace: tap_atlassian_datalake
    pip_url: -e .[dashboard,verify]
    executable: tap-atlassian-datalake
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
    # A cached catalog hides new tables and columns.
    use_cached_catalog: false
    config:
      target_load_method: upsert
      # target-postgres removes a deleted row only on ACTIVATE_VERSION.
      emit_activate_version_messages: true
      # Beside the state, since the ledger must last as long as the state does.
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}
    # docs/reference/settings.md gives their meanings and defaults.
    settings:
    # Written by scripts/write_settings.py.
    - {name: profile_path, kind: string}
    - {name: profile, kind: string, sensitive: true}
    - {name: demo, kind: boolean}
    - {name: shares, kind: array}
    - {name: schemas, kind: array}
    - {name: stream_naming, kind: string}
    - {name: start_date, kind: date_iso8601}
    - {name: lookback_minutes, kind: integer}
    - {name: max_sync_gap_days, kind: string}
    - {name: full_resync_days, kind: string}
    - {name: resend_days, kind: string}
    - {name: workspace_ids, kind: array}
    - {name: masks, kind: object}
    - {name: emit_activate_version_messages, kind: boolean}
    - {name: on_type_change, kind: string}
    - {name: ledger_path, kind: string, sensitive: true}
    - {name: ledger_ignores, kind: array}
    - {name: worker_count, kind: integer}
    - {name: worker_index, kind: integer}
    - {name: max_removal_percent, kind: string}
    - {name: skip_unchanged_full_tables, kind: boolean}
    - {name: target_load_method, kind: string}
    - {name: on_duplicate_key, kind: string}
    - {name: request_timeout_seconds, kind: string}
    - {name: max_retries, kind: integer}
    - {name: max_parallel_downloads, kind: integer}
    - {name: run_log, kind: boolean}
    - {name: summary_path, kind: string}
    - {name: check_copy, kind: boolean}
    - {name: copy_url, kind: string, sensitive: true}
    - {name: copy_schema, kind: string}
    - {name: batch_config.encoding.format, kind: string}
    - {name: batch_config.encoding.compression, kind: string}
    - {name: batch_config.storage.root, kind: string}
    - {name: batch_config.storage.prefix, kind: string}
    - {name: batch_config.storage.params, kind: object, sensitive: true}
    - {name: batch_config.batch_size, kind: integer}
    - {name: stream_maps, kind: object}
    - {name: stream_map_config, kind: object}
    - {name: faker_config.seed, kind: string}
    - {name: faker_config.locale, kind: string}
    - {name: flattening_enabled, kind: boolean}
    - {name: flattening_max_depth, kind: integer}
    - {name: flattening_max_key_length, kind: integer}
    - {name: flattening_separator, kind: string}
    # End.

  # The tap as target-postgres-arrow needs it. It takes every other setting from the one above.
  - name: tap-atlassian-datalake-arrow
    inherit_from: tap-atlassian-datalake
    load_schema: atlassian_arrow
    config:
      # The loader removes a deleted row as it loads the tombstone.
      emit_activate_version_messages: false
      # Not the demo's DuckDB file: with no URL, --verify reads target-postgres's database.
      copy_url: ""
      copy_schema: atlassian_arrow_${MELTANO_ENVIRONMENT}
      check_copy: true
      batch_config:
        encoding:
          format: arrow
        storage:
          root: ${MELTANO_PROJECT_ROOT}/output/arrow
        batch_size: 100000

  # Meltano does not tell an extractor which loader it runs with, so each copy has its own.
  # This one does not inherit from the one above, as each level adds seconds to Meltano's start.
  - name: tap-atlassian-datalake-duckdb-arrow
    inherit_from: tap-atlassian-datalake
    config:
      copy_url: duckdb:///${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}.duckdb
      copy_schema: atlassian
      check_copy: true
      # So that a first load also removes whatever target-duckdb left in the same tables.
      emit_activate_version_messages: true
      batch_config:
        encoding:
          format: arrow
        storage:
          root: ${MELTANO_PROJECT_ROOT}/output/arrow
        batch_size: 100000

  - name: tap-atlassian-datalake-duckdb
    inherit_from: tap-atlassian-datalake
    config:
      copy_url: duckdb:///${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}.duckdb
      # target-duckdb ignores activation.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-duckdb
      # The loader locks the file, so a run cannot check the copy, and resends it instead.
      check_copy: false
      resend_days: "7"

  loaders:
  - name: target-postgres
    namespace: target_postgres
    pip_url: meltanolabs-target-postgres==0.8.1 -e loaders/patches
    executable: patched-target-postgres
    capabilities: [structured-logging]
    settings:
    - {name: host, value: localhost}
    - {name: port, kind: integer, value: 5432}
    - {name: user}
    - {name: password, sensitive: true}
    - {name: database}
    - {name: sqlalchemy_url, sensitive: true}
    # Meltano passes a variable of .env to the loader only if its setting is declared here.
    - {name: ssl_enable, kind: boolean}
    # The loader ignores these two with `sqlalchemy_url`, or without `ssl_enable`. Its driver still
    # obeys them under the names in `env`.
    - {name: ssl_mode, env: PGSSLMODE}
    - {name: ssl_certificate_authority, env: PGSSLROOTCERT}
    - {name: ssl_client_certificate_enable, kind: boolean}
    - {name: ssl_client_certificate}
    - {name: ssl_client_private_key, sensitive: true}
    # Certificates that are given as text are written here. The loader does not create the folder.
    - {name: ssl_storage_directory, value: "${MELTANO_PROJECT_ROOT}/.meltano"}
    - {name: ssh_tunnel.enable, kind: boolean}
    - {name: ssh_tunnel.host}
    - {name: ssh_tunnel.port, kind: integer, value: 22}
    - {name: ssh_tunnel.username}
    - {name: ssh_tunnel.private_key, sensitive: true}
    - {name: ssh_tunnel.private_key_password, sensitive: true}
    - {name: default_target_schema}
    - {name: hard_delete, kind: boolean, value: true}
    # The tap's rows already fit their SCHEMA, and checking them takes most of the target's time.
    - {name: validate_records, kind: boolean, value: false}
    - {name: batch_size_rows, kind: integer}
    - {name: batch_config, kind: object, sensitive: true}
    env:
      # The target's columns have no time zone, so the session's zone would shift every timestamp.
      PGTZ: UTC

  # It takes its connection from target-postgres.
  - name: target-postgres-arrow
    inherit_from: target-postgres
    pip_url: -e .[postgres]
    executable: target-postgres-arrow
    config:
      default_target_schema: ${MELTANO_EXTRACT__LOAD_SCHEMA}_${MELTANO_ENVIRONMENT}
    env:
      PGTZ: UTC

  - name: target-duckdb-arrow
    namespace: target_duckdb_arrow
    pip_url: -e .[duckdb]
    executable: target-duckdb-arrow
    capabilities: [structured-logging]
    settings:
    - {name: path, value: "${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}.duckdb"}
    - {name: default_target_schema, value: atlassian}
    - {name: hard_delete, kind: boolean}
    - {name: memory_limit}

  - name: target-duckdb
    namespace: target_duckdb
    # With duckdb 1.4.1 and 2.0.1 this target silently drops the first row of a batch.
    pip_url: target-duckdb==0.8.0 duckdb==1.1.3
    executable: target-duckdb
    settings:
    - {name: path, value: "${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}.duckdb"}
    - {name: default_target_schema, value: atlassian}
    - {name: hard_delete, kind: boolean, value: true}

  utilities:
  # `meltano run` gives an extractor no flags, so this calls `meltano invoke`.
  - name: dbt-project
    namespace: dbt_project
    executable: meltano
    commands:
      write: invoke tap-atlassian-datalake --dbt output/${MELTANO_ENVIRONMENT}-dbt
      dashboard: >-
        invoke tap-atlassian-datalake --dashboard output/${MELTANO_ENVIRONMENT}-dashboard.html
    env:
      TAP_ATLASSIAN_DATALAKE_COPY_SCHEMA: atlassian
    settings:
    - name: copy_url
      env: TAP_ATLASSIAN_DATALAKE_COPY_URL
      value: duckdb:///${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}.duckdb

  - name: dbt
    namespace: dbt
    pip_url: dbt-core~=1.11.0 dbt-duckdb~=1.12.0 dbt-postgres~=1.11.0
    executable: dbt
    commands:
      build: build --quiet --target duckdb
      answer: show --quiet --target duckdb --select cycle_time_by_project --limit 1000
    settings:
    - {name: project_dir, value: "output/${MELTANO_ENVIRONMENT}-dbt"}
    - {name: profiles_dir, value: "output/${MELTANO_ENVIRONMENT}-dbt"}
    - {name: send_anonymous_usage_stats, kind: boolean, value: false}
    - name: duckdb_path
      env: TARGET_DUCKDB_PATH
      value: ${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}.duckdb

jobs:
# Loads output/<environment>.duckdb.
- name: duckdb
  tasks:
  - tap-atlassian-datalake-duckdb-arrow target-duckdb-arrow

# Builds the marts on the DuckDB copy, and prints each project's cycle time.
- name: cycle-times
  tasks:
  - dbt-project:write dbt:build dbt:answer

# Builds the marts on the DuckDB copy, and writes output/<environment>-dashboard.html.
- name: dashboard
  tasks:
  - dbt-project:write dbt:build dbt-project:dashboard
