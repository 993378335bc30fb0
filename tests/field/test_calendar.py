import cftime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from co2_opinf.field.calendar import DAY, EPOCH, Calendar

CALENDARS = ["standard", "proleptic_gregorian", "noleap", "all_leap", "360_day", "julian"]


def assert_agrees_with_cftime(name, seconds):
    calendar, dates = Calendar(name), cftime.num2date(seconds, EPOCH, name)
    days = [date.year * 10_000 + date.month * 100 + date.day for date in dates]
    np.testing.assert_array_equal(calendar.day_numbers(seconds), days)
    firsts = [cftime.datetime(date.year, date.month, 1, calendar=name) for date in dates]
    np.testing.assert_array_equal(
        calendar.month_starts(calendar.month_numbers(seconds)), cftime.date2num(firsts, EPOCH, name)
    )


@given(st.sampled_from(CALENDARS), st.lists(st.integers(-6 * 10**10, 10**12), min_size=1))
def test_days_and_months_of_any_stamp(name, seconds):
    assert_agrees_with_cftime(name, np.array(seconds))


@pytest.mark.parametrize("name", CALENDARS)
@pytest.mark.parametrize("year", [1581, 1899, 1999])
def test_every_day_around_the_reform_and_the_centuries(name, year):
    first = cftime.date2num(cftime.datetime(year, 1, 1, calendar=name), EPOCH, name)
    assert_agrees_with_cftime(name, first + DAY * np.arange(1100))
