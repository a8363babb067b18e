/* The pass on windows, for networks whose neurons each read a small part of a stage.
 *
 * A forward pass with local generators gives every neuron its ranges. Backward rows follow for the
 * neurons that are still unstable, as far as their counted cost allows, and for the cases. */
#ifndef RD_WINDOWS_PASS_H
#define RD_WINDOWS_PASS_H

#include "passes/bounder.h"

/* The pass costs about as much as `capacity` blocks at every site would, so a deeper network costs
 * more only in proportion. With none it is interval arithmetic. A pass that `gives_up` goes on as
 * cheaply as it can once that is not enough. Sets `was_limited`, and returns whether the pass got
 * past the last stage. */
bool rd_window_pass(rd_bounder *, double capacity, bool gives_up);

#endif
