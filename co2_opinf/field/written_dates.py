"""Dates that a source holds as text, in a time zone, or as year, month and day."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_DATE_PARTS = {
    "year": "years?|yr|yy(yy)?|year_nu",
    "month": "months?|mon?|mm|mn|month_nu",
    "day": "days?|dy|dd",
    "day of year": "doy|day.?of.?year",
    "hour": "hours?|hr|hh",
    "minute": "minutes?",
    "second": "seconds?",
}
_PART_SECONDS = {"hour": (3600, 24), "minute": (60, 59), "second": (1, 59)}
_INITIALS = "DJFMAMJJASONDJ"
_OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)?\s*(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$")
_BEFORE_HOUR = re.compile(r"[ T_](?=\d\d?:\d\d)")
_MIDNIGHT = re.compile(r"24:00(:00)?")
_DIGITS = re.compile(r"(1[5-9]|2[0-4])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}")
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"
_FORMATS = (
    *("%Y %m %d", "%Y %m", "%m %Y", _DAY_FIRST, _MONTH_FIRST),
    *(
        form.replace("%b", name)
        for form in ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y", "%Y %b")
        for name in ("%b", "%B")
    ),
)
_WAY_OUT = "write dates as YYYY-MM-DD"


class Dates(NamedTuple):
    """Dates without a zone: in UTC if `zone` names the one whose days count, else as written."""

    values: NDArray[np.datetime64]
    zone: str | None = None
    notes: tuple[str, ...] = ()


class DateError(ValueError):
    """The date in position `row` is wrong or ambiguous."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def date_part(name: object) -> str | None:
    """Which part of a date, such as ``"year"``, a column or dimension called `name` holds."""
    plain = str(name).strip().lower()
    return next((part for part, names in _DATE_PARTS.items() if re.fullmatch(names, plain)), None)


def month_of(name: object) -> int | None:
    """The number, from 1, of a month's English name or of three or more of its first letters."""
    start = str(name).strip(" .").lower()
    found = (number for number, month in enumerate(MONTH_NAMES, 1) if month.startswith(start))
    return next(found, None) if len(start) >= 3 else None


def middle_month(name: object) -> int | None:
    """The number, from 1, of the month in the middle of a season such as DJF."""
    season = str(name).strip().upper()
    return _INITIALS.find(season) + 1 or None if len(season) == 3 else None


def is_water_year(name: object) -> bool:
    return re.fullmatch(r"wy|(water|hydro\w*).?(year|yr)", str(name).strip().lower()) is not None


def is_time_of_day(text: object) -> bool:
    return re.match(r"\d\d?:\d\d", str(text).strip()) is not None


def are_years(values: NDArray[Any]) -> bool:
    """Whether `values` are all numbers that one would take for calendar years."""
    return values.dtype.kind in "fiu" and bool(((values >= 1500) & (values < 2501)).all())


def assembled(parts: Mapping[str, NDArray[Any]]) -> NDArray[np.datetime64]:
    """The dates that arrays of years, months and so on spell, by the names of `date_part`."""

    def numbers(part: str, lowest: int, highest: Any) -> NDArray[np.int64]:
        if part not in parts:
            return np.array(lowest)
        codes, written = pd.factorize(parts[part], use_na_sentinel=False)
        plain = [(part == "month" and month_of(each)) or each for each in written]
        values = pd.to_numeric(pd.Series(plain, dtype=object), errors="coerce")
        exact = values.to_numpy(float, na_value=np.nan)[codes]
        wrong = ~((exact >= lowest) & (exact <= highest) & (exact == np.floor(exact)))
        if wrong.any():
            row = int(wrong.argmax())
            raise DateError(f"{str(parts[part][row])!r} is not a valid {part}", row)
        return exact.astype(np.int64)

    months = (12 * (numbers("year", 1, 9999) - 1970) + numbers("month", 1, 12) - 1).astype("M8[M]")
    first = months.astype("M8[D]")
    days = numbers("day", 1, ((months + 1).astype("M8[D]") - first).astype(int)) - 1
    if "month" not in parts:
        days = numbers("day of year", 1, ((months + 12).astype("M8[D]") - first).astype(int)) - 1
    seconds = sum(unit * numbers(part, 0, most) for part, (unit, most) in _PART_SECONDS.items())
    return (first + days).astype("M8[s]") + seconds


def looks_like_date(text: object) -> bool:
    """Whether `text` is written as dates are, rightly or not."""
    month = "(?:" + "|".join(name[:3] for name in MONTH_NAMES) + ")[a-z]*"
    forms = (
        rf"\d{{4}}[-/ ]?[QM]\d|\d+[-/]\d+|\d+\. ?\d+\. ?\d+|\d{{8}}T\d|\d+[-/ .]*{month}\b"
        rf"|(\d\d?)?{month}[-/ .,]*\d"
    )
    return isinstance(text, str) and re.match(forms, text.strip(), re.IGNORECASE) is not None


def spells_date(value: object) -> bool:
    """Whether `value` reads as YYYYMMDD, perhaps with hours, minutes and seconds after it."""
    return _DIGITS.fullmatch(str(value).strip()) is not None


