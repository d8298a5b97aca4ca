version: 2
updates:
  # No lock file is committed, so the bounds in pyproject.toml are what gets updated.
  - package-ecosystem: pip
    directory: /
    schedule:
      interval: weekly
    ignore:
      # Follows the pin in meltano.yml; docs/guides/targets.md says why.
      - dependency-name: duckdb
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
    groups:
      actions:
        patterns: ["*"]
