#include "relax/activation.h"

/* ---- Curves that rise with a slope of at most 1, convex and then concave ---- */

/* The curves' formulas have no cancellation, so with a C library whose exp, log1p and tanh are
 * within 32 units in the last place, they are within this relative error (and RD_TINY). */
static const double LIBRARY_ERROR = 0x1p-45;

static double library_slack(double size) { return size * LIBRARY_ERROR + RD_TINY; }

static rd_range enclose(double lo, double hi) {
    return (rd_range){lo - library_slack(fabs(lo)), hi + library_slack(fabs(hi))};
}

static rd_range curve_image(const rd_activation *f, rd_range z) {
    return enclose(f->value(z.lo), f->value(z.hi));
}

/* The curve is steepest at its inflection, and flattens on both sides. */
static rd_range curve_slopes(const rd_activation *f, rd_range z) {
    double at_lo = f->derivative(z.lo), at_hi = f->derivative(z.hi);
    bool peaks = z.lo < f->inflection && z.hi > f->inflection;
    rd_range slopes =
        enclose(fmin(at_lo, at_hi), peaks ? f->derivative(f->inflection) : fmax(at_lo, at_hi));
    return (rd_range){fmax(slopes.lo, 0), fmin(slopes.hi, 1)};
}

/* An upper bound on g(z) = sign * (f(z) - slope * z) over the piece, from g's tangent at `point`.
 * That is exact for a piece of one point, and holds on a longer one where g is concave. */
static double tangent_bound(const rd_activation *f, double sign, double slope, rd_range piece,
                            double point) {
    double z = fmin(fmax(point, piece.lo), piece.hi);
    double value = f->value(z), derivative = f->derivative(z);
    double rise = sign * (derivative - slope);
    double climb = rd_max(rise * (piece.lo - z), rise * (piece.hi - z));
    double size = fabs(value) + fabs(slope * z) + (derivative + fabs(slope)) * rd_width(piece);
    return sign * (value - slope * z) + climb + 2 * library_slack(size) + RD_TINY * rd_width(piece);
}

/* An upper bound on g over the range. Where g is convex it peaks at an end of that piece: an end
 * of the range, or the inflection, which belongs to the concave piece too. */
static double largest_gap(const rd_activation *f, double sign, double slope, rd_range z) {
    double gap = rd_max(tangent_bound(f, sign, slope, (rd_range){z.lo, z.lo}, z.lo),
                        tangent_bound(f, sign, slope, (rd_range){z.hi, z.hi}, z.hi));
    rd_range concave = sign > 0 ? (rd_range){fmax(z.lo, f->inflection), z.hi}
                                : (rd_range){z.lo, fmin(z.hi, f->inflection)};
    if (concave.lo > concave.hi)
        return gap;
    return rd_max(gap, tangent_bound(f, sign, slope, concave, f->point_of_slope(slope, sign)));
}

static void curve_lines(const rd_activation *f, rd_range z, rd_line lines[2]) {
    rd_range slopes = curve_slopes(f, z);
    double chord = (f->value(z.hi) - f->value(z.lo)) / rd_width(z);
    double slope = fmin(fmax(chord, slopes.lo), slopes.hi);
    lines[RD_UPPER] = (rd_line){slope, largest_gap(f, 1, slope, z)};
    lines[RD_LOWER] = (rd_line){slope, -largest_gap(f, -1, slope, z)};
}

/* ---- Linear ---- */

static double identity(double z) { return z; }

static double identity_derivative(double z) {
    (void)z;
    return 1;
}

static rd_range identity_image(const rd_activation *f, rd_range z) {
    (void)f;
    return z;
}

static rd_range identity_slopes(const rd_activation *f, rd_range z) {
    (void)f, (void)z;
    return (rd_range){1, 1};
}

static void identity_lines(const rd_activation *f, rd_range z, rd_line lines[2]) {
    (void)f, (void)z;
    lines[RD_UPPER] = lines[RD_LOWER] = (rd_line){1, 0};
}

static const rd_activation LINEAR = {
    .name = "linear",
    .value = identity,
    .derivative = identity_derivative,
    .image = identity_image,
    .slopes = identity_slopes,
    .lines = identity_lines,
};

/* ---- ReLU ---- */

static double relu_derivative(double z) { return z > 0; }

static const rd_activation RELU = {
    .name = "relu",
    .value = rd_relu,
    .derivative = relu_derivative,
    .image = rd_relu_image,
    .slopes = rd_relu_slopes,
    .lines = rd_relu_lines,
};

/* ---- Sigmoid ---- */

static double sigmoid(double z) {
    double small = exp(-fabs(z));
    return (z >= 0 ? 1 : small) / (1 + small);
}

static double sigmoid_derivative(double z) {
    double small = exp(-fabs(z));
    return small / ((1 + small) * (1 + small));
}

static double sigmoid_point(double slope, double sign) {
    double root = sqrt(fmax(0, 1 - 4 * slope));
    return sign * log((1 + root) * (1 + root) / (4 * slope));
}

static const rd_activation SIGMOID = {
    .name = "sigmoid",
    .value = sigmoid,
    .derivative = sigmoid_derivative,
    .image = curve_image,
    .slopes = curve_slopes,
    .lines = curve_lines,
    .inflection = 0,
    .point_of_slope = sigmoid_point,
};

/* ---- Tanh, which is 2 sigmoid(2 z) - 1 ---- */

static double tanh_derivative(double z) { return 4 * sigmoid_derivative(2 * z); }

static double tanh_point(double slope, double sign) { return sigmoid_point(slope / 4, sign) / 2; }

static const rd_activation TANH = {
    .name = "tanh",
    .value = tanh,
    .derivative = tanh_derivative,
    .image = curve_image,
    .slopes = curve_slopes,
    .lines = curve_lines,
    .inflection = 0,
    .point_of_slope = tanh_point,
};

/* ---- Softplus, which is convex throughout ---- */

static double softplus(double z) { return (z > 0 ? z : 0) + log1p(exp(-fabs(z))); }

static double softplus_point(double slope, double sign) {
    (void)sign;
    return log(slope) - log1p(-slope);
}

static const rd_activation SOFTPLUS = {
    .name = "softplus",
    .value = softplus,
    .derivative = sigmoid,
    .image = curve_image,
    .slopes = curve_slopes,
    .lines = curve_lines,
    .inflection = INFINITY,
    .point_of_slope = softplus_point,
};

/* There is no default case, so a kind that is left out here does not compile. */
const rd_activation *rd_activation_of(rd_kind kind) {
    switch (kind) {
    case RD_LINEAR:
        return &LINEAR;
    case RD_RELU:
        return &RELU;
    case RD_SIGMOID:
        return &SIGMOID;
    case RD_TANH:
        return &TANH;
    case RD_SOFTPLUS:
        return &SOFTPLUS;
    }
    return NULL;
}

const char *rd_kind_name(int kind) {
    const rd_activation *f = rd_activation_of((rd_kind)kind);
    return f ? f->name : NULL;
}
