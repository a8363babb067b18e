/* A curve's difference d = f(z + delta) - f(z), bounded in both z and delta.
 *
 * Soundness. d = g * delta, where g is the mean of f' from z to y. On the hull of their ranges, a
 * fit puts f'(x) within r of k * x + c. The mean of x is z + delta / 2, so
 *
 *     g = k * (z + delta / 2) + c, to within r.
 *
 * That and the fit's values give a range for g, with centre G. With L the centre of delta's range,
 *
 *     d = L * g + G * (delta - L) + (g - G) * (delta - L).
 *
 * Put the line for g into the first term. What is left over is at most |L| * r, and the product of
 * g's and delta's radii. For a square r is 0, and the rest is the best that a plane can do. */
#include "relax/neuron.h"

rd_slab rd_curve_slab(const rd_curve *f, const rd_neuron *n, rd_range *slopes) {
    rd_range z = n->sum[RD_A], delta = n->sum[RD_DELTA];
    rd_fit fit = rd_fit_curve(f, RD_SLOPE, rd_hull(n));
    rd_range middle = rd_multiply((rd_range){0.5, 0.5}, rd_add(z, n->sum[RD_B]));
    rd_range g = fit.values;
    rd_narrow(&g, rd_add(rd_multiply((rd_range){fit.slope, fit.slope}, middle), fit.offsets));
    *slopes = g;

    double pivot = rd_centre(delta), mean = rd_centre(g), c = rd_centre(fit.offsets);
    double on_z = pivot * fit.slope;
    double error = fabs(pivot) * rd_radius(fit.offsets) + rd_radius(g) * rd_radius(delta);
    /* A slope that underflows is off by less than one rounding of DBL_MIN. */
    double size = (fabs(on_z) + DBL_MIN) * (rd_magnitude(z) + rd_magnitude(delta)) +
                  fabs(mean) * rd_magnitude(delta) + fabs(pivot) * (fabs(c) + fabs(mean));
    return (rd_slab){on_z, mean + on_z / 2, pivot * (c - mean), rd_above(error, error + size)};
}

/* Each end of d gets the best of three at the centre of the ranges: a constant, the line in delta
 * alone, and the slab's side. One that is not finite there is never the best. */
static void bound_difference(const rd_curve *f, const rd_neuron *n, rd_range apart,
                             rd_shape *shape) {
    rd_range slopes;
    rd_slab slab = rd_curve_slab(f, n, &slopes);
    rd_line lines[2];
    rd_lines_in_delta(slopes, n->sum[RD_DELTA], lines);
    double z = rd_centre(n->sum[RD_A]), delta = rd_centre(n->sum[RD_DELTA]);
    rd_range offsets = rd_widen((rd_range){slab.offset, slab.offset}, slab.error);
    for (int end = RD_UPPER; end <= RD_LOWER; end++) {
        double sign = end == RD_UPPER ? 1 : -1;
        rd_line side = {slab.on_delta, end == RD_UPPER ? offsets.hi : offsets.lo};
        double by_line = sign * rd_line_at(lines[end], delta);
        double by_slab = sign * (rd_line_at(side, delta) + slab.on_z * z);
        shape->d[end] = (rd_line){0, end == RD_UPPER ? apart.hi : apart.lo};
        shape->d_on_z[end] = 0;
        double best = sign * shape->d[end].offset;
        if (isfinite(by_line) && !(by_line > best)) {
            shape->d[end] = lines[end];
            best = by_line;
        }
        if (isfinite(by_slab) && !(by_slab > best)) {
            shape->d[end] = side;
            shape->d_on_z[end] = slab.on_z;
        }
    }
}

void rd_curve_shape(const rd_curve *f, const rd_neuron *n, rd_shape *shape) {
    bool is_equal = rd_magnitude(n->sum[RD_DELTA]) == 0;
    rd_fit a = rd_fit_curve(f, RD_VALUE, n->sum[RD_A]);
    rd_fit b = is_equal ? a : rd_fit_curve(f, RD_VALUE, n->sum[RD_B]);
    *shape = (rd_shape){.d = {{0, 0}, {0, 0}}};
    rd_lines_of_fit(a, shape->a);
    rd_lines_of_fit(b, shape->b);
    if (!is_equal)
        bound_difference(f, n, rd_subtract(b.values, a.values), shape);
}
