# Local hooks, so that a commit is checked by the same tool versions as CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: uv run ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: uv run mypy
        language: system
        files: ^tap_atlassian_datalake/
        pass_filenames: false
      - id: no-credentials
        name: no credentials
        entry: A share's credentials file or .env must not be committed
        language: fail
        files: (\.share|(^|/)\.env)$
