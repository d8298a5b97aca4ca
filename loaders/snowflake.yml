# Snowflake, by MeltanoLabs' target-snowflake: `meltano --environment=production run snowflake`.
# Put TARGET_SNOWFLAKE_ACCOUNT, _USER, _PRIVATE_KEY_PATH, _DATABASE and _WAREHOUSE in .env.
plugins:
  extractors:
  - name: tap-atlassian-datalake-snowflake
    inherit_from: tap-atlassian-datalake
    pip_url: -e .[snowflake]
    config:
      # This loader activates before it loads, so a failed load would leave the table empty.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-snowflake
      # With no more than this, the tap signs in by the loader's variables.
      copy_url: snowflake://
      copy_schema: atlassian_${MELTANO_ENVIRONMENT}
      check_copy: true
      # The loader uploads each file as it is, merges it, and removes it.
      batch_config:
        encoding: {format: jsonl, compression: gzip}
        storage:
          root: ${MELTANO_PROJECT_ROOT}/output/snowflake
        batch_size: 250000

  loaders:
  - name: target-snowflake
    namespace: target_snowflake
    pip_url: meltanolabs-target-snowflake==0.20.4 -e loaders/patches
    executable: patched-target-snowflake
    settings:
    - {name: account}
    - {name: user}
    - {name: password, sensitive: true}
    - {name: private_key, sensitive: true}
    - {name: private_key_path}
    - {name: private_key_passphrase, sensitive: true}
    - {name: oauth_access_token, sensitive: true}
    - {name: database}
    - {name: warehouse}
    - {name: role}
    - {name: default_target_schema, value: "atlassian_${MELTANO_ENVIRONMENT}"}
    # These two apply only to RECORDs. By default the loader merges every 10,000 rows, and stages
    # them in the working folder.
    - {name: batch_size_rows, kind: integer, value: 100000}
    - name: batch_config
      kind: object
      value:
        encoding: {format: jsonl, compression: gzip}
        storage:
          root: file://${MELTANO_PROJECT_ROOT}/output/snowflake
    config:
      load_method: upsert
      # Keeps _sdc_deleted_at, the mark of a deleted row.
      add_record_metadata: true

jobs:
- name: snowflake
  tasks:
  - tap-atlassian-datalake-snowflake target-snowflake
