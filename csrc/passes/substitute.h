/* The backward pass's step: a block of rows is substituted, stage by stage, back to the input.
 * planes.c has the argument for its soundness. */
#ifndef RD_SUBSTITUTE_H
#define RD_SUBSTITUTE_H

#include "passes/bounder.h"

typedef struct {
    int pass;        /* RD_A or RD_B: through that network alone. RD_DELTA: through both. */
    int count, rows; /* those in use, and with padding a multiple of the kernels' lanes */
    double bounds[RD_BLOCK_ROWS]; /* the constants; in the end, each row's upper bound */
    double underflow; /* of the stages that the rows have passed, to be added at the end */
} rd_rows;

static inline int rd_whole_lanes(const rd_bounder *b, int count) {
    return (count + b->kernels->lanes - 1) & -b->kernels->lanes;
}

/* Start a block with room for `count` rows, all zero. */
void rd_begin_rows(rd_bounder *, rd_rows *, int pass, int count);

/* Give each of some neurons of stage k `sides` rows: its sum for the pass, less bias and noise, and
 * with two also the negation. They are left as coefficients of the stage's sources. */
void rd_seed_sums(rd_bounder *, const rd_rows *, int k, const int *neurons, int count, int sides);

/* Live neurons of one stage, the bent ones first, and their planes in the same order. */
typedef struct {
    const int *neurons;
    int count, bent;
    const void *planes;
} rd_relaxed;

/* Take the rows through stage k, whose blocks hold the coefficients of these neurons' outputs. */
void rd_step_back(rd_bounder *, rd_rows *, int k, rd_relaxed);

/* Finish the block, from coefficients of the outputs of stages up to `top`. Each stage's block is
 * left holding the coefficients of its sums, and stage 0's those of the input. */
void rd_substitute(rd_bounder *, rd_rows *, int top);

/* rd_polytope_bound for one row of a finished block of so many `rows`, on a box that is cut. */
double rd_bound_on_polytope(rd_bounder *, int rows, int row, double bound, double *corner);

#endif
