"""The tap, a real target and a real database, with `--verify` pointed at that database."""

from tests.reports.running import tap
from tests.support.rows import ari, number
from tests.targets.loading import Copy

COUNTS = ("missing", "extra", "different", "pending")


def url_of(database, user="postgres"):
    return f"postgresql://{user}@127.0.0.1:{database.port}/{database.name}"


def where(*numbers):
    names = ", ".join(f"'{ari(n)}'" for n in numbers)
    return f"WHERE envelope_fields_resource_ari_value IN ({names})"


def tables_of(run):
    return {row["table"] or row["stream"]: row for row in run.json["streams"]}


def found(run, table="things"):
    """The counts that are not zero. The exit code must agree with them."""
    tables = tables_of(run)
    assert all(row["rows"] is not None for row in tables.values()), run.stdout
    is_wrong = any(row[name] for row in tables.values() for name in COUNTS[:3])
    assert run.exit_code == is_wrong, run.stderr
    return {name: tables[table][name] for name in COUNTS if tables[table][name]}


def numbers(run, kind, table="things"):
    return sorted(map(number, tables_of(run)[table]["keys"][kind]))


class _Pipeline:
    """`settings` and `catalog` go to every run of the tap."""

    def __init__(self, share, target, url):
        self.share, self.target = share, target
        self.settings, self.catalog = {"copy_url": url}, None

    def tap(self, *flags, state=None, **settings):
        settings = self.settings | settings
        return tap(self.share, *flags, state=state, catalog=self.catalog, **settings)

    def verify(self, *flags, **inputs):
        return self.tap("--verify", "--json", *flags, **inputs)


class PostgresPipeline(_Pipeline):
    def __init__(self, share, database):
        super().__init__(
            share, Copy.stock(database, "atlassian", hard_delete=True), url_of(database)
        )
        self.database = database

    def run(self):
        run = self.tap(state=self.target.state).ok()
        self.target.load(run.stdout).ok()
        return run

    def execute(self, *statements):
        self.database.query(";".join(["SET search_path = atlassian", *statements]))


class DuckDBPipeline(_Pipeline):
    def __init__(self, share, target):
        super().__init__(share, target, f"duckdb:///{target.path}")

    def run(self):
        run = self.tap(state=self.target.state)
        self.target.load(run)
        return run

    def execute(self, *statements):
        self.target.query(";".join(statements))
