/* Soundness. The knots cut a range into pieces, on each of which F and F' are monotone.
 *
 * F therefore lies between its values at the pieces' ends. And h(x) = +-(F(x) - slope * x) is
 * convex or concave on a piece. If it is convex it peaks at an end, and if it is concave it lies
 * under both ends' tangents. The larger of those two bounds holds without our knowing which it is.
 * A part of a piece is a piece, so cutting one anywhere changes nothing but the tightness.
 *
 * A knot that is not exact lies within 2^-28 of a point where a derivative turns at a value of
 * 1/100 or more. Between the two, that derivative moves by under 2^-54, far less than its slack. */
#include "relax/curve.h"

/* Past this, the multiples of pi / 2 are not known well enough. */
static const double LARGEST_ANGLE = 0x1p24;

static const double QUARTER_TURN = 1.5707963267948966;

/* A peak is sought until it is known to this share of its height, or for this many cuts. */
static const double PEAK_TOLERANCE = 1.0 / 128;
enum { MOST_CUTS = 8 };

/* F and F' at x, as computed, and the most that each is off. */
typedef struct {
    double x, value, slope, value_error, slope_error;
} sample;

typedef struct {
    sample left, right;
} piece;

/* F: the derivative of some order of a curve. */
typedef struct {
    const rd_curve *curve;
    int order;
} function;

/* Finite, so that an infinity keeps its sign. */
static double error_of(const rd_curve *f, rd_jet jet, int order) {
    double size = fabs(jet.of[order]) < DBL_MAX ? fabs(jet.of[order]) : DBL_MAX;
    return (size + f->cancelled[order]) * RD_LIBRARY_ERROR + RD_TINY;
}

static inline sample sample_at(function f, double x, bool from_above) {
    rd_jet jet = f.curve->jet(x, from_above);
    return (sample){x, jet.of[f.order], jet.of[f.order + 1], error_of(f.curve, jet, f.order),
                    error_of(f.curve, jet, f.order + 1)};
}

/* ---- Pieces ---- */

/* List the knots inside a range. Returns their count, or -1 if they cannot be listed. */
static int knots_within(const rd_curve *f, rd_range z, double knots[RD_MOST_KNOTS]) {
    int count = 0;
    if (!f->periodic) {
        for (int k = 0; k < f->knot_count; k++) {
            if (z.lo < f->knots[k] && f->knots[k] < z.hi)
                knots[count++] = f->knots[k];
        }
        return count;
    }
    if (!(rd_magnitude(z) < LARGEST_ANGLE))
        return -1;
    for (double k = floor(z.lo / QUARTER_TURN); k * QUARTER_TURN < z.hi; k++) {
        if (count == RD_MOST_KNOTS)
            return -1;
        if (k * QUARTER_TURN > z.lo)
            knots[count++] = k * QUARTER_TURN;
    }
    return count;
}

/* Returns how many pieces there are: none if the range cannot be cut, or leaves the domain. */
static int cut_up(function f, rd_range z, piece pieces[RD_MOST_KNOTS + 1]) {
    double knots[RD_MOST_KNOTS];
    int count = rd_admits(f.curve, z) ? knots_within(f.curve, z, knots) : -1;
    if (count < 0)
        return 0;
    pieces[0].left = sample_at(f, z.lo, true);
    for (int k = 0; k < count; k++) {
        pieces[k].right = sample_at(f, knots[k], false);
        pieces[k + 1].left = f.curve->has_joints ? sample_at(f, knots[k], true) : pieces[k].right;
    }
    pieces[count].right = sample_at(f, z.hi, false);
    return count + 1;
}

static rd_range values_on(function f, const piece *pieces, int count) {
    /* A sine's derivative has a sine's values. */
    rd_range values = f.order == RD_VALUE || f.curve->periodic ? f.curve->image : RD_EVERYTHING;
    rd_range ends = {INFINITY, -INFINITY};
    for (const piece *p = pieces; p != pieces + count; p++) {
        sample l = p->left, r = p->right;
        ends.lo = rd_min(ends.lo, rd_min(l.value - l.value_error, r.value - r.value_error));
        ends.hi = rd_max(ends.hi, rd_max(l.value + l.value_error, r.value + r.value_error));
    }
    rd_narrow(&values, ends);
    return values;
}

