"""Cases of whole blocks: smooth layers, products, norms, attention and recurrent cells."""

from dataclasses import replace

from tests.campaign.case import Case, farthest
from tests.campaign.families import pick
from tests.oracles import blocks, generators


def _against_a_copy(rng, a, radii=(1e-9, 1e-3, 0.03, 0.3, 2.0)):
    """With no change, what is left is the two networks' own rounding."""
    b = generators.perturbed(rng, a, pick(rng, (0, 1e-7, 1e-3, 1e-3, 0.05, 0.5)))
    if rng.random() < 0.15:  # then the bound is one on A by itself
        b = replace(b, stages=(*b.stages[:-1], _silenced(b.stages[-1])))
    box = generators.random_box(rng, a.input_size, pick(rng, radii), pick(rng, (0, 0, 0, 0.5)))
    arithmetic = pick(rng, ("real", "real", "float32"))
    options = {"depth": pick(rng, (0, 0, 0, 2, 4))}
    return Case(a, b, [box], [farthest(rng, a, b, box, 3)], arithmetic, options=options)


def _silenced(stage):
    terms = tuple(t._replace(map=t.map.with_weights(0 * t.map.weights)) for t in stage.terms)
    return replace(stage, terms=terms)


def smooth_layers(rng):
    kinds = (*generators.CURVED, *generators.COMPOUND, "relu", "tanh")
    scale = pick(rng, (1e-3, 1.0, 1.0, 1.0, 10.0))
    depth = int(rng.integers(1, 3))
    return _against_a_copy(rng, generators.random_network(rng, kinds, scale, None, 2, depth))


def products(rng):
    return _against_a_copy(rng, blocks.gated(rng))


def norms(rng):
    return _against_a_copy(rng, blocks.normalised(rng))


def attention(rng):
    return _against_a_copy(rng, blocks.attention(rng))


def recurrent(rng):
    return _against_a_copy(rng, blocks.recurrent(rng))


def smooth_convolutions(rng):
    case = _against_a_copy(rng, blocks.excited(rng), (1e-9, 1e-3, 0.03, 0.3))
    return replace(case, options=case.options | {"method": "auto"}, settings={"windows": True})
