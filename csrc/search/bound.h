/* One pass over one box: which bounds are computed, in which order and precision. */
#ifndef RD_PASS_H
#define RD_PASS_H

#include "passes/bounder.h"

/* Improve the bounds of the node's open cases. `reached` is the largest value of each case seen so
 * far. Returns false if the pass was cut short; the node's bounds hold even then. */
bool rd_bound_node(rd_bounder *, rd_node *, const double *thresholds, const double *reached);

/* The same for a single point, in float64: what no amount of splitting could improve on. */
bool rd_bound_point(rd_bounder *, rd_node *, const double *point, const double *thresholds);

#endif
