/* The bounds of a box's open cases, once every stage is relaxed. */
#ifndef RD_CASES_H
#define RD_CASES_H

#include "passes/objective.h"

/* What the backward and the forward pass each offer. */
typedef struct {
    /* Bound up to RD_BLOCK_ROWS objectives, without their constants. */
    void (*bound)(rd_bounder *, const rd_objective *, int count, double *bounds);
    /* Set `corner` and `haze` for one of the objectives that were just bounded. */
    void (*describe)(rd_bounder *, const rd_objective *, int count, int which);
} rd_objective_bounder;

extern const rd_objective_bounder rd_by_substitution, rd_by_expressions;

/* Improve the bounds of the node's open cases, and set `worst`, `corner` and `haze`. */
void rd_bound_cases(rd_bounder *, const rd_objective_bounder *, rd_node *,
                    const double *thresholds);

#endif
