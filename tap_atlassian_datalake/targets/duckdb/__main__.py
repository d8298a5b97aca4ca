"""The loader's console script."""

from tap_atlassian_datalake.targets.script import run


def main() -> None:
    """Run target-duckdb-arrow."""
    target = "tap_atlassian_datalake.targets.duckdb.target:TargetDuckDBArrow"
    run(target, extra="duckdb", needs="duckdb")


if __name__ == "__main__":
    main()
