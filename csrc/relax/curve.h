/* A curve: any activation but the identity and ReLU. It is given by its formulas and its knots, and
 * curve.c encloses it and its derivative from those alone. */
#ifndef RD_CURVE_H
#define RD_CURVE_H

#include "support/rounding.h"

/* The orders of a derivative. */
enum { RD_VALUE, RD_SLOPE, RD_CURVATURE };

/* f, f' and f'' at one point. */
typedef struct {
    double of[3];
} rd_jet;

enum { RD_MOST_KNOTS = 6 };

typedef struct {
    const char *name;

    /* Each number is off by at most RD_LIBRARY_ERROR * (its magnitude + `cancelled`) + RD_TINY, or
     * is an infinity of its own sign, or a NaN. At a joint it is the limit from the given side. */
    rd_jet (*jet)(double z, bool from_above);
    double cancelled[3];

    /* Between two knots f, f' and f'' are each continuous and monotone. The knots rise, and each is
     * the float64 value nearest to the true one. A `periodic` curve has one at each multiple of
     * pi / 2 instead. With `has_joints`, f' or f'' may jump at a knot, which is then exact. */
    int knot_count;
    double knots[RD_MOST_KNOTS];
    bool periodic, has_joints;

    rd_range image; /* holds every value */

    /* Where f is defined and does not overflow. With `mirrored`, its negation is too. */
    rd_range domain;
    bool mirrored;
} rd_curve;

/* This allows a C library whose functions are within 32 units in the last place. */
#define RD_LIBRARY_ERROR 0x1p-45

static inline bool rd_lies_in(rd_range inner, rd_range outer) {
    return inner.lo >= outer.lo && inner.hi <= outer.hi;
}

static inline bool rd_admits(const rd_curve *f, rd_range z) {
    return rd_lies_in(z, f->domain) || (f->mirrored && rd_lies_in(rd_negate(z), f->domain));
}

/* What is known of F on a range, where F is f (RD_VALUE) or f' (RD_SLOPE): F(x) lies in `values`,
 * and in slope * x + `offsets`. The slope is finite, and nothing is a NaN. */
typedef struct {
    rd_range values;
    double slope;
    rd_range offsets;
} rd_fit;

rd_fit rd_fit_curve(const rd_curve *, int order, rd_range);

/* A fit's `values` alone, which cost less. */
rd_range rd_curve_values(const rd_curve *, int order, rd_range);

#endif