def read_dates(values: NDArray[Any] | pd.Index) -> Dates:
    """Text, or date objects with or without a zone.

    Raises
    ------
    DateError
        If one is no date, or if day and month can be taken either way round.
    """
    index = pd.Index(values.astype(str) if values.dtype.kind == "S" else values)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        if index.tz is None:
            return Dates(index.to_numpy())
        return _in_zone(index.tz_localize(None).to_numpy(), index)
    text = [str(value).strip() for value in index.to_numpy(object)]
    if not (_OFFSET.search(text[0]) or _OFFSET.search(text[-1])):
        return _from_text(text)
    local = _from_text([_OFFSET.sub("", each) for each in text]).values
    instants = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    _require_dates(instants.isna(), text)
    return _in_zone(local, instants.tz_convert(pd.Timestamp(text[-1]).tz))


def _in_zone(local: NDArray[np.datetime64], instants: pd.DatetimeIndex) -> Dates:
    utc = instants.tz_convert(None).to_numpy()
    if (local == utc).all() and str(instants.tz) == "UTC":
        return Dates(utc)
    named = getattr(instants.tz, "key", None) or getattr(instants.tz, "zone", None)
    zone = named or instants[-1].strftime("%z")
    gaps = np.diff(np.unique(utc))
    if gaps.size and gaps.min() >= np.timedelta64(23, "h"):
        return Dates(local, notes=(f"Dates are local ones, of the time zone {zone}.",))
    # Local hours repeat and skip when summer time ends and begins.
    note = f"Times are given in UTC; start, end and until count the days of the zone {zone}."
    return Dates(utc, zone, (note,))


def _from_text(text: list[str]) -> Dates:
    if spells_date(text[0]):
        dates = pd.to_datetime(
            [each.ljust(14, "0") for each in text], format="%Y%m%d%H%M%S", errors="coerce"
        )
        _require_dates(dates.isna(), text)
        return Dates(dates.to_numpy())
    if re.match(r"\d{4}(-\d|\d{4}|$)", text[0]):
        with suppress(ValueError):
            return Dates(pd.to_datetime(text, format="ISO8601").to_numpy())
    # A long record repeats its days and its hours, so each is parsed only once.
    halves = [_BEFORE_HOUR.split(each, maxsplit=1) for each in text]
    day_of, days = pd.factorize(np.array([half[0] for half in halves], object))
    hour_of, hours = pd.factorize(np.array(["".join(half[1:]) for half in halves], object))
    # 24:00 is the end of its day.
    times = ["1970-01-02" if _MIDNIGHT.fullmatch(hour) else f"1970-01-01 {hour}" for hour in hours]
    clock = pd.to_datetime(times, format="mixed", errors="coerce", utc=True).tz_convert(None)
    _require_dates(clock.isna()[hour_of], text)
    words = [_words(day) for day in days]
    readings = {form: pd.to_datetime(words, format=form, errors="coerce") for form in _FORMATS}
    _require_dates(min((dates.isna() for dates in readings.values()), key=np.sum)[day_of], text)
    form, notes = _choose_format({f: d for f, d in readings.items() if not d.hasnans}, days, day_of)
    since_midnight = clock.to_numpy() - np.datetime64(0, "s")
    return Dates(readings[form].to_numpy()[day_of] + since_midnight[hour_of], notes=notes)


def _words(day: str) -> str:
    """The numbers and names of a date, with single spaces between them."""
    if quarter := re.fullmatch(r"(\d{4})\W?Q([1-4])", day):
        return f"{quarter[1]} {3 * int(quarter[2]) - 2}"
    return " ".join(re.findall(r"\d+|[A-Za-z]{3,}", day)).replace("Sept ", "Sep ")


def _choose_format(
    readings: dict[str, pd.DatetimeIndex], days: NDArray[Any], day_of: NDArray[Any]
) -> tuple[str, tuple[str, ...]]:
    if not {_DAY_FIRST, _MONTH_FIRST} <= set(readings):
        return next(iter(readings)), ()
    differs = readings[_DAY_FIRST] != readings[_MONTH_FIRST]
    # Nobody writes the month first with dots.
    if not differs.any() or "." in days[0]:
        return _DAY_FIRST, ()
    example = days[differs.argmax()]
    for form, first in [(_DAY_FIRST, "day"), (_MONTH_FIRST, "month")]:
        dates = readings[form]
        # The other reading would be the same few days of one month, year after year.
        if dates.day.nunique() == 1 and dates.year.nunique() > 1:
            note = f"Dates such as {example} are read with the {first} first, as monthly ones."
            return form, (note,)
    raise DateError(
        f"{example!r} is ambiguous, as the day or the month may come first; {_WAY_OUT}",
        int(differs[day_of].argmax()),
    )


def _require_dates(unread: NDArray[np.bool_], text: list[str]) -> None:
    if unread.any():
        row = int(unread.argmax())
        fault = "is no date" if re.search(r"\d{4}", text[row]) else "has no year of four digits"
        raise DateError(f"{text[row]!r} {fault}; {_WAY_OUT}", row)
