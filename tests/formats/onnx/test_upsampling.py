"""ConvTranspose and Resize against onnxruntime, in value and in float32's rounding."""

import itertools

import numpy as np
import pytest

import reludiff
from reludiff.lowering import lower
from reludiff.network import Stencil
from reludiff.support.errors import InputError
from tests.formats.onnx.graphs import Graph, run
from tests.lowering.containment import assert_contains
from tests.oracles import exact

COORDINATES = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
COORDINATES += ["half_pixel_symmetric"]
NEAREST = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]


def assert_float32_is_covered(g, count=6):
    network, rng = g.network(), np.random.default_rng(2)
    size = (count, network.input_size)
    rows = (rng.normal(size=size) * 1e3 * (rng.random(size) < 0.3)).astype(np.float32)
    plain = lower(network, "float32")
    for x, y in zip(rows, run(g.model(), rows, optimised=True), strict=True):
        assert_contains(plain, x.astype(float), exact.fractions(y))


@pytest.mark.parametrize("seed", range(20))
def test_conv_transpose_with_any_geometry(seed):
    rng = np.random.default_rng(seed)
    rank, groups = rng.integers(1, 4), int(rng.integers(1, 3))
    sizes, kernel, strides, dilations = rng.integers(1, 4, (4, rank)).tolist()
    g = Graph([2, 2 * groups, *np.add(sizes, 2).tolist()], seed=seed)
    g.ConvTranspose(
        g.x,
        g.random(2 * groups, 3, *kernel),
        g.random(3 * groups),
        group=groups,
        strides=strides,
        dilations=dilations,
        pads=rng.integers(0, 2, 2 * rank).tolist(),
        output_padding=rng.integers(0, strides).tolist(),
    )
    g.check()


@pytest.mark.parametrize("kernel", [2, 3, 4, 5])
@pytest.mark.parametrize(
    "window",
    [
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"auto_pad": "VALID"},
        {"output_shape": [7, 7]},
        {"output_shape": [9, 8]},
        {"output_shape": [7, 8], "auto_pad": "SAME_UPPER"},
    ],
)
def test_conv_transpose_works_out_its_pads(window, kernel):
    g = Graph([1, 2, 4, 4])
    g.ConvTranspose(g.x, g.random(2, 1, kernel, kernel), strides=[2, 2], **window)
    g.check()


def test_conv_transpose_is_one_layer_that_multiplies_no_zeros_in():
    g = Graph([1, 8, 2, 2])
    y = g.ConvTranspose(g.x, g.random(8, 5, 4, 4), g.random(5), strides=[2, 2], pads=[1] * 4)
    g.Relu(g.normalised(y, 5))
    (stage,) = g.check().stages
    assert stage.is_layer
    assert isinstance(stage.terms[0].map, Stencil)
    assert stage.terms[0].map.weights.shape == (5 * 4, 8 * 4)
    assert_float32_is_covered(g, 1)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["linear", *NEAREST])
def test_resize_is_read_as_onnxruntime_runs_it_or_says_that_runtimes_disagree(mode, coordinates):
    settings = {"mode": mode} if mode == "linear" else {"nearest_mode": mode}
    targets = [("", [1, 2, *sizes]) for sizes in ([8, 12], [1, 3], [7, 4], [12, 9], [5, 11])]
    targets += [(np.float32([1, 1, *s]),) for s in ([2, 2], [0.5, 1.5], [1.7, 0.6], [3, 4])]
    refusals = []
    for target in targets:
        g = Graph([1, 2, 4, 6])
        g.Resize(g.x, "", *target, coordinate_transformation_mode=coordinates, **settings)
        try:
            g.check()
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) <= (8 if coordinates == "half_pixel_symmetric" else 3)
    assert all("runtimes disagree" in refusal for refusal in refusals)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_the_older_spellings(kind, opset, mode):
    g, scales = Graph([1, 2, 3, 4], opset), [1.0, 1.0, 2.0, 3.0]
    if opset == 7:
        g.Upsample(g.x, scales=scales, mode=mode)
    else:
        getattr(g, kind)(g.x, scales, mode=mode)
    g.check()


def test_the_nearest_entry_costs_no_stage():
    g = Graph([1, 2, 3, 3])
    g.Conv(g.Resize(g.x, "", [1.0, 1.0, 2.0, 2.0]), g.random(2, 2, 3, 3))
    assert len(g.check().stages) == 1


