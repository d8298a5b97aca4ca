"""A strict reading of a tap's standard output."""

import json


class ProtocolError(AssertionError):
    """The tap sent something that would stop, or silently corrupt, a real target's load."""


def parse_lines(text):
    """Decode JSON lines, refusing a cut line and the bare NaN that JSON does not allow."""
    *lines, rest = text.split("\n")
    if rest:
        raise ProtocolError(f"the last line is cut: {rest[:200]!r}")
    return [_parse(line) for line in lines]


def _parse(line):
    try:
        return json.loads(line, parse_constant=_refuse)
    except ValueError as error:
        raise ProtocolError(f"not a JSON line: {line[:200]!r}") from error


def _refuse(constant):
    raise ValueError(constant)
