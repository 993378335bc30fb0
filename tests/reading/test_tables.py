import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import only_part

from co2_opinf import Error
from co2_opinf.field.axes import candidate_variables
from co2_opinf.reading.datasets import UNNAMED
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.tables import from_pandas, read_table

MONTHS = pd.date_range("2000", periods=26, freq="MS")
VALUES = np.round(995.25 + 1.37 * np.arange(26), 2)
SERIES = pd.Series(VALUES, MONTHS, name="co2")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text, encoding="utf-8", **options):
        path.write_bytes(text.encode(encoding))
        return read_table(path, Selection(**options))

    return read


def lines(form, header="date,co2", dates=MONTHS):
    return (
        "\n".join([header, *(form.format(t=t, v=v) for t, v in zip(dates, VALUES, strict=True))])
        + "\n"
    )


def assert_series(dataset, dates=MONTHS, name="co2", values=VALUES):
    assert list(dataset.data_vars) == [name]
    part = only_part(dataset, name)
    found = pd.DatetimeIndex(part.calendar.dates(part.stamps))
    np.testing.assert_array_equal(found, dates)
    np.testing.assert_array_equal(part.load(np.arange(len(dates)), slice(None))[:, 0], values)


CLEAN = lines("{t:%Y-%m},{v}")
FORMS = {
    "clean": CLEAN,
    "noaa": lines(
        "{t.year},{t.month},{t.year}.04,{v}", "# NOAA, 2024\n#\nyear,month,decimal date,co2"
    ),
    "noaa text": lines("  {t.year}  {t.month:3} {v:9}", "# Use, 1 2\n# year month co2"),
    "titles": "Mauna Loa,\nSaved,2024-03-01\n,\n" + CLEAN,
    "footer": CLEAN + ",\nMean,1012.4\nSource: NOAA,\n",
    "units row": lines("{t:%Y-%m},{v}", "date,co2\nUTC,ppm"),
    "empty rows and columns": lines(",{t:%Y-%m},,{v},\n,,,,", ",date,,co2,"),
    "header twice": CLEAN.replace("2001-01", "date,co2\n2001-01"),
    "row numbers": SERIES.rename_axis("date").reset_index().to_csv(),
    "unnamed dates": SERIES.to_csv(),
    "quoted": lines('"{t:%Y-%m-%d}","{v:,}"', '"date","co2"'),
    "decimal commas": lines("{t:%d/%m/%Y};{v}", "sep=;\nDatum;co2").replace(".", ","),
    "grouped": lines("{t:%Y-%m};{v:_}", "date;co2").replace(".", ",").replace("_", "."),
    "quoted commas": lines('{t:%Y-%m},"{v}"').replace(".", ","),
    "semicolons and points": lines("{t:%d.%m.%Y}; {v}", "date; co2"),
    "tabs": lines("{t:%b %Y}\t{v}", "month\tco2"),
    "month first": lines("{t.month}/1/{t.year} 12:00 AM,{v}"),
    "month names": lines("{v},{t:%B},{t.year}", "co2,Month,Year"),
    "yyyymm": lines("{t:%Y%m},{v}"),
    "year.month": lines("{t:%Y.%m},{v}"),
    "remarks": lines("MLO,{t:%Y-%m},{v},fine", "site,date,co2,remark"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_it_is_saved_reads_as_the_clean_one(read, form):
    assert_series(read(FORMS[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, newline):
    assert_series(read(f"{CLEAN}# µmol\n".replace("\n", newline), encoding))


@pytest.mark.parametrize(
    ("header", "form", "step"),
    [
        ("year,co2", "{t.year},{v}", "YS"),
        ("Jahr,co2", "{t.year},{v}", "YS"),
        ("date,co2", "{t.year},{v}", "YS"),
        ("date,co2", "{t.year}-Q{t.quarter},{v}", "QS"),
        ("year,doy,co2", "{t.year},{t.day_of_year},{v}", "5D"),
        ("date,co2", "{t:%m/%d/%Y},{v}", "D"),
        ("YR,MO,DY,HR,co2", "{t.year},{t.month},{t.day},{t.hour},{v}", "6h"),
        ("date,time,co2", "{t:%Y-%m-%d},{t:%H:%M},{v}", "90min"),
        ("date,hour,co2", "{t:%Y-%m-%d},{t.hour},{v}", "3h"),
        ("date,hour,co2", "{t:%Y%m%d},{t.hour},{v}", "3h"),
        ("stamp,co2", "{t:%Y-%m-%dT%H:%MZ},{v}", "h"),
    ],
)
def test_other_steps(read, header, form, step):
    dates = pd.date_range("2000", periods=26, freq=step)
    assert_series(read(lines(form, header, dates)), dates)


def test_a_column_for_each_month(read):
    rows = np.r_[VALUES, [np.nan] * 10].reshape(3, 12)
    wide = pd.DataFrame(rows, pd.Index([2000, 2001, 2002], name="Year"), MONTHS[:12].strftime("%b"))
    assert_series(read(wide.assign(annual=1).to_csv(na_rep="***")), name=UNNAMED)


@given(
    st.lists(st.floats(-1e9, 1e9).map(lambda v: round(v, 2)) | st.none(), min_size=25, max_size=25),
    st.sampled_from([",", ";", "\t", "|"]),
    st.sampled_from(".,"),
    st.sampled_from(["", "NA", "-", "#N/A"]),
)
def test_any_numbers_come_back(read, values, delimiter, mark, blank):
    series = pd.Series([0.5, *values], MONTHS, float, "co2").rename_axis("date")
    assert_series(read(series.to_csv(sep=delimiter, decimal=mark, na_rep=blank)), values=series)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,v\n01/02/2024,1\n02/02/2024,2\n", "line 2 .*'01/02/2024' is ambiguous"),
        ("date,v\n1/1/50,1\n1/13/50,2\n", "no year of four digits"),
        ("year;v\n2000;987\n2001;1.234\n", r"'1\.234' in line 3 .* is ambiguous"),
        ('year,v\n2000,"1,234"\n2001,"1,235"\n', "'1,234' in line 2 .* is ambiguous"),
        ("date,v\n45000,1\n45001,2\n", "spreadsheet's count of days"),
        (CLEAN.replace("2000-05", "2000-15"), "line 6 .*'2000-15' is no date"),
        (CLEAN.replace("2000-05", ""), "line 6 .*no date"),
        (CLEAN.replace("1000.73", "1000.7e"), r"line 6 .*'1000\.7e' under 'co2' is no number"),
        (CLEAN.replace("1000.73", "1000,73"), "Line 6 .* has 3 cells"),
        ("year,month,day,v\n2001,2,28,1\n2001,2,29,2\n", "line 3 .*'29' is not a valid day"),
        ("17,1\n18,2\n", "does not name its 2 columns"),
        ("year,a,b\n2000,1.5 ppm,1\n2001,1.6 ppm,2\n", "under 'a' is no number"),
        ("year a b\n2000 1 2\n2001   2\n2002 1 2\n", "Line 3 .* has 2 of 3 cells"),
        ("a,b\n1,2\n3,4\n", "time="),
        ("", "no table"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(Error, match=message):
        read(text)


@pytest.mark.parametrize("row", ["2000;1,234;5.67", "2000;1.234;5,67", '2000,1.234,"5,67"'])
def test_one_column_shows_the_decimal_mark_of_another(read, row):
    table = read(row[4].join(["year", "a", "b"]) + "\n" + row)
    assert (table["a"].item(), table["b"].item()) == (1234, 5.67)


@pytest.mark.parametrize("name", ["T", "mm", "days", "hours", "dd"])
def test_a_quantity_may_be_named_like_a_part_of_dates(read, name):
    for table in (
        read(lines("{t.year},{t.month},{v}", f"year,month,{name}")),
        read(lines("{t:%Y-%m-%d},{v}", f"date,{name}")),
        from_pandas(SERIES.rename(name)),
    ):
        assert candidate_variables(table) == [name]
        assert_series(table, name=name)


def test_a_flag_does_not_split_a_station(read):
    rows = [f"{2000 + i // 2},{'xyy'[i % 3]},{'ab'[i % 2]},{i}" for i in range(12)]
    field = read("\n".join(["year,flag,site,v", *rows]))["v"]
    np.testing.assert_array_equal(field, np.arange(12).reshape(6, 2))


def test_the_user_names_the_time_column(read):
    assert list(read("a,b\n1,2\n3,4\n", time="b")["b"]) == [2, 4]


@pytest.mark.parametrize(
    "table",
    [
        SERIES,
        SERIES.to_frame(),
        SERIES.to_period("M"),
        SERIES.astype("Float64"),
        SERIES.tz_localize("Asia/Tokyo"),
        SERIES.set_axis(MONTHS.date),
        SERIES.set_axis(MONTHS.strftime("%Y-%m")),
        SERIES.reset_index(),
        SERIES.set_axis(
            pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.month], names=["year", "month"])
        ),
        SERIES.groupby([MONTHS.year, MONTHS.month]).mean(),
        SERIES.rename_axis("time").pipe(lambda s: s.groupby([s.index.year, s.index.month]).mean()),
        pd.DataFrame({"year": MONTHS.year, "month": MONTHS.month, "co2": VALUES}),
    ],
)
def test_pandas_objects(table):
    assert_series(from_pandas(table))


def test_an_index_of_years_is_dated_and_one_of_row_numbers_is_not():
    years = pd.date_range("1959", periods=26, freq="YS")
    assert_series(from_pandas(pd.Series(VALUES, years.year)), years, UNNAMED)
    assert only_part(from_pandas(pd.Series(VALUES)), UNNAMED).calendar is None


def test_periods_keep_their_bounds():
    years = SERIES.set_axis(pd.period_range("2000", periods=26, freq="Y-SEP"))
    calendar = only_part(from_pandas(years), "co2").calendar
    bounds = calendar.dates(np.array(calendar.interval[1:]))
    np.testing.assert_array_equal(bounds, pd.to_datetime(["2024-10-01", "2025-10-01"]))


def test_rows_with_keys_make_a_field(read):
    coords = {"time": MONTHS, "lat": [10.0, 20.0], "lon": [0.0, 5.0, 10.0]}
    field = xr.DataArray(np.random.default_rng(0).random((26, 2, 3)).round(9), coords, name="v")
    rows = field.to_series().sample(frac=1, random_state=0)
    for dataset in (from_pandas(rows), read(rows.to_csv())):
        xr.testing.assert_equal(dataset["v"], field)


def test_stations_span_no_grid(read):
    stations = {"brw": (71.3, -156.6), "mlo": (19.5, -155.6), "spo": (-90, -24.8)}
    rows = [
        f"{year},{name},{lat},{lon},{year + lat}"
        for name, (lat, lon) in stations.items()
        for year in (2000, 2001)
    ]
    field = read("\n".join(["year,site,lat,lon,v", *rows]))["v"]
    assert field.shape == (2, 3) and list(field["site"]) == list(stations)
    np.testing.assert_allclose(field - field["lat"], [[2000] * 3, [2001] * 3])
