# Parquet files, by Automattic/target-parquet: `meltano --environment=production run parquet`.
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

  loaders:
  - name: target-parquet
    namespace: target_parquet
    # Its SDK imports pkg_resources, which newer releases of setuptools lack.
    pip_url: >-
      git+https://github.com/Automattic/target-parquet@8bfbb1796e71d52863f821f5c1445525a6cea3d5
      setuptools<80 -e loaders/patches
    python: python3.11
    executable: patched-target-parquet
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
