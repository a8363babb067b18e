/* What is known of one activation f on a range. Every f here rises, with slope at most 1. */
#ifndef RD_ACTIVATION_H
#define RD_ACTIVATION_H

#include "support/rounding.h"

enum { RD_UPPER, RD_LOWER };

typedef struct {
    double slope, offset;
} rd_line;

static inline double rd_line_at(rd_line line, double x) { return line.slope * x + line.offset; }

/* f and its derivative at a point, to within rounding. */
double rd_activate(rd_kind, double z);
double rd_derivative(rd_kind, double z);

/* An enclosure of f on a range. */
rd_range rd_image(rd_kind, rd_range z);

/* For a smooth f: an enclosure of its derivative, and an upper and a lower line. */
rd_range rd_smooth_slopes(rd_kind, rd_range z);
void rd_smooth_lines(rd_kind, rd_range z, rd_line lines[2]);

/* A line above max(low * x, high * x) on a range, for 0 <= low <= high.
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

/* An enclosure of the slopes of f's chords within a range. */
static inline rd_range rd_slopes(rd_kind kind, rd_range z) {
    if (kind == RD_LINEAR)
        return (rd_range){1, 1};
    if (kind == RD_RELU)
        return (rd_range){z.lo >= 0, z.lo >= 0 || z.hi > 0};
    return rd_smooth_slopes(kind, z);
}

/* An upper and a lower line for f. Under a ReLU, any slope from 0 to 1 through the origin holds.
 * The least area would have slope 1 once hi > -lo, but keeping a >= 0 is worth more than that: on
 * deep networks, waiting for hi > -2 lo closes a region in a quarter fewer boxes. */
static inline void rd_lines(rd_kind kind, rd_range z, rd_line lines[2]) {
    if (kind == RD_LINEAR) {
        lines[RD_UPPER] = lines[RD_LOWER] = (rd_line){1, 0};
    } else if (kind == RD_RELU) {
        lines[RD_UPPER] = rd_chord(0, 1, z);
        lines[RD_LOWER] = (rd_line){z.hi > -2 * z.lo ? 1 : 0, 0};
    } else {
        rd_smooth_lines(kind, z, lines);
    }
}

#endif
