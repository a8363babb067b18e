/* The best multipliers for a box's splits on neurons, given at most RD_FEW_INPUTS inputs. */
#ifndef RD_MULTIPLIERS_H
#define RD_MULTIPLIERS_H

#include "tune/single_row.h"

/* After `rd_single_row`: set the row's multipliers that are best for the lines that it used,
 * and give the `point` where those lines peak within the splits' constraints. Where no point meets
 * them, the multipliers aim at a bound of `low`. */
void rd_solve_multipliers(rd_row *, rd_objective, double low, double *point);

#endif
