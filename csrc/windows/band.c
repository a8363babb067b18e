/* Soundness. Each slab below holds exactly for its slopes as they were computed: what rounding
 * costs in a slope or an offset is added to its error. An error of zero is exact. */
#include "windows/band.h"

/* A ReLU is at least slope * z for any slope from 0 to 1. Otherwise the lower line is tilted to the
 * upper one's slope, which moves it most at an end of the range. */
static rd_slab activation_slab(rd_kind kind, rd_range z) {
    rd_line lines[2];
    rd_lines(kind, z, lines);
    double slope = lines[RD_UPPER].slope, lowest = 0;
    if (!rd_bends(kind, z))
        return (rd_slab){slope, 0, 0, 0};
    if (kind != RD_RELU || !(slope >= 0 && slope <= 1)) {
        double tilt = lines[RD_LOWER].slope - slope, offset = lines[RD_LOWER].offset;
        lowest = rd_below(offset + rd_min(tilt * z.lo, tilt * z.hi),
                          fabs(offset) + fabs(tilt) * rd_magnitude(z));
    }
    rd_slab slab = rd_constant_slab((rd_range){lowest, lines[RD_UPPER].offset});
    slab.on_z = slope;
    return slab;
}

/* d = s * delta for some s among the mean slopes. */
static rd_slab from_delta(rd_kind kind, const rd_neuron *n) {
    rd_range slopes = rd_mean_slopes(kind, n);
    double error = rd_radius(slopes) * rd_magnitude(n->sum[RD_DELTA]);
    return (rd_slab){0, rd_centre(slopes), 0, slopes.lo == slopes.hi ? 0 : rd_above(error, error)};
}

/* d = b - a, with y = z + delta. */
static rd_slab from_both(rd_slab a, rd_slab b, const rd_neuron *n, bool shares) {
    rd_slab d = {b.on_z - a.on_z, b.on_z, b.offset - a.offset, b.error + (shares ? 0 : a.error)};
    double size = d.error + fabs(d.on_z) * rd_magnitude(n->sum[RD_A]) + fabs(d.offset);
    d.error = rd_above(d.error, size);
    return d;
}

static double cost(rd_slab s, double z_rest, double delta_rest) {
    return s.error + fabs(s.on_z) * z_rest + fabs(s.on_delta) * delta_rest;
}

rd_band rd_band_of(rd_kind kind, const rd_neuron *n, double z_rest, double delta_rest,
                   bool may_share) {
    rd_range out[3];
    rd_outputs(kind, n, out);
    rd_band band = {activation_slab(kind, n->sum[RD_A]), from_delta(kind, n), false};
    rd_slab own = band.a;
    if (!(cost(own, z_rest, 0) < rd_radius(out[RD_A]))) {
        band.a = rd_constant_slab(out[RD_A]);
        may_share = false;
    }
    double least = cost(band.d, z_rest, delta_rest);
    if (rd_is_curve(kind)) {
        rd_range slopes;
        rd_slab plane = rd_curve_slab(rd_curve_of(kind), n, &slopes);
        if (cost(plane, z_rest, delta_rest) < least) {
            band.d = plane;
            least = cost(plane, z_rest, delta_rest);
        }
    }
    if (band.d.error != 0) {
        rd_slab apart = from_both(own, activation_slab(kind, n->sum[RD_B]), n, may_share);
        double added = cost(apart, z_rest, delta_rest) + (may_share ? own.error : 0);
        if (added < least || isnan(least)) {
            band = (rd_band){band.a, apart, may_share};
            least = added;
        }
    }
    if (!(least < rd_radius(out[RD_DELTA])))
        band = (rd_band){band.a, rd_constant_slab(out[RD_DELTA]), false};
    return band;
}
