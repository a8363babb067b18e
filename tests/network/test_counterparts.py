"""Each model names the tensors that are its layers' outputs, and onnxruntime computes them."""

import numpy as np
import pytest

from reludiff import Box, InputError, Network, difftest, prune, verify
from reludiff.adequacy import select
from reludiff.network.counterparts import counterparts, cut_at_layer
from tests.formats.onnx.graphs import Graph, assert_close, run

STYLES = ["float32", "float16", "quantised", "quantised with Relu"]
X = np.random.default_rng(0).uniform(0, 1, (5, 4))


class Model:
    """One architecture, as an exporter, a float16 converter or a quantiser writes it."""

    def __init__(self, style):
        self.style, self.ends = style, []
        self.g = Graph((1, 4), 21, np.float16 if style == "float16" else np.float32)
        self.x = self.g.x

    def values(self, seed, *shape, low=-1):
        return np.random.default_rng(seed).uniform(low, 1, shape).astype(self.g.dtype)

    def stored(self, x, positive=False):
        if not self.style.startswith("quantised"):
            return x
        grid = (2.0**-9, np.uint16(0 if positive else 2**15))
        return self.g.DequantizeLinear(self.g.QuantizeLinear(x, *grid), *grid)

    def product(self, x, seed, low=-1):
        return self.g.MatMul(x, self.values(seed, 4, 4, low=low))

    def relu(self, sums):
        """The quantiser's range is the Relu's, whether or not the node stays."""
        y = self.stored(sums, positive=True)
        y = y if self.style == "quantised" else self.g.Relu(y)
        self.ends.append(y)
        return y if self.style == "quantised" else self.stored(y, positive=True)

    def normalised(self, x):
        return self.g.BatchNormalization(x, *(self.values(k, 4, low=0.5) for k in range(4)))


def bias_after_a_positive_product(m, bias=0.5):
    product = m.stored(m.product(m.x, 1, low=0), positive=True)
    return m.relu(m.g.Add(product, [bias] * 4))


def normalised_before(m):
    return m.relu(m.normalised(m.stored(m.product(m.x, 1, low=0), positive=True)))


def normalised_after(m):
    return m.stored(m.normalised(m.relu(m.product(m.x, 1))))


def residual(m):
    x = m.relu(m.product(m.x, 1))
    return m.relu(m.g.Add(m.stored(m.product(x, 2, low=0), positive=True), x))


def residual_after(m):
    x = m.relu(m.product(m.x, 1))
    return m.stored(m.g.Add(m.relu(m.product(x, 2)), x), positive=True)


def shortcut(m, first=True):
    x = m.relu(m.product(m.x, 1))
    side = m.stored(m.product(x, 2)) if first else None
    main = m.stored(m.product(m.relu(m.product(x, 3)), 4))
    return m.relu(m.g.Add(main, side or m.stored(m.product(x, 2))))


def shortcut_last(m):
    return shortcut(m, first=False)


def pooled(m):
    image = m.g.Reshape(m.relu(m.product(m.x, 1)), [1, 1, 4])
    pool = m.g.MaxPool(image, kernel_shape=[3], pads=[1, 1])
    return m.stored(m.g.Flatten(pool), positive=True)


def branches(m, seeds=(1, 2)):
    return m.stored(m.g.Add(*(m.relu(m.product(m.x, seed)) for seed in seeds)), positive=True)


def layer_norm(m, x):
    return m.g.LayerNormalization(x, m.values(7, 4, low=0.5), m.values(8, 4))


def norm_before_the_activation(m):
    return m.relu(layer_norm(m, m.stored(m.product(m.x, 1))))


def norm_that_a_link_goes_round(m):
    m.ends.append(x := m.stored(m.product(m.x, 1)))
    return m.stored(m.g.Add(m.relu(m.product(m.stored(layer_norm(m, x)), 2)), x))


def gate(m):
    opening = m.relu(m.product(m.x, 2))
    m.ends.append(x := m.stored(m.product(m.x, 1)))
    return m.stored(m.g.Mul(opening, x))


def before_a_recurrent_layer(m):
    m.ends.append(x := m.stored(m.product(m.x, 1)))
    y = m.g.RNN(
        m.g.Reshape(x, [1, 1, 4]), m.values(2, 1, 4, 4), m.values(3, 1, 4, 4), hidden_size=4
    )
    m.ends.append(y)
    return m.g.Reshape(y, [1, 4])


