import pickle

import numpy as np
import opinf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse

from co2_opinf import Error, MinMaxCenterScaler, StreamingPODBasis

INDEFINITE = np.array([[1.0, 2], [2, 1]])


def with_spectrum(values, rows=150, columns=110, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((n, len(values))))[0] for n in (rows, columns))
    return (left * values) @ right.T, left


@given(
    st.integers(0, 999),
    st.integers(3, 70),
    st.integers(3, 70),
    st.booleans(),
    st.sampled_from([1e-12, 1]),
)
def test_agrees_with_a_dense_weighted_svd(seed, rows, columns, weighted, unit):
    rng = np.random.default_rng(seed)
    states = unit * rng.standard_normal((rows, columns))
    weights = rng.uniform(0.01, 1, rows) if weighted else None
    ours = StreamingPODBasis(3, weights=weights).fit(states)
    dense = opinf.basis.PODBasis(3, weights=weights).fit(states)
    assert ours.cumulative_energy == pytest.approx(dense.cumulative_energy, rel=1e-9)
    np.testing.assert_allclose(ours.project(states), dense.project(states), atol=1e-4 * unit)


def test_a_flat_spectrum_costs_passes_not_accuracy():
    passes = {}
    for name, values in {"steep": 0.5 ** np.arange(100), "flat": np.linspace(1, 0.9, 100)}.items():
        states, left = with_spectrum(values)

        def blocks(name=name, states=states):
            passes[name] = passes.get(name, 0) + 1
            return np.array_split(states, 4, axis=1)

        basis = StreamingPODBasis(5).fit_blocks(blocks)
        np.testing.assert_allclose(np.abs(left[:, :5].T @ basis.entries), np.eye(5), atol=1e-4)
        assert basis.cumulative_energy == pytest.approx((values[:5] ** 2).sum() / (values**2).sum())
    assert passes["steep"] <= 3 < passes["flat"]


def test_signs_do_not_depend_on_seed_or_blocks():
    states, _ = with_spectrum(0.8 ** np.arange(40))
    whole = StreamingPODBasis(4).fit(states).entries
    cut = StreamingPODBasis(4, seed=5).fit_blocks(np.array_split(-states, 9, axis=1)).entries
    np.testing.assert_allclose(cut, whole, atol=1e-7)
    assert (whole.max(axis=0) > -whole.min(axis=0)).all()


def test_energy_stays_relative_to_the_true_total():
    values = np.array([4.0, 2, 1, 1, 1, 1])
    basis = StreamingPODBasis(cumulative_energy=0.8, max_vectors=3).fit(with_spectrum(values)[0])
    assert (basis.shape[1], basis.cumulative_energy) == (2, pytest.approx(20 / 24))
    basis.set_dimension(num_vectors=1)
    assert basis.residual_energy == pytest.approx(8 / 24)


def test_saves_loads_and_passes_verification(tmp_path, capsys):
    states = with_spectrum(0.8 ** np.arange(40))[0].astype("f4")
    basis = StreamingPODBasis(4, weights=np.linspace(1, 2, 150), name="co2").fit(states)
    basis.save(tmp_path / "basis.h5")
    loaded = StreamingPODBasis.load(tmp_path / "basis.h5")
    loaded.verify()
    assert "consistent" in capsys.readouterr().out
    assert loaded == basis
    assert (loaded.name, loaded.cumulative_energy) == (
        "co2",
        pytest.approx(basis.cumulative_energy),
    )


