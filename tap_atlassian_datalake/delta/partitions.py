"""Partition values: text in the file list, and absent from the files themselves."""

from decimal import Decimal
from typing import Any

import pyarrow as pa

from tap_atlassian_datalake.delta.schema import Field, arrow_type
from tap_atlassian_datalake.errors import TableError, quoted
from tap_atlassian_datalake.parsing import parse_timestamp
from tap_atlassian_datalake.sharing.protocol import SharedFile


def partition_value(file: SharedFile, column: Field) -> pa.Scalar | None:
    """Give the value that all the file's rows have in a column, if the file list states one."""
    stated = {name.lower(): text for name, text in file.partition_values.items()}
    # After a rename, any other column's name may be the physical name of a partition column.
    names = [column.physical_name, *([column.name] if column.is_partition else [])]
    for name in map(str.lower, names):
        if name in stated:
            return parse_partition_value(stated[name], column)
    return None


def parse_partition_value(text: str | None, column: Field) -> pa.Scalar:
    """Give the text the column's type. The empty string is null in every type."""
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
        (pa.types.is_string, _text),
        (pa.types.is_binary, str.encode),
        (pa.types.is_boolean, lambda word: {"true": True, "false": False}[word.lower()]),
        (pa.types.is_integer, int),
        (pa.types.is_floating, float),
        (pa.types.is_decimal, _decimal),
        (pa.types.is_date, lambda day: parse_timestamp(day).date()),
        (pa.types.is_timestamp, parse_timestamp),
    )
    for matches, parse in parsers:
        if matches(kind):
            return parse(text)
    raise TypeError(kind)


def _text(text: str) -> str:
    """JSON can carry half a surrogate pair, which UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _decimal(text: str) -> Decimal:
    number = Decimal(text)
    # Arrow does not check the exponent before it rescales.
    if not number.is_finite() or abs(number.adjusted()) > 38:  # noqa: PLR2004
        raise ValueError(text)
    return number
