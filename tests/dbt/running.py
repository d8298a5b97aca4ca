"""What real dbt needs to run a generated project, and a way to compare what it builds."""

from collections import Counter
from datetime import datetime

from tests.e2e.packages import clean_environment
from tests.emulators.environments import installed
from tests.support.preloaded import preload

QUIET = {
    "DBT_LOG_LEVEL_FILE": "none",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
}
# Not DuckDB's adapter: importing it starts threads, which a fork would lose.
_LIBRARIES = ("dbt.cli.main", "dbt.task.build", "dbt.task.freshness", "dbt.adapters.postgres")


def postgres_variables(database):
    """What the generated profile reads."""
    return {f"TARGET_POSTGRES_{k.upper()}": str(v) for k, v in database.settings.items()}


def preloaded_dbt(once, installed_project):
    """The shared project's dbt, whose imports would otherwise take seconds at every start."""

    def make(_):
        program = installed_project.program("utilities", "dbt")
        script = program.rename(program.with_name("dbt-script"))
        return preload(script, _LIBRARIES, program, once.at_end, clean_environment(QUIET))

    return once.make("dbt", make)


def cloud_dbt(once):
    return installed(
        once, "dbt-core~=1.11.0", "dbt-bigquery~=1.12.0", "dbt-snowflake~=1.12.0", "sqlglot"
    )


def bag(rows, columns=None):
    """The rows in a form that ignores their order, and whether a UTC time names its zone."""

    def plain(value):
        return value.replace(tzinfo=None) if isinstance(value, datetime) else value

    return Counter(frozenset((c, plain(row[c])) for c in columns or row) for row in rows)
