"""Parses partition values, which come as text in the file list and are not stored in the files."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from tap_atlassian_datalake.delta.schema import Field, arrow_type
from tap_atlassian_datalake.errors import TableError, quoted
from tap_atlassian_datalake.parsing import EPOCH, parse_timestamp
from tap_atlassian_datalake.sharing.protocol import SharedFile

# The calendar repeats every 400 years.
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097


def partition_value(file: SharedFile, column: Field) -> pa.Scalar | None:
    """Return a file's value in a partition column, or None if the file list states none."""
    stated = {name.lower(): text for name, text in file.partition_values.items()}
    # Only a partition column is also looked up by its logical name. After a rename, another
    # column's logical name may equal a partition column's physical name.
    names = [column.physical_name, *([column.name] if column.is_partition else [])]
    for name in map(str.lower, names):
        if name in stated:
            return parse_partition_value(stated[name], column)
    return None


def parse_partition_value(text: str | None, column: Field) -> pa.Scalar:
    """Parse text as a value of the column's type. The empty string is null in every type."""
    kind = arrow_type(column.type, column.name)
    try:
        return pa.scalar(_python_value(text, kind) if text else None, kind)
    except (ValueError, LookupError, ArithmeticError, TypeError, pa.ArrowException):
        raise TableError(
            f"the partition value {quoted(text)} of `{column.name}` is not a {kind}. "
            "Report it to the share's provider."
        ) from None


def _python_value(text: str, kind: pa.DataType) -> Any:
    parsers = (
        (pa.types.is_string, _valid_unicode),
        (pa.types.is_binary, str.encode),
        (pa.types.is_boolean, lambda word: {"true": True, "false": False}[word.lower()]),
        (pa.types.is_integer, int),
        (pa.types.is_floating, float),
        (pa.types.is_decimal, _decimal),
        (pa.types.is_date, lambda day: _since_epoch(day).days),
        (pa.types.is_timestamp, lambda moment: _since_epoch(moment) // timedelta.resolution),
    )
    for matches, parse in parsers:
        if matches(kind):
            return parse(text)
    raise TypeError(kind)


def _since_epoch(text: str) -> timedelta:
    """Parse a date or timestamp as the time since 1970.

    Spark writes years that Python cannot hold, such as +20222 and -0001, so the year is first moved
    into range by whole cycles of the calendar.
    """
    if not (parts := re.fullmatch(r"([+-]?\d{4,7})(-.+)", text.strip())):
        raise ValueError(text)
    cycles, year = divmod(int(parts[1]) - EPOCH.year, _CYCLE_YEARS)
    moment = parse_timestamp(f"{EPOCH.year + year}{parts[2]}")
    return moment - EPOCH + timedelta(days=cycles * _CYCLE_DAYS)


def _valid_unicode(text: str) -> str:
    """Replace any lone surrogate, which JSON can carry and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _decimal(text: str) -> Decimal:
    number = Decimal(text)
    # Arrow does not check the exponent before it rescales.
    if not number.is_finite() or abs(number.adjusted()) > 38:  # noqa: PLR2004
        raise ValueError(text)
    return number