def built(architecture, style, **arguments):
    m = Model(style)
    m.product(architecture(m, **arguments), 99)
    return m


def network(*arguments, **settings):
    return built(*arguments, **settings).g.network()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "architecture",
    [
        bias_after_a_positive_product,
        normalised_before,
        normalised_after,
        residual,
        residual_after,
        shortcut,
        shortcut_last,
        pooled,
        branches,
        norm_before_the_activation,
        norm_that_a_link_goes_round,
        gate,
        before_a_recurrent_layer,
    ],
)
def test_both_cuts_end_at_the_layers_activation(architecture, style):
    a, b = built(architecture, "float32"), built(architecture, style)
    networks = a.g.network(), b.g.network()
    assert len(networks[0].layers) == len(a.ends) + 1
    for layer, tensors in enumerate(zip(a.ends, b.ends, strict=True)):
        for m, cut, tensor in zip((a, b), cut_at_layer(*networks, layer), tensors, strict=True):
            assert_close(cut(X), run(m.g.model(tensor), X), 5e-3)


@pytest.mark.parametrize("activation", ["Sigmoid", "Tanh", "LeakyRelu"])
def test_a_float16_layer_ends_after_its_activation_is_rounded(activation):
    def smooth(m):
        return getattr(m.g, activation)(m.product(m.x, 1))

    a, b = (network(smooth, style) for style in ("float32", "float16"))
    for cut in (cut_at_layer(a, b, 0)[1], cut_at_layer(b, a, 0)[0]):
        assert np.array_equal(cut(X), cut(X).astype(np.float16))
        assert_close(cut(X), a.up_to_layer(0)(X), 5e-3)


def test_a_part_of_an_activation_is_not_compared_with_the_whole():
    def spelt_out(m):
        x = m.product(m.x, 1)
        return m.g.Mul(x, m.stored(m.g.Sigmoid(x)))

    def whole(m):
        return m.g.Gelu(m.product(m.x, 1))

    with pytest.raises(InputError, match="spelt out"):
        cut_at_layer(network(whole, "float32"), network(spelt_out, "quantised"), 0)


def test_a_fault_in_the_bias_behind_a_quantiser_is_falsified():
    a = network(bias_after_a_positive_product, "float32", bias=0.0)
    good, bad = (network(bias_after_a_positive_product, "quantised", bias=k) for k in (0.0, 1.0))
    box = Box(np.zeros(4), np.ones(4))
    found = verify(a, bad, box, 0.05, layer=0)
    assert (found.verdict, found.lower_bound) == ("falsified", pytest.approx(1, abs=0.01))
    assert verify(a, good, box, 0.05, layer=0).verdict == "verified"


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("activation", ["Sigmoid", "Tanh"])
def test_another_activation_behind_a_quantiser_is_falsified(activation, relu):
    def original(m):
        sums = m.product(m.x, 1, low=0)
        return m.relu(sums) if relu else sums

    def changed(m):
        return getattr(m.g, activation)(m.stored(m.product(m.x, 1, low=0), positive=True))

    a, b = network(original, "float32"), built(changed, "quantised")
    assert verify(a, b.g.network(), Box(np.zeros(4), np.ones(4)), 0.05, layer=0).counterexample


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "verified"), (2.0, "falsified")])
def test_a_clip_before_the_activation_does_not_end_the_layer(factor, verdict):
    def clipped(m):
        sums = m.g.Clip(m.g.Add(m.product(m.x, 1, low=0), [0.5] * 4), -9.0, 9.0)
        return m.relu(m.g.Mul(sums, factor))

    a, b = (network(each, "float32") for each in (bias_after_a_positive_product, clipped))
    assert verify(a, b, Box(np.zeros(4), np.ones(4)), 0.05, layer=0).verdict == verdict


def test_a_relu_and_the_softmax_after_it_are_told_apart_behind_a_quantiser():
    def head(m):
        return m.g.Softmax(m.relu(m.product(m.x, 1)))

    a, b = cut_at_layer(network(head, "float32"), network(head, "quantised"), 0)
    assert_close(b(X), a(X), 5e-3)


