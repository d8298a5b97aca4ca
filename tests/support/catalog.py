"""Edits to a catalog, made as Meltano makes them. Each returns a changed copy."""

import copy

from tests.support.process import run_tap_inline


def discover(config):
    return run_tap_inline(config, "--discover").ok().json


def entry(catalog, stream):
    (found,) = (each for each in catalog["streams"] if each["tap_stream_id"] == stream)
    return found


def metadata(catalog, stream, column=None):
    """The metadata of a stream, or of one of its columns."""
    breadcrumb = [] if column is None else ["properties", column]
    items = entry(catalog, stream)["metadata"]
    (found,) = (item["metadata"] for item in items if item["breadcrumb"] == breadcrumb)
    return found


def set_metadata(catalog, stream, changes, column=None):
    catalog = copy.deepcopy(catalog)
    metadata(catalog, stream, column).update(changes)
    return catalog


def deselect_stream(catalog, stream):
    return set_metadata(catalog, stream, {"selected": False})


def deselect_column(catalog, stream, column):
    return set_metadata(catalog, stream, {"selected": False}, column)


def deselect_member(catalog, stream, *path):
    """Deselect a struct's member, given the names that lead to it."""
    catalog = copy.deepcopy(catalog)
    breadcrumb = [part for name in path for part in ("properties", name)]
    items = entry(catalog, stream)["metadata"]
    (found,) = (item["metadata"] for item in items if item["breadcrumb"] == breadcrumb)
    found["selected"] = False
    return catalog


def set_key(catalog, stream, key, *, through="key_properties"):
    """Override the key through the entry's `key_properties`, or `table-key-properties` alone."""
    if through == "table-key-properties":
        return set_metadata(catalog, stream, {through: list(key)})
    catalog = copy.deepcopy(catalog)
    entry(catalog, stream)[through] = list(key)
    return catalog


def set_replication_method(catalog, stream, method):
    catalog = set_metadata(catalog, stream, {"replication-method": method})
    entry(catalog, stream)["replication_method"] = method
    return catalog
