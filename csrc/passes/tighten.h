/* The ranges of one stage, by backward passes through the stages before it. */
#ifndef RD_TIGHTEN_H
#define RD_TIGHTEN_H

#include "passes/bounder.h"

/* How much of what the parent knew is worked out again. */
typedef enum {
    RD_UNSTABLE, /* the ranges of unstable neurons */
    RD_MASSES,   /* and every neuron's masses */
    RD_AFRESH    /* nothing was inherited */
} rd_effort;

/* Also adds the stage's share to `scores` and `range_rounding`. */
void rd_tighten(rd_bounder *, int k, rd_effort);

#endif