def test_every_command_numbers_a_float16_copy_with_a_shortcut_as_a_does():
    a, b = network(shortcut, "float32"), network(shortcut, "float16")
    assert (len(a.layers), len(b.layers)) == (4, 5)
    assert verify(a, b, Box(X[0], X[0]), 0.01, layer=1).verdict == "verified"
    rows = difftest(a, b, X, epsilon=1, verify="never").layers
    assert [(row.index, row.index_b) for row in rows] == [(0, 0), (1, 2), (2, 3), (3, 4)]
    with pytest.raises(InputError, match=r"layer 1 of .* has no counterpart"):
        cut_at_layer(b, a, 1)
    pool = np.random.default_rng(1).uniform(-1, 1, (40, 4))
    picks = [select(pool, 3, layer=1, **{role: a.model}) for role in ("model", "extractor")]
    assert np.array_equal(picks[0].indices, picks[1].indices)


@pytest.mark.parametrize("style", STYLES)
def test_branches_in_another_order_are_told_by_their_weights(style):
    a, b = network(branches, "float32"), network(branches, style, seeds=(2, 1))
    found = counterparts(a.outline, b.outline)
    assert [found[k].layer for k in range(3)] == [1, 0, 2]


def test_retrained_branches_cannot_be_told_apart():
    a, b = (network(branches, "float32", seeds=seeds) for seeds in ((1, 2), (3, 4)))
    with pytest.raises(InputError, match="do not tell which"):
        cut_at_layer(a, b, 0)


def test_a_quantiser_that_hides_where_a_ends_is_refused():
    a, b = (network(normalised_before, style) for style in ("quantised", "float32"))
    with pytest.raises(InputError, match="make the float network A"):
        cut_at_layer(a, b, 0)


def test_a_quantiser_before_a_normalisation_does_not_pass_for_a_relu_that_is_lost():
    def without_relu(m):
        return m.stored(m.normalised(m.stored(m.product(m.x, 1, low=0), positive=True)))

    a, b = network(normalised_before, "float32"), network(without_relu, "quantised")
    for pair in (a, b), (b, a):
        with pytest.raises(InputError, match="may or may not belong to the layer"):
            cut_at_layer(*pair, 0)


def test_a_branch_that_is_never_negative_does_not_pass_for_the_sum_that_it_joins():
    def block(style):
        m = Model(style)
        image = m.g.Reshape(m.x, [1, 1, 2, 2])
        beside = m.stored(m.g.Conv(image, m.values(3, 2, 1, 1, 1)))
        x = m.relu(m.g.Conv(image, m.values(1, 4, 1, 3, 3), pads=[1] * 4))
        branch = m.stored(m.g.Conv(x, m.values(2, 2, 4, 1, 1, low=0)), positive=True)
        y = m.relu(m.g.Add(branch, beside))
        return m.g.network(m.g.MatMul(m.g.Flatten(y), m.values(4, 8, 2)))

    with pytest.raises(InputError, match="may or may not belong to the layer"):
        cut_at_layer(block("float32"), block("quantised"), 1)


def chain(*seeds):
    weights = [np.random.default_rng(seed).normal(size=(6, 6)) for seed in seeds]
    return Network.dense(weights, [np.zeros(6)] * len(seeds))


def test_a_shallower_copy_is_matched_by_its_weights():
    a, b = chain(0, 1, 2, 3), chain(0, 2, 9)
    assert {k: c.layer for k, c in counterparts(a.outline, b.outline).items()} == {0: 0, 2: 1, 3: 2}
    with pytest.raises(InputError, match="none has its weights"):
        verify(a, b, Box(np.zeros(6), np.zeros(6)), 1, layer=1)


def test_a_trunk_is_matched_with_its_own_layers_under_a_head():
    trunk = chain(0, 1)
    weights = [stage.terms[0].map.weights for stage in trunk.stages]
    whole = Network.dense([*weights, np.ones((2, 6))], [np.zeros(6), np.zeros(6), np.zeros(2)])
    for a, b in (trunk, whole), (whole, trunk):
        assert [len(cut.stages) for cut in cut_at_layer(a, b, 1)] == [2, 2]


def test_a_narrower_layer_is_refused_and_the_next_one_is_not():
    a = chain(0, 1, 2)
    b = prune(a, 0.5, neurons=True, layers=[0])
    with pytest.raises(InputError, match="has 6 neurons, but layer 0 there has 3"):
        cut_at_layer(a, b, 0)
    assert len(cut_at_layer(a, b, 1)[1].stages) == 2
