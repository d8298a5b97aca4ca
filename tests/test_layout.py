"""The package's layers, so that a row moves through them in one direction."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import singer_sdk

import tap_atlassian_datalake

PACKAGE = "tap_atlassian_datalake"
ROOT = Path(tap_atlassian_datalake.__file__).parent
BASE = {"__init__", "errors", "parsing", "permissions", "postgres", "settings", "atlassian"}
LAYERS = [
    "base",
    "sharing",
    "delta",
    "sync",
    "singer",
    "copy",
    "reports",
    "commands",
    "analytics",
    "top",
]
APART = {"demo", "targets"}
WIRE = (
    *("delta_sharing", "requests", "urllib3", "urllib.request", "http.client", "http.server"),
    *("httpx", "aiohttp", "socket"),
)

MODULES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in ROOT.rglob("*.py")
}


def group_of(name):
    """The group of a module's path, or of its dotted name inside the package."""
    head = name.replace("/", ".").partition(".")[0]
    if (ROOT / head).is_dir():
        return head
    return "base" if head in BASE else "top"


def imports_of(module):
    """Every imported name in full, those imported inside functions too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def groups_imported_by(module):
    names = (name.partition(".") for name in imports_of(module))
    return {group_of(inner) for package, _, inner in names if package == PACKAGE and inner}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def names_used_by(tree):
    """Attributes and methods: the ways to touch or override a member of an SDK class."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.ClassDef):
            yield from (each.name for each in node.body if isinstance(each, ast.FunctionDef))


def private_members(*classes):
    bases = {base for each in classes for base in each.__mro__}
    trees = [
        ast.parse(inspect.getsource(b)) for b in bases if b.__module__.startswith("singer_sdk")
    ]
    return {name for tree in trees for name in names_used_by(tree) if is_private(name)}


def test_module_imports_only_from_its_own_group_or_those_above():
    breaches = {
        (module, group)
        for module in MODULES
        if group_of(module) not in APART
        for group in groups_imported_by(module) - {"demo"}
        if LAYERS.index(group) > LAYERS.index(group_of(module))
    }

    assert not breaches
    assert set(map(group_of, MODULES)) == {*LAYERS, *APART}


def test_demo_stands_apart_and_only_the_tap_imports_it():
    demo = {module for module in MODULES if group_of(module) == "demo"}

    assert set().union(*map(groups_imported_by, demo)) == {"demo"}
    assert {m for m in MODULES.keys() - demo if "demo" in groups_imported_by(m)} == {"tap.py"}


def test_targets_stand_apart():
    targets = {module for module in MODULES if group_of(module) == "targets"}

    assert set().union(*map(groups_imported_by, targets)) == {"targets"}
    assert not [m for m in MODULES.keys() - targets if "targets" in groups_imported_by(m)]


def test_only_sharing_imports_the_client_or_speaks_http():
    prefixes = tuple(f"{name}." for name in WIRE)
    speakers = {m for m in MODULES if any(f"{n}.".startswith(prefixes) for n in imports_of(m))}

    assert set(map(group_of, speakers)) - {"demo"} == {"sharing"}


def test_only_the_tap_imports_the_sdk_stream():
    assert importers_of("singer.stream") == {"tap.py"}


def importers_of(module):
    prefix = f"{PACKAGE}.{module}."
    return {m for m in MODULES if any(f"{name}.".startswith(prefix) for name in imports_of(m))}


def test_the_ledger_is_seen_only_as_a_tracker():
    outside = {m for m in importers_of("sync.ledger") if not m.startswith("sync/ledger/")}
    imported = {name for name in imports_of("sync/prepare.py") if ".ledger" in name}

    assert outside == {"sync/prepare.py"}
    assert imported == {f"{PACKAGE}.sync.ledger.LedgerTracker"}


def test_reads_are_planned_in_one_place():
    # `scan.py` plans the reports' scans of a whole table, which use no state.
    assert importers_of("sync.plan.plan_read") == {"sync/prepare.py", "sync/scan.py"}


def test_rows_are_hashed_in_one_place():
    calls_polars = {m for m, tree in MODULES.items() if "hash_rows" in names_used_by(tree)}

    assert calls_polars == {"sync/hashing.py"}


def test_planning_imports_nothing_that_does_io():
    allowed = ("sync.bookmark", "sync.reasons", "sync.columns", "sync.spec", "sharing.protocol")
    allowed += ("sync.plan", "parsing", "settings")
    for module in ("sync/plan.py", "sync/advance.py", "sync/reasons.py"):
        ours = [name.partition(".")[2] for name in imports_of(module) if name.startswith(PACKAGE)]
        assert [name for name in ours if not name.startswith(allowed)] == []


def test_no_private_member_of_the_sdk_is_used():
    private = private_members(singer_sdk.Tap, singer_sdk.Stream, singer_sdk.mapper.CustomStreamMap)
    users = set()
    for module, tree in MODULES.items():
        imported = [name.split(".") for name in imports_of(module)]
        # A class that does not extend the SDK's may give its own members any name.
        for node in ast.walk(tree):
            is_foreign = isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
            is_subclass = isinstance(node, ast.ClassDef) and any(
                ["singer_sdk", ast.unparse(base).partition("[")[0]] == [path[0], path[-1]]
                for base in node.bases
                for path in imported
            )
            if (is_foreign and node.attr in private) or (
                is_subclass and private.intersection(names_used_by(node))
            ):
                users.add(module)

    assert not users


@pytest.mark.slow
def test_about_imports_no_heavy_package():
    command = [sys.executable, "-X", "importtime", "-m", PACKAGE, "--about"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "singer_sdk" in loaded
    assert not loaded & {"polars", "pandas", "delta_sharing"}
