import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import climate, on_grid, red_noise, series
from scipy import stats

import co2_opinf
from co2_opinf import Error
from co2_opinf.methods.marginal import Ensemble, Marginal

RNG = np.random.default_rng(0)
SEASON = np.cos(2 * np.pi * np.arange(480) / 12)[:, None, None]
RAIN = on_grid(RNG.gamma(1.2, 1.5 + SEASON, (480, 4, 5))).rename("x").drop_attrs()
ICE = on_grid(
    (0.5 + 0.6 * SEASON + 0.25 * red_noise(RNG, 480, (4, 5), 0.6)).clip(0, 1)
).drop_attrs()


@given(
    st.floats(-2, 2),
    st.floats(0.1, 3),
    st.sampled_from([None, -0.6, 0.0, 0.4]),
    st.sampled_from([None, -0.5]),
    st.sampled_from([None, 1.0]),
    st.floats(-3, 3),
)
def test_a_marginal_is_a_clipped_lognormal(centre, deviation, skew, low, high, truth):
    levels = (np.arange(200_000) + 0.5) / 200_000
    standard = stats.norm.ppf(levels)
    if skew:
        shape = stats.lognorm(np.sqrt(np.log(1 + skew**2)))
        standard = np.sort(np.sign(skew) * (shape.ppf(levels) - shape.mean()) / shape.std())
    values = np.clip(centre + deviation * standard, -np.inf if low is None else low, high)
    one = [
        None if each is None else np.array([each])
        for each in (centre, deviation, skew, low, high, truth)
    ]
    marginal = Marginal(*one[:3], tuple(one[3:5]))
    np.testing.assert_allclose(
        marginal.quantiles(levels[::20_000])[:, 0], values[::20_000], atol=1e-3
    )
    assert marginal.mean == pytest.approx(values.mean(), abs=1e-3)
    assert marginal.below(one[5]) == pytest.approx(np.mean(values < truth), abs=1e-3)
    pinball = 2 * np.mean((truth - values) * (levels - (truth < values)))
    assert marginal.crps(one[5]) == pytest.approx(pinball, abs=4e-3 * deviation)
    assert Ensemble(values).crps(truth) == pytest.approx(pinball, abs=1e-4)


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (RAIN, (0, None)),
        (ICE, (0, 1)),
        (100 * ICE, (0, 100)),
        (np.maximum(20 * ICE - 8, -1.8), (-1.8, 12)),
        ((RAIN + 30).assign_attrs(standard_name="precipitation_flux"), (0, None)),
        ((0.4 + RAIN / 200).assign_attrs(standard_name="sea_ice_area_fraction"), (0, 1)),
        ((RAIN - 2).assign_attrs(long_name="precipitation anomaly"), (None, None)),
        (RAIN.assign_attrs(units="degC"), (None, None)),
        (climate(480), (None, None)),
        (climate(480).round(), (None, None)),
        (series(np.arange(480) / 100 + 0.01 * RNG.random(480)), (None, None)),
        (series(np.exp(np.arange(480) / 80) + 0.01 * RNG.random(480)), (None, None)),
        (co2_opinf.synthetic_xco2(400, (3, 4)), (None, None)),
    ],
)
def test_bounds_are_found(field, expected):
    model = co2_opinf.fit(field, method="trend")
    assert model.bounds == pytest.approx(expected)
    assert ("at least" in repr(model)) == (expected[0] is not None)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((0, 1), "outside the bounds"),
        ((1, 0), "no room"),
        (1, "not a pair"),
        (("a", 1), "must be a number"),
    ],
)
def test_bounds_that_cannot_be_are_refused(bounds, message):
    with pytest.raises(Error, match=message):
        co2_opinf.fit(100 * ICE, bounds=bounds)


@pytest.mark.parametrize(("field", "highest"), [(RAIN, np.inf), (ICE, 1)], ids=["rain", "ice"])
def test_mean_quantiles_and_members_are_of_one_bounded_distribution(field, highest):
    model, levels = co2_opinf.fit(field), [0.05, 0.2, 0.5, 0.9]
    mean, band, members = (
        model.forecast(12, **o) for o in ({}, {"quantiles": levels}, {"members": 4000})
    )
    assert all(((each >= 0) & (each <= highest)).all() for each in (mean, band, members))
    size = float(members.std("member").max())
    np.testing.assert_allclose(members.mean("member"), mean, atol=0.07 * size)
    np.testing.assert_allclose(members.quantile(levels, "member"), band, atol=0.15 * size)
    assert co2_opinf.fit(field, bounds=(None, None)).forecast(12, quantiles=0.001).min() < 0


