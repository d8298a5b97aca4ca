# CSV files, by MeltanoLabs' target-csv: `meltano --environment=production run csv`.
plugins:
  extractors:
  - name: tap-atlassian-datalake-csv
    inherit_from: tap-atlassian-datalake
    config:
      # This loader replaces each file with the run's rows, so every run must send them all.
      target_load_method: overwrite
      # The tap cannot read these files, and must not verify another job's copy in their place.
      copy_url: ""

  loaders:
  - name: target-csv
    namespace: target_csv
    pip_url: meltanolabs-target-csv==0.5.0 -e loaders/patches
    executable: patched-target-csv
    settings:
    - {name: output_path, value: "${MELTANO_PROJECT_ROOT}/output/${MELTANO_ENVIRONMENT}-csv"}
    config:
      # By default it holds a whole table in memory.
      batch_size_rows: 10000

jobs:
- name: csv
  tasks:
  - tap-atlassian-datalake-csv target-csv