rd_range rd_curve_values(const rd_curve *curve, int order, rd_range z) {
    piece pieces[RD_MOST_KNOTS + 1];
    function f = {curve, order};
    return values_on(f, pieces, cut_up(f, z, pieces));
}

/* ---- The largest value of h(x) = sign * (F(x) - slope * x) ---- */

typedef struct {
    function f;
    double sign, slope;
} gap;

/* At least h at a sample, and about h' there. */
typedef struct {
    double x, height, rate, height_error, rate_error;
} point;

static inline point point_of(const gap *h, sample s) {
    double line = h->slope * s.x;
    double height =
        rd_above(h->sign * (s.value - line) + s.value_error, fabs(s.value) + fabs(line));
    return (point){s.x, height, h->sign * (s.slope - h->slope), s.value_error, s.slope_error};
}

/* At least `from` plus the most that a tangent gains over a width. */
static inline double climb(double from, double rate, double rate_error, double width) {
    double gain = (fabs(rate) + rate_error) * width;
    return rd_above(from + gain, fabs(from) + gain);
}

/* Where the cubic with these end slopes and this mean slope peaks, as a share of the width. */
static double likely_peak(double rise, double fall, double mean) {
    double bend = rise - fall - 3 * mean, root = sqrt(bend * bend + rise * fall);
    double share = 1 - (fall + root + bend) / (rise + fall + 2 * root);
    return share > 0 && share < 1 ? share : 0.5;
}

/* An upper bound on h over a piece. */
static inline double roof(const point *left, const point *right) {
    double ends = rd_max(left->height, right->height), width = right->x - left->x;
    if (left->rate <= -left->rate_error || right->rate >= right->rate_error)
        return ends;
    double from_left = climb(left->height, left->rate, left->rate_error, width);
    double from_right = climb(right->height, -right->rate, right->rate_error, width);
    return rd_max(ends, from_left < from_right ? from_left : from_right);
}

/* The same, by cuts that close in on the peak. `base`, about h's least value, sets the tolerance.
 */
static inline double peak(const gap *h, point left, point right, double base) {
    double passed = -INFINITY; /* a bound on the parts that have been cut off */
    for (int cuts = 0;; cuts++) {
        double bound = roof(&left, &right), ends = rd_max(left.height, right.height);
        double tolerance = PEAK_TOLERANCE * (ends - base) + left.height_error;
        if (!(bound - ends > tolerance && left.rate > 0 && right.rate < 0) || cuts == MOST_CUTS)
            return rd_max(passed, bound);
        double width = right.x - left.x, mean = (right.height - left.height) / width;
        double x = left.x + width * likely_peak(left.rate, -right.rate, mean);
        if (!(left.x < x && x < right.x))
            return rd_max(passed, bound);
        point middle = point_of(h, sample_at(h->f, x, true));
        passed = rd_max(passed, middle.rate > 0 ? roof(&left, &middle) : roof(&middle, &right));
        *(middle.rate > 0 ? &left : &right) = middle;
    }
}

static inline double highest(gap h, const piece *pieces, int count) {
    double base = point_of(&h, pieces->left).height, bound = -INFINITY;
    for (const piece *p = pieces; p != pieces + count; p++)
        bound = rd_max(bound, peak(&h, point_of(&h, p->left), point_of(&h, p->right), base));
    return bound;
}

/* The slope is the chord's, unless a level band is narrower. */
rd_fit rd_fit_curve(const rd_curve *curve, int order, rd_range z) {
    piece pieces[RD_MOST_KNOTS + 1];
    function f = {curve, order};
    int count = cut_up(f, z, pieces);
    rd_range values = values_on(f, pieces, count);
    rd_fit level = {values, 0, values};
    if (count == 0)
        return level;
    double slope = (pieces[count - 1].right.value - pieces->left.value) / rd_width(z);
    if (!isfinite(slope) || !isfinite(rd_width(z)))
        return level;
    rd_range offsets = {-highest((gap){f, -1, slope}, pieces, count),
                        highest((gap){f, 1, slope}, pieces, count)};
    bool is_narrower = isfinite(rd_width(offsets)) && rd_width(offsets) < rd_width(values);
    return is_narrower ? (rd_fit){values, slope, offsets} : level;
}
