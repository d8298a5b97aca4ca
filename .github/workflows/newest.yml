# An early warning: no pull request or release waits for this workflow.
name: Newest SDK and Meltano

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          python-version: "3.13"
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      # In pyproject.toml itself, so that the wheel which the end-to-end tests install has none either.
      - name: Lift the version bounds
        run: |
          sed -i -E 's/"(singer-sdk|meltano)[~>=][^"]*"/"\1"/' pyproject.toml
          cat >> pyproject.toml <<'END'
          # target-postgres would hold the SDK back.
          [[tool.uv.override-dependencies]]
          package = {name = "meltanolabs-target-postgres"}
          dependencies = ["singer-sdk[sql]"]
          END
          uv tree --depth 1
      - run: .ci/run