def test_doubling_has_exact_weights_in_a_few_kernels():
    g = Graph([1, 3, 9, 9])
    g.Resize(g.x, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    (stage,) = g.check().stages
    assert (stage.tolerance, stage.is_layer, stage.terms[0].map.weights.shape) == (0, False, (9, 4))


@pytest.mark.parametrize(
    ("coordinates", "sizes"),
    list(itertools.product(["half_pixel", "align_corners"], [(2, 60), (3, 77), (1, 19)])),
)
def test_float32_covers_the_rounding_of_coordinates(coordinates, sizes):
    g = Graph([1, 1, 2, 30])
    settings = {"mode": "linear", "coordinate_transformation_mode": coordinates}
    g.Resize(g.x, "", "", [1, 1, *sizes], **settings)
    assert not g.network().hazards
    assert_float32_is_covered(g, 3)


def test_a_coordinate_that_float32_moves_off_an_entry_is_a_hazard():
    for length in range(4, 60):
        g = Graph([1, 1, 1, 11])
        g.Resize(g.x, "", "", [1, 1, 1, length], mode="linear")
        network, rows = g.network(), np.eye(11, dtype=np.float32)
        if ((network(rows) == 0) & (run(g.model(), rows) != 0)).any():
            assert "neighbour" in network.hazards[0].effect
            return
    pytest.fail("onnxruntime never strayed")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mode": "cubic"}, "only nearest and linear"),
        ({"mode": "linear", "antialias": 1}, "antialias"),
        ({"coordinate_transformation_mode": "tf_crop_and_resize"}, "tf_crop_and_resize"),
    ],
)
def test_resize_refuses(settings, cause):
    g = Graph([1, 1, 4, 4])
    g.Resize(g.x, "", [1.0, 1.0, 0.5, 0.5], **settings)
    assert cause in g.refusal()


@pytest.mark.parametrize("scale", [1e30, 1e6, float("nan"), -1.0, 0.0, 1e-9])
def test_an_absurd_scale_is_refused(scale):
    g = Graph([1, 1, 4, 4])
    g.Resize(g.x, "", [1.0, 1.0, 1.0, scale])
    assert "Resize" in g.refusal()


def test_onnxruntime_ignores_negative_axes_of_an_aspect_ratio_so_they_are_refused():
    g = Graph([1, 1, 4, 4])
    g.Resize(g.x, "", "", [8, 6], axes=[-2, -1], keep_aspect_ratio_policy="not_larger")
    assert "runtimes disagree" in g.refusal()


def between_quantisers(g, add):
    def quantised(x):
        return g.DequantizeLinear(g.QuantizeLinear(x, 0.05, np.int8(0)), 0.05, np.int8(0))

    quantised(add(quantised(g.x)))
    return g.network()


def test_what_onnxruntime_rewrites_between_quantisers_is_a_hazard():
    g, doubled = Graph([1, 2, 3, 3]), [1.0, 1.0, 2.0, 2.0]
    weights = g.random(2, 2, 2, 2)
    (hazard,) = between_quantisers(g, lambda x: g.ConvTranspose(x, weights)).hazards
    assert "quantises the floating-point weights" in hazard.effect
    (hazard,) = between_quantisers(g, lambda x: g.Resize(x, "", doubled, mode="linear")).hazards
    assert "integers themselves" in hazard.effect
    assert not between_quantisers(g, lambda x: g.Resize(x, "", doubled)).hazards
    assert_float32_is_covered(g, 1)


def test_the_pass_on_windows_bounds_a_decoder():
    g = Graph([1, 3, 5, 5])
    y = g.Relu(g.ConvTranspose(g.x, g.random(3, 8, 3, 3), g.random(8), strides=[2, 2]))
    y = g.Resize(y, "", "", [1, 8, 14, 14], mode="linear")
    g.Conv(g.Relu(g.Conv(y, g.random(8, 8, 3, 3), strides=[2, 2])), g.random(2, 8, 5, 5))
    a, x = g.network(), g.random(75).astype(float)
    b, box = reludiff.truncate(a), reludiff.Box(x - 0.003, x + 0.003)
    rows = x + 0.003 * g.rng.choice([-1, 1], (50, 75))
    seen = np.abs(b(rows) - a(rows)).max()
    assert seen <= reludiff.bound(a, b, box, depth=0, threads=1).upper_bound < 3 * seen