def test_the_band_of_rain_has_the_season_and_the_skew_of_its_gamma_distribution():
    levels = np.array([0.1, 0.5, 0.9])
    band = co2_opinf.fit(RAIN).forecast(12, quantiles=levels).mean(["lat", "lon"])
    scale = 1.5 + SEASON[:12, 0, 0]
    expected = stats.gamma.ppf(levels[:, None], 1.2, scale=scale)
    # A normal band of one width would miss by over 0.5 of the scale.
    assert (abs(band - expected) < 0.33 * scale).all()


def test_the_band_follows_a_rise_in_the_noise():
    noise = RNG.standard_normal(600) * np.where(np.arange(600) < 480, 1, 2)
    model = co2_opinf.fit(series(noise[:480]))
    before, after = (
        np.ptp(model.forecast(1, initial=series(noise[:n]), quantiles=[0.1, 0.9]).values)
        for n in (480, 600)
    )
    assert 1.3 < after / before < 2


def test_the_yearly_mean_of_a_random_walk_has_its_true_spread():
    widths = []
    for seed in range(4):
        walk = series(np.random.default_rng(seed).standard_normal(1200).cumsum())
        band = co2_opinf.fit(walk).forecast(12, mean_over="year", quantiles=stats.norm.cdf([0, 1]))
        widths.append(band.diff("quantile").item())
    assert np.mean(widths) == pytest.approx(np.linalg.norm(np.arange(1, 13) / 12), rel=0.15)


def test_the_bounds_hold_in_single_precision(monkeypatch):
    monkeypatch.setattr("co2_opinf.methods.survey._SMALL_VALUES", 0)
    members = co2_opinf.fit(ICE).forecast(12, members=20)
    assert members.dtype == np.float32 and (members.min(), members.max()) == (0, 1)


FALLING = series(30 - np.arange(240) / 10 + 0.3 * red_noise(np.random.default_rng(1), 240, (), 0))


@pytest.mark.parametrize(
    ("name", "attrs", "is_amount"),
    [
        ("terrain", {}, False),
        ("Ukraine", {}, False),
        ("rain_anomaly", {"units": "mm/day"}, False),
        ("Rain", {"units": "degC"}, False),
        ("tp", {"standard_name": "sea_surface_height"}, False),
        ("totalRain", {}, True),
        ("x", {"units": "mm d-1"}, True),
        ("x", {"long_name": "Chlorophyll-a (not log-transformed)"}, True),
        ("x", {"standard_name": "rainfall_flux", "long_name": "climate change run"}, True),
    ],
)
def test_the_quantity_is_known_from_standard_name_units_and_whole_words(name, attrs, is_amount):
    model = co2_opinf.fit(FALLING.rename(name).assign_attrs(attrs), method="trend")
    assert model.bounds == (0 if is_amount else None, None)


@pytest.mark.parametrize("rows", [np.s_[-12:], np.s_[:12], np.s_[200:]])
def test_a_stretch_that_was_filled_with_one_value_is_no_limit(rows):
    filled = FALLING + 300
    filled[rows] = filled[rows].min() if rows.start else filled[rows].max()
    assert co2_opinf.fit(filled, method="trend").bounds == (None, None)


FLOORED = series(np.maximum(red_noise(np.random.default_rng(2), 240, (), 0.8) + 1, 0.25))


def test_a_found_bound_gives_way_to_a_start_beyond_it_and_a_set_one_does_not():
    later = FLOORED.where(np.arange(240) < 230, -0.5)
    found, given = (
        co2_opinf.fit(FLOORED[:200], method="persistence", bounds=own)
        for own in (None, (0.25, None))
    )
    assert found.bounds == pytest.approx((0.25, None))
    assert found.forecast(1, initial=later).item() == pytest.approx(-0.5)
    assert given.forecast(1, initial=later).item() == pytest.approx(0.25)
    hindcast = co2_opinf.run_experiment(later, train=200, methods=["persistence"]).hindcast(
        "persistence", 1
    )
    assert hindcast.values[-1, 0] == pytest.approx(-0.5)


@pytest.mark.parametrize(("name", "lowest"), [("rate", -5), ("rain", 0)])
def test_only_the_quantitys_own_bound_holds_against_a_scenario(name, lowest):
    push = series(np.append(FLOORED.values - 0.25, np.full(24, -5)))
    model = co2_opinf.fit((FLOORED - 0.25).rename(name), forcing={"u": push}, method="scaling")
    assert model.bounds[0] == 0
    assert model.forecast(24)[-1] == pytest.approx(lowest, abs=0.01)
