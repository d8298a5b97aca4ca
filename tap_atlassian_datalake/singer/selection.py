"""Makes Meltano's `select: [stream.struct]` select the struct's members too.

Meltano deselects everything, and then selects what a pattern names. So the struct arrives selected,
with each of its members deselected.
"""

import fnmatch
import json
import os

from singer_sdk.singerlib import CatalogEntry, Metadata


def select_whole_structs(entry: CatalogEntry) -> None:
    """Select the members of each struct that is selected while none of its members is."""
    # `!stream.struct.member` changes nothing in such a catalog, so only the patterns show it.
    patterns = json.loads(os.environ.get("MELTANO_EXTRACT__SELECT") or "[]")
    metadata = entry.metadata
    # Only a selection by name leaves an automatic column deselected. In any other catalog, a
    # deselected member was meant.
    automatic = Metadata.InclusionType.AUTOMATIC
    if not patterns or not any(
        field.inclusion == automatic and field.selected is False for field in metadata.values()
    ):
        return
    members: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for breadcrumb in metadata:
        for end in range(2, len(breadcrumb), 2):
            members.setdefault(breadcrumb[:end], []).append(breadcrumb)
    for struct, inside in members.items():
        is_named = struct in metadata and metadata[struct].selected
        if is_named and all(metadata[member].selected is False for member in inside):
            for member in inside:
                metadata[member].selected = not _is_matched(patterns, entry.tap_stream_id, member)


def _is_matched(patterns: list[str], stream: str, breadcrumb: tuple[str, ...]) -> bool:
    """Return whether a pattern matches a member, which was then deselected on purpose."""
    parts = (pattern.removeprefix("!").partition(".") for pattern in patterns)
    return any(
        fnmatch.fnmatch(stream, streams) and fnmatch.fnmatch(".".join(breadcrumb[1::2]), columns)
        for streams, _, columns in parts
    )
