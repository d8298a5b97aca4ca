# BigQuery, by z3z1ma/target-bigquery: `meltano --environment=production run bigquery`.
# Put TARGET_BIGQUERY_PROJECT and _CREDENTIALS_PATH in .env.
plugins:
  extractors:
  - name: tap-atlassian-datalake-bigquery
    inherit_from: tap-atlassian-datalake
    pip_url: -e .[bigquery]
    config:
      # The ledger sends every delete as a tombstone, so no activation is needed.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-bigquery
      # With no more than this, the tap signs in by the loader's variables.
      copy_url: bigquery://
      copy_schema: atlassian_${MELTANO_ENVIRONMENT}
      check_copy: true

  loaders:
  - name: target-bigquery
    namespace: target_bigquery
    # PyPI's z3-target-bigquery 0.7.2 is older, and adds no new column.
    pip_url: >-
      git+https://github.com/z3z1ma/target-bigquery@090dad0620711efae4b31031b10b0ea88744aef5
      -e loaders/patches
    executable: patched-target-bigquery
    settings:
    - {name: project}
    - {name: credentials_path}
    - {name: credentials_json, sensitive: true}
    - {name: location, value: US}
    - {name: dataset, value: "atlassian_${MELTANO_ENVIRONMENT}"}
    config:
      method: batch_job
      # Each batch is a load job, and BigQuery limits the load jobs of a table in a day.
      batch_size: 100000
      # A column for each field. By default a whole row is one JSON value.
      denormalized: true
      # By default it appends, which keeps the content of deleted rows.
      upsert: true
      dedupe_before_upsert: true
      # The default, 1, turns a map into a record with no fields.
      schema_resolver_version: 2

jobs:
- name: bigquery
  tasks:
  - tap-atlassian-datalake-bigquery target-bigquery
