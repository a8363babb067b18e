/* What a pass knows of a pair of neurons.
 *
 * In A the neuron has the sum z and the output a = f(z); in B, y and b = f(y). The differences are
 * delta = y - z and d = b - a. Everything here holds on the box that is being bounded, and so on
 * any part of it: children start from their parent's knowledge.
 *
 * The mass of a sum is an upper bound on the total of |weight * source| over its products. Rounding
 * errs in proportion to the mass, however much of the sum cancels. */
#ifndef RD_NEURON_H
#define RD_NEURON_H

#include "relax/activation.h"

typedef struct {
    rd_range sum[3]; /* z, y and delta, indexed by RD_A, RD_B and RD_DELTA */
    double mass[3];  /* of each of those sums */
    double noise[2]; /* at least the magnitude of each network's noise */
} rd_neuron;

/* These tests use & and |, because branches on them cannot be predicted. */
static inline bool rd_straddles(rd_range r) { return (r.lo < 0) & (r.hi > 0); }

/* The least range that holds z and y. */
static inline rd_range rd_hull(const rd_neuron *n) {
    rd_range z = n->sum[RD_A], y = n->sum[RD_B];
    return (rd_range){z.lo < y.lo ? z.lo : y.lo, z.hi > y.hi ? z.hi : y.hi};
}

/* Both outputs are 0. */
static inline bool rd_is_dead(rd_kind kind, const rd_neuron *n) {
    return (kind == RD_RELU) & (rd_hull(n).hi <= 0);
}

/* Both outputs equal their sums. */
static inline bool rd_is_identity(rd_kind kind, const rd_neuron *n) {
    return (kind == RD_LINEAR) | ((kind == RD_RELU) & (rd_hull(n).lo >= 0));
}

/* One network's activation is not linear on its range. */
static inline bool rd_bends(rd_kind kind, rd_range sum) {
    return kind == RD_RELU ? rd_straddles(sum) : kind != RD_LINEAR;
}

static inline bool rd_is_unstable(rd_kind kind, const rd_neuron *n) {
    bool in_a = rd_bends(kind, n->sum[RD_A]), in_b = rd_bends(kind, n->sum[RD_B]);
    return in_a | in_b;
}

static inline bool rd_may_be_undefined(rd_kind kind, const rd_neuron *n) {
    return !rd_is_defined(kind, n->sum[RD_A]) || !rd_is_defined(kind, n->sum[RD_B]);
}

/* By the mean value theorem, d = s * delta for some s in this range. */
static inline rd_range rd_mean_slopes(rd_kind kind, const rd_neuron *n) {
    return rd_slopes(kind, rd_hull(n));
}

/* How much an unstable neuron has to say in the choice of a split. A ReLU has one vote, and a curve
 * as many as its slopes differ, up to about one. One that leaves the box with no bound has many
 * more. */
static inline double rd_votes(rd_kind kind, const rd_neuron *n) {
    if (!rd_is_curve(kind))
        return 1;
    if (rd_may_be_undefined(kind, n))
        return 32;
    rd_range slopes = rd_mean_slopes(kind, n);
    return fmin(rd_width(slopes) / fmax(rd_magnitude(slopes), 1), 2);
}

/* The ranges of a, b and d. The slopes of what is no curve are not negative. */
static inline void rd_outputs(rd_kind kind, const rd_neuron *n, rd_range out[3]) {
    out[RD_A] = rd_image(kind, n->sum[RD_A]);
    out[RD_B] = rd_image(kind, n->sum[RD_B]);
    rd_range s = rd_mean_slopes(kind, n), delta = n->sum[RD_DELTA];
    double lo = delta.lo * (delta.lo < 0 ? s.hi : s.lo);
    double hi = delta.hi * (delta.hi > 0 ? s.hi : s.lo);
    out[RD_DELTA] = rd_is_curve(kind) ? rd_multiply(s, delta) : RD_EVERYTHING;
    if (!rd_is_curve(kind))
        rd_narrow(&out[RD_DELTA], (rd_range){rd_below(lo, fabs(lo)), rd_above(hi, fabs(hi))});
    rd_narrow(&out[RD_DELTA], rd_subtract(out[RD_B], out[RD_A]));
}

/* Lines in delta around s * delta, for every s in a range. */
static inline void rd_lines_in_delta(rd_range s, rd_range delta, rd_line lines[2]) {
    lines[RD_UPPER] = rd_chord(s.lo, s.hi, delta);
    lines[RD_LOWER] = rd_chord(s.lo, s.hi, rd_negate(delta));
    lines[RD_LOWER].offset *= -1;
}

/* A quantity is within `error` of on_z * z + on_delta * delta + offset. */
typedef struct {
    double on_z, on_delta, offset, error;
} rd_slab;

/* For a curve: d between two parallel planes, whose gap is of second order in the ranges' widths.
 * It may hold infinities or NaNs, and then its error is one. Also gives the mean slopes. */
rd_slab rd_curve_slab(const rd_curve *, const rd_neuron *, rd_range *slopes);

/* The pieces that relaxations are made of, each indexed by RD_UPPER and RD_LOWER.
 *
 * There are two ways to bound d. One is from delta, and its slack is of delta's size. The other is
 * b's line less a; its slack is of z's size, but shrinks with the box. */
typedef struct {
    rd_line a[2], b[2]; /* in z and in y */
    rd_line d[2];       /* in delta, to which a curve adds d_on_z * z */
    double d_on_z[2];
    bool from_delta[2]; /* the first way is the tighter at the centre of the ranges */
} rd_shape;

/* All but `from_delta`. */
void rd_curve_shape(const rd_curve *, const rd_neuron *, rd_shape *);

/* Unless a row `compares` the networks, the second way cancels a, and leaves b's own line. */
static inline void rd_shape_of(rd_kind kind, const rd_neuron *n, bool compares, rd_shape *shape) {
    bool is_exact = false;
    if (rd_is_curve(kind)) {
        rd_curve_shape(rd_curve_of(kind), n, shape);
    } else {
        rd_range s = rd_mean_slopes(kind, n);
        rd_lines(kind, n->sum[RD_A], shape->a);
        rd_lines(kind, n->sum[RD_B], shape->b);
        rd_lines_in_delta(s, n->sum[RD_DELTA], shape->d);
        shape->d_on_z[RD_UPPER] = shape->d_on_z[RD_LOWER] = 0;
        is_exact = s.lo == s.hi;
    }

    double z = rd_centre(n->sum[RD_A]), delta = rd_centre(n->sum[RD_DELTA]);
    for (int end = RD_UPPER; end <= RD_LOWER; end++) {
        double apart = rd_line_at(shape->b[end], z + delta) - rd_line_at(shape->a[!end], z);
        double together = rd_line_at(shape->d[end], delta);
        if (rd_is_curve(kind))
            together += shape->d_on_z[end] * z;
        shape->from_delta[end] =
            is_exact || (compares && !(end == RD_UPPER ? apart <= together : apart >= together));
    }
}

/* At least |a| and |b|, from a shape's lines. */
static inline double rd_height(const rd_neuron *n, const rd_shape *shape) {
    double height = 0;
    for (int end = RD_UPPER; end <= RD_LOWER; end++) {
        height += fabs(shape->a[end].slope) * rd_magnitude(n->sum[RD_A]) +
                  fabs(shape->b[end].slope) * rd_magnitude(n->sum[RD_B]) +
                  fabs(shape->a[end].offset) + fabs(shape->b[end].offset);
    }
    return rd_above(height, height);
}

#endif
