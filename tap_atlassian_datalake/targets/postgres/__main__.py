"""The loader's console script."""

import sys
from importlib.util import find_spec


def main() -> None:
    """Run the loader, whose script is installed even where its extra is not."""
    if not find_spec("target_postgres"):
        sys.exit(
            "target-postgres-arrow needs the `postgres` extra. "
            "Install tap-atlassian-datalake[postgres]."
        )
    from tap_atlassian_datalake.targets.postgres.target import TargetPostgresArrow

    TargetPostgresArrow.cli()


if __name__ == "__main__":
    main()
