"""Dates as users write them: a year, month or day, taken whole."""

import re
from typing import NamedTuple

from co2_opinf.errors import SettingError

_DATE = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?)?)?")


class Span(NamedTuple):
    """First and last day of a year, month or day, as YYYYMMDD numbers, which suit any calendar.

    A month always ends on day 31, so `last` is for comparing and need not exist.
    """

    first: int
    last: int


def parse_date(value: object, option: str) -> Span:
    """The days covered by ``YYYY``, ``YYYY-MM``, ``YYYY-MM-DD`` or a date object.

    Examples
    --------
    >>> parse_date("2021-10", "end")
    Span(first=20211001, last=20211031)
    """
    match = _DATE.fullmatch(str(value).strip())
    if match and not match[2]:
        return Span(day_number(int(match[1]), 1, 1), day_number(int(match[1]), 12, 31))
    if match:
        year, month = int(match[1]), int(match[2])
        first, last = (int(match[3]),) * 2 if match[3] else (1, 31)
        # 30 February exists in the 360-day calendar; 31 April exists in none.
        longest = 30 if month in (2, 4, 6, 9, 11) else 31
        if 1 <= month <= 12 and 1 <= first <= longest:
            return Span(day_number(year, month, first), day_number(year, month, last))
    raise SettingError(f"{option}={str(value)!r} is not a date: write YYYY, YYYY-MM or YYYY-MM-DD.")


def day_number(year: int, month: int, day: int) -> int:
    """A date as the number YYYYMMDD."""
    return year * 10_000 + month * 100 + day
