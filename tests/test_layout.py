"""The package's layers, so that a row moves through them in one direction."""

import ast
import importlib
import inspect
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import singer_sdk
from target_postgres.sinks import PostgresSink
from target_postgres.target import TargetPostgres

import tap_atlassian_datalake
from tap_atlassian_datalake.sync import ledger

PACKAGE = "tap_atlassian_datalake"
ROOT = Path(tap_atlassian_datalake.__file__).parent
BASE = {"__init__", "errors", "parsing", "permissions", "postgres", "settings", "atlassian"}
LAYERS = [
    "base",
    "sharing",
    "delta",
    "sync",
    "singer",
    "reports",
    "copy",
    "commands",
    "analytics",
    "top",
]
APART = {"demo", "targets"}
SDK_PACKAGES = ("singer_sdk", "target_postgres")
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


@cache
def private_members(*classes):
    bases = {base for each in classes for base in each.__mro__}
    trees = [
        ast.parse(inspect.getsource(b)) for b in bases if b.__module__.startswith(SDK_PACKAGES)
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


def test_the_ledger_is_seen_only_through_its_interface():
    outside = (m for m in MODULES if not m.startswith("sync/ledger/"))
    prefix = f"{PACKAGE}.sync.ledger."
    imported = {
        n.removeprefix(prefix) for m in outside for n in imports_of(m) if n.startswith(prefix)
    }

    assert imported == set(ledger.__all__)


def test_reads_are_planned_in_one_place_and_begun_in_one():
    begins = {m for m, tree in MODULES.items() if "ledger.begin(" in ast.unparse(tree)}

    assert importers_of("sync.plan.plan_read") == {"sync/prepare.py"}
    assert begins == {"begin.py"}


def test_rows_are_hashed_in_one_place():
    calls_polars = {m for m, tree in MODULES.items() if "hash_rows" in names_used_by(tree)}

    assert calls_polars == {"sync/hashing.py"}


def test_planning_imports_nothing_that_does_io():
    allowed = ("sync.bookmark", "sync.reasons", "sync.columns", "sync.spec", "sharing.protocol")
    allowed += ("sync.plan", "errors", "parsing", "settings")
    for module in ("sync/plan.py", "sync/advance.py", "sync/reasons.py"):
        ours = [name.partition(".")[2] for name in imports_of(module) if name.startswith(PACKAGE)]
        assert [name for name in ours if not name.startswith(allowed)] == []


def private_sdk_names(module):
    """The SDK's private modules that a module imports, and private members that it uses."""
    classes = (singer_sdk.Tap, singer_sdk.Stream, singer_sdk.Target, singer_sdk.Sink)
    private = private_members(
        *classes, singer_sdk.mapper.CustomStreamMap, PostgresSink, TargetPostgres
    )
    paths = [name.split(".") for name in imports_of(module)]
    names = {
        ".".join(path[1:-1])
        for path in paths
        if path[0] in SDK_PACKAGES and any(map(is_private, path))
    }
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            names |= private & {node.attr}
        # A class that extends none of the SDK's may give its own members any name.
        elif isinstance(node, ast.ClassDef) and extends_the_sdk(module, node):
            names |= private.intersection(names_used_by(node))
    return names


def extends_the_sdk(module, node):
    name = f"{PACKAGE}.{module.removesuffix('.py').replace('/', '.')}"
    ancestors = getattr(importlib.import_module(name), node.name, object).__mro__
    return any(base.__module__.startswith(SDK_PACKAGES) for base in ancestors)


def test_these_are_the_only_private_parts_of_the_sdk_in_use():
    """The SDK has no public form of them. Check each when its version changes."""
    users = (m for m in MODULES if group_of(m) in {"singer", "targets", "top"})
    used = {module: sorted(names) for module in users if (names := private_sdk_names(module))}
    others = (m for m in MODULES if group_of(m) not in {"singer", "targets", "top"})

    assert used == {
        "singer/batch_files.py": ["helpers._batch"],
        "singer/maps/checks.py": ["helpers._flattening"],
        "targets/target.py": [
            "_handle_max_record_age",
            "_handle_termination",
            "_process_batch_message",
            "_process_record_message",
            "_process_schema_message",
            "_sinks_active",
            "_sinks_to_clear",
            "_write_state_message",
        ],
        "targets/postgres/sink.py": ["_parse_timestamps_in_record"],
        "targets/duckdb/target.py": [
            "_parse_timestamps_in_record",
            "_process_activate_version_message",
            "_process_schema_message",
            "_sinks_active",
        ],
    }
    assert not [m for m in others if any(n.startswith(SDK_PACKAGES) for n in imports_of(m))]


@pytest.mark.slow
def test_about_imports_no_heavy_package():
    command = [sys.executable, "-X", "importtime", "-m", PACKAGE, "--about"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "singer_sdk" in loaded
    assert not loaded & {"polars", "pandas", "delta_sharing"}
