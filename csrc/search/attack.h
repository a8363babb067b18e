/* The search for inputs where a case's value is large. Its values ignore noise and rounding, so
 * they steer the search and prove nothing: the caller replays the points that it keeps. */
#ifndef RD_ATTACK_H
#define RD_ATTACK_H

#include "passes/vectors.h"
#include "search/feasible.h"
#include "search/tally.h"

typedef struct {
    const rd_model *model;
    rd_tally *tally;
    rd_vectors values, gradient; /* at the point that was last tried */
    rd_mover mover;
    rd_range *reach; /* of one step */
    double *point, *heading, *row_values, *weights;
    uint64_t random;
    bool found_violation; /* a new best point reaches the question's own threshold */
} rd_attacker;

/* Check the arena for failure. */
rd_attacker rd_attacker_new(const rd_model *, rd_arena *, rd_tally *, uint64_t seed);

/* Evaluate a point of the node's root, moved into the region, and keep it for the cases where it is
 * the best so far. One that cannot be moved there is kept for none. */
void rd_try_point(rd_attacker *, const rd_node *, const double *point);

/* A case's value at the point that was last tried. It has no meaning after a stop. */
double rd_case_value(const rd_attacker *, int c);

/* Climb case c's gradient from a corner of the node's box, in steps of that box's size. With a null
 * `corner`, from a random point of the root and in steps of the root's size. */
void rd_attack(rd_attacker *, const rd_node *, int c, const rd_range *box, const double *corner);

#endif
