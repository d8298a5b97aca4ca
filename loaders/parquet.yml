# Parquet files, by Automattic/target-parquet: `meltano --environment=production run parquet`.
# Put TARGET_PARQUET_PIP_URL in .env.
plugins:
  extractors:
  - name: tap-atlassian-datalake-parquet
    inherit_from: tap-atlassian-datalake
    config:
      target_load_method: append-only
      # Files are only ever added, so there is nothing to activate.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-parquet
      copy_url: parquet:///${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}-parquet
      check_copy: true
      resend_days: ""

  loaders:
  - name: target-parquet
    namespace: target_parquet
    # Its SDK imports pkg_resources, which newer releases of setuptools lack.
    pip_url: ${TARGET_PARQUET_PIP_URL} setuptools<80
    python: python3.11
    executable: target-parquet
    settings:
    - name: destination_path
      value: ${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}-parquet
    config:
      # Keeps _sdc_deleted_at, and _sdc_extracted_at, which tells a key's newest row.
      add_record_metadata: true

jobs:
- name: parquet
  tasks:
  - tap-atlassian-datalake-parquet target-parquet
