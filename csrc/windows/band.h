/* The relaxation of a pair of neurons for the forward pass: between two parallel planes. */
#ifndef RD_BAND_H
#define RD_BAND_H

#include "relax/neuron.h"

static inline rd_slab rd_constant_slab(rd_range r) {
    return (rd_slab){0, 0, rd_centre(r), rd_radius(r)};
}

/* With e = a - its plane, d is within its error of its own plane less e if `shares`: one generator
 * then serves both, and y = z + delta stays as tight as z is. */
typedef struct {
    rd_slab a, d;
    bool shares;
} rd_band;

/* The band that adds least to a and to d, given how far z and delta are from their generators.
 * The generator for a can be shared only if it holds nothing but a's error. */
rd_band rd_band_of(rd_kind, const rd_neuron *, double z_rest, double delta_rest, bool may_share);

#endif
