/* The choice of a split. It affects speed only: both sides of any decision are searched. */
#ifndef RD_BRANCH_H
#define RD_BRANCH_H

#include "bounds/bounder.h"

/* Choose for the node that was just bounded. Returns false if nothing can be split. */
bool rd_choose_split(rd_bounder *, const rd_node *, const double *thresholds, uint32_t *decision);

#endif
