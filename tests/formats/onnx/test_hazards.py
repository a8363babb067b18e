"""Each hazard is real, by onnxruntime itself, and the models beside it are not flagged."""

import numpy as np
import pytest

import reludiff
from reludiff.engine.envelope import envelope
from tests.oracles.rewritten import f32, graph, quantised, session

f16 = np.float16
rng = np.random.default_rng(0)
VECTOR, IMAGE = (1, 4), (1, 4, 3, 3)
INTEGERS = rng.integers(-60, 60, (4, 4)).astype(np.int8)  # pairs of products fit 16 bits
KERNELS = INTEGERS.reshape(4, 4, 1, 1)
REALS = rng.normal(size=(4, 4)).astype(f32) / 2
BIAS = np.int32([3000, -2000, 1000, 500])
SCALES = f32([0.004, 0.01, 0.02, 0.007])
FINE = {"s": f32(1e-4), "t": f32(1e-4), "z": np.int16(0), "u": np.int16(0)}
POOL = "AveragePool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, count_include_pad={}>"
W, B = "w = DQ(wi, sw, zw) ", "b = DQ(bi, sb) "


def between(shape, body, **constants):
    """Nodes from `a` to `r`, between two quantisers."""
    return graph(shape, f"a = QDQ(x, s, z) {body} y = QDQ(r, t, u)", **constants)


def halves(body, shape=(1, 1, 1, 1)):
    """float16 nodes on one input. Near x = 1, `w * x + b` cancels, so that every error shows."""
    w, b, k, v = np.random.default_rng(0).uniform(1, 1.2, (4, 1024)).astype(f16)
    constants = {"w": w.reshape((-1, 1, 1, 1) if len(shape) > 2 else (1, -1)), "b": -b}
    constants |= {"k": k, "kk": k[:, None, None], "v": v, "o": 0 * v}
    return graph(shape, body, "float16", **constants), np.ones((1, *shape), f16)


