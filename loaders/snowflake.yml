# Snowflake, by MeltanoLabs' target-snowflake: `meltano --environment=production run snowflake`.
# Put TARGET_SNOWFLAKE_ACCOUNT, _USER, _PRIVATE_KEY_PATH, _DATABASE and _WAREHOUSE in .env.
plugins:
  extractors:
  - name: tap-atlassian-datalake-snowflake
    inherit_from: tap-atlassian-datalake
    pip_url: -e .[snowflake]
    config:
      target_load_method: upsert
      # This loader activates before it loads, so a failed load would leave the table empty.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-snowflake
      # With no more than this, the tap signs in by the loader's variables.
      copy_url: snowflake://
      copy_schema: atlassian_${MELTANO_ENVIRONMENT}
      check_copy: true
      resend_days: ""

  loaders:
  - name: target-snowflake
    namespace: target_snowflake
    pip_url: meltanolabs-target-snowflake==0.20.4
    executable: target-snowflake
    settings:
    - {name: account}
    - {name: user}
    - {name: password, sensitive: true}
    - {name: private_key, sensitive: true}
    - {name: private_key_path}
    - {name: private_key_passphrase, sensitive: true}
    - {name: database}
    - {name: warehouse}
    - {name: role}
    - {name: default_target_schema, value: "atlassian_${MELTANO_ENVIRONMENT}"}
    config:
      load_method: upsert
      # Keeps _sdc_deleted_at, the mark of a deleted row.
      add_record_metadata: true

jobs:
- name: snowflake
  tasks:
  - tap-atlassian-datalake-snowflake target-snowflake
