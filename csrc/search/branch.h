/* The choice of a split. It affects speed only: both sides of any decision are searched. */
#ifndef RD_BRANCH_H
#define RD_BRANCH_H

#include "passes/bounder.h"

/* After a pass over the node: one decision, or two that cut it in four. Returns how many, which is
 * 0 if the box cannot be split. */
int rd_choose_splits(rd_bounder *, const rd_node *, const double *thresholds,
                     uint32_t decisions[2]);

#endif