HAZARDS = {
    "weights alone": ("MatMulNBits", graph(VECTOR, W + "y = MatMul(x, w)", wi=INTEGERS)),
    "weights of a Gemm": ("MatMulNBits", graph(VECTOR, W + "y = Gemm(x, w)", wi=INTEGERS)),
    "weights transposed twice": (
        "MatMulNBits",
        graph(VECTOR, W + "v = Transpose(w) y = Gemm<transB=1>(x, v)", wi=INTEGERS),
    ),
    "int16 activations": (
        "MatMulNBits",
        between(VECTOR, W + "r = MatMul(a, w)", wi=INTEGERS, **FINE),
    ),
    "float Gemm": ("floating-point weights", between(VECTOR, "r = Gemm(a, w)", w=REALS, **FINE)),
    "float Conv and Mul": (
        "floating-point weights",
        between(IMAGE, "c = Conv(a, w) r = Mul(c, k)", w=REALS[..., None, None], k=f32(2), **FINE),
    ),
    "float MatMul and Add": (
        "floating-point weights",
        between(VECTOR, "c = MatMul(a, w) r = Add(c, b)", w=REALS, b=REALS[0], **FINE),
    ),
    "float bias": (
        "rounds the bias",
        graph(
            VECTOR,
            f"a = QDQ(x, s, z) {W} r = Gemm(a, w, b) y = QDQ(r, t, u)",
            wi=0 * INTEGERS,
            sw=f32(32),
            b=f32([0.2, 0.3, -0.2, 0.7]),
        ),
    ),
    "bias with its own scale": (
        "int32 bias",
        between(VECTOR, W + B + "r = Gemm(a, w, b)", wi=INTEGERS, bi=BIAS, sb=f32(1e-5)),
    ),
    "bias in an Add": (
        "int32 bias",
        between(
            VECTOR, W + B + "c = MatMul(a, w) r = Add(c, b)", wi=INTEGERS, bi=BIAS, sb=f32(1e-5)
        ),
    ),
    "bias with a zero point": (
        "int32 bias",
        between(
            VECTOR, W + "b = DQ(bi, sb, zb) r = Gemm(a, w, b)", wi=INTEGERS, bi=BIAS, zb=BIAS[0]
        ),
    ),
    "scales by input": (
        "one per output channel",
        between(IMAGE, "w = DQ<axis=1>(wi, sw) r = Conv(a, w)", wi=KERNELS, sw=SCALES),
    ),
    "bias near 2^31": (
        "overflow",
        between(
            VECTOR,
            W + B + "r = Gemm(a, w, b)",
            wi=INTEGERS,
            bi=np.full(4, 2**31 - 1000, np.int32),
            sw=f32(2**-25),
            sb=f32(2**-31),
        ),
    ),
    "weights as the first factor": (
        "int32 bias",
        between(
            (4, 1),
            W + B + "r = Gemm(w, a, b)",
            wi=np.abs(INTEGERS).astype(np.uint8),
            zw=np.uint8(30),
            bi=BIAS[:, None],
            sb=f32(1e-5),
        ),
    ),
    "far too fine a result": ("before it clips", between(VECTOR, "r = Add(a, a)", t=f32(1e-12))),
    "overhanging window": ("whole kernel", between(IMAGE, f"r = {POOL.format(1)}(a)")),
    "output before a quantiser": (
        "outputs",
        graph(
            VECTOR,
            "n = Neg(x) c = Cast<to=1>(n) r = Transpose(c) y = QDQ(r, t, u)",
            outputs="y n",
        ),
    ),
    "two quantisers": (
        "merges",
        between(VECTOR, "r = Identity(a)", s=f32(0.004), t=f32(0.003), u=np.uint8(3)),
    ),
    "two quantisers around a Transpose": (
        "merges",
        graph(
            VECTOR,
            "i = Transpose<perm=[1, 0]>(x) a = QDQ(i, s, z) "
            "r = Transpose<perm=[1, 0]>(a) y = QDQ(r, t, u)",
            s=f32(0.004),
            t=f32(0.003),
            u=np.uint8(3),
        ),
    ),
    "half Conv and BatchNormalization": (
        "16 bits again",
        *halves("c = Conv(x, w, b) y = BatchNormalization(c, k, o, o, v)"),
    ),
    "half Conv and Mul": ("16 bits again", *halves("c = Conv(x, w, b) y = Mul(c, kk)")),
    "half MatMul and BatchNormalization": (
        "16 bits again",
        *halves("c = MatMul(x, w) y = BatchNormalization(c, k, b, o, v)", (1, 1)),
    ),
    "half constants": (
        "never round",
        *halves("p = Mul(w, k) q = Mul(b, k) y = Gemm(x, p, q)", (1, 1)),
    ),
}

HEALTHY = {
    "integer Gemm": between(VECTOR, W + B + "r = Gemm(a, w, b)", wi=INTEGERS, bi=BIAS),
    "bias on the grid": between(
        VECTOR, W + "r = Gemm(a, w, b)", wi=INTEGERS, b=BIAS.astype(f32) * f32(0.01 / 64)
    ),
    "scales by output": between(
        IMAGE, "w = DQ<axis=0>(wi, sw) r = Conv(a, w)", wi=KERNELS, sw=SCALES
    ),
    "scales that a Transpose puts right": between(
        VECTOR, "v = DQ<axis=0>(wi, sw) w = Transpose(v) r = MatMul(a, w)", wi=INTEGERS, sw=SCALES
    ),
    "weights of a Conv": graph(IMAGE, W + "y = Conv(x, w)", wi=KERNELS),
    "weights of a transposed Gemm": graph(VECTOR, W + "y = Gemm<transB=1>(x, w)", wi=INTEGERS),
    "float MatMul": between(VECTOR, "r = MatMul(a, w)", w=REALS),
    "float Gemm at the end": graph(VECTOR, "a = QDQ(x, s, z) y = Gemm(a, w)", w=REALS),
    "pads that do not count": between(IMAGE, f"r = {POOL.format(0)}(a)"),
    "windows that fit": between((1, 1, 4, 4), f"r = {POOL.format(1)}(a)"),
    "one quantiser twice": graph(VECTOR, "a = QDQ(x, s, z) y = QDQ(a, s, z)"),
    "quantisers kept apart": between(VECTOR, "r = Reshape(a, n)", n=np.array([-1])),
    "half Conv and its bias": halves("c = Conv(x, w) y = Add(c, kk)")[0],
}


