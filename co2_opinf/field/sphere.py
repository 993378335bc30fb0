"""Solid angles of cells on the sphere, from their edges, corners or centres in degrees."""

import numpy as np

from co2_opinf.arrays import Floats

# A gap between centres this many times as wide as those beside it is a hole in the grid.
_HOLE = 2.9
_NEIGHBOURS, _LEAST_MESH_POINTS = 8, 50


def halfway_edges(centres: Floats) -> Floats:
    """(n, 2) edges halfway between centres that come in any order."""
    ordered, position = np.unique(centres, return_inverse=True)
    if ordered.size == 1:
        return centres[:, None] + np.array([-0.5, 0.5])
    gaps = np.diff(ordered)
    beside = np.pad(gaps, 1, constant_values=np.inf)
    is_hole = gaps > _HOLE * np.maximum(beside[:-2], beside[2:])
    gaps = np.pad(np.where(is_hole, np.nan, gaps), 1, constant_values=np.nan)
    below, above = gaps[:-1], gaps[1:]
    below, above = np.where(np.isnan(below), above, below), np.where(np.isnan(above), below, above)
    return np.column_stack([ordered - below / 2, ordered + above / 2])[position]


def band_heights(edges: Floats) -> Floats:
    """Solid angle per radian of longitude of the bands between (..., 2) latitudes."""
    # Unlike cos(latitude), a band keeps some area at the pole.
    return np.ptp(np.sin(np.radians(np.clip(edges, -90, 90))), axis=-1)


def longitude_widths(lon: Floats) -> Floats:
    """Radians that each of the longitudes of an axis stands for."""
    ordered = np.sort(lon)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    # A region across the date line has one wide gap inside; its two ends belong together.
    if gaps[:-1].max(initial=0) > max(gaps[-1], 3 * np.median(gaps)):
        lon = np.where(lon > ordered[gaps.argmax()], lon - 360, lon)
    return np.radians(np.ptp(halfway_edges(lon), axis=-1))


def bounded_widths(lon: Floats, edges: Floats) -> Floats:
    """Radians between (..., 2) longitudes, the way round that passes the centre `lon`."""
    widths = np.ptp(edges, axis=-1)
    into = (lon - edges.min(axis=-1)) % 360
    is_inside = (into > 1e-3) & (into < widths - 1e-3)
    is_wrapped = ~is_inside & (widths > 180) & (widths < 360)
    return np.radians(np.where(is_wrapped, 360 - widths, widths))


def polygon_areas(lat: Floats, lon: Floats) -> Floats:
    """Solid angles of polygons, as fans of spherical triangles (Van Oosterom and Strackee).

    Parameters
    ----------
    lat, lon : (..., vertices) ndarray
        A cell with fewer vertices than others is padded with NaN, or with a point far away.
    """
    corners = _unit_vectors(lat, lon)
    reach = np.linalg.norm(corners - corners[..., :1, :], axis=-1)
    is_vertex = reach <= 4 * reach[..., :3].max(axis=-1, keepdims=True)
    is_vertex |= (lat != lon) & np.isfinite(reach)
    corners = np.where(is_vertex[..., None], corners, corners[..., :1, :])
    a, b, c = corners[..., :1, :], corners[..., 1:-1, :], corners[..., 2:, :]
    volume = np.vecdot(a, np.cross(b, c))
    angles = 2 * np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return np.abs(angles).sum(axis=-1)


def mesh_areas(lat: Floats, lon: Floats) -> Floats:
    """Solid angles from the spacing of centres: cos(latitude) is wrong on a rotated grid."""
    centres, sides = _unit_vectors(lat, lon), []
    for axis in (0, 1):
        steps = np.moveaxis(np.diff(centres, axis=axis), axis, 0)
        before, after = np.concatenate([steps[:1], steps]), np.concatenate([steps, steps[-1:]])
        # Ocean models put dummy coordinates on land, so trust the nearer neighbour.
        nearer = np.vecdot(before, before) < np.nan_to_num(np.vecdot(after, after), nan=np.inf)
        sides.append(np.moveaxis(np.where(nearer[..., None], before, after), 0, axis))
    return np.linalg.norm(np.cross(sides[0], sides[1]), axis=-1)


def point_areas(lat: Floats, lon: Floats) -> Floats | None:
    """Solid angles of a list of points that lie on a grid or mesh; None if they are scattered."""
    known = np.isfinite(lat + lon)
    places, position = np.unique(lat[known] + 1j * (lon[known] % 360), return_inverse=True)
    found = _ring_areas(places.real, places.imag)
    if found is None and places.size >= _LEAST_MESH_POINTS:
        found = _lattice_areas(places.real, places.imag)
    if found is None:
        return None
    areas = np.full(lat.shape, np.nan)
    areas[known] = found[position]
    return areas


def _ring_areas(lat: Floats, lon: Floats) -> Floats | None:
    """For sorted points that are evenly spaced along parallels, as on a reduced or masked grid."""
    rings, ring_of, counts = np.unique(lat, return_inverse=True, return_counts=True)
    if not 1 < rings.size <= lat.size / 2:
        return None
    heights = band_heights(halfway_edges(rings))[ring_of]
    meridians, meridian_of = np.unique(lon, return_inverse=True)
    if rings.size * meridians.size == lat.size:
        return heights * longitude_widths(meridians)[meridian_of]
    gaps = np.where(np.diff(ring_of, append=-1) == 0, np.diff(lon, append=0), 360.0)
    spacing = np.minimum.reduceat(gaps, np.cumsum(counts) - counts)[ring_of]
    is_even = (gaps < 1.02 * spacing) & (counts[ring_of] > 2)
    if is_even.mean() < 0.5:
        return None
    usual = np.median(spacing[is_even])
    # On a masked grid, the few islands of one parallel say nothing about its spacing.
    is_regular = np.diff(meridians).min() > 0.98 * usual
    return heights * np.radians(usual if is_regular else np.where(spacing < 360, spacing, usual))


def _lattice_areas(lat: Floats, lon: Floats) -> Floats | None:
    """On a lattice, a cell is as large as the parallelogram of the two shortest steps from it."""
    from scipy.spatial import KDTree

    centres = _unit_vectors(lat, lon)
    lengths, nearest = KDTree(centres).query(centres, _NEIGHBOURS + 1)
    shortest = centres[nearest[:, 1]] - centres
    areas = np.full(lat.size, np.nan)
    for rank in range(_NEIGHBOURS, 1, -1):
        spanned = np.linalg.norm(np.cross(shortest, centres[nearest[:, rank]] - centres), axis=-1)
        areas = np.where(spanned > lengths[:, 1] * lengths[:, rank] / 2, spanned, areas)
    areas = np.where(np.isnan(areas), lengths[:, 1] ** 2, areas)
    around = np.median(areas[nearest], axis=1)
    return around if np.mean(np.abs(areas - around) < 0.2 * around) > 0.7 else None


def _unit_vectors(lat: Floats, lon: Floats) -> Floats:
    lat, lon = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
