"""Formats tables, paragraphs and quantities as plain text."""

import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone

ERROR = "ERROR"

_WIDTH = 100
_SIZE_STEP = 1000
_DURATION_UNITS = (("years", 31_556_952), ("days", 86_400), ("h", 3600), ("min", 60))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Align rows under their headings. A heading that starts with `>` is right-aligned."""
    lines = [[heading.removeprefix(">") for heading in headings]]
    lines += [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    aligners = [str.rjust if heading.startswith(">") else str.ljust for heading in headings]
    return "\n".join(
        "  ".join(
            align(cell, width) for align, cell, width in zip(aligners, line, widths, strict=True)
        ).rstrip()
        for line in lines
    )


def paragraph(text: str, indent: int = 2) -> str:
    """Wrap text, indenting the lines after the first. Hosts and names stay in one piece."""
    return textwrap.fill(
        printable(text),
        _WIDTH,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def sections(*parts: str) -> str:
    """Join the parts that have any text, with a blank line between them."""
    return "\n\n".join(filter(None, parts))


def printable(text: str) -> str:
    """Escape line breaks and terminal controls, which a server may put in any name."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, as in `1 file` or `2,000 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(byte_count: int) -> str:
    """Format a number of bytes in the largest decimal unit that fits, as in `1.5 MB`."""
    amount, unit = float(byte_count), "B"
    for larger in ("kB", "MB", "GB", "TB"):
        if round(amount, 1) >= _SIZE_STEP:
            amount, unit = amount / _SIZE_STEP, larger
    return f"{byte_count} B" if unit == "B" else f"{amount:,.1f} {unit}"


def duration(seconds: float) -> str:
    """Format a duration in the largest unit that gives at least 2, as in `90 min` or `3 h`."""
    fitting = ((unit, length) for unit, length in _DURATION_UNITS if seconds >= 2 * length)
    unit, length = next(fitting, ("s", 1))
    return f"{int(max(seconds, 0) // length):,} {unit}"


def moment(when: datetime) -> str:
    """Format a time in UTC, to the second."""
    return f"{when.astimezone(timezone.utc).replace(tzinfo=None).isoformat(timespec='seconds')}Z"


def _cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case int():
            return f"{value:,}"
        case datetime():
            return moment(value)
    return printable(str(value))
