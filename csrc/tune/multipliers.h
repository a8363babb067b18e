/* The best multipliers for a box's splits on neurons and a case's members, given at most
 * RD_MOST_VARIABLES inputs. */
#ifndef RD_MULTIPLIERS_H
#define RD_MULTIPLIERS_H

#include "support/simplex.h"
#include "tune/single_row.h"

/* After `rd_single_row`: set the row's multipliers that are best for the lines that it used,
 * and give the `point` where those lines peak within the splits' constraints. Where no point meets
 * them, the multipliers aim at a bound of `low`. `weights` are the objective's, and change too. */
void rd_solve_multipliers(rd_row *, rd_objective, double low, double *weights, double *point);

#endif
