"""Clipping and tracing, with pycocotools as the referee."""

import numpy as np
import pytest

from tests.helpers.outlines import drawn, square
from tfrec_cli.features.segmentations import Segmentation
from tfrec_cli.images.rings import clipped, enclosed_area, joined, turned_box_around
from tfrec_cli.images.tracing import run_bounds, traced, untraced

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def blotches(seed):
    """From noise to large shapes, with holes, islands in holes, and pixels that meet at corners."""
    rng = np.random.default_rng(seed)
    coarse = rng.random(rng.integers(1, 14, 2)) < rng.uniform(0.2, 0.9)
    return coarse.repeat(rng.integers(1, 4), axis=0).repeat(rng.integers(1, 4), axis=1)


def encloses(rings, points):
    """By the even-odd rule, with a ray to the right."""
    found = np.zeros(len(points), bool)
    for ring in rings:
        (x0, y0), (x1, y1) = ring.T[..., None], np.roll(ring, -1, axis=0).T[..., None]
        x, y = points.T
        is_left = ((x - x0) * (y1 - y0) < (x1 - x0) * (y - y0)) == (y1 > y0)
        found |= (((y0 <= y) != (y1 <= y)) & is_left).sum(axis=0) % 2 == 1
    return found


def test_a_traced_mask_is_drawn_again_pixel_for_pixel():
    for seed in range(300):
        mask = blotches(seed)
        rings, size = traced(run_bounds(mask), len(mask)), mask.shape[::-1]
        assert np.array_equal(drawn(rings, size), mask), seed
        assert np.array_equal(untraced(rings, size), mask), seed
        if rings:
            assert np.array_equal(drawn([joined(rings)], size), mask), seed


def test_empty_runs_join_their_neighbours():
    runs = {"size": [2, 3], "counts": [0, 1, 0, 3, 1, 0, 1]}
    assert [ring.tolist() for ring in Segmentation.of(runs, (3, 2)).rings] == [
        [[0, 0], [2, 0], [2, 2], [0, 2]]
    ]


def test_a_slanted_ring_is_no_traced_mask():
    assert untraced([np.array([(0.0, 0), (4, 0), (4, 4)])], (8, 8)) is None
    assert untraced([np.reshape(square(0.5, 0, 4), (4, 2))], (8, 8)) is None


@pytest.mark.parametrize("shape", ["tangled", "star", "traced"])
def test_a_clipped_ring_encloses_what_it_did_within_the_image(shape):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        if shape == "tangled":
            rings = [rng.uniform(-0.5, 1.5, (rng.integers(3, 12), 2)) for _ in range(2)]
        elif shape == "star":
            angles = np.sort(rng.uniform(0, 2 * np.pi, 30))
            spokes = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.1, 1, (30, 1))
            rings = [spokes + rng.random(2)]
        else:
            mask = blotches(seed)
            rings = [
                ring / mask.shape[::-1] * 1.5 - 0.25 for ring in traced(run_bounds(mask), len(mask))
            ]
            rings = [ring.astype(np.float32).astype(float) for ring in rings]
        parts, _ = clipped(rings)
        points = rng.random((2000, 2))
        assert np.array_equal(encloses(parts, points), encloses(rings, points)), seed
        assert all(0 <= part.min() <= part.max() <= 1 and len(part) > 2 for part in parts)


def test_what_two_rings_share_counts_once():
    assert enclosed_area([np.reshape(square(n, n, 10), (4, 2)) for n in (0, 5)]) == 175


def test_rings_that_overlap_are_joined_without_a_hole():
    rings = [np.reshape(square(n, n, 10), (4, 2)).astype(float) for n in (0, 5, 20)]
    assert np.array_equal(drawn([joined(rings)]), drawn(rings))


def test_the_least_box_around_a_cut_box_is_that_box():
    cut = np.array([(5.0, 0), (10, 5), (6, 9), (4, 9), (0, 5)])
    assert sorted(turned_box_around([cut]).round(6).tolist()) == [[0, 5], [5, 0], [5, 10], [10, 5]]
    assert turned_box_around([np.array([(0.0, 0), (1, 1), (2, 2)])]) is None
