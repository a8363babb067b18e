/* Points of the region: whole where they must be, and within their root's halfspaces but for
 * rounding. Like the attack that uses them, they prove nothing. */
#ifndef RD_FEASIBLE_H
#define RD_FEASIBLE_H

#include "passes/polytope.h"

typedef struct {
    const rd_model *model;
    rd_polytope *polytope; /* null if the problem has no halfspaces */
    rd_range *box;
    double *rounded;
} rd_mover;

/* Check the arena for failure. */
rd_mover rd_mover_new(const rd_model *, rd_arena *);

/* Move a point of a box, or of the whole root if that is null, to a point of the region nearby and
 * in the same box. Returns whether it found one. */
bool rd_move_inside(rd_mover *, int root, const rd_range *box, double *point);

/* Move a point to where `slopes` peak in a box, staying in the root's halfspaces if it can. Whole
 * inputs take any values here, and an input that no slope or halfspace moves stays as it is. */
void rd_move_uphill(rd_mover *, int root, const rd_range *box, const double *slopes, double *point);

#endif
