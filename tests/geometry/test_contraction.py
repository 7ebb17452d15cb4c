import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bakelight.compute import broadcast, kernel, store, to_float
from bakelight.geometry.camera import Camera, unit
from bakelight.geometry.contraction import along, segment_from, warp
from bakelight.geometry.rays import camera_rays, camera_table, project, store_vector, vector_at

vectors = st.tuples(*[st.floats(-30, 30, width=32)] * 3).map(np.array)
X = np.array([1.0, 0, 0])


@kernel(grain=1)
def _walk_segments(_, ray, rows):
    """For the middle and both thirds of each segment: the contracted point, t, dt/ds and whether it is the last."""
    t = broadcast(0.0, 1)
    for index in range(len(rows)):
        segment = segment_from(vector_at(ray, 0), vector_at(ray, 3), t)
        for third in range(3):
            point, distance, stretch = along(segment, segment.length * (to_float(third + 1) / 4.0))
            store_vector(rows[index, third], 0, point)
            store(rows[index, third], 3, distance)
            store(rows[index, third], 4, stretch)
            store(rows[index, third], 5, to_float(segment.is_last))
            store(rows[index, third], 6, segment.length)
        t = segment.t_end


def segments_of(origin, direction):
    rows = np.zeros((12, 3, 7), np.float32)
    _walk_segments(1, np.array([*origin, *direction], np.float32), rows)
    assert rows[:, 0, 5].any()
    rows = rows[: rows[:, 0, 5].argmax() + 1]
    return rows[rows[:, 0, 6] > 1e-3]


def test_the_papers_example_and_a_tie():
    np.testing.assert_allclose(
        warp(np.array([[2, -4, 1], [4, 4, 0]]), X).contracted, [[0.5, -1.75, 0.25], [1.75, 1, 0]]
    )


@given(vectors)
def test_contraction_is_bounded_leaves_the_core_and_inverts(point):
    contracted = warp(point, X).contracted
    assert np.sort(np.abs(contracted))[1] <= 1 + 1e-6 and np.abs(contracted).max() < 2
    assert np.abs(point).max() > 1 or (contracted == point).all()
    np.testing.assert_allclose(warp(contracted, X).uncontracted, point, rtol=1e-4, atol=1e-5)


@given(vectors, vectors)
def test_rays_are_straight_within_each_of_at_most_five_regions(origin, direction):
    assume(np.linalg.norm(direction) > 0.1)
    origin, direction = origin / 10 + [1e-3, 2e-3, 4e-3], unit(direction)
    rows = segments_of(origin, direction)
    assert 1 <= len(rows) <= 5
    expected = warp(origin + rows[..., 3:4] * direction, direction)
    np.testing.assert_allclose(rows[..., :3], expected.contracted, atol=2e-4)
    np.testing.assert_allclose(rows[..., 4], expected.stretch, rtol=5e-3)


@pytest.mark.parametrize(
    ("origin", "direction"),
    [
        ((0, 0, 0), (1, 1, 1)),
        ((0, 0, 0), (1, 1, 0)),
        ((1, 0, -5), (0, 0, 1)),
        ((1, 1, 1), (-1, 0, 0)),
        ((5e3, 0, 0), (1, 0, 0)),
    ],
)
def test_rays_along_borders_and_from_beyond_the_end_finish(origin, direction):
    assert (np.abs(segments_of(origin, unit(direction))[..., :3]) <= 2).all()


@kernel(grain=64)
def _project_all(index, camera, points, places):
    x, y, _, _ = project(camera, vector_at(points, 3 * index), 0.0)
    store(places, 2 * index, x)
    store(places, 2 * index + 1, y)


@pytest.mark.parametrize("terms", [(0.2,), (-0.25, 0.12, 0.03, -0.02), (0.06, -0.08, 0, 0.001, 0.02, -0.01)])
def test_a_distorted_pixels_ray_bends_back_to_its_centre(terms):
    camera = Camera(48, 32, 41, 39, 25, 15, np.eye(4), terms)
    directions = camera_rays(camera)[1]
    x, y = (directions[..., axis] / directions[..., 2] for axis in range(2))
    (k1, k2, p1, p2, k3, k4), r2 = (*terms, 0, 0, 0, 0, 0)[:6], x * x + y * y
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + k4 * r2**4
    columns = 41 * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) + 25
    rows = 39 * (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)) + 15
    centres, projected = np.indices((32, 48))[::-1].transpose(1, 2, 0) + 0.5, np.empty((32, 48, 2), np.float32)
    np.testing.assert_allclose(np.dstack([columns, rows]), centres, atol=1e-3)
    _project_all(32 * 48, camera_table([camera])[0], directions.ravel(), projected)
    np.testing.assert_allclose(projected, centres, atol=1e-3)
