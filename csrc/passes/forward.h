/* The forward pass of ReluDiff (Paulsen, Wang and Wang, ICSE 2020): symbolic intervals for both
 * networks and for their difference. On shared stages it is ReluVal's pass. */
#ifndef RD_FORWARD_H
#define RD_FORWARD_H

#include "passes/bounder.h"

/* Work out one stage's expressions from the earlier stages', and narrow its ranges by them. */
void rd_forward(rd_bounder *, int k);

#endif
