/* Rigorous bounds from round-to-nearest arithmetic.
 *
 * One operation returns exact * (1 + e) + t, with |e| <= u (the unit roundoff) and t at most half
 * the smallest subnormal. A sum of products, in any order and with or without FMA, is therefore off
 * by at most gamma(n) * (the sum of the products' magnitudes) plus underflow, where no product
 * passes through more than n roundings (Higham, Accuracy and Stability, chapter 3). */
#ifndef RD_ROUNDING_H
#define RD_ROUNDING_H

#include <float.h>
#include <math.h>

#include "reludiff.h"

#if defined(__FAST_MATH__) || (defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD == 2)
#error "the error bounds need IEEE arithmetic in the declared precision"
#endif

#define RD_ROUNDOFF32 0x1p-24
#define RD_ROUNDOFF64 0x1p-53

/* Far above any sum of float64 underflows, and far enough from them not to cause any. */
#define RD_TINY 0x1p-500

#define RD_EVERYTHING ((rd_range){-INFINITY, INFINITY})

/* At least n u / (1 - n u), with room to spare for the rounding of a product with it. */
static inline double rd_gamma(double n, double roundoff) {
    double total = (n + 1) * roundoff;
    return total < 0.5 ? total / (1 - total) * (1 + 0x1p-40) : INFINITY;
}

/* These two keep a NaN from either side, so that a failure cannot pass for a bound. */
static inline double rd_max(double x, double y) { return isnan(x) ? x : x > y ? x : y; }
static inline double rd_min(double x, double y) { return isnan(x) ? x : x < y ? x : y; }

/* Above the exact result of up to a dozen operations whose terms sum, in magnitude, to `size`. */
static inline double rd_above(double computed, double size) {
    return computed + (size * 0x1p-49 + RD_TINY);
}

static inline double rd_below(double computed, double size) { return -rd_above(-computed, size); }

static inline double rd_magnitude(rd_range r) { return -r.lo > r.hi ? -r.lo : r.hi; }
static inline double rd_width(rd_range r) { return r.hi - r.lo; }
static inline double rd_centre(rd_range r) { return 0.5 * r.lo + 0.5 * r.hi; }

/* The value of the range that is nearest to x, and its lower end for a NaN. */
static inline double rd_clamp(double x, rd_range r) {
    return x > r.hi ? r.hi : x >= r.lo ? x : r.lo;
}

/* The range lies within this distance of the computed rd_centre. */
static inline double rd_radius(rd_range r) { return rd_above(0.5 * rd_width(r), rd_magnitude(r)); }

static inline rd_range rd_negate(rd_range r) { return (rd_range){-r.hi, -r.lo}; }

static inline rd_range rd_add(rd_range x, rd_range y) {
    double lo = x.lo + y.lo, hi = x.hi + y.hi;
    return (rd_range){rd_below(lo, fabs(lo)), rd_above(hi, fabs(hi))};
}

static inline rd_range rd_subtract(rd_range x, rd_range y) { return rd_add(x, rd_negate(y)); }

static inline rd_range rd_widen(rd_range r, double by) { return rd_add(r, (rd_range){-by, by}); }

/* Lower an upper bound. A NaN, or an infinity that came of overflow, teaches nothing. */
static inline void rd_improve(double *bound, double candidate) {
    if (candidate < *bound && candidate > -INFINITY)
        *bound = candidate;
}

/* Intersect, on the same terms. Ranges change only here, so they never hold a NaN. */
static inline void rd_narrow(rd_range *r, rd_range other) {
    if (other.lo > r->lo && other.lo < INFINITY)
        r->lo = other.lo;
    rd_improve(&r->hi, other.hi);
}

/* Holds every product of finite numbers from the two ranges. */
static inline rd_range rd_multiply(rd_range x, rd_range y) {
    double p = x.lo * y.lo, q = x.lo * y.hi, r = x.hi * y.lo, s = x.hi * y.hi;
    double lo = rd_min(rd_min(p, q), rd_min(r, s)), hi = rd_max(rd_max(p, q), rd_max(r, s));
    rd_range product = RD_EVERYTHING;
    rd_narrow(&product, (rd_range){rd_below(lo, fabs(lo)), rd_above(hi, fabs(hi))});
    return product;
}

/* Round to nearest, keep subnormals and trap nothing, whatever another library has set. */
void rd_reset_floating_point(void);

#endif
