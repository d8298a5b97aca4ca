"""The loader's console script."""

from tap_atlassian_datalake.targets.script import run


def main() -> None:
    """Run target-postgres-arrow."""
    target = "tap_atlassian_datalake.targets.postgres.target:TargetPostgresArrow"
    run(target, extra="postgres", needs="target_postgres")


if __name__ == "__main__":
    main()
