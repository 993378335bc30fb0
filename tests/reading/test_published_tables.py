"""Made-up numbers, in the layouts in which data centres publish theirs."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import co2_opinf
from co2_opinf import Error, open_field

VALUES = np.round(350 + np.arange(48) / 5 + 2 * np.cos(np.arange(48) * np.pi / 6), 2)
MONTHS, DAYS, WEEKS = (pd.date_range("2001", periods=48, freq=each) for each in ("MS", "D", "7D"))
HOURS = pd.date_range("2001-01-01 01:00", periods=48, freq="h")
SPRING = pd.date_range("2001-04-10", periods=48, freq="h")
NAMES = [*MONTHS[:12].strftime("%b")]
SEASONS = ["DJF", "JFM", "FMA", "MAM", "AMJ", "MJJ", "JJA", "JAS", "ASO", "SON", "OND", "NDJ"]
FROM_OCTOBER = ",".join(NAMES[9:] + NAMES[:9])


def rows(form, dates=MONTHS):
    """`form` may use the date t, its decimal year y, the value v, and the hour before, b."""
    return [
        form.format(
            t=t,
            v=v,
            y=f"{t.year + (t.day_of_year - 0.5) / 365:.4f}",
            b=t - pd.Timedelta("1h"),
            h24=t.hour or 24,
            season=SEASONS[t.month - 1],
            water=t.year + (t.month > 9),
        )
        for t, v in zip(dates, VALUES, strict=True)
    ]


def years(form="{0} {1}", gap=" "):
    by_year = enumerate(VALUES.reshape(4, 12), 2001)
    return [form.format(year, gap.join(map(str, own)), year - 1) for year, own in by_year]


SCRIPPS = [
    '" CO2 (ppm), from 17-Aug-2020 "',
    '" 88 pages, 2001. "',
    "Yr, Mn,  Date, Date,   CO2, seasonally,    CO2, Sta",
    "  ,   ,      ,     ,      ,   adjusted, filled",
    "  ,   , Excel,     , [ppm],      [ppm],  [ppm]",
    *rows("{t.year}, {t:%m}, 36906, {y}, {v}, 1.5, {v}, ABC"),
]
NSIDC = [
    "Year, Month, Day, Extent, Missing, Source Data",
    "YYYY, MM, DD, 10^6 sq km, 10^6 sq km, Where it is from",
    *rows("{t:%Y, %m, %d}, {v}, 0.000, ['a.bin', 'b.bin']", DAYS),
]
TABLES = {
    "names that repeat": (SCRIPPS, "CO2", MONTHS),
    "a name from two rows": (SCRIPPS, "CO2 filled", MONTHS),
    "a name with its number": (
        ["YR MON A ANOM B ANOM", *rows("{t:%Y %m} 1 2 3 {v}")],
        "ANOM_2",
        MONTHS,
    ),
    "units": (NSIDC, "Extent", DAYS),
    "units in a comment": (
        [
            "#YY MM DD hh mm WDIR WSPD",
            "#yr mo dy hr mn degT m/s",
            *rows("{t:%Y %m %d %H %M} 9 {v}", HOURS),
        ],
        "WSPD",
        HOURS,
    ),
    "per cent signs": (
        [
            "% Jan 1951 12.24",
            "%  Monthly Annual",
            "% Year, Month, Anomaly, Unc., Anomaly, Unc.",
            " ",
            *rows(" {t.year} {t.month} {v} 0.3 NaN NaN"),
            "% The end, 2005",
        ],
        "Anomaly",
        MONTHS,
    ),
    "row numbers of R": (
        ['"date" "v"', *(f'"{i}" {r}' for i, r in enumerate(rows("{t:%F} {v}"), 1))],
        None,
        MONTHS,
    ),
    "a share": (["%RH,date", *rows("{v},{t:%F}")], "%RH", MONTHS),
    "a labelled comment": (
        ["# fields: site year month value", *rows("ABC {t:%Y %m} {v}")],
        None,
        MONTHS,
    ),
    "some names": (
        ["#    decimal  mean", "#    date", *rows("{t:%Y %m} {y} {v} -9.99")],
        "4",
        MONTHS,
    ),
    "no names, daily": (["# Note, on days", *rows("{t:%Y,%m,%d},{y},{v}", DAYS)], None, DAYS),
    "no names, weekly": (rows("{t:%Y %m %d} {y} {v} 7 -999.99", WEEKS), "column 5", WEEKS),
    "no names, dates": (['" Has 2 columns "', *rows("{t:%F}, {v}", WEEKS)], None, WEEKS),
    "no names, a site": (rows("ABC {t:%Y %m} {v}"), None, MONTHS),
    "no names, an empty column": (rows("{t:%Y,%m},,1.5,{v}"), "5", MONTHS),
    "no names, stamps": (rows("{t:%F %H:%M} {v}", HOURS), None, HOURS),
    "no names, days of the year": (
        rows("{t:%Y %j} {v}", pd.date_range("2001-04", periods=48)),
        None,
        pd.date_range("2001-04", periods=48),
    ),
    "no names, a logger": (rows("{t:%Y,%j,%H%M},{v}", SPRING), None, SPRING),
    "numbered rows": (
        [
            '"#","Date Time, GMT-05:00","T, C"',
            *(f"{i},{r}" for i, r in enumerate(rows("{t:%F},{v}"), 1)),
        ],
        None,
        MONTHS,
    ),
    "a row of formats": (
        [
            "agency_cd\tyear_nu\tmonth_nu\tmean_va",
            "5s\t4s\t2s\t12n",
            *rows("USGS\t{t:%Y\t%m}\t{v}"),
        ],
        None,
        MONTHS,
    ),
    "hours in digits": (["MESS_DATUM;TT", *rows("{t:%Y%m%d%H};{v}", HOURS)], None, HOURS),
    "MM for missing": (["date a v", *rows("{t:%F} MM {v}")], None, MONTHS),
    "cells that touch": (["Week SST SSTA", *rows("{t:%d%b%Y} {v}-0.3", WEEKS)], "SST", WEEKS),
    "twelve values": (
        [
            " 2001 2005",
            *years(),
            "2005" + " 390.5" * 12,
            " 390.5",
            " An index",
            " 1981 2010 normal",
        ],
        None,
        MONTHS,
    ),
    "months without a year's name": ([" ".join(NAMES), *years()], None, MONTHS),
    "months and their mean": ([" ".join([*NAMES, "YEAR"]), *years("{0} {1} 9.5")], None, MONTHS),
    "numbered months": (["year,1,2,3,4,5,6,7,8,9,10,11,12", *years("{0},{1}", ",")], None, MONTHS),
    "a header again and again": (
        [
            line
            for year in years("{0} {1} {0}")
            for line in ("", f"Year {' '.join(NAMES)} Year", year)
        ],
        None,
        MONTHS,
    ),
    "seasons down": (["SEAS YR ANOM", *rows("{season} {t.year} {v}")], None, MONTHS),
    "seasons across": (["Year " + " ".join(SEASONS), *years()], None, MONTHS),
    "water years down": (["Water Year,Month,flow", *rows("{water},{t:%b},{v}")], None, MONTHS),
    "water years across": ([f"WY,{FROM_OCTOBER}", *years("{0},{1}", ",")], None, MONTHS.shift(-3)),
    "spans of years": (
        [f"water_year,{FROM_OCTOBER}", *years("{2}-{0},{1}", ",")],
        None,
        MONTHS.shift(-3),
    ),
    "HHMM": (["Date,Time,v", *rows("{t:%Y%m%d,%H%M},{v}", HOURS)], None, HOURS),
    "2400": (["Year,DOY,HHMM,v", *rows("{b:%Y,%j},{h24}00,{v}", HOURS)], None, HOURS),
    "24:00": (["Date,Time,v", *rows("{b:%F},{h24}:00,{v}", HOURS)], None, HOURS),
    "24:00 in a stamp": (["time,v", *rows("{b:%F}T{h24:02}:00:00,{v}", HOURS)], None, HOURS),
    "a space in a stamp": (["time v", *rows("{t:%F  %T} {v}", HOURS)], None, HOURS),
    "start and end": (
        ["TIMESTAMP_START,TIMESTAMP_END,v", *rows("{t:%Y%m%d%H%M},{t:%Y%m%d%H}59,{v}", HOURS)],
        None,
        HOURS,
    ),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(lines, name="table.txt"):
        path = tmp_path_factory.mktemp("table") / name
        path.write_text("\n".join(lines) + "\n")
        return path

    return save


@pytest.mark.parametrize("name", TABLES)
def test_a_published_table_gives_its_series(saved, name):
    lines, variable, dates = TABLES[name]
    series = open_field(saved(lines), variable).dropna("time")
    np.testing.assert_array_equal(series["time"], dates)
    np.testing.assert_array_equal(series, VALUES)


@given(
    st.sampled_from(["MS", "D", "5D", "6h", "10min"]), st.sampled_from(" ,;\t"), st.integers(0, 400)
)
def test_a_date_without_names_takes_as_many_columns_as_it_needs(saved, step, delimiter, skipped):
    dates = pd.date_range("1990", periods=skipped + 48, freq=step)[skipped:]
    parts = ["%Y", "%m", "%d", "%H", "%M"][: {"MS": 2, "6h": 4, "10min": 5}.get(step, 3)]
    # A count of days looks like one more part of the date.
    lines = rows(f"{{t:{delimiter.join(parts)}}}{delimiter}7{delimiter}{{v}}", dates)
    series = open_field(saved(lines, "series"), str(len(parts) + 2))
    np.testing.assert_array_equal(series["time"], dates)
    np.testing.assert_array_equal(series, VALUES)


def test_a_row_of_units_gives_them(saved):
    assert open_field(saved(SCRIPPS), "CO2").attrs == {"units": "ppm"}
    assert open_field(saved(NSIDC), "Extent").attrs == {"units": "10^6 sq km"}
    words = ["date,T,T", ",min,max", *rows("{t:%F},1,{v}")]
    assert open_field(saved(words), "T max").attrs == {}


def test_the_last_year_of_months_may_be_short(saved):
    lines = [" ".join(NAMES), *years()[:3], f"2004 {VALUES[36]} {VALUES[37]}"]
    np.testing.assert_array_equal(open_field(saved(lines)), VALUES[:38])


def test_a_model_of_a_numbered_column_finds_it_in_a_newer_file(saved):
    path = saved(TABLES["some names"][0])
    model = co2_opinf.fit(path, variable="4", end="2003", method="persistence")
    assert model.forecast(1, initial=path).item() == pytest.approx(VALUES[-1])
    assert "year, month, decimal date, 4, 5" in repr(model)


def test_a_season_is_known_only_once_its_last_month_has_passed(saved):
    months = pd.Series(
        np.random.default_rng(0).normal(size=361), pd.date_range("1970", periods=361, freq="MS")
    )
    means = months.rolling(3, center=True).mean().dropna()
    lines = [f"{SEASONS[t.month - 1]} {t.year} {v:.3f}" for t, v in means.items()]
    predictors = {"index": saved(["SEAS YR index", *lines])}
    result = co2_opinf.run_experiment(months, predictors=predictors, methods=["anomaly"], leads=[1])
    assert result.skill["rmse"].item() > 0.9 * months[-72:].std()


def test_a_water_year_forces_october_to_september(saved):
    yearly = pd.Series(np.random.default_rng(0).normal(size=12), range(2000, 2012))
    dates = pd.date_range("1999-10", periods=144, freq="MS")
    target = pd.Series(yearly.repeat(12).to_numpy(), dates)
    forcing = {"flow": saved(["Water Year,flow", *(f"{y},{v}" for y, v in yearly.items())])}
    model = co2_opinf.fit(target[:120], forcing=forcing, method="scaling", bounds=(None, None))
    np.testing.assert_allclose(model.forecast(24), target[120:], atol=1e-6)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"Year,{FROM_OCTOBER}", *years("{0},{1}", ",")], "begin with Oct.*under 'Year'"),
        (["WY," + ",".join(NAMES[6:] + NAMES[:6]), *years("{0},{1}", ",")], "with Jul.*'WY'"),
        (["WY,day,v", "2001,1,5", "2001,2,6"], "beside 'WY' may count from October"),
        (["date,time,v", "2001-01-01,30,1", "2001-01-01,90,2"], "line 3 .*'90' under 'time'"),
        (
            ["year,site,v", "2001,Alert,1", "2001,B,1", "2002,alert,1", "2002,B,2"],
            "'Alert' and 'alert'",
        ),
        (["2001 1 5.5", "2001 53 6.5"], "appears twice"),
        (["Year,v", "2001,1.5", "2002,2.5", "2003,3.5", "2004*,4.5"], r"line 5.*'2004\*'"),
        (["year,quarter,v", *rows("{t.year},{t.quarter},{v}")[::3]], "a full date of its own"),
        (["YY MM DD hh WSPD", "96 01 01 00 5.5", "96 01 01 01 6.5"], "'YY' have no century"),
    ],
)
def test_what_stays_ambiguous_is_refused(saved, lines, message):
    with pytest.raises(Error, match=message):
        open_field(
            saved(lines), "3" if lines[0][0] == "2" else "v" if "quarter" in lines[0] else None
        )


def test_an_opened_season_keeps_its_interval_and_so_hides_the_future(saved, tmp_path):
    months = pd.date_range("1970", periods=480, freq="MS")
    white = pd.Series(np.random.default_rng(0).normal(size=480), months)
    means = white.rolling(3, center=True).mean().dropna()
    lines = [f"{SEASONS[t.month - 1]} {t.year} {v:.3f}" for t, v in means.items()]
    opened = open_field(saved(["SEAS YR ANOM", *lines]))
    opened.to_netcdf(tmp_path / "p.nc")
    for predictor in (opened.compute(), (opened - opened.mean())[12:], tmp_path / "p.nc"):
        skill = co2_opinf.run_experiment(
            white, predictors={"p": predictor}, methods=["anomaly", "climatology"], leads=[1]
        ).skill["rmse"]
        assert skill.sel(model="anomaly") > 0.95 * skill.sel(model="climatology")
    assert [*open_field(white.to_period()).coords] == ["time"]


@pytest.mark.parametrize("name", ["month", "time"])
def test_months_across_cannot_be_named_after_time(saved, name):
    with pytest.raises(Error, match=name):
        open_field(saved(["year " + " ".join(NAMES), *years()]), name)


def test_stations_lose_the_spaces_around_them_and_may_differ_in_case(saved):
    lines = ["year,site,v", "2001,a ,1", "2001,A,2", '2002," a",3', "2002,A,4"]
    field = open_field(saved(lines))
    assert field.sel(site="a").values.tolist() == [1, 3] and field.shape == (2, 2)


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv", "a.nc"])
def test_a_workbook_is_told_to_be_saved_as_csv(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w") as book:
        book.writestr("[Content_Types].xml", "<Types/>")
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(Error, match=r"workbook\. Save its sheet as CSV"):
            open_field(source)


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"\x1f\x8b\x08", "an archive"),
        (b"\n<html>", "a web page"),
        (b"\x0e\x03\x13\x01", "HDF4"),
        (b"Error: no such file", "text"),
    ],
)
def test_a_file_of_another_kind_is_named_and_not_called_damaged(tmp_path, start, kind):
    (tmp_path / "a.nc").write_bytes(start + b" " * 100)
    with pytest.raises(Error, match=f"a.nc is {kind}"):
        open_field(tmp_path / "a.nc")
