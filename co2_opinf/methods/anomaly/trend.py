"""Trend and cycle of each cell, shrunk by how far they stand above the record's own noise.

Of each term, the area mean and the cells' departures from it each keep the share::

    max(0, 1 - hurdle * noise / energy)

A slope fitted to a short record is mostly weather. Its noise is measured by the slow wiggles that
come next in the series of Legendre polynomials, and a harmonic's by the frequencies beside it.
"""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import on_clock
from co2_opinf.methods.design import MAX_HARMONICS, Design
from co2_opinf.methods.regression import Regression

HURDLE, GROWTH_HURDLE, CURVATURE_HURDLE = 2, 3, 4
# Over fewer years a bend is most likely a passing swing, and its hurdle rises with the cube.
_YEARS_FOR_CURVATURE = 20
# A cell with less than this share of the usual noise, as under sea ice, is shrunk less.
_QUIET_SHARE = 0.02
_HIGHEST_DEGREE = 7
_NEIGHBOURS = np.array([-3, -2, -1, 1, 2, 3])


@dataclass(frozen=True)
class Terms:
    """Which terms the baseline may have.

    Attributes
    ----------
    shrink : bool
        False for a trend by plain least squares.
    is_forced : bool
        A shrunk trend is then fitted, to get the cycle right, but left for the forcing to explain.
    year : float or None
        In steps.
    """

    degree: int = 2
    harmonics: int = MAX_HARMONICS
    shrink: bool = True
    is_forced: bool = False
    year: float | None = None


@dataclass(frozen=True)
class Shrinkage:
    """The `columns` of the design that are kept, with the arguments of `Regression.solve_near`."""

    design: Design
    columns: list[int]
    root: Floats
    prior: Floats
    penalties: Floats
    keeps_trend: bool

    @classmethod
    def of(
        cls, design: Design, steps: Ints, series: Floats, weights: Floats, terms: Terms
    ) -> "Shrinkage":
        """From (k, m) series without missing values, which stand for `weights` of the area."""
        keeps_trend = not (terms.is_forced and terms.shrink)
        degree = (terms.degree if keeps_trend else 2) * design.has_trend
        cycle = design.cycle_columns(terms.harmonics)
        growing = [design.curvature + 1 + i for i, w in enumerate(design.growing) if w + 1 in cycle]
        columns = [*cycle, *range(design.slope, design.slope + degree), *growing * terms.shrink]
        values = design.at(steps)
        shares = _shares(design, columns, values[:, columns], steps, series, weights, terms)
        is_trend = np.isin(columns, [design.slope, design.curvature])
        shares[is_trend & (not (terms.shrink and keeps_trend))] = 1
        kept = shares.sum(axis=1) > 0
        kept[is_trend] = np.logical_or.accumulate(kept[is_trend][::-1])[::-1]

        columns, (mean_shares, local_shares) = np.array(columns)[kept].tolist(), shares[kept].T
        root = _root(design, columns, values[:, columns])
        means = root @ np.linalg.lstsq(values[:, columns], series @ weights)[0]
        penalties = 1 / np.maximum(local_shares, 1e-7) - 1
        return cls(design, columns, root, mean_shares * means, penalties, keeps_trend)

    @property
    def degree(self) -> int:
        trend = (self.design.slope, self.design.curvature)
        return self.keeps_trend * sum(column in self.columns for column in trend)

    @property
    def harmonics(self) -> int:
        waves = [column - 1 for column in self.columns if 0 < column < self.design.slope]
        waves += [self.design.growing[c - self.design.curvature - 1] for c in self._growing]
        return int(self.design.waves[waves, 1].max(initial=0))

    @property
    def _growing(self) -> list[int]:
        return [column for column in self.columns if column > self.design.curvature]

    def coefficients(self, regression: Regression, noise: Floats, weights: Floats) -> Floats:
        """(design.size, n) coefficients of cells whose variance about a trend is `noise`."""
        pull = np.minimum(noise / max(_QUIET_SHARE * float(noise @ weights), 1e-300), 1)
        # The area mean's chance wiggles would swamp an arid cell: it takes at most `pull` of them.
        penalties = np.minimum(np.outer(self.penalties, pull), pull / np.maximum(1 - pull, 1e-300))
        coefficients = regression.solve_near(self.columns, self.root, self.prior, penalties)
        coefficients[[self.design.slope, self.design.curvature]] *= self.keeps_trend
        return coefficients


