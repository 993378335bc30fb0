import numpy as np
import opinf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from co2_opinf import Error, MinMaxCenterScaler


def snapshots(seed=0, shape=(12, 30)):
    return 400 + np.random.default_rng(seed).standard_normal(shape)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(2, 9), st.sampled_from([1e-6, 1, 1e6]))
def test_equals_opinfs_scaling_followed_by_its_centring(seed, rows, columns, unit):
    states = unit * snapshots(seed, (rows, columns))
    parts = [{"scaling": "minmaxsym"}, {"centering": True}]
    stock = opinf.pre.TransformerPipeline([opinf.pre.ShiftScaleTransformer(**p) for p in parts])
    ours = MinMaxCenterScaler()
    np.testing.assert_allclose(ours.fit_transform(states), stock.fit_transform(states), atol=1e-9)
    np.testing.assert_allclose(ours.transform_ddts(states), stock.transform_ddts(states))
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(states[:, 0])), states[:, 0])


@pytest.mark.parametrize("states", [snapshots(), snapshots().astype("f4"), np.full((6, 4), 3.0)])
def test_passes_opinfs_own_verification(states, capsys):
    scaler = MinMaxCenterScaler().fit(states)
    scaler.verify()
    assert capsys.readouterr().out.count("are consistent") == 2
    assert scaler.transform(states).dtype == states.dtype


def test_constant_data_becomes_zero():
    assert not MinMaxCenterScaler().fit_transform(np.full((3, 4), 7)).any()


def test_blocks_give_the_same_fit():
    states = snapshots()
    streamed = MinMaxCenterScaler().fit_blocks(iter(np.array_split(states, 7, axis=1)))
    assert (streamed.min_, streamed.max_) == (states.min(), states.max())
    np.testing.assert_allclose(streamed.mean_, states.mean(axis=1))


@pytest.mark.parametrize("locs", [slice(2, 5), [7, 1], np.array([3])])
def test_inverts_at_some_rows(locs):
    states, scaler = snapshots(), MinMaxCenterScaler()
    scaled = scaler.fit_transform(states)
    np.testing.assert_allclose(scaler.inverse_transform(scaled[locs], locs=locs), states[locs])


def test_saves_and_loads(tmp_path):
    states, path = snapshots(), tmp_path / "scaler.h5"
    scaler = MinMaxCenterScaler("xco2").fit(states)
    scaler.save(path)
    loaded = MinMaxCenterScaler.load(path)
    assert loaded.name == "xco2"
    np.testing.assert_array_equal(loaded.transform(states), scaler.transform(states))
    with pytest.raises(FileExistsError):
        scaler.save(path)


@pytest.mark.parametrize(
    "states", [np.array([[1, np.nan]]), np.array([[1, np.inf]]), np.ma.masked_equal([[1, 9]], 9)]
)
def test_refuses_missing_values(states):
    with pytest.raises(Error, match="missing or infinite"):
        MinMaxCenterScaler().fit(states)
