"""Check a joint against the two plain networks that it was made of."""

from reludiff.network import Stencil
from tests.oracles import exact


def assert_joint_of(joint, a, b, rng):
    shared = {0}
    for value, stage in enumerate(joint.stages, 1):
        for term in stage.terms:
            if term.a is not None and term.b is not None:
                assert _structure(term.a) == _structure(term.b)
        if stage.shared:
            assert all(term.a is term.b and term.source in shared for term in stage.terms)
            assert stage.bias_a is stage.bias_b
            assert stage.noise_a is stage.noise_b
            shared.add(value)
    x = rng.normal(size=joint.input_size)
    for name, plain in (("a", a), ("b", b)):
        side = exact.side(joint, name)
        for share in (None, lambda *_: 1):
            expected = exact.trace_plain(plain, x, share)[-1].values
            assert exact.trace_plain(side, x, share)[-1].values == expected


def _structure(linear):
    arrays = (linear.taps, linear.kernel_of, linear.taps_of) if isinstance(linear, Stencil) else ()
    return linear.weights.shape, [array.tolist() for array in arrays]
