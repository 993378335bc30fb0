import copy
import pickle

import numpy as np
import opinf
import pytest

from co2_opinf.opinf_parts.solver import RescalingL2Solver

RNG = np.random.default_rng(0)
DATA, TARGETS = RNG.standard_normal((30, 6)), RNG.standard_normal((2, 30))


def test_it_is_a_tikhonov_solver_with_a_penalty_for_each_degree():
    ours = RescalingL2Solver(0.7, 0.5).fit(DATA, TARGETS)
    stock = opinf.lstsq.TikhonovSolver(0.7 * np.array([1, 2, 2, 4, 4, 4])).fit(DATA, TARGETS)
    np.testing.assert_allclose(ours.solve(), stock.solve())
    np.testing.assert_allclose(ours.regresidual(ours.solve()), stock.regresidual(stock.solve()))
    np.testing.assert_allclose(ours.posterior()[1], stock.posterior()[1])


@pytest.mark.parametrize("fitted", [False, True])
def test_copies_and_saved_solvers_solve_alike(fitted, tmp_path):
    solver = RescalingL2Solver(0.7, 0.5)
    expected = RescalingL2Solver(0.7, 0.5).fit(DATA, TARGETS).solve()
    (solver.fit(DATA, TARGETS) if fitted else solver).save(tmp_path / "solver.h5")
    loaded = RescalingL2Solver.load(tmp_path / "solver.h5")
    for twin in (solver.copy(), copy.deepcopy(solver), pickle.loads(pickle.dumps(solver)), loaded):
        np.testing.assert_allclose((twin if fitted else twin.fit(DATA, TARGETS)).solve(), expected)
        twin.regularizer = 9
    assert solver.regularizer == 0.7
