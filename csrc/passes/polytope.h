/* What its root's halfspaces leave of a box. */
#ifndef RD_POLYTOPE_H
#define RD_POLYTOPE_H

#include "passes/model.h"
#include "support/walk.h"

typedef struct {
    const rd_model *model;
    const rd_range *box;

    /* Only the halfspaces that pass through the box, and the free inputs that those read. */
    rd_group *groups;
    rd_face *faces;
    int *inputs;
    int group_count, input_count;

    double *slopes; /* per input: room for a caller's coefficients */

    /* Scratch. */
    rd_walk walk;
    rd_face *unsorted;
    int *leaders, *group_of;
    double *sums, *centre;
} rd_polytope;

/* Null if the problem has no halfspaces. Check the arena for failure. */
rd_polytope *rd_polytope_new(const rd_model *, rd_arena *);

/* Narrow a box by each of its root's halfspaces, or of a group's, losing no point that meets them
 * and is whole where it must be. They return false if there is provably none. */
bool rd_shrink(const rd_model *, int root, rd_range *box);
bool rd_shrink_by_group(const rd_model *, const rd_group *, rd_range *box);

/* Make a box the one at hand. It is borrowed, and the functions below need it unchanged. */
void rd_polytope_enter(rd_polytope *, int root, const rd_range *box);

/* Whether the halfspaces together provably leave nothing of the box. */
bool rd_polytope_is_empty(rd_polytope *);

/* Lower a bound on a linear function of the inputs, which holds on the whole box, to one that holds
 * on the polytope. `slopes` is read, and `corner` is moved to the new peak unless it is null, at
 * the listed `inputs` alone. */
double rd_polytope_bound(rd_polytope *, double bound, const double *slopes, double *corner);

/* Move a point into the box, and by the least total share of its widths into the polytope. It may
 * fall short. */
void rd_polytope_approach(rd_polytope *, double *point);

#endif
