/* The search for inputs where a case's value is large. Its values ignore noise and rounding, so
 * they steer the search and prove nothing: the caller replays the points that it keeps. */
#ifndef RD_ATTACK_H
#define RD_ATTACK_H

#include "passes/bounder.h"
#include "search/tally.h"

typedef struct {
    rd_bounder *bounder;
    rd_tally *tally;
    double *point, *heading, *row_values, *weights;
    uint64_t random;
    bool found_violation; /* a new best point reaches the question's own threshold */
} rd_attacker;

/* Check the bounder's arena for failure. */
void rd_attacker_init(rd_attacker *, rd_bounder *, rd_tally *, uint64_t seed);

/* Evaluate a point of the node's root, and keep it for the cases where it is the best so far. */
void rd_try_point(rd_attacker *, const rd_node *, const double *point);

/* A case's value at the point that was last tried. */
double rd_case_value(const rd_attacker *, int c);

/* Climb case c's gradient from the bounder's corner, or from a random point of the root. */
void rd_attack(rd_attacker *, const rd_node *, int c, bool from_corner);

#endif
