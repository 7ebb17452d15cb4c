import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain import DATA, random_cells, tree_of

import bakelight
from bakelight import BakelightError, metrics
from bakelight.geometry.camera import unit
from bakelight.octree.compression import colour_space, entropy
from bakelight.octree.compression.codec import Codec
from bakelight.octree.compression.compressor import preview
from bakelight.octree.compression.pyramid import ZERO, Pyramid, Quantiser
from bakelight.octree.compression.reference_views import tree_viewpoints
from bakelight.octree.tree.topology import Topology


@given(st.integers(0, 1000), st.integers(1, 7), st.sampled_from([0, 1, 45]), st.sampled_from([1e-3, 30, 1e4]))
def test_the_stream_gives_back_exactly_what_was_quantised(seed, depth, lobes, rd_lambda):
    topology, random = Topology.of_leaves(random_cells(seed, depth)), np.random.default_rng(seed)
    importance = random.lognormal(size=topology.leaf_count).astype(np.float32)
    wanted = [random.normal(0, 50, (topology.leaf_count, width)).astype(np.float16) for width in (3, 1, 45)]
    shifts = [random.integers(5, size=values.shape[1], dtype=np.uint8) for values in wanted]
    quantiser = Quantiser(topology)
    parts = [
        quantiser.quantise(quantiser.averaged(v, importance, s), rd_lambda) for v, s in zip(wanted, shifts, strict=True)
    ]
    values, residuals = (np.hstack(arrays)[:, : 4 + lobes].copy() for arrays in list(zip(*parts, strict=True))[:2])
    pyramid, grades = Pyramid.of(topology), np.column_stack([part.grades for part in parts])
    stream, frequencies = entropy.encode(pyramid, entropy.LeafResiduals(residuals, grades))
    assert (entropy.decode(pyramid, np.concatenate(shifts)[: 4 + lobes], stream, frequencies) == values).all()
    if rd_lambda < 1:
        exact = np.hstack(wanted)[:, : 4 + lobes].astype(float).clip(-ZERO, 127) + ZERO
        assert np.abs(values[len(topology.nodes) :] - exact).max() <= 0.6


def test_lobes_cost_little_where_a_tree_is_seen_from_one_side_and_still_look_right():
    tree = tree_of(random_cells(0, 5), basis=16)
    weights, camera = np.full(len(tree.density), 1 / len(tree.density), np.float32), tree.about.view.camera(64)
    around = tree_viewpoints(tree)
    codecs = [Codec(tree, weights, cameras) for cameras in ([camera], around)]
    one_side, all_round = (codec.parts_at(1e-3 / len(weights)) for codec in codecs)
    assert np.count_nonzero(one_side.lobes.residuals) < 0.7 * np.count_nonzero(all_round.lobes.residuals)
    assert metrics.psnr(codecs[0].tree_of(one_side).render(camera).rgb, tree.render(camera).rgb) > 38


@pytest.mark.parametrize("basis", [1, 4, 16])
def test_the_colour_space_loses_nothing_and_shrinks_what_does_not_fit(basis):
    coefficients = tree_of(random_cells(0, 5), basis).coefficients
    space = colour_space.fit(
        coefficients,
        np.ones(len(coefficients), np.float32),
        unit(np.random.default_rng(0).normal([0, 0, 1], 0.15, (4096, 3))),
    )
    terms = space.terms(coefficients)
    back = space.mean + np.einsum("ntk,tc,tkb->ncb", terms, space.tints, space.lobes)
    fits = np.abs(terms).max(axis=(1, 2)) < 126
    assert fits.mean() > 0.8
    np.testing.assert_allclose(back[fits], coefficients[fits], atol=0.02)

    loud = space.terms(coefficients * 50)
    back = space.mean + np.einsum("ntk,tc,tkb->ncb", loud, space.tints, space.lobes)
    assert np.abs(loud).max() <= 127
    np.testing.assert_allclose(unit(back.reshape(len(back), -1)), unit(coefficients.reshape(len(back), -1)), atol=0.01)


def test_compression_keeps_the_score_at_a_fraction_of_the_size(made, capture, tmp_path):
    small = bakelight.compress(made, tmp_path / "small.bake")
    assert (tmp_path / "small.bake").stat().st_size < (made / "scene.bake").stat().st_size / 8
    loaded = bakelight.load(tmp_path / "small.bake")
    assert (loaded.coefficients == small.coefficients).all()
    assert loaded.about.trained_on[0].name == "000.png"
    assert bakelight.evaluate(loaded, capture).psnr > bakelight.evaluate(made, capture).psnr - 0.7


@pytest.mark.parametrize("with_photos", [False, True])
def test_a_size_is_met_and_mostly_used(made, capture, with_photos):
    small = bakelight.compress(made, size="70 kB", photos=capture if with_photos else None)
    assert 56_000 < len(small.to_bytes()) <= 70_000
    assert bakelight.evaluate(small, capture).psnr > bakelight.evaluate(made, capture).psnr - 3


@pytest.mark.parametrize(("size", "cause"), [("1kB", "cannot fit"), ("big", "not a size")])
def test_a_size_that_cannot_be_met_says_why(made, tmp_path, size, cause):
    with pytest.raises(BakelightError, match=cause):
        bakelight.compress(made, tmp_path / "small.bake", size=size)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("shrink", [bakelight.compress, preview])
def test_a_foreign_tree_with_no_cameras_compresses(shrink):
    tree = bakelight.load(DATA / "balls_sh25.npz")
    camera = tree.about.view.camera(100)
    assert metrics.psnr(shrink(tree).render(camera).rgb, tree.render(camera).rgb) > 30
