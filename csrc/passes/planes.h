/* The relaxations that the backward pass reads, with all its rounding paid for in their offsets. */
#ifndef RD_PLANES_H
#define RD_PLANES_H

#include "passes/bounder.h"

/* Write the planes of a stage's live neurons, and its `underflow`. */
void rd_set_planes(rd_bounder *, int k);

/* The same for some of them, the first `bent` of which are bent. Returns their `underflow`. */
double rd_write_planes(const rd_bounder *, int k, const int *listed, int bent, int count,
                       void *planes);

/* The relative error of a row's way through stage k's slopes and weights. */
static inline double rd_product_error(const rd_bounder *b, int k) {
    return rd_gamma(2.0 * b->model->layout[k].sum_length + 16,
                    b->precise ? RD_ROUNDOFF64 : RD_ROUNDOFF32);
}

/* The relative error of an offset's way into a row's constant. */
static inline double rd_offset_error(const rd_bounder *b) {
    return rd_gamma(4 * RD_RELAX_RUN + 16, b->precise ? RD_ROUNDOFF64 : RD_ROUNDOFF32) +
           rd_gamma(b->model->neurons + b->model->last + 16, RD_ROUNDOFF64);
}

#endif