def leaves_the_envelope(model, x=None, optimised=True):
    network = reludiff.load(model)
    if x is None:
        is_half = model.graph.input[0].type.tensor_type.elem_type == 10
        x = np.random.default_rng(1).uniform(-1, 1, (12, *network.input_shape))
        x = x.astype(f16 if is_half else f32)
    y, (lower, upper) = session(model, optimised)(x), envelope(network, x)
    return not ((lower <= y) & (y <= upper)).all()


@pytest.mark.parametrize("name", HAZARDS)
def test_a_rewrite_that_breaks_the_bounds_is_recognised(name):
    words, model, *x = HAZARDS[name]
    (effect,) = {hazard.effect for hazard in reludiff.load(model).hazards}
    assert words in effect
    assert leaves_the_envelope(model, *x)
    if name != "half constants":  # no optimiser is needed for that
        assert not leaves_the_envelope(model, *x, optimised=False)


@pytest.mark.parametrize("name", HEALTHY)
def test_its_harmless_neighbours_are_not_flagged(name):
    assert reludiff.load(HEALTHY[name]).hazards == ()
    assert not leaves_the_envelope(HEALTHY[name])


def residual_cnn():
    body = """
        a = Conv<pads=[1, 1, 1, 1]>(x, k, b) r = Relu(a) c = Conv(r, p) g = Add(c, r)
        m = MaxPool<kernel_shape=[2, 2]>(g) n = GlobalAveragePool(m) f = Flatten(n)
        h = MatMul(f, w) i = Add(h, d) j = Relu(i) l = Gemm<transB=1>(j, v, e) y = Softmax(l)
    """
    draw = np.random.default_rng(2).normal
    shapes = {"k": (4, 4, 3, 3), "p": (4, 4, 1, 1), "w": (4, 4), "v": (4, 4)}
    shapes |= dict.fromkeys("bde", 4)
    return graph(IMAGE, body, **{name: f32(draw(size=s) / 3) for name, s in shapes.items()})


@pytest.mark.parametrize("per_channel", [False, True])
def test_the_static_quantisers_models_are_not_flagged(per_channel):
    samples = np.random.default_rng(3).uniform(-1, 1, (16, *IMAGE))
    model = quantised(residual_cnn(), samples, per_channel=per_channel, reduce_range=True)
    assert reludiff.load(model).hazards == ()
    assert not leaves_the_envelope(model)


def test_the_half_converters_models_are_not_flagged():
    float16 = pytest.importorskip("onnxruntime.transformers.float16")
    model = float16.convert_float_to_float16(residual_cnn(), keep_io_types=True)
    assert reludiff.load(model).hazards == ()
    assert not leaves_the_envelope(model)


def test_the_static_quantiser_gives_a_gemm_with_beta_a_bias_that_is_misread():
    original = graph(VECTOR, "[dense] y = Gemm<beta=0.5>(x, w, b)", w=REALS, b=REALS[0])
    samples = np.random.default_rng(3).uniform(-1, 1, (16, *VECTOR))
    model = quantised(original, samples, reduce_range=True)
    (hazard,) = reludiff.load(model).hazards
    assert (hazard.node, "beta" in hazard.remedy) == ("Gemm 'dense'", True)
    assert leaves_the_envelope(model)


def test_a_part_of_a_network_keeps_its_hazards():
    network = reludiff.load(graph(VECTOR, W + "c = MatMul(x, w) y = Softmax(c)", wi=INTEGERS))
    assert len(network.hazards) == 1
    assert network.logits().hazards == network.up_to_layer(0).hazards == network.hazards
