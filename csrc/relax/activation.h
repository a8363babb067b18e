/* What is known of one activation f on a range. A curve may fall, and have any slope. */
#ifndef RD_ACTIVATION_H
#define RD_ACTIVATION_H

#include "relax/curve.h"

enum { RD_UPPER, RD_LOWER };

typedef struct {
    double slope, offset;
} rd_line;

static inline double rd_line_at(rd_line line, double x) { return line.slope * x + line.offset; }

/* A line above max(low * x, high * x) on a range, for low <= high.
 *
 * The function is convex, so it lies under any line that is above it at both ends, whatever the
 * slope. We take the chord's slope as computed, and the larger of the two offsets. */
static inline rd_line rd_chord(double low, double high, rd_range x) {
    if (x.lo >= 0)
        return (rd_line){high, 0};
    if (x.hi <= 0)
        return (rd_line){low, 0};
    double slope = (high * x.hi - low * x.lo) / rd_width(x);
    double offset = rd_max((high - slope) * x.hi, (low - slope) * x.lo);
    return (rd_line){slope, rd_above(offset, fabs(offset))};
}

/* Neither the identity nor a ReLU, so f is rounded and f(0) need not be 0. */
static inline bool rd_is_curve(rd_kind kind) { return kind != RD_LINEAR && kind != RD_RELU; }

/* Null unless the kind is a curve. */
const rd_curve *rd_curve_of(rd_kind);

/* Whether f is defined, and does not overflow, on the whole range. */
static inline bool rd_is_defined(rd_kind kind, rd_range z) {
    return !rd_is_curve(kind) || rd_admits(rd_curve_of(kind), z);
}

static inline double rd_relu(double z) { return z < 0 ? 0 : z; }

/* f and f' at a point, to within rounding. */
static inline double rd_activate(rd_kind kind, double z) {
    if (rd_is_curve(kind))
        return rd_curve_of(kind)->jet(z, true).of[RD_VALUE];
    return kind == RD_RELU ? rd_relu(z) : z;
}

static inline double rd_derivative(rd_kind kind, double z) {
    if (rd_is_curve(kind))
        return rd_curve_of(kind)->jet(z, true).of[RD_SLOPE];
    return kind == RD_LINEAR || z > 0;
}

/* Enclosures of f, and of its chords' slopes. */
static inline rd_range rd_image(rd_kind kind, rd_range z) {
    if (kind == RD_RELU)
        return (rd_range){rd_relu(z.lo), rd_relu(z.hi)};
    return kind == RD_LINEAR ? z : rd_curve_values(rd_curve_of(kind), RD_VALUE, z);
}

static inline rd_range rd_slopes(rd_kind kind, rd_range z) {
    if (kind == RD_RELU)
        return (rd_range){z.lo >= 0, z.lo >= 0 || z.hi > 0};
    return kind == RD_LINEAR ? (rd_range){1, 1} : rd_curve_values(rd_curve_of(kind), RD_SLOPE, z);
}

static inline void rd_lines_of_fit(rd_fit fit, rd_line lines[2]) {
    lines[RD_UPPER] = (rd_line){fit.slope, fit.offsets.hi};
    lines[RD_LOWER] = (rd_line){fit.slope, fit.offsets.lo};
}

/* Under a ReLU, any slope from 0 to 1 through the origin holds. The least area would have slope 1
 * once hi > -lo, but keeping a >= 0 is worth more than that: on deep networks, waiting for
 * hi > -2 lo closes a region in a quarter fewer boxes. */
static inline void rd_lines(rd_kind kind, rd_range z, rd_line lines[2]) {
    if (kind == RD_RELU) {
        lines[RD_UPPER] = rd_chord(0, 1, z);
        lines[RD_LOWER] = (rd_line){z.hi > -2 * z.lo ? 1 : 0, 0};
    } else if (kind == RD_LINEAR) {
        lines[RD_UPPER] = lines[RD_LOWER] = (rd_line){1, 0};
    } else {
        rd_lines_of_fit(rd_fit_curve(rd_curve_of(kind), RD_VALUE, z), lines);
    }
}

#endif
