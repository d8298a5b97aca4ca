# ClickHouse, by shaped-ai/target-clickhouse: `meltano --environment=production run clickhouse`.
# Put TARGET_CLICKHOUSE_HOST, _USERNAME and _PASSWORD in .env, and create the database.
plugins:
  extractors:
  - name: tap-atlassian-datalake-clickhouse
    inherit_from: tap-atlassian-datalake
    config:
      # On activation this loader marks or removes the rows that it has just loaded.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-clickhouse
      # The tap cannot read this loader's tables, so it sends every row again each week instead.
      copy_url: ""
      check_copy: false
      resend_days: "7"

  loaders:
  - name: target-clickhouse
    namespace: target_clickhouse
    # Its SDK imports pkg_resources, which newer releases of setuptools lack.
    pip_url: >-
      git+https://github.com/shaped-ai/target-clickhouse@490068c3eb33d3f3ddd8eec681173b7824571868
      setuptools<80 -e loaders/patches --override loaders/patches/overrides.txt
    python: python3.11
    executable: patched-target-clickhouse
    settings:
    - {name: host, value: localhost}
    - {name: port, kind: integer, value: 8123}
    - {name: secure, kind: boolean, value: false}
    - {name: username, value: default}
    - {name: password, sensitive: true}
    - {name: database, value: "atlassian_${MELTANO_ENVIRONMENT}"}
    config:
      # Keeps the last row of each key. Query with FINAL, since ClickHouse merges rows later.
      engine_type: ReplacingMergeTree
      # Keeps _sdc_deleted_at, the mark of a deleted row.
      add_record_metadata: true

jobs:
- name: clickhouse
  tasks:
  - tap-atlassian-datalake-clickhouse target-clickhouse
