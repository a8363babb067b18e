/* Boxes of finitely many points, which the caller's evaluation can settle in place of bounds. */
#ifndef RD_GRID_H
#define RD_GRID_H

#include "search/tally.h"

typedef struct {
    const rd_model *model;
    rd_range *box;
    double *bounds, *reached, *places; /* per case */
    double *point;
    bool found_violation; /* a new best point reaches the question's own threshold */
} rd_evaluator;

/* Check the arena for failure. */
rd_evaluator rd_evaluator_new(const rd_model *, rd_arena *);

/* Make the node's box the one at hand, and return how many points it has. That is infinite where
 * there is no evaluation, in a search that records its proof, and for a box that the halfspaces
 * leave nothing of, since the prover closes that at once. */
double rd_count_points(rd_evaluator *, const rd_node *);

/* The input of the box at hand that has the most values. */
int rd_longest_input(const rd_evaluator *);

/* Lower the node's bounds to the largest values on the box at hand, and keep the best points. */
rd_evaluated rd_evaluate_box(rd_evaluator *, rd_node *, rd_tally *);

#endif
