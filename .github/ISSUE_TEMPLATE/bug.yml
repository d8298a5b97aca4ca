name: Bug report
description: A run failed, or the copy differs from the share.
labels: [bug]
body:
  - type: markdown
    attributes:
      value: Never paste your credentials file, its token, a signed URL or the content of rows.
  - type: textarea
    id: what-happened
    attributes:
      label: What happened
      description: The command, what you expected, and the log line that holds the word "failed".
    validations:
      required: true
  - type: textarea
    id: check
    attributes:
      label: Output of `--check --json`
      description: >-
        Straight after the failed run, so that Meltano passes the same catalog, run
        `meltano --environment=production invoke tap-atlassian-datalake --check --json`, or
        `tap-atlassian-datalake --config config.json --check --json`. If rows are missing or
        repeated, add the output of `--audit --json`.
      render: json
    validations:
      required: true
  - type: input
    id: versions
    attributes:
      label: Versions
      description: The tap (`--version`), Python, the operating system, Meltano and the target.
    validations:
      required: true