def _root(design: Design, columns: list[int], values: Floats) -> Floats:
    """Takes coefficients to amplitudes: what each column adds to the others of its kind before it.

    The kinds are constant, waves, trend and growth. None gets credit for what another explains.
    """
    kinds = np.searchsorted([0, design.slope - 1, design.curvature], columns)
    gram, root = values.T @ values, np.zeros((len(columns), len(columns)))
    gram += 1e-10 * len(values) * np.eye(len(gram))
    for kind in np.unique(kinds):
        own = np.flatnonzero(kinds == kind)
        order = np.append(np.flatnonzero(kinds != kind), own)
        lower = np.linalg.cholesky(gram[np.ix_(order, order)])
        root[np.ix_(own, own)] = lower[-len(own) :, -len(own) :].T
    return root


def _shares(
    design: Design,
    columns: list[int],
    values: Floats,
    steps: Ints,
    series: Floats,
    weights: Floats,
    terms: Terms,
) -> Floats:
    """(c, 2) shares to keep of the area mean of each column, and of the departures from it."""

    def energies(amplitudes: Floats) -> Floats:
        means = amplitudes @ weights
        return np.column_stack([means**2, (amplitudes - means[:, None]) ** 2 @ weights])

    degree = int(np.clip(len(steps) // 4, 3, _HIGHEST_DEGREE))
    wiggles = np.polynomial.legendre.legvander(design.position(steps), degree)[:, 3:]
    basis = np.linalg.qr(np.hstack([values, wiggles]))[0]
    projected = basis.T @ series
    signal = energies(_root(design, columns, values) @ np.linalg.pinv(values) @ basis @ projected)
    rounding = 1e-20 * (projected**2).sum(axis=0) @ weights + 1e-300

    def share(hurdle: float, noise: Floats, rows: Ints) -> Floats:
        energy = signal[rows].mean(axis=0)
        return 1 - np.minimum(hurdle * (noise + rounding) / (energy + 1e-300), 1)

    shares, numbers = np.ones((len(columns), 2)), np.array(columns)
    slow = energies(projected[len(columns) :]).sum(axis=0) / (degree - 2)
    shortness = max(1, _YEARS_FOR_CURVATURE * (terms.year or 0) / design.span) ** 3
    for column, hurdle in (design.slope, HURDLE), (design.curvature, CURVATURE_HURDLE * shortness):
        if (rows := np.flatnonzero(numbers == column)).size:
            shares[rows] = share(hurdle, slow, rows)

    frequencies = np.zeros(design.size)
    frequencies[1 : design.slope] = design.waves[:, 1] / design.waves[:, 0]
    frequencies[design.curvature + 1 :] = frequencies[1 + design.growing]
    for frequency in np.setdiff1d(frequencies[columns], 0):
        angles = 2 * np.pi * np.outer(frequency + _NEIGHBOURS / design.span, on_clock(steps))
        beside = np.vstack([np.cos(angles), np.sin(angles)]) * np.sqrt(2 / len(steps))
        noise = energies(beside @ series - beside @ basis @ projected).mean(axis=0)
        for hurdle, is_growth in (HURDLE, False), (GROWTH_HURDLE, True):
            own = (frequencies[columns] == frequency) & ((numbers > design.slope) == is_growth)
            if own.any():
                shares[own] = share(hurdle, noise, np.flatnonzero(own))
    return shares
