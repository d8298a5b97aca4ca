"""Converts dates and timestamps from Spark's legacy calendar, as Spark does when it reads them.

That calendar is Julian before 1582-10-15, and has no local mean times. Rebasing keeps the date and
the time of day that the writer saw, and changes the number that stands for them.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.parsing import EPOCH, shifted

_MICROSECOND = timedelta(microseconds=1)
_DAY_MICROSECONDS = timedelta(days=1) // _MICROSECOND
_FIRST_GREGORIAN_DAY = (date(1582, 10, 15) - EPOCH.date()).days
# From here on the two calendars agree in every time zone.
CALENDARS_AGREE_FROM = datetime(1900, 1, 1, tzinfo=timezone.utc)
# March 1 of the Julian year 0. Counted from March, a year has its leap day last.
_JULIAN_ORIGIN_DAY = -719_470
_DAYS_IN_FOUR_YEARS = 1461


@dataclass(frozen=True)
class Rebase:
    """Converts one file's values. The fields say which kinds are in the legacy calendar."""

    datetimes: bool
    int96: bool
    zone_name: str

    @classmethod
    def from_footer(cls, footer: Mapping[bytes, bytes]) -> "Rebase":
        """Find out from a Parquet footer which values are in the legacy calendar.

        Older releases of Spark always use that calendar. Newer ones add a marker when they do.
        """
        release = re.match(rb"(\d{1,9})\.(\d{1,9})", footer.get(b"org.apache.spark.version", b""))

        def is_legacy(marker: bytes, before: tuple[int, int]) -> bool:
            return marker in footer or bool(release and tuple(map(int, release.groups())) < before)

        return cls(
            datetimes=is_legacy(b"org.apache.spark.legacyDateTime", (3, 0)),
            int96=is_legacy(b"org.apache.spark.legacyINT96", (3, 1)),
            zone_name=footer.get(b"org.apache.spark.timeZone", b"UTC").decode(errors="replace"),
        )

    def apply(self, stored: pa.Array, wanted: pa.DataType) -> pa.Array:
        """Rebase an array that is not nested. As in Spark, a `timestamp_ntz` is never rebased."""
        kind = stored.type
        if self.datetimes and pa.types.is_date32(kind):
            return _replace_below(stored, pa.int32(), _FIRST_GREGORIAN_DAY, _gregorian_day)
        is_instant = pa.types.is_timestamp(kind) and getattr(wanted, "tz", None)
        # If Spark stored an instant and Arrow reads it with no time zone, it was stored as INT96.
        if is_instant and (self.datetimes if kind.tz else self.int96) and kind.unit != "ns":
            limit = (CALENDARS_AGREE_FROM - EPOCH) // _MICROSECOND
            return _replace_below(stored.cast(wanted), pa.int64(), limit, self._gregorian_instant)
        return stored

    def _gregorian_instant(self, microseconds: int) -> int:
        day, time = divmod(microseconds + self._standard_offset // _MICROSECOND, _DAY_MICROSECONDS)
        local = _gregorian_day(day) * _DAY_MICROSECONDS + time
        clock = shifted(EPOCH, local * _MICROSECOND).replace(tzinfo=self._zone)
        # Where a change of offset repeats or skips this time, Spark takes the later instant.
        offset = min(_offset(clock.replace(fold=fold)) for fold in (0, 1))
        return local - offset // _MICROSECOND

    @cached_property
    def _zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.zone_name)
        except (LookupError, ValueError, OSError):
            return timezone.utc  # As Java does with a name that it does not know.

    @cached_property
    def _standard_offset(self) -> timedelta:
        """The zone's modern standard offset, which the legacy calendar uses before 1900."""
        start = datetime(2025, 1, 1, tzinfo=self._zone)
        return min(_offset(start + timedelta(weeks=week)) for week in range(52))


def _offset(moment: datetime) -> timedelta:
    return moment.utcoffset() or timedelta(0)


def _gregorian_day(day: int) -> int:
    """Convert a day number from the legacy calendar to the Gregorian one, keeping its date.

    The calendars drift apart by a day in three of every four centuries.
    """
    if day >= _FIRST_GREGORIAN_DAY:
        return day
    year = (4 * (day - _JULIAN_ORIGIN_DAY) + 3) // _DAYS_IN_FOUR_YEARS
    return day - (year // 100 - year // 400 - 2)


def _replace_below(
    values: pa.Array, integer: pa.DataType, limit: int, convert: Callable[[int], int]
) -> pa.Array:
    """Apply `convert` to the values whose underlying integer is below `limit`."""
    numbers = values.view(integer)
    is_old = pc.less(numbers, pa.scalar(limit, integer))
    if not is_old.true_count:
        return values
    # Python sees each distinct value once: most are one placeholder, such as 0001-01-01.
    old = numbers.filter(is_old).dictionary_encode()
    new = pa.array(map(convert, old.dictionary.to_pylist()), integer).take(old.indices)
    return pc.replace_with_mask(numbers, is_old, new).view(values.type)
