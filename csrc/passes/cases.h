/* The bounds of a box's open cases, once every stage is relaxed. */
#ifndef RD_CASES_H
#define RD_CASES_H

#include "passes/objective.h"

/* What each pass offers. */
typedef struct {
    /* Bound up to RD_BLOCK_ROWS objectives, without their constants. */
    void (*bound)(rd_bounder *, const rd_objective *, int count, double *bounds);
    /* Set `corner` and `bound_rounding` for one of the objectives that were just bounded.
     * May be null. */
    void (*describe)(rd_bounder *, const rd_objective *, int count, int which);
} rd_objective_bounder;

/* Improve the open cases' `bounds`, and set `worst`, `corner` and `bound_rounding`. */
void rd_bound_cases(rd_bounder *, const rd_objective_bounder *);

#endif
