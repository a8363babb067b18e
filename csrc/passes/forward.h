/* The forward pass of ReluDiff (Paulsen, Wang and Wang, ICSE 2020): symbolic intervals for both
 * networks and for their difference. On shared stages it is ReluVal's pass. */
#ifndef RD_FORWARD_H
#define RD_FORWARD_H

#include "passes/bounder.h"

/* Returns whether the pass got past the last stage. */
bool rd_forward_pass(rd_bounder *);

#endif
