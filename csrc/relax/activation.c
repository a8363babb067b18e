#include "relax/activation.h"

/* The formulas below have no cancellation, so with a C library whose exp, log1p and tanh are
 * within 32 units in the last place, they are within this relative error (and RD_TINY). */
static const double LIBRARY_ERROR = 0x1p-45;

static double sigmoid(double z) {
    double small = exp(-fabs(z));
    return (z >= 0 ? 1 : small) / (1 + small);
}

static double sigmoid_derivative(double z) {
    double small = exp(-fabs(z));
    return small / ((1 + small) * (1 + small));
}

double rd_activate(rd_kind kind, double z) {
    switch (kind) {
    case RD_RELU:
        return z < 0 ? 0 : z;
    case RD_SIGMOID:
        return sigmoid(z);
    case RD_TANH:
        return tanh(z);
    case RD_SOFTPLUS:
        return (z > 0 ? z : 0) + log1p(exp(-fabs(z)));
    default:
        return z;
    }
}

double rd_derivative(rd_kind kind, double z) {
    switch (kind) {
    case RD_RELU:
        return z > 0;
    case RD_SIGMOID:
        return sigmoid_derivative(z);
    case RD_TANH:
        return 4 * sigmoid_derivative(2 * z);
    case RD_SOFTPLUS:
        return sigmoid(z);
    default:
        return 1;
    }
}

static double library_slack(double size) { return size * LIBRARY_ERROR + RD_TINY; }

static rd_range enclose(double lo, double hi) {
    return (rd_range){lo - library_slack(fabs(lo)), hi + library_slack(fabs(hi))};
}

rd_range rd_image(rd_kind kind, rd_range z) {
    rd_range ends = {rd_activate(kind, z.lo), rd_activate(kind, z.hi)};
    return kind == RD_LINEAR || kind == RD_RELU ? ends : enclose(ends.lo, ends.hi);
}

rd_range rd_smooth_slopes(rd_kind kind, rd_range z) {
    /* Softplus gets ever steeper. Sigmoid and tanh are steepest at 0, and flatten on both sides. */
    double at_lo = rd_derivative(kind, z.lo), at_hi = rd_derivative(kind, z.hi);
    bool peaks = kind != RD_SOFTPLUS && z.lo < 0 && z.hi > 0;
    rd_range slopes =
        enclose(fmin(at_lo, at_hi), peaks ? rd_derivative(kind, 0) : fmax(at_lo, at_hi));
    return (rd_range){fmax(slopes.lo, 0), fmin(slopes.hi, 1)};
}

/* About where f has this slope: for sigmoid and tanh, on the positive side. */
static double point_of_slope(rd_kind kind, double slope) {
    if (kind == RD_SOFTPLUS)
        return log(slope) - log1p(-slope);
    double quarter = kind == RD_TANH ? slope / 4 : slope;
    double root = sqrt(fmax(0, 1 - 4 * quarter));
    return log((1 + root) * (1 + root) / (4 * quarter)) / (kind == RD_TANH ? 2 : 1);
}

/* An upper bound on g(z) = sign * (f(z) - slope * z) over the piece, from g's tangent at `point`.
 * That is exact for a piece of one point, and holds on a longer one where g is concave. */
static double tangent_bound(rd_kind kind, double sign, double slope, rd_range piece, double point) {
    double z = fmin(fmax(point, piece.lo), piece.hi);
    double value = rd_activate(kind, z), derivative = rd_derivative(kind, z);
    double rise = sign * (derivative - slope);
    double climb = rd_max(rise * (piece.lo - z), rise * (piece.hi - z));
    double size = fabs(value) + fabs(slope * z) + (derivative + fabs(slope)) * rd_width(piece);
    return sign * (value - slope * z) + climb + 2 * library_slack(size) + RD_TINY * rd_width(piece);
}

/* An upper bound on g over the range. Where g is convex it peaks at an end of that piece: an end
 * of the range, or the inflection, which belongs to the concave piece too. */
static double largest_gap(rd_kind kind, double sign, double slope, rd_range z) {
    double gap = rd_max(tangent_bound(kind, sign, slope, (rd_range){z.lo, z.lo}, z.lo),
                        tangent_bound(kind, sign, slope, (rd_range){z.hi, z.hi}, z.hi));
    double point = point_of_slope(kind, slope);
    rd_range concave = z;
    if (kind == RD_SOFTPLUS && sign > 0)
        return gap;
    if (kind != RD_SOFTPLUS) {
        concave = sign > 0 ? (rd_range){fmax(z.lo, 0), z.hi} : (rd_range){z.lo, fmin(z.hi, 0)};
        point *= sign;
    }
    if (concave.lo > concave.hi)
        return gap;
    return rd_max(gap, tangent_bound(kind, sign, slope, concave, point));
}

void rd_smooth_lines(rd_kind kind, rd_range z, rd_line lines[2]) {
    rd_range slopes = rd_smooth_slopes(kind, z);
    double chord = (rd_activate(kind, z.hi) - rd_activate(kind, z.lo)) / rd_width(z);
    double slope = fmin(fmax(chord, slopes.lo), slopes.hi);
    lines[RD_UPPER] = (rd_line){slope, largest_gap(kind, 1, slope, z)};
    lines[RD_LOWER] = (rd_line){slope, -largest_gap(kind, -1, slope, z)};
}
