/* One point, or one linear function, on its way through the stages, in plain float64.
 * A stop leaves a stage unfinished. */
#ifndef RD_VECTORS_H
#define RD_VECTORS_H

#include "passes/model.h"

/* A number per neuron for each of the outputs a and d and the sums z and delta. */
typedef struct {
    double *a, *d, *z, *delta;
    bool only_a; /* rd_apply_stage may leave delta and d with no meaning */
} rd_vectors;

/* All zero. Check the arena for failure. */
rd_vectors rd_vectors_new(const rd_model *, rd_arena *);

/* Set the listed neurons' sums from their sources' outputs. */
void rd_apply_stage(const rd_model *, rd_vectors *, int k, const int *neurons, int count);

/* Add the coefficients of the listed neurons' sums to those of their sources' outputs. */
void rd_apply_stage_transposed(const rd_model *, rd_vectors *, int k, const int *neurons,
                               int count);

#endif