def test_a_stock_rom_of_our_parts_learns_a_rotation():
    t = np.linspace(0, 4 * np.pi, 401)
    patterns = np.random.default_rng(0).standard_normal((20, 2))
    states = 400 + patterns @ np.array([np.cos(t), np.sin(t)])
    rom = opinf.ROM(
        opinf.models.ContinuousModel("cA"),
        transformer=MinMaxCenterScaler(),
        basis=StreamingPODBasis(num_vectors=2),
        ddt_estimator=opinf.ddt.UniformFiniteDifferencer(t, "ord6"),
    ).fit(states)
    np.testing.assert_allclose(
        rom.predict(states[:, 0], t, rtol=1e-9, atol=1e-12), states, atol=1e-5
    )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: StreamingPODBasis(3).fit(with_spectrum(np.ones(2))[0]), "only 2 dimensions"),
        (lambda: StreamingPODBasis(1).fit(np.zeros((4, 4))), "only 0 dimensions"),
        (lambda: StreamingPODBasis(1).fit_blocks(iter([np.eye(3)])), "several times"),
        (lambda: StreamingPODBasis(1).fit_blocks([np.eye(3), np.eye(4)]), "4 rows"),
        (lambda: StreamingPODBasis(1).fit(np.full((3, 3), np.nan)), "missing"),
        (lambda: StreamingPODBasis(1, weights=np.array([1, 0])), "positive"),
        (lambda: StreamingPODBasis(1, weights=np.tri(3)), "symmetric"),
        (lambda: StreamingPODBasis(1, weights=INDEFINITE).fit(np.eye(2)), "definite"),
        (
            lambda: StreamingPODBasis(1, weights=sparse.csr_array(INDEFINITE)).fit(np.eye(2)),
            "definite",
        ),
        (lambda: StreamingPODBasis(max_vectors=3), "one of num_vectors"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(Error, match=message):
        attempt()


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:opinf")
@given(
    st.integers(0, 999),
    st.sampled_from([0.5, 0.9, 0.99]),
    st.sampled_from(
        ["cumulative_energy", "residual_energy", "projection_error", "svdval_threshold"]
    ),
    st.floats(1e-4, 0.9),
)
def test_a_criterion_alone_picks_the_size_that_podbasis_picks(seed, decay, name, value):
    values = np.sort(decay ** np.random.default_rng(seed).uniform(0, 40, 40))[::-1]
    states = with_spectrum(values, 60, 45, seed)[0]
    criterion = {name: 1 - value if name == "cumulative_energy" else value}
    ours = StreamingPODBasis(**criterion).fit(states)
    dense = opinf.basis.PODBasis(**criterion).fit(states)
    assert ours.shape == dense.shape
    assert ours.cumulative_energy == pytest.approx(dense.cumulative_energy)
    np.testing.assert_allclose(ours.svdvals, dense.svdvals[: ours.max_vectors], atol=1e-7)


def mass_matrix(size):
    """Of linear finite elements on an uneven mesh."""
    lengths = np.random.default_rng(1).uniform(0.1, 1, size + 1)
    beside = lengths[1:-1] / 6
    return sparse.diags_array(
        [beside, (lengths[1:] + lengths[:-1]) / 3, beside], offsets=[-1, 0, 1]
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda mass: mass,
        lambda mass: mass.toarray(),
        sparse.csc_matrix,
        lambda mass: sparse.diags_array(mass.diagonal()),
    ],
)
def test_a_mass_matrix_gives_podbasis_and_survives_saving(form, tmp_path):
    states, mass = with_spectrum(0.8 ** np.arange(40), rows=70)[0], form(mass_matrix(70))
    ours = StreamingPODBasis(residual_energy=1e-3, weights=mass).fit(states)
    dense = opinf.basis.PODBasis(residual_energy=1e-3, weights=mass @ np.eye(70)).fit(states)
    ours.save(tmp_path / "basis.h5")
    loaded = StreamingPODBasis.load(tmp_path / "basis.h5")
    loaded.verify()
    assert loaded == ours
    for basis in (ours, loaded, pickle.loads(pickle.dumps(ours)).fit(states)):
        np.testing.assert_allclose(basis.project(states), dense.project(states), atol=1e-7)
        assert basis.residual_energy == pytest.approx(dense.residual_energy)
        np.testing.assert_allclose(basis.svdvals, dense.svdvals[: ours.max_vectors])
    assert (ours.entries.max(axis=0) > -ours.entries.min(axis=0)).all()


def test_the_true_total_reaches_plots_podbasis_and_a_shortened_load(tmp_path):
    basis = StreamingPODBasis(2).fit(with_spectrum(np.array([4.0, 2, 1, 1, 1, 1]))[0])
    np.testing.assert_allclose(basis.svdvals, [1, 0.5])
    axes = basis.plot_cumulative_energy(ax=Figure().subplots())
    np.testing.assert_allclose(axes.lines[0].get_ydata()[:3], [0, 16 / 24, 20 / 24])
    assert axes.get_xlim()[1] < 3
    basis.save(path := tmp_path / "basis.h5")
    assert opinf.basis.PODBasis.load(path).cumulative_energy == pytest.approx(20 / 24)
    assert StreamingPODBasis.load(path, max_vectors=1).cumulative_energy == pytest.approx(16 / 24)
