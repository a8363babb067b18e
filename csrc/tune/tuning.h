/* Optimised slopes and Lagrange multipliers for one case at a time. */
#ifndef RD_TUNING_H
#define RD_TUNING_H

#include "tune/single_row.h"

enum { RD_PARAMETERS = sizeof(rd_tuning) / sizeof(float) };

/* A box keeps an rd_tuning per neuron, then one per member of its case, for that member's
 * multiplier. */
static inline size_t rd_tuning_bytes(const rd_model *model) {
    return (size_t)(model->neurons + model->largest_case) * sizeof(rd_tuning);
}

static inline float *rd_member_multiplier(const rd_model *model, rd_tuning *tuning, int member) {
    return &tuning[model->neurons + member].multiplier[0];
}

/* Adam's running means of a gradient and of its square. */
typedef struct {
    float mean, square;
} rd_moments;

/* A neuron that has parameters. */
typedef struct {
    int stage, index;
    rd_moments moments[RD_PARAMETERS];
    rd_tuning best;
} rd_tunable;

typedef struct {
    /* What tuning a case leaves. */
    rd_tunable *tunables;
    int count;
    double *corner;       /* where the best bound peaks */
    double *slack;        /* per neuron and network, what its relaxation costs the case */
    bool solves_programs; /* so that fixing the few signs that are left ends the search here */

    /* Scratch. */
    rd_row row;
    double *weights, *best_weights, *values; /* per member */
    rd_moments *weight_moments;
    double rate; /* of this step */
} rd_tuner;

/* Check the arena for failure. */
rd_tuner rd_tuner_new(const rd_bounder *, rd_arena *);

/* The parameters to start from, which are replaced by the best that are found. */
typedef struct {
    rd_tuning *tuning;
    bool warm;     /* they were tuned for the same case, on a box around this one */
    int restarted; /* a neuron that has been split since, so its own no longer fit; or -1 */
} rd_start;

/* After a backward pass: a bound on case c, improved until it is below the case's threshold.
 * Infinite if none was found. */
double rd_tune(rd_tuner *, int c, rd_start);

/* The same for a sum, with a threshold of 0. It starts afresh, and overwrites `scratch`. */
double rd_tune_sum(rd_tuner *, rd_signed_sum, rd_tuning *scratch);

#endif
