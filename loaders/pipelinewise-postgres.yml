# PostgreSQL, by pipelinewise-target-postgres:
# `meltano --environment=production run pipelinewise-postgres`.
# Put PIPELINEWISE_TARGET_POSTGRES_HOST, _USER, _PASSWORD and _DBNAME in .env.
plugins:
  extractors:
  - name: tap-atlassian-datalake-pipelinewise-postgres
    inherit_from: tap-atlassian-datalake
    config:
      # This loader ignores activation, and deletes by _sdc_deleted_at.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-pipelinewise-postgres
      # The tap cannot read this loader's tables, so it sends every row again each week instead.
      copy_url: ""
      check_copy: false
      resend_days: "7"

  loaders:
  - name: pipelinewise-target-postgres
    namespace: pipelinewise_target_postgres
    pip_url: pipelinewise-target-postgres==2.1.2 -e loaders/patches
    # It pins a psycopg2 that has no wheels for later versions.
    python: python3.11
    executable: patched-target-pipelinewise-postgres
    settings:
    - {name: host, value: localhost}
    - {name: port, kind: integer, value: 5432}
    - {name: user}
    - {name: password, sensitive: true}
    - {name: dbname}
    - {name: default_target_schema, value: "atlassian_pipelinewise_${MELTANO_ENVIRONMENT}"}
    - {name: batch_size_rows, kind: integer}
    config:
      hard_delete: true
      # Otherwise it may save a table's bookmark while rows of the table's other alias still wait.
      flush_all_streams: true
      # A table with no key is appended to, and does not stop the run.
      primary_key_required: false

jobs:
- name: pipelinewise-postgres
  tasks:
  - tap-atlassian-datalake-pipelinewise-postgres pipelinewise-target-postgres
