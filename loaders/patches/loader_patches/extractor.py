"""Checks of the extractor's settings, which Meltano passes to a loader as variables."""

import os
import sys


def extractor_setting(name: str) -> str | None:
    """Return one of the extractor's settings as text, or None if it is not set."""
    return os.environ.get(f"MELTANO_EXTRACT_{name.upper()}")


def refuse_activation(job: str) -> None:
    """Exit if the extractor has activation on, as the one for target-postgres has.

    Each other loader either ignores activation, or removes live rows on it.
    """
    if extractor_setting("emit_activate_version_messages") == "true":
        refuse_extractor("has `emit_activate_version_messages` on", job)


def refuse_extractor(reason: str, job: str) -> None:
    """Exit before any row is loaded, and name the job that has the right extractor."""
    name = os.environ.get("MELTANO_EXTRACTOR_NAME")
    sys.exit(
        f"The extractor {name} {reason}, which would make this loader's copy wrong. "
        f"Run the set-up's job instead: meltano run {job}"
    )
