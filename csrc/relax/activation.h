/* What is known of one activation f on a range: a descriptor for each rd_kind.
 *
 * Every f so far rises with a slope of at most 1, and has |f(0)| <= 1. A descriptor need not, but
 * these rely on it, and must change with the first f that does not:
 *
 *   slopes >= 0                         rd_outputs, the recipes in passes/forward.c, and the
 *                                       gradient in search/branch.c
 *   |f(z)| <= |z| + 1, |d| <= |delta|   `reach` in passes/planes.c, and the sizes in
 *                                       tune/single_row.c */
#ifndef RD_ACTIVATION_H
#define RD_ACTIVATION_H

#include "support/rounding.h"

enum { RD_UPPER, RD_LOWER };

typedef struct {
    double slope, offset;
} rd_line;

static inline double rd_line_at(rd_line line, double x) { return line.slope * x + line.offset; }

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

typedef struct rd_activation rd_activation;
struct rd_activation {
    const char *name;

    /* f and its derivative at a point, to within rounding. */
    double (*value)(double z), (*derivative)(double z);

    /* On a range: enclosures of f and of its chords' slopes, and an upper and a lower line. */
    rd_range (*image)(const rd_activation *, rd_range z);
    rd_range (*slopes)(const rd_activation *, rd_range z);
    void (*lines)(const rd_activation *, rd_range z, rd_line lines[2]);

    /* For a curve that is convex up to `inflection` and concave beyond: about where it has a given
     * slope, on the concave side if `sign` is 1 and on the convex side if it is -1. */
    double inflection, (*point_of_slope)(double slope, double sign);
};

/* Null past the last kind. */
const rd_activation *rd_activation_of(rd_kind);

/* Neither the identity nor a ReLU, so f is rounded and f(0) need not be 0. */
static inline bool rd_is_curve(rd_kind kind) { return kind != RD_LINEAR && kind != RD_RELU; }

/* ---- ReLU's descriptor, which is here so that the passes can inline it ---- */

static inline double rd_relu(double z) { return z < 0 ? 0 : z; }

static inline rd_range rd_relu_image(const rd_activation *f, rd_range z) {
    (void)f;
    return (rd_range){rd_relu(z.lo), rd_relu(z.hi)};
}

static inline rd_range rd_relu_slopes(const rd_activation *f, rd_range z) {
    (void)f;
    return (rd_range){z.lo >= 0, z.lo >= 0 || z.hi > 0};
}

/* Under a ReLU, any slope from 0 to 1 through the origin holds. The least area would have slope 1
 * once hi > -lo, but keeping a >= 0 is worth more than that: on deep networks, waiting for
 * hi > -2 lo closes a region in a quarter fewer boxes. */
static inline void rd_relu_lines(const rd_activation *f, rd_range z, rd_line lines[2]) {
    (void)f;
    lines[RD_UPPER] = rd_chord(0, 1, z);
    lines[RD_LOWER] = (rd_line){z.hi > -2 * z.lo ? 1 : 0, 0};
}

/* ---- Any kind, by its descriptor ---- */

static inline double rd_activate(rd_kind kind, double z) {
    return kind == RD_RELU ? rd_relu(z) : rd_activation_of(kind)->value(z);
}

static inline rd_range rd_image(rd_kind kind, rd_range z) {
    if (kind == RD_RELU)
        return rd_relu_image(NULL, z);
    const rd_activation *f = rd_activation_of(kind);
    return f->image(f, z);
}

static inline rd_range rd_slopes(rd_kind kind, rd_range z) {
    if (kind == RD_RELU)
        return rd_relu_slopes(NULL, z);
    const rd_activation *f = rd_activation_of(kind);
    return f->slopes(f, z);
}

static inline void rd_lines(rd_kind kind, rd_range z, rd_line lines[2]) {
    if (kind == RD_RELU) {
        rd_relu_lines(NULL, z, lines);
        return;
    }
    const rd_activation *f = rd_activation_of(kind);
    f->lines(f, z, lines);
}

#endif
