"""Faults to plant in a copy of the source. Each must make the campaign fail."""

from typing import NamedTuple


class Change(NamedTuple):
    """Replace `old`, which the file holds once but for white space, and run one family."""

    family: str
    path: str
    old: str
    new: str


CHANGES = {
    # Constraints and limits
    "moved-constraint": Change(
        "constrained",
        "reludiff/engine/halfspaces.py",
        "round_up(offset)",
        "round_up(offset) - 0.01",
    ),
    "twice-rtol": Change(
        "relative",
        "reludiff/claim/question.py",
        "[Fraction(self.rtol), -Fraction(self.rtol)]",
        "[Fraction(self.rtol) * 2, -Fraction(self.rtol) * 2]",
    ),
    # The core's own rounding
    "product-rounding": Change(
        "last-bits",
        "csrc/passes/planes.c",
        "m.of_products * (n->mass[q] + fabs(bias))",
        "0",
    ),
    "offset-rounding": Change(
        "last-bits", "csrc/passes/planes.c", "2 * m->of_offsets * (fabs(offset) + error)", "0"
    ),
    "interval-rounding": Change(
        "last-bits", "csrc/passes/intervals.c", "sums[RD_RADIUS] + error", "sums[RD_RADIUS]"
    ),
    "forward-rounding": Change(
        "last-bits", "csrc/passes/forward.c", "(2 * gamma * size + RD_TINY)", "RD_TINY"
    ),
    "forward-inputs": Change(
        "last-bits", "csrc/passes/forward.c", "e.radius[n] += 2 * gamma * size;", ""
    ),
    "first-product-rounding": Change(
        "cancellation", "csrc/passes/tighten.c", "gamma * n->mass[quantity]", "0"
    ),
    "tuned-rounding": Change(
        "cancellation",
        "csrc/tune/single_row.c",
        "2 * rd_gamma(operations, RD_ROUNDOFF64) * t.size",
        "0",
    ),
    "product-underflow": Change(
        "subnormals", "csrc/passes/substitute.c", "rows->underflow += layer->underflow;", ""
    ),
    "offset-underflow": Change(
        "subnormals", "csrc/passes/planes.c", "b->precise ? RD_TINY : FLT_MIN", "RD_TINY"
    ),
    "weight-underflow": Change(
        "subnormals", "csrc/passes/intervals.c", "sums[RD_MASS] + underflow", "sums[RD_MASS]"
    ),
    "floating-point-reset": Change(
        "caller-modes",
        "csrc/support/rounding.c",
        "void rd_reset_floating_point(void) {",
        "void rd_reset_floating_point(void) { return;",
    ),
    "callers-mode-kept": Change(
        "caller-modes", "reludiff/support/floating.py", "with StandardMode():", "if True:"
    ),
    # Relaxations
    "chord": Change(
        "curves", "csrc/relax/activation.h", "rd_above(offset, fabs(offset))", "offset * 0.9999"
    ),
    "smooth-line": Change(
        "curves",
        "csrc/relax/curve.c",
        "highest((gap){f, 1, slope}, pieces, count)",
        "highest((gap){f, 1, slope}, pieces, count) - 1e-9",
    ),
    "gelu-knot": Change(
        "lines",
        "csrc/relax/activation.c",
        "-1.4142135623730951, -0.7517915246935645,",
        "-1.41, -1,",
    ),
    "hardswish-joint": Change(
        "lines",
        "csrc/relax/activation.c",
        "z > joint || (z == joint && from_above)",
        "z > joint || (z == joint && !from_above)",
    ),
    "wave-knots": Change(
        "lines",
        "csrc/relax/curve.c",
        "k * QUARTER_TURN < z.hi; k++",
        "k * QUARTER_TURN < z.hi; k += 2",
    ),
    "bent-derivative": Change(
        "planes", "csrc/relax/neuron.c", "fabs(pivot) * rd_radius(fit.offsets) +", ""
    ),
    "plane-corners": Change(
        "planes",
        "csrc/relax/neuron.c",
        "+ rd_radius(g) * rd_radius(delta)",
        "+ 0.9 * rd_radius(g) * rd_radius(delta)",
    ),
    "curve-image": Change(
        "planes", "csrc/relax/curve.c", "f.order == RD_VALUE || f.curve->periodic ?", "true ?"
    ),
    "falling-line": Change(
        "smooth-layers", "csrc/passes/forward.c", "line.slope < 0 ? !end : end", "end"
    ),
    "tuned-plane": Change(
        "smooth-layers", "csrc/tune/single_row.c", "p.on_d * p.d_on_z + push_z", "push_z"
    ),
    "maximum-range": Change(
        "convolutions",
        "csrc/relax/maximum.c",
        "rd_min(u.lo, v.lo)",
        "u.lo",
    ),
    "flat-maximum": Change(
        "convolutions",
        "csrc/passes/planes.c",
        "(rd_line){0, n->sum[RD_DELTA].hi}",
        "(rd_line){0, rd_centre(n->sum[RD_DELTA])}",
    ),
    "unread-domain": Change(
        "domains",
        "csrc/passes/bounder.c",
        "has_domain && rd_may_be_undefined(stage->kind, n)",
        "false",
    ),
    "multiplier-sign": Change(
        "neuron-splits",
        "csrc/tune/single_row.c",
        "double push_z = b->phase",
        "double push_z = -b->phase",
    ),
    "inner-sum": Change(
        "neuron-splits", "csrc/tune/single_row.c", "sum.side == RD_B ? sum.sign : 0", "0"
    ),
    "confidence": Change(
        "top-1",
        "csrc/passes/objective.c",
        "sum += w * log(w / total)",
        "sum += 1.1 * w * log(w / total)",
    ),
    # The passes on windows
    "lost-generator": Change(
        "convolutions", "csrc/windows/outputs.c", "planned.rest[part] += planned.born[part];", ";"
    ),
    "merged-generators": Change(
        "convolutions", "csrc/windows/outputs.c", "form->rest + merged[p][quantity]", "form->rest"
    ),
    "shared-generator": Change(
        "convolutions",
        "csrc/windows/outputs.c",
        "part == RD_CHANGE || !site->plans[p].band.shares",
        "part == RD_CHANGE",
    ),
    "thin-band": Change(
        "convolutions",
        "csrc/windows/band.c",
        "rd_radius(slopes) * rd_magnitude",
        "0.5 * rd_radius(slopes) * rd_magnitude",
    ),
    "plane-on-windows": Change(
        "smooth-cnns",
        "csrc/windows/band.c",
        "band.d = plane;",
        "band.d = plane, band.d.error /= 2;",
    ),
    "noise-in-forms": Change(
        "convolutions",
        "csrc/windows/outputs.c",
        "delta.rest += n->noise[RD_A] + n->noise[RD_B];",
        "",
    ),
    "form-rounding": Change(
        "cancellation",
        "csrc/windows/outputs.c",
        "rd_above(rest + gamma * size, rest + size)",
        "rest",
    ),
    "overwritten-slot": Change(
        "convolutions",
        "csrc/kernels/bundles.inc",
        "PART(out[outs[q].slot], v) += sums",
        "PART(out[outs[q].slot], v) = sums",
    ),
    # Noise and overflow
    "noise-when-tuned": Change(
        "deployed", "csrc/tune/single_row.c", "bias_change + noise", "bias_change"
    ),
    "noise-forwards": Change("deployed", "csrc/passes/forward.c", "if (spread > 0)", "if (false)"),
    "noise-in-planes": Change(
        "deployed",
        "csrc/passes/planes.c",
        "+ n->noise[RD_A] + n->noise[RD_B])",
        "+ n->noise[RD_A])",
    ),
    "overflow-limit": Change(
        "overflow", "csrc/passes/intervals.c", "rd_above(terms, terms) < noise->terms_limit", "true"
    ),
    # Kernels
    "last-rows": Change("wide", "csrc/kernels/block.inc", "if (rest == 2)", "if (rest == 3)"),
    # The search
    "lost-box": Change("memory", "csrc/search/dive.c", "d->arena->failed |= !child;", ""),
    "box-in-hand": Change("memory", "csrc/search/snapshot.c", "+ (size_t)s->started;", ";"),
    "nan-closes": Change(
        "overflow",
        "csrc/support/rounding.h",
        "if (candidate < *bound && candidate > -INFINITY) *bound = candidate;",
        "if (!(candidate >= *bound)) *bound = candidate != candidate ? -INFINITY : candidate;",
    ),
    # The lowering
    "float32-additions": Change(
        "deployed",
        "reludiff/lowering/float32.py",
        "of_sum = additions * UNIT / 2 * growth",
        "of_sum = additions * UNIT / 4 * growth",
    ),
    "float32-flush": Change(
        "subnormals",
        "reludiff/lowering/float32.py",
        "flushed += 2 * TINY * CEILING * count",
        "pass",
    ),
    "float32-underflow": Change(
        "subnormals",
        "reludiff/lowering/float32.py",
        "flushed = TINY * spread",
        "flushed = 0 * spread",
    ),
    "float32-inputs": Change(
        "deployed", "reludiff/lowering/float32.py", "of_sum=UNIT, absolute=TINY", "absolute=TINY"
    ),
    "float16-underflow": Change(
        "deployed", "reludiff/lowering/roundings.py", "absolute=subnormals,", ""
    ),
    "pinned-quantiser": Change(
        "steps",
        "reludiff/lowering/roundings.py",
        "rounding(add_up(upper, doubt))",
        "rounding(add_up(lower, doubt))",
    ),
    "pinned-relu": Change(
        "steps", "reludiff/lowering/roundings.py", "(pin.results.lower <= 0) & has_relu", "False"
    ),
    "first-step": Change(
        "steps", "csrc/passes/intervals.c", "sum->lo / step - doubt", "sum->lo / step + doubt"
    ),
    "last-step": Change(
        "grids",
        "reludiff/claim/grid.py",
        "least, offsets = -most,",
        "least, offsets = np.minimum(1 - most, 0),",
    ),
    "quantiser-step": Change(
        "deployed", "reludiff/lowering/roundings.py", "(0.5 + room)", "(0.49 + room)"
    ),
    "root-of-negative": Change(
        "domains", "reludiff/lowering/signs.py", "(magnitude == 0) |", "(magnitude < 1e-6) |"
    ),
    "scaled-elu": Change(
        "smooth-layers",
        "reludiff/lowering/functions.py",
        "if alpha != stretch:",
        "if alpha > stretch:",
    ),
    "product-range": Change(
        "products",
        "reludiff/lowering/intervals.py",
        "for first in u for second in v",
        "for first, second in zip(u, v)",
    ),
    "known-of-other": Change(
        "products", "reludiff/lowering/joining.py", "a.known, b.known", "a.known, a.known"
    ),
    "norm-epsilon": Change(
        "norms",
        "reludiff/lowering/norms.py",
        "np.full(count, norm.epsilon)",
        "np.full(count, 1.01 * norm.epsilon)",
    ),
    "softmax-rival": Change(
        "attention",
        "reludiff/lowering/trees.py",
        "np.arange(2 * pairs) ^ 1",
        "np.arange(2 * pairs)",
    ),
    "product-centres": Change(
        "recurrent",
        "reludiff/lowering/products.py",
        "centres = offsets * units",
        "centres = frames.centres",
    ),
    "gate-allowance": Change(
        "operators", "reludiff/lowering/float32.py", "ALLOWANCE = ", "ALLOWANCE = 2.0**-10 * "
    ),
    "kept-state": Change(
        "blocks",
        "reludiff/formats/onnx/operators/recurrent.py",
        'if cell.node["linear_before_reset"]:',
        "if True:",
    ),
    "fixed-inputs": Change(
        "last-bits", "reludiff/lowering/restriction.py", "padded(rounding + drift)", "padded(drift)"
    ),
    "folded-constants": Change(
        "last-bits",
        "reludiff/lowering/rewriting.py",
        "of_terms=stage.tolerance",
        "of_terms=stage.tolerance / 2",
    ),
}
