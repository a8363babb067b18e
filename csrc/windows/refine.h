/* Backward rows for the neurons that the forward pass leaves unstable. */
#ifndef RD_REFINE_H
#define RD_REFINE_H

#include "windows/workspace.h"

/* Narrow the unstable neurons of the stage at hand, as far as the capacity allows. Returns whether
 * more of it would have done more. */
bool rd_refine(rd_workspace *);

#endif
